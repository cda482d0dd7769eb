"""Continuing from a run against training afresh, when the classes change.

    python benchmarks/continuing.py --data data --seeds 3

The earlier run learns 30 Banking77 rows of each of ten random intents. The new table has ten fresh rows of each, and
the change. Recall is on the set's dev file: of the class that changed, of the other classes that the new table has,
and of those that it lacks.
"""

import argparse
import json
import random
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow.csv

import tercet

CHANGES = ["new", "renamed", "merged", "new, five lacking"]
CHANGES += [f"{new}, five lacking, earlier table gone" for new in ("new", "twenty new")]


def by_intent(path):
    texts = defaultdict(list)
    for row in pyarrow.csv.read_csv(path, parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True)).to_pylist():
        texts[row["category"]].append(row["text"])
    return texts


def recalls(model, dev, intents, names):
    """The share of these intents' dev rows that get their present names, and the median confidence."""
    rows = [(text, names.get(intent, intent)) for intent in intents for text in dev[intent]]
    probs = model.predict_proba([text for text, _ in rows])
    right = np.array(model.labels())[probs.argmax(1)] == [name for _, name in rows]
    return round(float(right.mean()), 3), round(float(np.median(probs.max(1))), 2)


def trial(data, seed, model=None):
    train, dev = (by_intent(Path(data, "banking77", name)) for name in ("train.csv", "dev.csv"))
    draw = random.Random(seed)
    texts = {intent: draw.sample(rows, 70) for intent, rows in train.items() if len(rows) >= 70}
    old, extra = (drawn := draw.sample(list(texts), 30))[:10], drawn[10:]
    with tempfile.TemporaryDirectory() as folder:
        rows = [{"text": text, "label": intent} for intent in old for text in texts[intent][:30]]
        pyarrow.csv.write_csv(pyarrow.Table.from_pylist(rows), table := Path(folder, "earlier.csv"))
        earlier = tercet.train(table, model=model, seed=seed, out=f"{folder}/earlier")
        for number, change in enumerate(CHANGES):
            if "gone" in change:
                table.unlink(missing_ok=True)
            names = {"renamed": {old[0]: "topic_a"}, "merged": dict.fromkeys(old[:2], "topic_a")}.get(change, {})
            changed = list(names) or (extra if "twenty" in change else extra[:1])
            lacking = old[5:] if "lacking" in change else []
            others = [intent for intent in old if intent not in changed + lacking]
            rows = [
                {"text": text, "label": names.get(intent, intent)}
                for intent in changed + others
                for text in texts[intent][30 : 70 if intent in extra else 40]
            ]
            for way, start in {"continued": str(earlier.run.folder), "afresh": model}.items():
                old_classes = names | dict.fromkeys(lacking, True) if way == "continued" else {}
                out = f"{folder}/{way}-{number}"
                trained = tercet.train(rows, model=start, seed=seed, out=out, old_classes=old_classes)
                found = {"seed": seed, "change": change, "way": way, "classes": len(trained.labels())}
                found["changed"], found["confidence"] = recalls(trained, dev, changed, names)
                found["others"], _ = recalls(trained, dev, others, names)
                if lacking:
                    found["lacking"], found["before"] = (recalls(m, dev, lacking, {})[0] for m in (trained, earlier))
                yield found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", required=True)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=3)
    settings = parser.parse_args()
    for seed in range(settings.seed, settings.seed + settings.seeds):
        for found in trial(settings.data, seed):
            print(json.dumps(found), flush=True)


if __name__ == "__main__":
    main()
