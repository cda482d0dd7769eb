"""Which words drove a mistake: each is left out in turn, to see how far the wrong answer falls."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from tercet.data.inputs import Inputs
from tercet.words import WORD_OR_SIGN

# The most characters of a text that are shown. More make the page larger.
SHOWN = 1000
# The most rows whose words are weighed. More take longer.
MOST_ROWS = 24
# A row with more words than this has them left out several at a time. More is finer and slower.
MOST_PARTS = 40
# The tokens computed for all of a task's rows. So many take a small encoder a few seconds on a CPU.
TOKENS = 30_000

Pieces = list[tuple[str, float]]  # a text in parts, each with how far it pushed towards the mistake, from -1 to 1
Span = tuple[int, int, int]  # which text of the row, and from where to where


def plain(texts: list[str]) -> list[Pieces]:
    """A row's texts as they are shown, with no weights."""
    return [[(f"{text[:SHOWN]}…" if len(text) > SHOWN else text, 0.0)] for text in texts]


def explain(
    rows: list[list[str]],
    directions: list[np.ndarray],
    predict: Callable[[Inputs], np.ndarray],
    tokens: Callable[[list[str]], int],
    features: np.ndarray | None = None,
) -> list[list[Pieces]]:
    """The first rows' texts with weights, for as many as TOKENS allows. Each variant keeps its row's `features`."""
    planned: list[list[Span]] = []
    left = TOKENS
    for texts in rows[:MOST_ROWS]:
        spans = _spans(texts)
        left -= (len(spans) + 1) * tokens(texts)
        if planned and left < 0:
            break
        planned.append(spans)
    variants = [
        [text[:start] + text[end:] if place == side else text for place, text in enumerate(texts)]
        for texts, spans in zip(rows, planned, strict=False)
        for side, start, end in [(0, 0, 0), *spans]
    ]
    owners = np.arange(len(planned)).repeat([len(spans) + 1 for spans in planned])
    outputs = predict(Inputs.of_rows(variants).with_features(None if features is None else features[owners]))
    parts = np.split(outputs, np.cumsum([len(spans) + 1 for spans in planned])[:-1])
    return [
        _pieces(texts, spans, (part[0] - part[1:]) @ direction)
        for texts, spans, part, direction in zip(rows, planned, parts, directions, strict=False)
    ]


def _spans(texts: list[str]) -> list[Span]:
    found = [[word.span() for word in WORD_OR_SIGN.finditer(text[:SHOWN])] for text in texts]
    run = max(1, -(-sum(map(len, found)) // MOST_PARTS))
    return [
        (side, words[first][0], words[first : first + run][-1][1])
        for side, words in enumerate(found)
        for first in range(0, len(words), run)
    ]


def _pieces(texts: list[str], spans: list[Span], pushes: np.ndarray) -> list[Pieces]:
    pushes = pushes / (np.abs(pushes).max(initial=0) or 1)
    result = []
    for side, ((shown, _),) in enumerate(plain(texts)):
        weights = {span[1:]: float(push) for span, push in zip(spans, pushes, strict=True) if span[0] == side}
        cuts = sorted({0, len(shown), *(edge for span in weights for edge in span)})
        result.append([(shown[start:end], weights.get((start, end), 0.0)) for start, end in pairwise(cuts)])
    return result
