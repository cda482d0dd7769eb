"""A published model: its configuration, tokenizer, length limit, pooling, head and weights."""

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tokenizers import Tokenizer

from tercet.checkpoints.architecture import Config, length_limit
from tercet.checkpoints.classifier import Classifier, classifier
from tercet.checkpoints.files import Files
from tercet.checkpoints.pooling import Pooler
from tercet.checkpoints.sentence import sentence_modules
from tercet.checkpoints.tokenizer import kept_part, tokenizer_json
from tercet.errors import TercetError
from tercet.wording import listed


@dataclass
class Checkpoint:
    name: str
    config: Config
    tokenizer_json: str
    tokenizer_config: Config
    max_length: int  # that it can read
    pooling: str
    weight_files: Callable[[], list[Path]]  # a call, so that reading a tokenizer downloads no weights
    sentence_model: bool = False  # already trained so that its pooled vectors mean something
    default_length: int | None = None  # at which its publisher cuts texts, if that is less
    prompts: dict[str, str] = field(default_factory=dict)  # by name
    default_prompt: str = ""
    normalize: bool = False
    similarity: str = "cosine"  # how its publisher compares two vectors
    truncate: str = "start"  # what its publisher keeps of an overlong text
    classifier: Classifier | None = None
    own_pooler: Pooler | None = None  # its classifier's hidden layer or its Dense module, in place of BERT's pooler
    modules: dict[str, str] = field(default_factory=dict)  # the published names of those layers
    unsupported: list[str] = field(default_factory=list)
    commit: str | None = None
    run: Path | None = None  # set when the starting point is an earlier run
    run_weights: list[str] = field(default_factory=list)  # the hashes of that run's weights

    def refuse_unsupported(self, remedy: str) -> None:
        if self.unsupported:
            raise TercetError(f"The model {self.name} has {listed(self.unsupported)}, which Tercet lacks. {remedy}")

    def tokenizer(self) -> Tokenizer:
        return Tokenizer.from_str(self.tokenizer_json)

    @cached_property
    def digest(self) -> str:
        """Changes if the weights do. Of an earlier run nothing else counts, so it may be calibrated meanwhile."""
        crc = zlib.crc32(json.dumps([self.config, self.tokenizer_json], sort_keys=True).encode())
        crc = zlib.crc32("".join(self.run_weights).encode(), crc)
        for path in self.weight_files():
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    crc = zlib.crc32(block, crc)
        return f"{crc:08x}"


def published(name: str) -> Checkpoint:
    """The checkpoint of that hub name or folder."""
    files = Files(name)
    config = files.json("config.json")
    if not config or not isinstance(config, dict):
        raise files.lacks(
            "config.json",
            "Give a hub name, a model's folder or a finished run. For a private model, run `hf auth login`.",
        )
    _refuse_unless_encoder(name, config)
    settings = files.json("tokenizer_config.json")
    try:
        limit = length_limit(config, settings.get("model_max_length"))
    except KeyError as key:
        raise TercetError(f"The config.json of {name} lacks {key}.") from None
    around = sentence_modules(files, config)
    head = None if around.pooling else classifier(config, around.library)
    # A bare encoder's tokenizer may state any length. One that was trained for a use states the length of that use.
    length = around.length or (settings.get("model_max_length") if around.pooling or head else None)
    dense = [f"{around.dense}/model.safetensors"] if around.pooler else []
    return Checkpoint(
        name,
        config,
        tokenizer_json(files, settings, around.lowercase),
        settings,
        limit,
        around.pooling or "mean",
        lambda: _weights(files) + [_weight_file(files, file) for file in dense],
        sentence_model=bool(around.pooling),
        default_length=int(length) if length and length < limit else None,
        prompts=around.prompts,
        default_prompt=around.default_prompt,
        normalize=around.normalize,
        similarity=around.similarity,
        truncate=kept_part(files, settings),
        classifier=head,
        own_pooler=head.pooler if head else around.pooler,
        modules=head.modules if head else {"pooler": "linear"} if dense else {},
        unsupported=around.unsupported,
        commit=files.commit,
    )


def _refuse_unless_encoder(name: str, config: Config) -> None:
    remedy = "Choose a BERT-like encoder, such as google-bert/bert-base-uncased."
    if "AutoModel" in config.get("auto_map", {}) or "AutoConfig" in config.get("auto_map", {}):
        raise TercetError(f"The model {name} needs remote code, which Tercet never runs. {remedy}")
    generates = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")
    classes = config.get("architectures") or []
    if config.get("is_decoder") or config.get("is_encoder_decoder") or any(c.endswith(generates) for c in classes):
        raise TercetError(f"The model {name} is or has a decoder, and Tercet fine-tunes encoders. {remedy}")


def _weights(files: Files) -> list[Path]:
    index = {} if files.path("model.safetensors") else files.json("model.safetensors.index.json")
    shards = sorted(set(index.get("weight_map", {}).values()))
    return [_weight_file(files, file) for file in shards or ["model.safetensors"]]


def _weight_file(files: Files, file: str) -> Path:
    if path := files.path(file):
        return path
    raise files.lacks(
        file,
        "Tercet does not read pytorch_model.bin, because loading"
        " a pickle can run code. If you trust the model, convert it with transformers:"
        " AutoModel.from_pretrained(MODEL).save_pretrained(FOLDER), and save its tokenizer there too.",
    )
