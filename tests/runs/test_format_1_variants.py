"""Format 1 saved ALBERT and ELECTRA under `transformers`' names. They now open on the packed encoder."""

import json
from pathlib import Path

import numpy as np
import pytest
from harness import CLASSES, trained

import tercet
from tercet.exports.onnx_folder import write_onnx

HERE = Path(__file__).parent
TEXTS = ["good lovely soup", "awful plot, isn't it?", "plain " * 100]
ANSWERS = json.loads((HERE / "format-1-variants.json").read_text())


@pytest.mark.parametrize("family", ANSWERS)
def test_the_run_and_its_export_give_the_answers_of_the_release(family, tmp_path):
    model = tercet.load(HERE / f"format-1-{family}")
    write_onnx(model.run, tmp_path)
    for opened in (model, tercet.load(tmp_path)):
        np.testing.assert_allclose(opened.predict_proba(TEXTS), ANSWERS[family], atol=1e-5)


@pytest.mark.parametrize("family", ANSWERS)
def test_training_continues_from_its_weights(family):
    folder = HERE / f"format-1-{family}"
    before, after = (
        tercet.load(folder).run.weights(0),
        trained(folder, CLASSES, epochs=1, learning_rate=1e-6).weights(0),
    )
    assert before.keys() == after.keys()
    for name in (name for name in before if name.startswith("encoder.")):
        np.testing.assert_allclose(after[name], before[name], atol=1e-4, err_msg=name)
