"""How Tercet 0.1.0 made format-1/, its answers and its ONNX export. Run it with `PYTHONPATH=tests`.

Never make them again to get a test to pass. Users hold such runs, and a new format gets a new folder beside this one.
"""

import json
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import tiny
from harness import CLASSES, LABELS, PAIR_CLASSES, SCORES, recipe

import tercet.workflows.export

HERE = Path(__file__).resolve().parent
TASKS = {
    "classes": CLASSES | {"pooling": "cls", "cleanup": "treebank"},
    "labels": LABELS | {"train": tiny.reviews(48, seed=3)},
    "cross": SCORES,
    "joined": PAIR_CLASSES | {"pair": "joined", "loss": "bce"},
    "cosine": SCORES | {"train": tiny.pairs(48, seed=3), "pair": "projected-cosine"},
}
TEXTS = ["good lovely soup", "-LRB- Awful -RRB- plot, isn't it?", "plain " * 100]
PAIRS = [["good and fine", "really great"], ["bad", "very lovely today"], ["cold " * 100, "poor"]]


def main():
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        tiny.save_checkpoint("tiny-bert", hidden_size=8, intermediate_size=12)
        groups = [["classes", "labels"], ["cross", "joined", "cosine"]]
        keys = {"groups": groups, "projected_attention": 4, "epochs": 4, "learning_rate": 0.03, "probe": True}
        tercet.train(recipe("tiny-bert", keys, tasks=TASKS, out="format-1"))
        model = tercet.load(shutil.move("format-1", HERE / "format-1"))
    answers = {}
    for name, task in model.tasks.items():
        inputs = TEXTS if len(task.text) == 1 else PAIRS
        answers[name] = {"inputs": inputs, "predictions": model.predict(inputs, name)}
        if task.type.name != "regression":
            answers[name]["probabilities"] = model.predict_proba(inputs, name).tolist()
    (HERE / "format-1.json").write_text(json.dumps(answers, indent=1) + "\n")


def export():
    with tempfile.TemporaryDirectory() as scratch:
        tables = [
            tiny.write_csv(Path(scratch, f"{rows.__name__}.csv"), rows(24)) for rows in (tiny.reviews, tiny.pairs)
        ]
        tercet.workflows.export.export(HERE / "format-1", "onnx", HERE / "format-1-onnx", data=tables)


if __name__ == "__main__":
    main()
    export()
