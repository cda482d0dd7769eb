import json

import numpy as np
import pytest

from tercet import TercetError
from tercet.data.inputs import Inputs
from tercet.exports import sentence_folder, transformers_folder
from tercet.inference.model import Model

CLS = {"pooling": "cls"}


@pytest.mark.parametrize(
    ("library", "family", "task"),
    [
        (transformers_folder, "bert", CLS | {"max_length": 20}),
        (transformers_folder, "bert", CLS | {"kind": "binary", "single_logit": True, "token_types": False}),
        (transformers_folder, "roberta", CLS | {"kind": "score"}),
        (transformers_folder, "xlm-roberta", CLS),
        (transformers_folder, "mpnet", CLS | {"kind": "labels", "text": ["first"]}),
        (transformers_folder, "distilbert", {"pooling": "first"}),
        (sentence_folder, "bert", {"kind": "score", "max_length": 20}),
        (sentence_folder, "bert", CLS | {"token_types": False}),
        (sentence_folder, "roberta", {"kind": "labels", "text": ["first"]}),
        (sentence_folder, "mpnet", {"kind": "score", "pair": "cosine"}),
        (sentence_folder, "distilbert", {"kind": "binary", "pair": "projected-cosine"}),
        (sentence_folder, "modernbert", {"pooling": "first"}),
        (sentence_folder, "albert", {}),
    ],
)
def test_the_library_answers_as_the_run(made_run, texts, tmp_path, library, family, task):
    run, columns = made_run(family, task=task), texts[: len(task.get("text", texts))]
    library.refuse_inexact(run)
    library.write(run, tmp_path)
    found = library.load_back(run, tmp_path)(Inputs.of(*columns))
    np.testing.assert_allclose(found, Model(run).predictor.outputs("task", Inputs.of(*columns)), atol=1e-4)
    assert not any("tercet" in path.read_text("utf-8").replace(str(tmp_path), "") for path in tmp_path.rglob("*.json"))


@pytest.mark.parametrize("task_type", ["classes", "labels", "score"])
def test_a_pipeline_gives_the_labels_with_calibrated_probabilities(made_run, texts, tmp_path, task_type):
    from transformers import pipeline

    model = Model(made_run(task=CLS | {"kind": task_type, "text": ["first"]}))
    transformers_folder.write(model.run, tmp_path)
    answers = pipeline("text-classification", str(tmp_path), device="cpu")(texts[0], top_k=None, truncation=True)
    found = [[{a["label"]: a["score"] for a in row}[label] for label in model.labels() or ["task"]] for row in answers]
    expected = np.array(model.predict(texts[0]))[:, None] if task_type == "score" else model.predict_proba(texts[0])
    np.testing.assert_allclose(found, expected, atol=1e-4)
    saved = json.loads((tmp_path / "config.json").read_text("utf-8"))
    assert saved.get("thresholds") == (model.task().type.thresholds if task_type == "labels" else None)


@pytest.mark.parametrize(
    ("library", "keys", "remedy"),
    [
        (transformers_folder, {"task": {}}, "--set pooling=cls, or export with --to sentence-transformers"),
        (transformers_folder, {"task": {"pooling": "first"}}, "--set pooling=cls"),
        (transformers_folder, {"task": {"pair": "cosine"}}, "--set pair=cross --set pooling=cls"),
        (transformers_folder, {"task": CLS, "family": "modernbert"}, "--model that has a pooler"),
        (transformers_folder, {"task": CLS, "members": [["task"], ["task"]]}, "ensemble=weights"),
        (sentence_folder, {"task": {}, "projected_attention": 8}, "projected_attention=0"),
        (sentence_folder, {"task": {"cleanup": "treebank"}}, "cleanup=none, or export with --to onnx"),
        (sentence_folder, {"task": {"pair": "joined"}}, "pair=cross"),
        (sentence_folder, {"task": {"pair": "difference"}}, "pair=cross"),
        (
            sentence_folder,
            {"task": {"pair": "cosine", "kind": "score", "cosine_scale": "sigmoid"}},
            "cosine_scale=line",
        ),
    ],
)
def test_what_cannot_be_exact_is_refused_with_the_setting(made_run, library, keys, remedy):
    with pytest.raises(TercetError, match=remedy):
        library.refuse_inexact(made_run(**keys))
