import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tercet import TercetError
from tercet.data.inputs import Inputs
from tercet.exports import graph
from tercet.exports.arithmetic import quantise
from tercet.exports.onnx_folder import write_onnx
from tercet.inference.model import Model
from tercet.runs.run import only_task, open_run

EVERY_HEAD = {
    "single": {"text": ["first"], "cleanup": "treebank", "max_length": 20},
    "labels": {"text": ["first"], "kind": "labels", "pooling": "cls"},
    "untyped": {"kind": "binary", "single_logit": True, "token_types": False, "pooling": "first"},
    "cross": {"kind": "score"},
    "unscaled": {"kind": "score", "scale_scores": False},
    "joined": {"pair": "joined"},
    "difference": {"pair": "difference"},
    "cosine": {"kind": "score", "pair": "cosine"},
    "sigmoid": {"kind": "score", "pair": "projected-cosine", "cosine_scale": "sigmoid"},
    "projected": {"kind": "binary", "pair": "projected-cosine", "pooling": "cls"},
}


def exported(run, folder, int8=False):
    write_onnx(run, folder, int8)
    return Model(open_run(folder))


def assert_alike(run, export, texts):
    original = Model(run).predictor
    for name, task in export.tasks.items():
        columns = texts[: len(task.text)]
        np.testing.assert_allclose(
            export.predictor.outputs(name, Inputs.of(*columns)), original.outputs(name, Inputs.of(*columns)), atol=1e-4
        )
        np.testing.assert_allclose(export.embed(texts[0], name), original.vectors(name, texts[0]), atol=1e-4)


@pytest.fixture(scope="module")
def every_head(made_run, tmp_path_factory):
    run = made_run(members=[list(EVERY_HEAD), ["joined", "single"]], **EVERY_HEAD)
    return run, exported(run, tmp_path_factory.mktemp("onnx"))


@pytest.mark.parametrize("family", [*tiny.FAMILIES, "albert", "electra"])
def test_every_family_answers_as_its_run_and_int8_ignores_the_batch(made_run, texts, tmp_path_factory, family):
    run = made_run(family, task={"pooling": "cls" if family in ("roberta", "modernbert", "albert") else "mean"})
    assert_alike(run, exported(run, tmp_path_factory.mktemp("exact")), texts)

    int8 = exported(run, tmp_path_factory.mktemp("int8"), int8=True).predictor
    together, exact = int8.outputs("task", Inputs.of(*texts)), Model(run).predictor.outputs("task", Inputs.of(*texts))
    alone = np.concatenate([int8.outputs("task", Inputs.of([a], [b])) for a, b in zip(*texts, strict=True)])
    np.testing.assert_allclose(together, alone, atol=1e-5)
    assert 1e-4 < np.abs(together - exact).mean() < 0.05 * exact.std()


def test_every_head_and_an_ensemble_answer_as_their_run(every_head, texts):
    run, export = every_head
    assert_alike(run, export, texts)
    onnx.checker.check_model(export.run.folder / "member-0.onnx")
    names = ["cross", "unscaled"]
    shared = export.predictor.predict(names, Inputs.of(*texts))
    for name in names:
        np.testing.assert_array_equal(shared[name].outputs, export.predictor.outputs(name, Inputs.of(*texts)))


@pytest.mark.parametrize("pooling", ["mean", "cls"])
def test_each_task_gets_its_own_projected_attention(made_run, texts, tmp_path_factory, pooling):
    run = made_run(projected_attention=8, one={"pooling": pooling}, two={"pooling": pooling})
    export = exported(run, tmp_path_factory.mktemp("both"))
    assert_alike(run, export, texts)
    shared = export.predictor.predict(["one", "two"], Inputs.of(*texts))
    np.testing.assert_allclose(shared["two"].outputs, Model(run).predictor.outputs("two", Inputs.of(*texts)), atol=1e-4)
    assert_alike(run, exported(only_task(run, "two"), tmp_path_factory.mktemp("two")), texts)


def test_the_example_without_tercet_answers_as_the_run(every_head, texts):
    run, export = every_head
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "onnx_alone.py")
    model = Model(run)
    for name, task in model.tasks.items():
        rows = list(zip(*texts[: len(task.text)], strict=True))
        found, rows = example["load"](export.run.folder, name)(rows), rows if len(task.text) == 2 else texts[0]
        if task.type.name == "regression":
            np.testing.assert_allclose(found, model.predict(rows, name), atol=1e-4)
        else:
            assert found[0] == model.predict(rows, name)
            np.testing.assert_allclose(found[1], model.predict_proba(rows, name), atol=1e-4)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(arrays(np.float32, (3, 8), elements=st.floats(-4, 4, width=32)))
def test_int8_weights_cannot_saturate_a_16_bit_sum(weight):
    steps, scales = quantise(weight)
    inputs = np.array([[0, 255], [255, 0], [255, 255]])
    sums = inputs @ steps.astype(int).reshape(4, 2, 3)
    assert np.abs(sums).max() <= np.iinfo(np.int16).max
    assert (np.abs(steps * scales - weight.T) <= 0.5001 * scales).all()


def test_albert_stores_its_shared_layer_once(made_run, tmp_path):
    write_onnx(made_run("albert", task={}), tmp_path, int8=True)
    shapes = [tuple(tensor.dims) for tensor in onnx.load(tmp_path / "member-0.onnx").graph.initializer]
    assert shapes.count((32, 48)) == 1


def test_a_large_graph_keeps_its_weights_apart_and_damage_is_noticed(made_run, texts, tmp_path, monkeypatch):
    monkeypatch.setattr(graph, "LARGEST_FILE", 1000)
    run = made_run(task={})
    assert_alike(run, exported(run, tmp_path), texts)
    for name in ("member-0.onnx", "member-0.onnx.data"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-1])
        with pytest.raises(TercetError, match=f"{name} is not the file"):
            Model(open_run(tmp_path)).predict([("a", "b")])
