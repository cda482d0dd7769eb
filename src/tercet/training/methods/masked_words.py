"""Further pretraining (Sun et al., 2019): masked-language modelling on the user's own texts."""

import numpy as np
import torch
import torch.nn.functional as F
from tokenizers import Tokenizer
from torch import Tensor, nn

from tercet.checkpoints.architecture import Architecture
from tercet.data.batches import Batch, pack
from tercet.data.tokens import Tokens
from tercet.errors import TercetError
from tercet.model.network import Network
from tercet.model.packed import Packed
from tercet.recipe.settings import TaskSettings
from tercet.runs.run import Arrays
from tercet.training.objectives import Objective, Tensors

# The share of tokens that must be predicted, as in BERT. More leaves less context to predict them from.
MASKED = 0.15
# Where each family's checkpoint keeps the head: (dense layer, norm, output bias).
PUBLISHED = [
    ("cls.predictions.transform.dense", "cls.predictions.transform.LayerNorm", "cls.predictions.bias"),
    ("lm_head.dense", "lm_head.layer_norm", "lm_head.bias"),
    ("vocab_transform", "vocab_layer_norm", "vocab_projector.bias"),
    ("predictions.dense", "predictions.LayerNorm", "predictions.bias"),
    ("generator_predictions.dense", "generator_predictions.LayerNorm", "generator_lm_head.bias"),
    ("head.dense", "head.norm", "decoder.bias"),
]


class WordHead(nn.Module):
    """Predicts tokens through the encoder's own embedding table."""

    def __init__(self, config: Architecture) -> None:
        super().__init__()
        self.dense = nn.Linear(config.hidden, config.embedding, config.bias)
        self.norm = nn.LayerNorm(config.embedding, config.eps, bias=config.bias)
        self.bias = nn.Parameter(torch.zeros(config.vocabulary))

    def load_published(self, tensors: dict[str, Tensor]) -> bool:
        """Take the checkpoint's head, and say whether it had one."""
        for dense, norm, bias in PUBLISHED:
            names = {n: n.replace("dense", dense).replace("norm.", f"{norm}.") for n in self.state_dict()}
            names["bias"] = bias
            if all(name in tensors for name in names.values()):
                self.load_state_dict({ours: tensors[theirs] for ours, theirs in names.items()})
                return True
        return False

    def forward(self, tokens: Tensor, table: Tensor) -> Tensor:
        return F.linear(self.norm(F.gelu(self.dense(tokens))), table, self.bias)


def mask_id(tokenizer: Tokenizer) -> int:
    for token in ("[MASK]", "<mask>"):
        if (found := tokenizer.token_to_id(token)) is not None:
            return found
    raise TercetError("This model's tokenizer has no mask token, so pretrain_epochs cannot be used with it.")


class MaskedWordObjective(Objective):
    def __init__(self, network: Network, tokens: Tokens, head: WordHead, tokenizer: Tokenizer, name: str) -> None:
        super().__init__(network, tokens, [], TaskSettings())
        self.head = head
        self.names = [name]
        self.replayable = False
        self.mask = mask_id(tokenizer)
        self.vocabulary = tokenizer.get_vocab_size()
        self.special = [index for index, token in tokenizer.get_added_tokens_decoder().items() if token.special]

    def inputs(self, rows: np.ndarray, whole: np.ndarray, step: int) -> tuple[Batch, Arrays]:
        """BERT's recipe: of the chosen tokens, 80% are masked, 10% replaced at random and 10% left."""
        batch = pack(self.tokens, rows)
        ends = self.lengths[rows].cumsum()
        words = batch.ids.copy()
        places = []
        shares = []
        plain = ~np.isin(words, self.special)
        for row, start, stop in zip(rows, ends - self.lengths[rows], ends, strict=True):
            random = np.random.default_rng([step, row])  # so that splitting a batch changes nothing
            candidates = start + np.flatnonzero(plain[start:stop])
            chosen = random.permutation(candidates)[: max(1, round(MASKED * len(candidates)))]
            # As in BERT, 80% of the chosen tokens are masked, 10% become a random token and 10% stay.
            draws = random.random(len(chosen))
            others = np.where(draws < 0.9, random.integers(self.vocabulary, size=len(chosen)), words[chosen])
            batch.ids[chosen] = np.where(draws < 0.8, self.mask, others)
            places.append(chosen)
            shares.append(np.full(len(chosen), 1 / max(1, len(chosen)) / len(whole), np.float32))
        masked = np.concatenate(places)
        return batch, {"places": masked, "words": words[masked], "shares": np.concatenate(shares)}

    def learn(self, batch: Packed | None, tensors: Tensors) -> Tensor:
        assert batch is not None
        encoder = self.network.encoder
        tokens = encoder.encode(encoder.embed(batch), batch)[tensors["places"]]
        logits = self.head(tokens, encoder.words.weight)  # type: ignore[union-attr]
        loss = F.cross_entropy(logits, tensors["words"], reduction="none").dot(tensors["shares"])
        self.backward(loss)
        return loss.detach()[None]
