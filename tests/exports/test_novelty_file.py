"""An export's statistics for novelty confirm no text. tests/metrics/test_novelty.py tries the statistical probes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import searches
import tiny
from safetensors.numpy import load_file
from scipy.linalg import orth
from scipy.spatial.distance import cdist

import tercet
from tercet.metrics.novelty import saved_statistics
from tercet.neighbours.nearest import unit

FORMAT_2 = Path(__file__).parents[1] / "runs" / "format-2"


def texts(rows):
    return [row["text"] for row in rows]


def off_span(points, *parts):
    """How far each point lies from the span of the parts' rows."""
    span = orth(np.vstack(parts).T.astype(np.float64), rcond=1e-6)
    return np.linalg.norm(points - points @ span @ span.T, axis=1)


def vectors_in(folder, hidden):
    """Every vector that the file holds of the first task."""
    arrays = load_file(folder / "novelty.safetensors")
    own = [array for name, array in arrays.items() if name.startswith("0.") and "usual" not in name]
    return np.vstack([array for array in own if array.shape[-1] == hidden])


@pytest.mark.parametrize(("rows", "int8"), [(20, False), (20, True), (400, False)])
def test_no_training_text_lies_in_the_span_and_no_dev_text_can_be_looked_up(fit, rows, int8, tmp_path):
    train, dev = tiny.reviews(rows), tiny.reviews(30, seed=1)
    model = fit(train, dev=dev, text="text", label="label", epochs=2, refit=False)
    export = tercet.load(tercet.export(model, out=tmp_path / "export", int8=int8, data=dev).folder)
    points = unit(model.embed(texts(train)))
    assert off_span(points, vectors_in(export.run.folder, points.shape[1])).min() > 0.01
    shared = export.run.novelty_statistics["label"]
    if rows < points.shape[1]:  # an exact mean or centre would lie in the span of its rows
        assert off_span(unit(vectors_in(export.run.folder, points.shape[1])), points).min() > 0.001

    confidence = model.task().type.confidence(model.run.rows("label")["outputs"])
    answers = {"novelty": model.novelty(texts(dev)), "confidence": confidence}
    for name, exact in answers.items():
        sample = shared[f"usual_{name}"]
        assert np.median(np.abs(exact[:, None] - sample).min(axis=1)) > 1e-3 * exact.std()
        assert np.quantile(exact, 0.3) < np.median(sample) < np.quantile(exact, 0.7)
    assert np.corrcoef(export.novelty(texts(dev)), answers["novelty"])[0, 1] > 0.99


@pytest.mark.parametrize("proof", [False, True])
def test_a_run_of_format_2_is_exported_with_new_statistics_and_its_rule_is_sought_again(proof, tmp_path):
    run = shutil.copytree(FORMAT_2, tmp_path / "run")
    rows = tiny.reviews(200, seed=5)
    table = tiny.write_csv(tmp_path / "reviews.csv", rows)
    if proof:  # the kept run was calibrated on rows that were not in a file
        tercet.calibrate(run, table, accuracy=0.8, task="classes")
    saved = json.loads((run / "run.json").read_text())
    saved["tasks"]["classes"]["rule"]["weight"] = 0.1  # its own goes by confidence alone
    (run / "run.json").write_text(json.dumps(saved))
    model = tercet.load(run)
    done = tercet.export(run, data=[table, tiny.write_csv(tmp_path / "faq.csv", searches.pairs(30, seed=2))])
    export = tercet.load(done.folder)
    for task, old in model.run.novelty_statistics.items():
        shared = export.run.novelty_statistics[task]
        assert {name for name in shared if "usual" not in name} == {"mean", "prototypes", "ceiling"}
        exact = unit(np.vstack([old["mean"], saved_statistics(old).group_centres()]))
        assert cdist(exact, unit(np.vstack([shared["mean"], shared["prototypes"]]))).min() > 1e-3

    before, after = (own.novelty(texts(rows), "classes") for own in (model, export))
    assert (after.mean(), after.std()) == pytest.approx((before.mean(), before.std()), rel=1e-2)
    assert (export.task("classes").rule.bound is not None) == proof
    assert ("proven again" if proof else "NOT proven") in " ".join(done.notes)
    assert (run / "novelty.safetensors").read_bytes() == (FORMAT_2 / "novelty.safetensors").read_bytes()
