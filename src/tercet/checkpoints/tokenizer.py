"""A published tokenizer, as transformers builds it: `tokenizer_config.json` overrules `tokenizer.json`."""

import json

from tokenizers import AddedToken, Tokenizer, normalizers, pre_tokenizers
from tokenizers.implementations import BertWordPieceTokenizer

from tercet.checkpoints.architecture import Config
from tercet.checkpoints.files import Files
from tercet.errors import TercetError

GENERIC = ("PreTrainedTokenizer", "TokenizersBackend")  # these classes read tokenizer.json as it is
TRAITS = ("single_word", "lstrip", "rstrip", "normalized", "special")


def tokenizer_json(files: Files, settings: Config, lowercase: bool = False) -> str:
    """The model's tokenizer, as JSON. `lowercase` is sentence-transformers' own `do_lower_case`, which acts first."""
    class_name = (settings.get("tokenizer_class") or "BertTokenizer").removesuffix("Fast")
    added = {int(number): token for number, token in settings.get("added_tokens_decoder", {}).items()}
    if path := files.path("tokenizer.json"):
        try:
            tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # tokenizers raises nothing narrower
            raise TercetError(f"The model {files.name} has a damaged tokenizer.json: {error}.") from None
    elif class_name.endswith(("BertTokenizer", "ElectraTokenizer")) and (path := files.path("vocab.txt")):
        tokenizer = Tokenizer.from_str(BertWordPieceTokenizer(str(path)).to_str())
        added = added or {number: {"content": text} for text, number in files.json("added_tokens.json").items()}
    else:
        raise files.lacks(
            "tokenizer.json",
            "Make one with transformers:"
            " AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER), beside a copy of the weights.",
        )
    # Published files often carry a training-time length and padding.
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if class_name not in GENERIC:
        _overrule(tokenizer, settings)
    if lowercase:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *filter(None, [tokenizer.normalizer])])
    _add_tokens(tokenizer, added, files.name)
    return tokenizer.to_str()


def kept_part(files: Files, settings: Config) -> str:
    """Find which part of an overlong text the model's own library keeps.

    Args:
        files: The model's files.
        settings: The content of its `tokenizer_config.json`.

    Returns:
        `start` or `end`.
    """
    saved = files.json("tokenizer.json").get("truncation") or {}
    cut_side = settings.get("truncation_side") or saved.get("direction", "right")
    return "end" if cut_side.lower() == "left" else "start"


def _overrule(tokenizer: Tokenizer, settings: Config) -> None:
    if isinstance(tokenizer.normalizer, normalizers.BertNormalizer):
        tokenizer.normalizer = normalizers.BertNormalizer(
            handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
            strip_accents=settings.get("strip_accents"),
            lowercase=bool(settings.get("do_lower_case", True)),
        )
    if isinstance(tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel) and "add_prefix_space" in settings:
        tokenizer.pre_tokenizer.add_prefix_space = bool(settings["add_prefix_space"])


def _add_tokens(tokenizer: Tokenizer, added: dict[int, Config], name: str) -> None:
    for number, token in sorted(added.items()):
        tokenizer.add_tokens([AddedToken(token["content"], **{key: token[key] for key in TRAITS if key in token})])
        if (found := tokenizer.token_to_id(token["content"])) != number:
            raise TercetError(
                f"The tokenizer files of {name} disagree: {json.dumps(token['content'])} is token {number} in one and"
                f" {found} in another. Save the tokenizer again with transformers."
            )
