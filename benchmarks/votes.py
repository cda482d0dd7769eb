"""Learning the shares of votes, beside learning the majority's label.

    python benchmarks/votes.py --data data --rows 1000 --seeds 3

Both get the same rows and no other option. Accuracy is against the majority, on the test rows that have one. The log
loss is against every vote, and `least_log_loss` is what knowing each row's shares would leave of it.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

from tercet.data.load import load_tasks
from tercet.inference.model import Model
from tercet.inference.options import ANSWER_ALL
from tercet.plan.resolve import resolve
from tercet.recipe.recipe import Recipe
from tercet.training.fit import fit

TEST_ROWS = 1000
LABELS = {"majority": "votes:classification", "votes": "votes:votes"}


def tables(name, data, rows, seed):
    """A set's rows to learn from and its rows to test on."""
    table = pd.read_json(data / f"votes/{name}.jsonl.gz", lines=True)
    if name == "offensive":
        tested = table.split == "test"
    else:
        table["votes"] = [list(votes.values()) for votes in table.human_votes]
        tested = table.group.isin(np.random.default_rng(seed).permutation(table.group.unique())[::3])
    table = table[["text", "votes"]]
    train = table[~tested].sample(frac=1, random_state=seed)[:rows]
    return train, table[tested].sample(frac=1, random_state=0)[:TEST_ROWS]


def scored(model, test):
    task = model.task()
    outputs = model.predictions(test.text, task, ANSWER_ALL)[0].outputs
    shares = np.array([[votes.count(int(label)) / len(votes) for label in task.type.labels] for votes in test.votes])
    has_majority = (shares == shares.max(axis=1, keepdims=True)).sum(axis=1) == 1
    return {
        "accuracy": float(np.mean((task.type.decode(outputs) == shares.argmax(axis=1))[has_majority])),
        "log_loss": float(-(shares * np.log(task.type.probabilities(outputs))).sum(axis=1).mean()),
        "least_log_loss": float(-(shares * np.log(shares.clip(min=1e-12))).sum(axis=1).mean()),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", default=["stars", "offensive"])
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("votes.jsonl"))
    arguments = parser.parse_args()

    arguments.out.touch()
    for seed in range(arguments.seeds):
        for name in arguments.sets:
            train, test = tables(name, arguments.data, arguments.rows, seed)
            for who, label in LABELS.items():
                case = {"set": name, "rows": len(train), "seed": seed, "who": who}
                if any(case.items() <= json.loads(line).items() for line in arguments.out.read_text().splitlines()):
                    continue
                recipe = Recipe(train=train, text="text", label=label, seed=seed)
                run = fit(resolve(recipe, load_tasks(recipe)), novelty=False)
                with arguments.out.open("a") as file:
                    print(json.dumps(case | scored(Model(run, "cpu", "bf16"), test)), file=file)
    found = pd.read_json(arguments.out, lines=True)
    print(found.drop(columns="seed").groupby(["set", "who"]).mean().round(3).to_string())


if __name__ == "__main__":
    main()
