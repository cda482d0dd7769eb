"""How commit 8e1829b made format-2/, its answers and its ONNX export. Run it with `PYTHONPATH=tests`.

Never make them again to get a test to pass. Users hold such runs, and a new format gets a new folder beside this one.
"""

import json
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import searches
import tiny
from harness import CLASSES, recipe

import tercet

HERE = Path(__file__).resolve().parent
TEXTS = [row["text"] for row in tiny.reviews(12, seed=8)] + ["zebra quantum ferry"]
FAQ = searches.pairs(6, seed=8)


def answers(model):
    queries, corpus = ([row[key] for row in FAQ] for key in list(FAQ[0])[:2])
    hits = tercet.match(model, queries, corpus, task="search", top_k=2).to_pylist()
    return {
        "predictions": model.predict(TEXTS, "classes"),
        "probabilities": model.predict_proba(TEXTS, "classes").tolist(),
        "novelty": model.novelty(TEXTS, "classes").tolist(),
        "found": [hit["text_2"] for hit in hits],
        "scores": [hit["score"] for hit in hits],
    }


def main():
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        tiny.save_checkpoint("tiny-bert", hidden_size=8, intermediate_size=12)
        tasks = {"classes": CLASSES, "search": {"train": searches.pairs(100), "retrieval": True}}
        keys = {"groups": "apart", "epochs": 8, "learning_rate": 0.03, "probe": True}
        tercet.train(recipe("tiny-bert", keys, tasks=tasks, out="format-2"))
        new = tiny.reviews(200, seed=5)
        tercet.calibrate("format-2", new, accuracy=0.8, task="classes")
        tables = [tiny.write_csv(Path("reviews.csv"), new), tiny.write_csv(Path("faq.csv"), searches.pairs(30, seed=2))]
        tercet.export("format-2", "onnx", "format-2-onnx", data=tables)
        for name in ("format-2", "format-2-onnx"):
            shutil.move(name, HERE / name)
    (HERE / "format-2.json").write_text(json.dumps(answers(tercet.load(HERE / "format-2")), indent=1) + "\n")


if __name__ == "__main__":
    main()
