"""Texts as words, for measuring their length and overlap and for leaving words out."""

import re
import string

import numpy as np

# Thai, Lao, Myanmar, Khmer, Japanese and Chinese put no spaces between words, so each character counts as one.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
WORD = re.compile(f"[{UNSPACED}]|[^\\s{UNSPACED}]+")
MARKS = string.punctuation + "“”‘’«»…–—¿¡、。，！？।"


def words(text: str) -> list[str]:
    return text.split() if text.isascii() else WORD.findall(text)


def lengths(columns: list[list[str]]) -> np.ndarray:
    """The words in each row, over both texts of a pair."""
    return np.sum([[len(words(text)) for text in column] for column in columns], axis=0)


def overlaps(first: list[str], second: list[str]) -> np.ndarray:
    """For each pair, the share of its distinct words that both texts have, whatever their case and punctuation."""
    sets = (({word.strip(MARKS) for word in words(text.lower())} - {""} for text in texts) for texts in (first, second))
    return np.array([len(a & b) / max(1, len(a | b)) for a, b in zip(*sets, strict=True)])
