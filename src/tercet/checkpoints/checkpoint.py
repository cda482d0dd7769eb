"""Where training starts from: an encoder's configuration, tokenizer, length limit and weights."""

import json
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tokenizers import Tokenizer

from tercet.checkpoints.architecture import Config, length_limit
from tercet.checkpoints.files import Files
from tercet.errors import TercetError


@dataclass
class Checkpoint:
    name: str
    config: Config
    tokenizer_json: str
    tokenizer_config: Config
    max_length: int
    pooling: str
    weight_files: Callable[[], list[Path]]  # a call, so that reading a tokenizer downloads no weights
    sentence_model: bool = False  # already trained so that its pooled vectors mean something
    prompts: dict[str, str] = field(default_factory=dict)  # by name
    default_prompt: str = ""
    run: Path | None = None  # set when the starting point is an earlier run

    def tokenizer(self) -> Tokenizer:
        return Tokenizer.from_str(self.tokenizer_json)

    @cached_property
    def digest(self) -> str:
        """Changes if the weights do. An earlier run's are covered by the hashes in its manifest."""
        crc = zlib.crc32(json.dumps([self.config, self.tokenizer_json], sort_keys=True).encode())
        for path in [self.run / "run.json"] if self.run else self.weight_files():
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
            "Give --model a hub name, a model's folder or a finished run. For a private model, run `hf auth login`.",
        )
    _refuse_unless_encoder(name, config)
    settings = files.json("tokenizer_config.json")
    try:
        limit = length_limit(config, settings.get("model_max_length"))
    except KeyError as key:
        raise TercetError(f"The config.json of {name} lacks {key}.") from None
    pooling = _sentence_pooling(files)
    tokenizer, prompts = _tokenizer_json(files, settings), _prompts(files) if pooling else ()
    return Checkpoint(
        name, config, tokenizer, settings, limit, pooling or "mean", lambda: _weights(files), bool(pooling), *prompts
    )


def _prompts(files: Files) -> tuple[dict[str, str], str]:
    settings = files.json("config_sentence_transformers.json")
    prompts = {name: text for name, text in settings.get("prompts", {}).items() if text}
    if not prompts and re.match(r"intfloat/(multilingual-)?e5-(small|base|large)(-v2)?($|@)", files.name):
        prompts = {"query": "query: ", "passage": "passage: "}  # only their model cards say so
    return prompts, prompts.get(settings.get("default_prompt_name"), "")


def _refuse_unless_encoder(name: str, config: Config) -> None:
    remedy = "Choose a BERT-like encoder, such as google-bert/bert-base-uncased."
    if "AutoModel" in config.get("auto_map", {}) or "AutoConfig" in config.get("auto_map", {}):
        raise TercetError(f"The model {name} needs remote code, which Tercet never runs. {remedy}")
    generates = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")
    classes = config.get("architectures") or []
    if config.get("is_decoder") or config.get("is_encoder_decoder") or any(c.endswith(generates) for c in classes):
        raise TercetError(f"The model {name} is or has a decoder, and Tercet fine-tunes encoders. {remedy}")


def _sentence_pooling(files: Files) -> str | None:
    for module in files.json("modules.json"):
        if module["type"].endswith("Pooling"):
            settings = files.json(f"{module['path']}/config.json")
            return (
                "first" if settings.get("pooling_mode_cls_token") or settings.get("pooling_mode") == "cls" else "mean"
            )
    return None


def _tokenizer_json(files: Files, settings: Config) -> str:
    if path := files.path("tokenizer.json"):
        try:
            tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # tokenizers raises nothing narrower
            raise TercetError(f"The model {files.name} has a damaged tokenizer.json: {error}.") from None
        # Published files often carry a training-time length and padding.
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer.to_str()
    wordpiece = settings.get("tokenizer_class", "BertTokenizer").removesuffix("Fast").endswith("BertTokenizer")
    if wordpiece and (path := files.path("vocab.txt")):
        from tokenizers.implementations import BertWordPieceTokenizer

        lowercase, accents = settings.get("do_lower_case", True), settings.get("strip_accents")
        return BertWordPieceTokenizer(str(path), lowercase=lowercase, strip_accents=accents).to_str()
    raise files.lacks(
        "tokenizer.json",
        "Make one with transformers:"
        " AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER), beside a copy of the weights.",
    )


def _weights(files: Files) -> list[Path]:
    if path := files.path("model.safetensors"):
        return [path]
    shards = sorted(set(files.json("model.safetensors.index.json").get("weight_map", {}).values()))
    paths = [path for shard in shards if (path := files.path(shard))]
    if paths and len(paths) == len(shards):
        return paths
    raise files.lacks(
        "model.safetensors",
        "Tercet does not read pytorch_model.bin, because loading"
        " a pickle can run code. If you trust the model, convert it with transformers:"
        " AutoModel.from_pretrained(MODEL).save_pretrained(FOLDER), and save its tokenizer there too.",
    )
