"""Inputs, rows and their tokens, against plain lists."""

import random

import numpy as np
import pandas as pd
import pytest
import tiny

from tercet.data.batches import pack, side_by_side
from tercet.data.identity import fingerprints
from tercet.data.input_spec import ONE_TEXT, InputSpec
from tercet.data.inputs import Inputs
from tercet.data.load import load_tasks
from tercet.data.tokens import Tokens
from tercet.errors import TercetError
from tercet.recipe.recipe import Recipe
from tercet.tables import read_table

PAIR = InputSpec("first", "second")


@pytest.mark.parametrize("seed", range(5))
def test_taking_and_adding_keep_texts_and_fingerprints_in_step(seed):
    rng = np.random.default_rng(seed)
    rows = [[row["first"], row["second"]] for row in tiny.pairs(20, seed=seed)]
    inputs = Inputs.of_rows(rows)
    assert len(inputs.fingerprints) == 20  # from here on they are carried along, and not computed again
    index = rng.integers(20, size=7)
    mask = rng.random(20) < 0.5
    mixed = inputs.take(index) + inputs.filter(mask) + inputs[3:6]
    assert mixed.rows() == [rows[n] for n in [*index, *np.flatnonzero(mask), 3, 4, 5]]
    assert np.array_equal(mixed.fingerprints, fingerprints(mixed.texts))


def test_rows_with_fewer_negatives_get_blank_ones():
    both = Inputs.of(["q"], ["a"]) + Inputs.of(["r"], ["b"], ["wrong"])
    assert [column.to_pylist() for column in both.negatives] == [["", "wrong"]]


def test_a_table_a_frame_and_a_list_give_the_same_inputs():
    rows = [{"first": "a cat", "second": "a dog"}, {"first": None, "second": None}, {"first": "7", "second": ""}]
    wanted = [["a cat", "a dog"], ["", ""], ["7", ""]]
    listed = [("a cat", "a dog"), None, (7, float("nan"))]
    for given in (rows, pd.DataFrame(rows)[["second", "first"]], listed):
        assert PAIR.parse(given).rows() == wanted
    assert PAIR.parse(rows).blank.tolist() == [False, True, True]
    assert PAIR.read(read_table(rows[:1])).rows() == wanted[:1]


def test_fields_are_one_text():
    rows = [{"subject": "Late", "body": "Where is it?"}, {"subject": "", "body": "Thanks"}]
    inputs = InputSpec("subject+body").parse(rows)
    assert not inputs.is_pair and inputs.rows() == [["Late\nWhere is it?"], ["Thanks"]]


def test_a_row_of_the_wrong_shape_is_named():
    with pytest.raises(TercetError, match="row 2 has 2 text"):
        ONE_TEXT.parse(["a", ("b", "c")])
    with pytest.raises(TercetError, match="list of pairs"):
        PAIR.parse("a")


def test_a_group_means_the_same_in_every_table():
    train = [row | {"shop": f"Shop {n // 4}"} for n, row in enumerate(tiny.reviews(40))]
    extra = [row | {"shop": shop} for row, shop in zip(tiny.reviews(2, seed=7), ["shop 0", ""], strict=True)]
    (task,) = load_tasks(Recipe(train=train, text="text", label="label", group="shop", extra=[{"train": extra}]))
    assert not np.isin(task.dev.groups, task.train.groups[task.train.sources == 0]).any()
    every = task.train + task.dev
    units = every.units()
    first_shop = units[(every.sources == 0) & (every.lines <= 4)]
    same_shop, no_shop = units[every.sources == 1]
    assert set(first_shop) == {same_shop} and (units == no_shop).sum() == 1
    assert (every.weights == 1).all()


def ragged(seed, rows):
    """Rows of one to three sequences, as nested lists and as tokens."""
    rng = random.Random(seed)
    nested = [[rng.choices(range(99), k=rng.randint(1, 5)) for _ in range(rng.randint(1, 3))] for _ in range(rows)]
    sequences = [sequence for row in nested for sequence in row]
    ids = np.concatenate(sequences)
    offsets = np.cumsum([0, *map(len, sequences)])
    return nested, Tokens(ids, 0 * ids, offsets, np.cumsum([0, *map(len, nested)]), np.zeros(rows, bool))


def nested_lists(packed):
    sequences = [part.tolist() for part in np.split(packed.ids, packed.offsets[1:-1])]
    return [sequences[start:stop] for start, stop in zip(packed.row_offsets[:-1], packed.row_offsets[1:], strict=True)]


@pytest.mark.parametrize("seed", range(10))
def test_a_row_may_own_any_number_of_sequences(seed):
    nested, tokens = ragged(seed, 9)
    rows = np.random.default_rng(seed).integers(9, size=6)
    batch = pack(tokens, rows)
    assert nested_lists(batch) == [nested[row] for row in rows]
    assert nested_lists(batch.between(2, 5)) == [nested[row] for row in rows[2:5]]
    assert batch.positions.tolist() == [n for row in rows for sequence in nested[row] for n in range(len(sequence))]
    assert tokens.row_lengths().tolist() == [sum(map(len, row)) for row in nested]

    others, more = ragged(seed + 100, 9)
    assert nested_lists(side_by_side([tokens, more])) == [a + b for a, b in zip(nested, others, strict=True)]
