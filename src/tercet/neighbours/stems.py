"""Words' stems, in the language of the corpus."""

import unicodedata
from dataclasses import dataclass

import numpy as np
import regex
from Stemmer import Stemmer

from tercet.words import Words

# The language that a script is stemmed as, unless the corpus is found to be in another.
USUAL_LANGUAGES = {
    "LATIN": "en",
    "CYRILLIC": "ru",
    "ARABIC": "ar",
    "DEVANAGARI": "hi",
    "GREEK": "el",
    "TAMIL": "ta",
    "ARMENIAN": "hy",
}
SAMPLE_WORDS = 1000  # the words from which the language is told; more take longer
# The identifier takes half a second to load, which a corpus is spared if so large a share of it is these words.
PLAINLY_ENGLISH = frozenset(["the", "and", "that", "this", "with", "what", "how", "you"])
ENGLISH_SHARE = 0.04
# Lucene's stop words. In other languages, whose own words some of these are, BM25's IDF is left to do their job.
_STOP_WORDS = (
    "a an and are as at be but by for if in into is it no not of on or such that the their then there these they this"
    " to was will with"
)
ENGLISH_STOP_WORDS = frozenset(_STOP_WORDS.split())
_ACCENTS = regex.compile(r"(?<=\p{Latin})\p{Mn}+")


@dataclass(frozen=True)
class Language:
    """How a corpus and its queries are stemmed. A query is too short to tell its own language.

    Attributes:
        script: The script of most of the corpus, as the Unicode names of its letters start.
        code: The language of the words in that script, in ISO 639-1.
    """

    script: str = "LATIN"
    code: str = "en"

    @classmethod
    def of(cls, corpus: Words) -> "Language":
        """The corpus's language or, if Snowball has no stemmer for that, the usual one of its script."""
        step = max(1, len(corpus.codes) // SAMPLE_WORDS)
        sample = [corpus.vocabulary[code] for code in corpus.codes[::step]]
        sample = [word for word in sample if _script(word) in USUAL_LANGUAGES]
        if sum(word in PLAINLY_ENGLISH for word in sample) >= ENGLISH_SHARE * len(sample):
            return cls()
        import py3langid

        scripts, counts = np.unique([_script(word) for word in sample], return_counts=True)
        script = str(scripts[counts.argmax()])
        code, _ = py3langid.classify(" ".join(word for word in sample if _script(word) == script))
        try:
            Stemmer(code)
        except KeyError:
            code = USUAL_LANGUAGES[script]
        return cls(script, code)

    @property
    def by_script(self) -> dict[str, str]:
        """The language of each script that has stems."""
        return USUAL_LANGUAGES | {self.script: self.code}

    def without_stop_words(self, words: Words) -> Words:
        """The words that are worth searching for."""
        if self.by_script["LATIN"] != "en":
            return words
        return words.replaced([() if word in ENGLISH_STOP_WORDS else (word,) for word in words.vocabulary])

    def stems(self, words: Words) -> Words:
        """The words' stems. Those in Latin letters lose their accents too, since many people type none."""
        # A stemmer may not be shared between threads, and costs microseconds to make.
        stemmers = {script: Stemmer(code, 0) for script, code in self.by_script.items()}
        is_english = self.by_script["LATIN"] == "en"

        def stem(word: str) -> list[str]:
            script = _script(word)
            if script == "HANGUL":  # particles join the word, so its syllables and their pairs are what matches
                return list(word)
            if script == "LATIN" and is_english:  # its stemmer knows no accents, where the others need them
                word = _unaccented(word)
            if script in stemmers:
                word = stemmers[script].stemWord(word)
            return [_unaccented(word)]

        return words.replaced([stem(word) for word in words.vocabulary])


def _script(word: str) -> str:
    """That of the last letter, since endings are what stemming takes off."""
    return unicodedata.name(word[-1], "").partition(" ")[0]


def _unaccented(word: str) -> str:
    if word.isascii():
        return word
    return _ACCENTS.sub("", unicodedata.normalize("NFD", word)).replace("ı", "i")
