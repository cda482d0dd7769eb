"""What the shallow member adds: on tables with feature columns, beside skrub and AutoGluon, and on short texts.

    python benchmarks/whole_row.py --data data --sets wine kickstarter --sizes 1000 --seeds 3 --who tercet skrub

Every contender gets the same seeded rows, and is scored on up to 1,000 others. An encoder learns nothing from the
shallow member, so it is trained once for each case and its outputs are kept in `--cache`. Results are kept in `--out`,
so the command resumes. The peers need `skrub` and `autogluon.tabular[lightgbm,catboost,xgboost]`.
"""

import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
import quality

from tercet.data.load import load_tasks
from tercet.inference.model import Model
from tercet.plan.resolve import resolve
from tercet.recipe.recipe import Recipe
from tercet.training.fit import fit

TEST_ROWS = 1000
TABLES = {
    "wine": {"text": "title+description", "label": "points:regression"},
    # Its texts average 400 tokens. The encoder reads 64 of them, to save time; the words and the peers get them all.
    "airbnb": {
        "text": "name+description+neighborhood_overview",
        "label": "log10_price:regression",
        "group": "host_group",
        "max_length": 64,
        "truncate": "start",
    },
    "kickstarter": {"text": "name+blurb", "label": "state:classification"},
    "salaries": {"text": "title", "label": "remuneration:regression", "group": "person_group"},
    "clothing": {"text": "Title+Review Text", "label": "Rating:regression"},
}
GIVES_IT_AWAY = ["Recommended IND"]


@dataclass
class Case:
    name: str
    size: int
    seed: int
    train: pd.DataFrame
    test: pd.DataFrame
    keys: dict

    @property
    def label(self):
        return self.keys["label"].split(":")[0]

    def recipe(self, **keys):
        return Recipe(train=self.train, model=quality.MODEL, seed=self.seed, **self.keys | keys)


def make_case(name, data, size, seed):
    """A set's rows for one size and seed. A table gives as many as it has, up to `size`."""
    if name not in TABLES:
        task = quality.cut(name, str(data), size, seed)
        train = _frame(task, task.train)
        keys = {"text": list(train.columns[:-1]), "label": f"label:{task.type.name}"}
        return Case(name, size, seed, train, _frame(task, task.dev), keys)
    keys = TABLES[name]
    table = pd.read_csv(data / "tables" / f"{name}.csv.gz").drop(columns=GIVES_IT_AWAY, errors="ignore")
    table = table.dropna(subset=keys["text"].split("+"), how="all").dropna(subset=keys["label"].split(":")[0])
    random = np.random.default_rng(seed)
    groups = pd.factorize(table[keys["group"]])[0] if "group" in keys else np.arange(len(table))
    # Whole groups are drawn for the test. Of a large one it takes only 20 rows, so that no one group decides the score.
    place = random.permutation(groups.max() + 1)[groups]
    table = table.assign(place=place).sample(frac=1, random_state=seed).sort_values("place", kind="stable")
    test = table.groupby("place").head(20).head(min(TEST_ROWS, len(table) // 5))
    rest = table[table.place > test.place.max()].sample(frac=1, random_state=seed).head(size)
    train, test = (part.drop(columns="place").reset_index(drop=True) for part in (rest, test))
    return Case(name, size, seed, train, test, keys)


def _frame(task, rows):
    labels = [task.type.labels[target] for target in rows.targets] if task.type.labels else rows.targets
    return pd.DataFrame(dict(zip(["first", "second"], quality.lists(rows), strict=False)) | {"label": labels})


def encoder_outputs(case, cache):
    """The outputs of a run with no shallow member: on its dev rows before any refit, and on the test rows after it."""
    path = cache / f"{case.name}-{case.size}-{case.seed}.npz"
    if not path.exists():
        began = time.process_time()
        recipe = case.recipe()
        model = Model(fit(resolve(recipe, load_tasks(recipe)), novelty=False))
        seconds = time.process_time() - began
        task = model.task()
        rows = model.run.rows(task.name)
        test = model.predictor.outputs(task.name, task.input_spec.parse(case.test))
        found = {"dev": rows["outputs"], "lines": rows["lines"], "test": test, "refit": model.run.manifest.refit}
        cache.mkdir(exist_ok=True)
        np.savez(path, seconds=seconds, **found)
    return dict(np.load(path))
