"""Tokenising word by word gives the tokenizer's own ids."""

import numpy as np
import pyarrow as pa
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers

from tercet.data import word_cache
from tercet.data.input_spec import ONE_TEXT
from tercet.data.inputs import Inputs
from tercet.data.tokens import Tokenise, Tokenization
from tercet.data.word_cache import WordCache
from tercet.errors import TercetError

PARTS = ["good", "Soup", "n't", " ", " ", " ", "  ", "\n", "\t", ",", "é", "日本語", "🙂", "[SEP]", "-LRB-", "x" * 600]
TEXTS = st.lists(st.lists(st.sampled_from(PARTS), max_size=12).map("".join), min_size=2, max_size=5)
WAYS = [
    Tokenization(64),
    *(Tokenization(9, truncate=kept) for kept in ("start", "end", "ends")),
    Tokenization(16, cleanup="treebank", prompts=("query: ",)),
]


def learnt(pre_tokenizer):
    made = Tokenizer(models.BPE(unk_token="[UNK]"))
    made.pre_tokenizer = pre_tokenizer
    texts = [row["text"] for row in tiny.reviews(40)] + PARTS[:-1]
    made.train_from_iterator(texts, trainers.BpeTrainer(special_tokens=tiny.SPECIAL, show_progress=False))
    made.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return made


@pytest.fixture(scope="module", params=["bert", "roberta", "xlm-roberta"])
def words(request):
    splits = {"roberta": pre_tokenizers.ByteLevel(add_prefix_space=False), "xlm-roberta": pre_tokenizers.Metaspace()}
    return WordCache(Tokenise(learnt(splits[request.param]) if request.param in splits else tiny.tokenizer()))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(texts=TEXTS, tokenization=st.sampled_from(WAYS))
def test_the_ids_are_the_tokenizers(words, texts, tokenization):
    inputs = (Inputs.of(texts) + Inputs.of(texts[:1]))[1:]  # in two chunks, the first of them sliced
    for rows in inputs, inputs[:1]:
        found = words(rows, tokenization)
        wanted = words.tokenise(rows, tokenization)
        for name in "ids", "offsets", "truncated":
            np.testing.assert_array_equal(getattr(found, name), getattr(wanted, name))


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(word_cache, "MOST_WORDS", 10)
    words = WordCache(Tokenise(tiny.tokenizer()))
    for number in range(20):
        inputs = Inputs.of([f"good {number} {'y' * 50}"])
        np.testing.assert_array_equal(words(inputs, WAYS[0]).ids, words.tokenise(inputs, WAYS[0]).ids)
        assert len(words._ids) <= 10 and max(map(len, words._ids)) < 50


def test_a_column_of_texts_is_parsed_at_once_as_it_is_row_by_row():
    import pandas as pd
    import polars as pl

    texts = ["good", None, "é", ""]
    columns = [texts, tuple(texts), np.array(texts), pa.array(texts), pa.chunked_array([texts], pa.string_view())]
    for column in [*columns, pd.Series(texts), pd.Series(texts, dtype="category"), pl.Series(texts)]:
        assert ONE_TEXT.parse(column).rows() == [["good"], [""], ["é"], [""]]
    assert ONE_TEXT.parse(["a", 2, float("nan"), "\ud83d", ["b"]]).rows() == [["a"], ["2"], [""], ["\ufffd"], ["b"]]
    with pytest.raises(TercetError, match="Row 2 holds a bytes"):
        ONE_TEXT.parse(["a", b"b"])
