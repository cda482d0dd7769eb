"""Whether a change to the code changed what is learnt: loss curves and predictions on the tests' tiny encoders.

    python benchmarks/unchanged.py save FOLDER [CASE ...]     # before the change
    python benchmarks/unchanged.py check FOLDER [CASE ...]    # after it

`check` trains every case again, and also opens the runs and ONNX exports that `save` left.
"""

import contextlib
import io
import os
import sys
import tempfile
from pathlib import Path

os.environ |= {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np  # noqa: E402
import searches  # noqa: E402
import tiny  # noqa: E402

import tercet  # noqa: E402
from tercet.workflows.export import export  # noqa: E402

REVIEWS, PAIRS = tiny.reviews(64), tiny.pairs(64)
CLASSES = {"train": REVIEWS, "text": "text", "label": "label"}
SCORES = {"train": PAIRS, "text": ["first", "second"], "label": "score"}
PAIR_CLASSES = SCORES | {"train": tiny.pairs(48, seed=2), "label": "both"}
THREE = {"tasks": {"sentiment": CLASSES, "paraphrase": PAIR_CLASSES, "similarity": SCORES}}
SEARCH = {"train": searches.pairs(100), "retrieval": True}
SHORT = {"epochs": 2, "learning_rate": 5e-3, "batch_size": 16, "precision": "fp32", "device": "cpu"}
FAMILIES = [*tiny.FAMILIES, "albert"]

CASES = {
    "defaults": CLASSES | {"epochs": None, "learning_rate": None, "batch_size": None},
    "multilabel": CLASSES | {"label": "tags"},
    "regression": SCORES,
    "two-labels": CLASSES | {"label": ["label", "topic"]},
    "bf16": CLASSES | {"precision": "bf16"},
    **dict.fromkeys(FAMILIES, CLASSES),
    **{f"pooling-{name}": CLASSES | {"pooling": name} for name in ("cls", "first")},
    **{f"{pair}-score": SCORES | {"pair": pair} for pair in ("joined", "difference", "cosine", "projected-cosine")},
    **{f"{pair}-classes": PAIR_CLASSES | {"pair": pair} for pair in ("cross", "difference", "cosine")},
    "sigmoid": SCORES | {"pair": "cosine", "cosine_scale": "sigmoid", "scale_scores": False},
    "bce": PAIR_CLASSES | {"loss": "bce", "token_types": False, "reduction": "sum"},
    "l1": SCORES | {"loss": "l1", "head_dropout_twice": True, "optimizer": "adam"},
    "balance": CLASSES | {"balance": True, "cleanup": "treebank", "class_weights": "balanced"},
    "freeze": CLASSES | {"freeze": True},
    "smart-noise": CLASSES | {"smart": "noise"},
    "smart-adversarial": SCORES | {"smart": "adversarial", "bregman": 1.0},
    "pretrain": CLASSES | {"pretrain_epochs": 1, "layer_decay": 0.8},
    "parts": CLASSES | {"accumulate": 2, "max_tokens": 64, "probe": False},
    "refit": CLASSES | {"refit": True},
    **{f"ensemble-{how}": CLASSES | {"seeds": 2, "ensemble": how} for how in ("outputs", "weights")},
    **{name: THREE | {"schedule": name} for name in ("once", "cycle", "proportional", "annealed")},
    "pcgrad": THREE | {"pcgrad": True, "schedule": "cycle", "weight": "balanced"},
    "projected-attention": THREE | {"projected_attention": 4},
    "apart": THREE | {"groups": "apart"},
    "stages": THREE | {"stages": [{"tasks": ["paraphrase"]}, {"tasks": ["sentiment", "similarity"]}]},
    "groups": CLASSES | {"train": [row | {"shop": f"shop {n // 3}"} for n, row in enumerate(REVIEWS)], "group": "shop"},
    "extra": CLASSES | {"extra": [{"train": tiny.reviews(40, seed=3), "max_rows": 30}], "max_rows": 40},
    "dev-table": CLASSES | {"dev": tiny.reviews(40, seed=4), "max_dev_rows": 30},
    "unlabelled": CLASSES | {"unlabelled": [row["text"] for row in tiny.reviews(60, seed=5)]},
    "class-names": CLASSES | {"classes": ["pos", "neg", "mid", "cake"]},
    "search": SEARCH,
    "search-negatives": SEARCH | {"train": searches.faq(100), "extra": [{"train": searches.pairs(30, seed=1)}]},
    "search-reranker": SEARCH | {"pair": "cross", "max_rows": 60},
    "search-dev-table": SEARCH | {"dev": searches.pairs(30, seed=2), "max_dev_rows": 25},
}


def answers(model):
    found = {}
    for name, task in model.tasks.items():
        inputs = [tuple(row[c] for c in task.text) if len(task.text) > 1 else row["text"] for row in _rows(task)]
        predict = model.predict_proba if model.labels(name) else model.predict
        found[name] = np.array(predict(inputs, name))
        found[f"{name} on dev"] = np.array(list(task.scores.values()))
    return found


def _rows(task):
    if task.text[0] == "question":
        return searches.pairs(20, seed=9)
    return tiny.pairs(20, seed=9) if len(task.text) > 1 else tiny.reviews(20, seed=9)


def train(case, folder, out):
    encoder = folder / "encoders" / (case if case in FAMILIES else "bert")
    if not encoder.exists():
        tiny.save_checkpoint(encoder, encoder.name)
    keys = {key: value for key, value in (SHORT | CASES[case]).items() if value is not None}
    model = tercet.train(tercet.Recipe(**keys, model=str(encoder), out=str(out)))
    stages = [stage for member in model.run.manifest.members for stage in member.history]
    curve = [loss for stage in stages for _, losses in stage.losses for loss in losses.values()]
    return answers(model) | {"losses": np.array(curve)}


def gap(found, kept):
    return max(np.abs(found[k] - kept[k]).max() if found[k].shape == kept[k].shape else np.inf for k in found)


def main(action, folder, *cases):
    folder, worst = Path(folder).resolve(), 0.0
    for case in cases or CASES:
        run, onnx = folder / case, folder / f"{case}-onnx"
        with contextlib.redirect_stderr(io.StringIO()), tempfile.TemporaryDirectory() as scratch:
            if action == "save":
                found = train(case, folder, run)
                np.savez(folder / f"{case}.npz", **found)
                tasks = tercet.load(run).tasks.values()
                tables = [tiny.write_csv(Path(scratch, f"{n}.csv"), _rows(task)) for n, task in enumerate(tasks)]
                export(run, "onnx", onnx, data=list({path.read_text(): path for path in tables}.values()))
                continue
            kept = np.load(folder / f"{case}.npz")
            gaps = [gap(train(case, folder, Path(scratch, "run")), kept)]
            gaps += [gap(answers(tercet.load(saved)), kept) for saved in (run, onnx)]
        worst = max(worst, *gaps)
        print(f"{case:26} trained again {gaps[0]:.0e}   saved run {gaps[1]:.0e}   saved export {gaps[2]:.0e}")
    return int(worst > 1e-4)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
