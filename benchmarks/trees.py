"""Answers that keep to a tree of labels, beside the same model's answers for each level apart.

    python benchmarks/trees.py --data data --rows 1000 --seeds 3

The model reads the titles of Amazon's products, and is scored on other products. A row's path is right if all three
levels are, and off the tree if no product of the whole table has it.
"""

import argparse
from pathlib import Path

import pandas as pd

from tercet.data.load import load_tasks
from tercet.inference.model import Model
from tercet.plan.resolve import resolve
from tercet.recipe.recipe import Recipe
from tercet.training.fit import fit

TEST_ROWS = 1000
LEVELS = ["Cat1", "Cat2", "Cat3"]


def scored(run, test, paths):
    model = Model(run, "cpu", "bf16")
    answers = pd.DataFrame({level: model.predict(test.Title, level, answer_all=True) for level in LEVELS}, test.index)
    right = answers == test[LEVELS]
    off_tree = ~pd.MultiIndex.from_frame(answers).isin(paths)
    return right.mean().to_dict() | {"path": right.all(axis=1).mean(), "off_tree": off_tree.mean()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()

    table = pd.read_csv(arguments.data / "tables/amazon-tree.csv.gz")
    paths = pd.MultiIndex.from_frame(table[LEVELS])
    products = table.dropna(subset="Title").drop_duplicates("Title").sample(frac=1, random_state=0)
    test = products[:TEST_ROWS]
    results = []
    for seed in range(arguments.seeds):
        train = products[TEST_ROWS:].sample(arguments.rows, random_state=seed)
        recipe = Recipe(
            train=train, text="Title", label=LEVELS, seed=seed, model="sentence-transformers/all-MiniLM-L6-v2"
        )
        run = fit(resolve(recipe, load_tasks(recipe)), novelty=False)
        results.append({"who": "tree"} | scored(run, test, paths))
        run.manifest.trees = []  # a tree changes nothing in training, so this is what `tree=false` gives
        results.append({"who": "apart"} | scored(run, test, paths))
        print(seed, results[-2:], flush=True)
    print(pd.DataFrame(results).groupby("who").mean().round(3).to_string())


if __name__ == "__main__":
    main()
