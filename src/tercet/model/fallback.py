"""Any other encoder, through `transformers`, on padded batches. It has the packed encoder's interface."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tercet.checkpoints.architecture import Config
from tercet.data.batches import Batch
from tercet.errors import TercetError, require
from tercet.model.packed import Packed
from tercet.model.process import own_generators
from tercet.model.quiet import quiet_transformers

LENGTHS = (5, 14, 9)  # tokens in the rows that the encoder is checked on; they differ, so that some rows are padded
TOLERANCE = 1e-4  # the error that the check allows, as a share of the largest value; less refuses more models


class PaddedEncoder(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        require("transformers", "transformers")
        from transformers import AutoConfig, AutoModel

        model_type = config.get("model_type")
        try:
            settings = AutoConfig.for_model(**config)
            self.model = AutoModel.from_config(settings, dtype=torch.float32)
        except (TypeError, ValueError):
            raise TercetError(
                f"Neither Tercet nor the installed transformers knows the model type {model_type!r}."
            ) from None
        if not isinstance(getattr(self.model, "embeddings", None), nn.Module):
            raise TercetError(f"A model of type {model_type!r} is not a BERT-like encoder. Choose one that is.")
        if getattr(self.model, "pooler", None) is not None:
            self.model.pooler = _Unused()  # its output is never read, and many checkpoints lack its weights
        self.hidden = settings.hidden_size
        self.token_types = getattr(settings, "type_vocab_size", 0)
        self._dropouts = [(name, m, m.p) for name, m in self.model.named_modules() if isinstance(m, nn.Dropout)]
        self._autocasts = self._runs_in_bf16()

    @torch.no_grad()
    def _runs_in_bf16(self) -> bool:
        """Some models mask with a number that bf16 cannot hold. They compute in fp32, whatever is asked."""
        try:
            with quiet_transformers(), torch.autocast("cpu", torch.bfloat16):
                tokens = self.model.eval()(input_ids=torch.arange(2, 8)[None])[0]
                return bool(tokens.isfinite().all())
        except (RuntimeError, ValueError):
            return False
        finally:
            self.model.train()

    @torch.no_grad()
    def verify(self, reference: nn.Module, name: str) -> None:
        """Refuse the model unless a few rows, batched here, get the vectors that transformers gives each alone."""
        offsets = np.cumsum([0, *LENGTHS])
        positions = np.concatenate([np.arange(length) for length in LENGTHS])
        ids = np.random.default_rng(0).integers(5, self.model.config.vocab_size, offsets[-1])
        batch = Packed.of(Batch(ids, 0 * ids, positions, offsets, np.arange(len(offsets))), torch.device("cpu"))
        training = self.training
        try:
            with quiet_transformers():
                rows = torch.from_numpy(ids).split(LENGTHS)
                wanted = torch.cat([reference(input_ids=row[None])[0][0] for row in rows])
                found = self.eval().encode(self.embed(batch), batch)[: len(ids)]
            error = float((found - wanted).abs().max())
            problem = None if error <= TOLERANCE * wanted.abs().max() else f"its vectors move by {error:.2g}"
        except Exception as failure:  # any model's own code runs here
            problem = f"it fails ({type(failure).__name__}: {failure})"
        self.train(training)
        if problem:
            raise TercetError(
                f"Tercet cannot run {name}, of the type {self.model.config.model_type!r}, as transformers does:"
                f" in a batch, {problem}. Choose another encoder."
            )

    def embed(self, batch: Packed) -> Tensor:
        inputs, real = self._padded(batch)
        del inputs["attention_mask"]
        return self._repacked(self.model.embeddings(**inputs), real, batch)

    def encode(self, x: Tensor, batch: Packed, adapter: None = None, only: Tensor | None = None) -> Tensor:
        inputs, real = self._padded(batch)
        embedded = x.new_zeros(*real.shape, x.shape[-1]).masked_scatter(real[..., None], x)
        # The model embeds again, and is handed these vectors in place of its own: SMART may have changed them.
        hook = self.model.embeddings.register_forward_hook(lambda *_: embedded)
        autocasts = self._autocasts and batch.dtype != torch.float32
        with hook, torch.autocast(x.device.type, batch.dtype, enabled=autocasts):
            tokens = self._repacked(self.model(**inputs)[0].float(), real, batch)
        return tokens if only is None else tokens[only]

    def set_dropout(self, dropout: float | None, attention_dropout: float | None) -> None:
        for name, module, published in self._dropouts:
            on_weights = name.endswith(("self.dropout", "attention_dropout", "attn.dropout"))
            rate = attention_dropout if on_weights else dropout
            module.p = published if rate is None else rate

    def _padded(self, batch: Packed) -> tuple[dict[str, Any], Tensor]:
        """The model's padded inputs, and the [sequences, length] mask of the real tokens."""
        lengths = batch.offsets[:-1].diff()
        real = torch.arange(int(lengths.max()), device=lengths.device) < lengths[:, None]
        ids = torch.full_like(real, self.model.config.pad_token_id or 0, dtype=torch.int64)
        inputs = {"input_ids": ids.masked_scatter(real, batch.ids), "attention_mask": real.long()}
        if self.token_types > 1:
            inputs["token_type_ids"] = torch.zeros_like(ids).masked_scatter(real, batch.types)
        return inputs, real

    @staticmethod
    def _repacked(padded: Tensor, real: Tensor, batch: Packed) -> Tensor:
        tokens = padded[real]
        return torch.cat([tokens, tokens.new_zeros(len(batch.ids) - len(tokens), tokens.shape[1])])


def reference_model(folder: Path, name: str) -> tuple[nn.Module, dict[str, Tensor]]:
    """The model as transformers loads it, and those of its tensors that were in the files, under any name."""
    from transformers import AutoModel

    try:
        with quiet_transformers(), own_generators():
            model, report = AutoModel.from_pretrained(
                folder, dtype=torch.float32, use_safetensors=True, trust_remote_code=False, output_loading_info=True
            )
    except (RuntimeError, ValueError, OSError) as error:
        raise TercetError(f"transformers cannot load the model {name}: {error}") from None
    return model, {key: tensor for key, tensor in model.state_dict().items() if key not in report["missing_keys"]}


class _Unused(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x
