"""The default batches of large tables, against smaller ones. Each batch size takes the rate that it would by default.

python benchmarks/batch_sizes.py data/quora-train.csv data/quora-dev.csv --rows 21000 --batches 32 64
"""

import argparse
import time

from tercet.data.load import load_tasks
from tercet.plan.resolve import resolve
from tercet.recipe.load import parse_assignments
from tercet.recipe.recipe import Recipe
from tercet.training.fit import fit


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train")
    parser.add_argument("dev", nargs="?", help="by default, rows are held out of the table")
    parser.add_argument("--rows", type=int, required=True)
    parser.add_argument("--dev-rows", type=int, default=3000)
    parser.add_argument("--batches", type=int, nargs="+", default=[32, 64, 128])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--set", action="append", default=[], help="a recipe key")
    settings = parser.parse_args()
    keys = {"train": settings.train, "dev": settings.dev, "max_rows": settings.rows, "max_dev_rows": settings.dev_rows}
    keys |= {"data_seed": 0} | parse_assignments(settings.set)
    tasks = load_tasks(Recipe(**keys))
    for seed in settings.seeds:
        for batch in settings.batches:
            began = time.process_time()
            run = fit(resolve(Recipe(**keys, seed=seed, batch_size=batch), tasks), novelty=False)
            (task,) = run.manifest.tasks.values()
            score = f"{task.metric} {task.scores[task.metric]:.4f}"
            print(f"batch {batch}, seed {seed}: {score}, in {time.process_time() - began:.0f} CPU-seconds", flush=True)


if __name__ == "__main__":
    main()
