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
# The share of a text's words that the vocabulary must break for the text to count as shredded. Less makes more texts
# count. Of an English text's words, an English vocabulary breaks about one in ten; of a French or German one, most.
BROKEN_WORDS = 0.45
# The share of shredded texts above which the multilingual encoder is the default. Less chooses it sooner.
SHREDDED_TEXTS = 0.15
# The default English encoders, by whether the larger one is wanted.
ENGLISH = {False: "sentence-transformers/all-MiniLM-L6-v2", True: "sentence-transformers/all-mpnet-base-v2"}
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def shredded_share(tokenizer: Tokenizer, texts: list[str]) -> float:
    """The share of the texts in which the vocabulary lacks about half of the words or more."""
    rows = [words for text in texts if (words := _informative_words(text))]
    distinct = list({word for words in rows for word in words})
    encodings = tokenizer.encode_batch([f" {word}" for word in distinct], add_special_tokens=False)
    broken = set()
    for word, encoding in zip(distinct, encodings, strict=True):
        if len(encoding) != 1 or encoding.tokens[0] in _UNKNOWN:
            broken.add(word)
    shredded = [sum(word in broken for word in words) > BROKEN_WORDS * len(words) for words in rows]
    return sum(shredded) / max(1, len(shredded))


def _informative_words(text: str) -> list[str]:
    return [word for word in _WORD.findall(text[:1000].lower()) if not _UNINFORMATIVE.fullmatch(word)]


def default_encoder(texts: list[str]) -> str:
    """The small sentence encoder for these texts' language."""
    english = shredded_share(published(ENGLISH[False]).tokenizer(), texts) <= SHREDDED_TEXTS
    return ENGLISH[False] if english else MULTILINGUAL
