"""A model on a worker: its threads, what it needs there, and its batches. tests/contract puts every kind to it."""

import json
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tiny
import torch
from threadpoolctl import threadpool_info, threadpool_limits

import tercet

TEXTS = ["good soup", None, "the plot was bad", " "]
SCHEMA = pa.schema({"label_prediction": pa.string(), "label_confidence": pa.float64()})


@pytest.fixture(scope="module")
def model(classes_run):
    return tercet.load(classes_run)


def blas_threads():
    return max(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas")


def test_threads_hold_during_a_prediction_and_no_longer(model, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    capped = pickle.loads(pickle.dumps(tercet.load(model, threads=1)))
    seen = []
    network = capped.predictor.members["encoder"].backend.networks[0]
    network.heads[0].register_forward_hook(lambda *_: seen.append((torch.get_num_threads(), blas_threads())))
    torch.set_num_threads(2)
    try:
        with threadpool_limits(2, "blas"):
            before = blas_threads()
            np.testing.assert_allclose(capped.predict_proba(TEXTS), model.predict_proba(TEXTS), atol=1e-6)
            assert (torch.get_num_threads(), blas_threads()) == (2, before)
    finally:
        torch.set_num_threads(1)
    assert seen == [(1, 1)]
    assert not capped.predictor.tokenise.parallel


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2"])
def test_threads_must_be_a_count(classes_run, threads):
    with pytest.raises(tercet.TercetError, match="threads must be"):
        tercet.load(classes_run, threads=threads)


@pytest.mark.parametrize(
    "gaps", [[None, None], pa.nulls(2), pd.DataFrame({"text": [np.nan] * 2}), {"text": ["", None]}]
)
def test_a_model_answers_rows_that_are_all_null(model, gaps):
    assert model.predict(gaps) == [None, None]


@pytest.mark.parametrize("form", [dict, pa.table, pa.record_batch, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("texts", [TEXTS, [None, None], []], ids=["some", "null", "none"])
def test_every_batch_gets_one_schema(model, form, texts):
    predict = tercet.BatchPredictor(model)
    batch = form({"vector": [[1.0]] * len(texts), "text": texts})
    assert predict.schema == predict.answers(batch).schema == SCHEMA
    whole = predict(batch)
    assert isinstance(whole, pa.RecordBatch if form is pa.record_batch else pa.Table)
    assert whole.column_names == ["vector", "text", *SCHEMA.names]
    assert whole["label_prediction"].to_pylist() == model.predict(texts)


def test_a_batch_is_read_by_its_names_alone(model, multitask_run):
    batch = pd.DataFrame({"title": ["good", None], "body": ["soup", "bad plot"], "more": [{"a": "fine"}, None]}, [7, 3])
    with pytest.raises(tercet.TercetError, match="no column 'text'.*text="):
        tercet.BatchPredictor(model)(batch)
    for text, wanted in [("title+body", ["good soup", "bad plot"]), ("more.a", ["fine", None])]:
        found = tercet.BatchPredictor(model, text=text)(batch)
        assert found["label_prediction"].to_pylist() == model.predict(wanted)
    with pytest.raises(tercet.TercetError, match="already has 'label_prediction'"):
        tercet.BatchPredictor(model, text="body")(found)
    with pytest.raises(tercet.TercetError, match="reads a pair"):
        tercet.BatchPredictor(multitask_run, text="body")


@pytest.mark.parametrize(("labels", "dtype"), [([1, 2**60 + 1], np.int64), ([False, True], np.bool_)])
def test_mlflow_keeps_the_nulls_among_typed_labels(fit, labels, dtype, tmp_path):
    """What `spark_udf` does to a model's answers, without starting Spark."""
    from mlflow import pyfunc

    rows = [{"text": row["text"], "stars": labels[row["label"] == "pos"]} for row in tiny.reviews(40)]
    trained = fit(rows, label="stars:classification", max_steps=1, probe=False)
    loaded = pyfunc.load_model(str(tercet.export(trained, "mlflow", tmp_path / "out", data=rows).folder))
    assert loaded.metadata.get_output_schema().numpy_types()[0] == dtype
    for texts in TEXTS, [None, None], [np.nan], []:
        found = loaded.predict(pd.DataFrame({"text": texts}, dtype=object))["stars_prediction"].astype(dtype)
        assert pa.array(found).to_pylist() == trained.predict(texts)


WORKER = """
import json, pickle, sys

def refuse_the_network(event, _):
    assert event not in ("socket.connect", "socket.getaddrinfo")

sys.addaudithook(refuse_the_network)
sys.modules["torch"] = None
import mlflow, pandas

texts = json.loads(sys.argv[1])
answers = mlflow.pyfunc.load_model("out", model_config={"threads": 1}).predict(pandas.DataFrame({"text": texts}))
pickled = pickle.load(open("model.pickle", "rb"))
labels = answers["label_prediction"].dropna().tolist()
print(json.dumps([sys.modules["tercet"].__file__, labels, pickled.predict(texts)]))
"""


@pytest.mark.engines
def test_an_mlflow_model_runs_on_its_own_code_without_torch_or_a_network(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "uv.lock", "pyproject.toml":
        (tmp_path / name).write_text("# private")
    folder = tercet.export(model, "mlflow", tmp_path / "out").folder
    assert not list(folder.rglob("uv.lock")) and not list(folder.rglob("*.pyc"))
    moved = shutil.copytree(folder, tmp_path / "moved")
    (tmp_path / "model.pickle").write_bytes(pickle.dumps(tercet.load(moved)))
    shutil.rmtree(moved)
    bare = {key: value for key, value in os.environ.items() if key not in ("HF_HUB_OFFLINE", "PYTHONDONTWRITEBYTECODE")}
    printed = subprocess.check_output([sys.executable, "-c", WORKER, json.dumps(TEXTS)], cwd=tmp_path, env=bare)
    source, answers, from_pickle = json.loads(printed)
    assert (tmp_path / source).is_relative_to(folder)
    assert from_pickle == model.predict(TEXTS) and answers == [label for label in from_pickle if label]

    needed = {line.partition("==")[0] for line in (folder / "requirements.txt").read_text().split()}
    assert {"onnxruntime", "tokenizers", "mlflow-skinny"} <= needed and not {"torch", "tercet"} & needed
    tercet.export(model, "mlflow", folder, int8=True, overwrite=True)  # though Python has left its caches there
