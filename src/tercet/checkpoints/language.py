"""Whether a vocabulary suits some texts, and the default encoders."""

import regex
from tokenizers import Tokenizer

from tercet.checkpoints.checkpoint import published
from tercet.words import word_pattern

# Chinese characters count one by one, as vocabularies hold them. Kana and Thai do not: even an English vocabulary has
# most of their single letters, and can read none of their words.
_WORD = word_pattern(r"\p{Han}")
# Numbers, codes, and words so short that any vocabulary has them.
_UNINFORMATIVE = regex.compile(r".*[\d_].*|\P{Han}{1,2}")
_UNKNOWN = ("[UNK]", "<unk>")
LOOKED_AT = 1000  # characters of each text
# The share of a text's words that the vocabulary must break for the text to count as shredded. Less makes more texts
# count. Of an English text's words, an English vocabulary breaks about one in ten; of a French or German one, most.
BROKEN_WORDS = 0.45
# The share of shredded texts above which the multilingual encoder is the default. Less chooses it sooner.
SHREDDED_TEXTS = 0.15
# What English is taken for when it is mostly names and jargon: Latin, and Nigerian Pidgin.
LIKE_ENGLISH = ("en", "la", "pcm")
# The default English encoders, by whether the larger one is wanted.
ENGLISH = {False: "sentence-transformers/all-MiniLM-L6-v2", True: "sentence-transformers/all-mpnet-base-v2"}
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def shredded_share(tokenizer: Tokenizer, texts: list[str]) -> float:
    """The share of the texts in which the vocabulary lacks about half of the words or more."""
    return _shredded(tokenizer, texts)[0]


def foreign_share(tokenizer: Tokenizer, texts: list[str]) -> float:
    """The share of the texts that an English vocabulary shreds, or zero if those are English all the same.

    One rare word is enough to shred a job's title or a product's name.
    """
    share, shredded = _shredded(tokenizer, texts)
    if share <= SHREDDED_TEXTS:
        return share
    import py3langid

    language, _ = py3langid.classify(" ".join(shredded))
    return 0.0 if language in LIKE_ENGLISH else share


def _shredded(tokenizer: Tokenizer, texts: list[str]) -> tuple[float, list[str]]:
    """The share of the texts that are shredded, and the start of each such text, once."""
    rows = [(text[:LOOKED_AT].lower(), words) for text in texts if (words := _informative_words(text))]
    distinct = list({word for _, words in rows for word in words})
    encodings = tokenizer.encode_batch([f" {word}" for word in distinct], add_special_tokens=False)
    broken = set()
    for word, encoding in zip(distinct, encodings, strict=True):
        if len(encoding) != 1 or encoding.tokens[0] in _UNKNOWN:
            broken.add(word)
    shredded = [text for text, words in rows if sum(word in broken for word in words) > BROKEN_WORDS * len(words)]
    return len(shredded) / max(1, len(rows)), list(dict.fromkeys(shredded))


def _informative_words(text: str) -> list[str]:
    return [word for word in _WORD.findall(text[:LOOKED_AT].lower()) if not _UNINFORMATIVE.fullmatch(word)]


def default_encoder(texts: list[str]) -> str:
    """The small sentence encoder for these texts' language."""
    english = foreign_share(published(ENGLISH[False]).tokenizer(), texts) <= SHREDDED_TEXTS
    return ENGLISH[False] if english else MULTILINGUAL
