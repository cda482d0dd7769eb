"""Cutting texts into overlapping windows."""

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from tercet.data.tokens import Tokenise
from tercet.data.windows import token_windows


@pytest.mark.parametrize(("size", "overlap"), [(8, 0), (8, 3), (8, 7), (1, 0), (30, 10)])
def test_the_fewest_windows_of_equal_length_cover_each_text(size, overlap):
    lengths = np.arange(100)
    windows = token_windows(lengths, size, overlap)
    for length in lengths:
        starts = windows.starts[windows.owners == length]
        ends = windows.ends[windows.owners == length]
        assert (starts[0], ends[-1]) == (0, length)
        assert (ends[:-1] - starts[1:] == overlap).all()
        assert (ends - starts).max() <= size
        assert np.ptp(ends - starts) <= 1
        fewer = len(starts) - 1
        assert fewer == 0 or fewer * size - (fewer - 1) * overlap < length


def test_passages_hold_whole_words_and_miss_none():
    pieces = ["[UNK]", "é", *(f"##{digit}" for digit in range(10))]
    tokenizer = Tokenizer(models.WordPiece({piece: place for place, piece in enumerate(pieces)}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    words = [f"é{number}" for number in range(150)]
    texts = ["", "  ".join(words), " é1 é2 ", "é" + "1" * 60]

    windows = Tokenise(tokenizer).windows(texts, 20, 6)
    passages = np.array(windows.passages(texts))

    assert passages[windows.owners == 0].tolist() == [""]
    assert passages[windows.owners == 2].tolist() == [" é1 é2 "]
    assert set(" ".join(passages[windows.owners == 1]).split()) == set(words)
    assert max(len(tokenizer.encode(passage)) for passage in passages[windows.owners == 1]) <= 20
    assert len(passages[windows.owners == 3]) == 4  # a word that is longer than a window has to be parted
