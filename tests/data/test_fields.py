"""Several columns as fields of one text, each with a fair share of the tokens."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import tiny

import tercet
from tercet.data.input_spec import InputSpec
from tercet.data.tokens import Tokenise, Tokenization
from tercet.data.word_cache import WordCache

LONG = "soup\nbread " + "the " * 3000 + "cake"
ROWS = [(LONG, "good", "plot " + "was " * 30 + "\nactor"), ("soup", "", "plot\nactor"), (LONG, "", "")]


@pytest.mark.parametrize(
    ("truncate", "wanted"),
    [
        ("start", "soup bread the the the good plot was was was"),
        ("end", "the the the the cake good was was was actor"),
        ("ends", "soup bread the the cake good plot was was actor"),
    ],
)
def test_long_fields_share_what_short_ones_leave(truncate, wanted):
    tokenise = Tokenise(tiny.tokenizer())
    inputs = InputSpec("a+b+c").parse(ROWS)
    assert inputs.rows() == InputSpec("a+b+c").parse([dict(zip("abc", row, strict=True)) for row in ROWS]).rows()
    tokenization = Tokenization(14, truncate=truncate, fields=3)
    tokens = tokenise(inputs, tokenization)
    read = [tiny.tokenizer().decode(ids.tolist()) for ids in np.split(tokens.ids, tokens.offsets[1:-1])]
    assert read[0] == wanted
    assert read[1] == "soup plot actor"
    assert len(read[2].split()) == 12
    assert tokens.truncated.tolist() == [True, False, True]
    np.testing.assert_array_equal(WordCache(tokenise)(inputs, tokenization).ids, tokens.ids)


def test_a_long_first_field_does_not_hide_the_second_and_an_older_run_reads_as_it_did(fit, tmp_path):
    def rows(count, seed):
        return [row | {"history": "the\nwas " * 20} for row in tiny.reviews(count, seed)]

    model = fit(rows(96, 0), text="history+text", label="label", max_length=32, truncate="start")
    new = rows(30, 1)
    assert model.evaluate(new).metrics["accuracy"] > 0.8
    tercet.export(model, "onnx", tmp_path / "onnx", data=new)
    alone = runpy.run_path(Path(__file__).parents[2] / "examples" / "onnx_alone.py")["load"](tmp_path / "onnx", "label")
    joined = [[row["history"].replace("\n", " ") + "\n" + row["text"]] for row in new]
    np.testing.assert_allclose(alone(joined)[1], model.predict_proba(new), atol=1e-4)

    older = type(model.task()).model_validate(model.task().model_dump(exclude={"fields"}))
    inputs = older.input_spec.parse(new)
    assert inputs.rows()[0] == [new[0]["history"] + "\n" + new[0]["text"]]
    tokens = model.predictor.tokenise(inputs, older.tokenization)
    assert set(tiny.tokenizer().decode(tokens.ids.tolist()).split()) == {"the", "was"}
