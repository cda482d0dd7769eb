"""Work that is done once and kept: frozen layers' states, and a probe's vectors."""

from unittest import mock

import numpy as np
import pytest
import tiny
from harness import CLASSES, SCORES, trained

from tercet.model.encoder import Encoder
from tercet.training import head_start, lower_layers
from tercet.training.context import Context


@pytest.mark.parametrize(
    ("family", "keys"), [("bert", SCORES | {"pair": "cosine"}), ("electra", CLASSES | {"pooling": "first"})]
)
def test_frozen_layers_run_once_and_the_model_is_the_same(family, keys, tmp_path, monkeypatch):
    tiny.save_checkpoint(tmp_path, family)
    keys = keys | {"frozen_layers": 1, "learning_rate": 1e-3, "epochs": 3}
    with mock.patch.object(Encoder, "lower", autospec=True, side_effect=Encoder.lower) as lower:
        once = trained(tmp_path, keys)
    rows = sum(len(call.args[1].offsets) - 2 for call in lower.call_args_list)
    assert rows == 48 * len(np.atleast_1d(keys["text"]))

    monkeypatch.setattr(lower_layers, "MOST_BYTES", 0)
    every_step = trained(tmp_path, keys)
    np.testing.assert_allclose(
        once.rows(keys["label"])["outputs"], every_step.rows(keys["label"])["outputs"], atol=1e-4
    )


def probed_rows(checkpoint, **keys):
    with (
        mock.patch.object(head_start, "subset", side_effect=head_start.subset) as wanted,
        mock.patch.object(Context, "vectors", autospec=True, side_effect=Context.vectors) as vectors,
    ):
        trained(checkpoint, CLASSES, probe=True, **keys)
    return [len(call.args[1]) for call in wanted.call_args_list], [len(call.args[3]) for call in vectors.call_args_list]


def test_a_refit_and_further_seeds_reuse_the_probes_vectors(checkpoint, monkeypatch):
    monkeypatch.setattr(head_start, "REMEMBERED_ROWS", 23)
    wanted, computed = probed_rows(checkpoint, seeds=2, refit=True)
    assert wanted.count(23) == 2 * (2 + 3) and computed.count(23) == 3


def test_an_encoder_that_has_learnt_is_asked_again(checkpoint, monkeypatch):
    monkeypatch.setattr(head_start, "REMEMBERED_ROWS", 23)
    tasks = {"first": CLASSES, "second": CLASSES | {"label": "topic"}}
    _, computed = probed_rows(checkpoint, tasks=tasks, stages=[{"tasks": ["first"]}, {"tasks": ["second"]}])
    assert computed.count(23) == 4
