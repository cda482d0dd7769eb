"""Two CPU ranks over gloo on loopback, started by the real `torchrun`."""

import json

import numpy as np
import on_ranks
import pytest
from processes import assert_equals_unbroken, torchrun

from tercet.distributed import Ranks
from tercet.runs.run import open_run


def finished(*words):
    with torchrun(*words) as process:
        try:
            out, err = process.communicate(timeout=600)
        finally:
            process.terminate()
    assert process.returncode == 0, err
    return out, err


@pytest.fixture(scope="module")
def folder(checkpoint, scores_run, tmp_path_factory):
    made = tmp_path_factory.mktemp("ranks")
    (made / "printed").write_text(finished(on_ranks.__file__, checkpoint, scores_run, made)[0])
    return made


@pytest.mark.parametrize("count", [2, 3, 8])
def test_every_row_has_one_rank_and_the_token_counts_are_even(count):
    random = np.random.default_rng(count)
    for size in (1, 7, 64):
        lengths, rows = random.integers(3, 60, 100), random.permutation(100)[:size]
        shares = [Ranks(index, count).share(rows, lengths) for index in range(count)]
        assert sorted(np.concatenate(shares)) == sorted(rows)
        assert np.ptp([lengths[share].sum() for share in shares]) <= (12 if size == 64 else lengths[rows].max())


def test_gradients_weights_and_scores_equal_one_processs(folder, checkpoint, scores_run):
    first, second = (dict(np.load(folder / f"rank-{index}.npz")) for index in range(2))
    np.testing.assert_equal(first, second)
    for name, wanted in on_ranks.compute(checkpoint, scores_run).items():
        np.testing.assert_allclose(first[name], wanted, atol=2e-5, rtol=1e-4, err_msg=name)
    assert (first["7 rows"][0], first["1 rows"][0]) == (7, 1)


def test_a_signal_to_one_rank_stops_both_and_resuming_is_exact(folder):
    assert_equals_unbroken(folder / "resumed", open_run(folder / "unbroken"))


def test_predict_and_compare_print_once_what_one_process_prints(folder, checkpoint, scores_run, tmp_path, cli):
    *rows, study = (folder / "printed").read_text().splitlines()
    predicted, compared = (
        cli(*words) for words in on_ranks.commands(checkpoint, scores_run, tmp_path / "files", tmp_path / "study")
    )
    assert len(rows) == 161 and rows == predicted.out.splitlines()
    two, one = (json.loads(text)["variants"] for text in (study, compared.out))
    assert [variant["runs"] for variant in two.values()] == [2, 2]
    assert [variant["tasks"] for variant in two.values()] == [variant["tasks"] for variant in one.values()]


def test_the_command_line_trains_and_rank_0_alone_prints(checkpoint, tables, tmp_path):
    words = [
        tables / "classes.csv",
        "--model",
        checkpoint,
        "--out",
        tmp_path,
        "--device",
        "cpu",
        "--set",
        "max_steps=3",
    ]
    out, err = finished("-m", "tercet", "train", *words, "--json")
    assert json.loads(out)["ranks"] == open_run(tmp_path).manifest.ranks == 2
    assert err.count("over 2 ranks") == 1
