"""What the shallow member adds: on tables with feature columns, beside skrub and AutoGluon, and on short texts.

    python benchmarks/whole_row.py --data data --sets wine kickstarter --sizes 1000 --seeds 3 --who tercet skrub

Every contender gets the same seeded rows, and is scored on up to 1,000 others. An encoder learns nothing from the
shallow member, so it is trained once for each case and its outputs are kept in `--cache`. Results are kept in `--out`,
so the command resumes. The peers need `skrub` and `autogluon.tabular[lightgbm,catboost,xgboost,fastai]`.
"""

import argparse
import itertools
import json
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import quality
from sklearn.metrics import r2_score, roc_auc_score

from tercet import load
from tercet.data.load import load_tasks
from tercet.inference.model import Model
from tercet.metrics.scores import score
from tercet.plan.resolve import resolve
from tercet.recipe.recipe import Recipe
from tercet.shallow.model import summed_outputs
from tercet.training import blend as blending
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
CHOSEN_ON = ["wine", "airbnb", "kickstarter", *quality.TUNED]
PEERS = ["skrub", "skrub-minilm", "autogluon"]
VECTORS = {}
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
    keys = TABLES[name] | {"features": True}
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
        (task,) = load_tasks(recipe)
        alone = replace(task, settings=task.settings.model_copy(update={"features": None, "words": False}))
        model = Model(fit(resolve(recipe, [alone]), novelty=False))
        seconds = time.process_time() - began
        task = model.task()
        rows = model.run.rows(task.name)
        test = model.predictor.outputs(task.name, task.input_spec.parse(case.test))
        found = {"dev": rows["outputs"], "lines": rows["lines"], "test": test, "refit": model.run.manifest.refit}
        cache.mkdir(exist_ok=True)
        np.savez(path, seconds=seconds, **found)
    return dict(np.load(path))


def scored(case, outputs):
    """R² or AUC, from one number for each of a table's test rows."""
    truth = case.test[case.label]
    if case.keys["label"].endswith("classification"):
        return roc_auc_score(truth == max(truth), outputs)
    return r2_score(truth, outputs)


def tercet(case, cache):
    """The blend that `train` would make of the cached encoder, and that encoder alone."""
    encoder = encoder_outputs(case, cache)
    began = time.process_time()
    (task,) = load_tasks(case.recipe(words=True))
    rows = task.train + task.dev
    rows = rows.take(np.argsort(rows.lines))
    in_dev = np.isin(rows.lines, encoder["lines"])
    task = replace(task, train=rows.filter(~in_dev), dev=rows.filter(in_dev))
    blend = blending.blend_shallow(task, encoder["dev"], bool(encoder["refit"]))
    seconds = time.process_time() - began
    outputs = encoder["test"]
    if blend:
        outputs = blend.weights["encoder"] * outputs + summed_outputs(blend.models, task.input_spec.parse(case.test))

    def measured(outputs):
        if case.name in TABLES:
            return scored(case, outputs[:, 1] - outputs[:, 0] if task.type.labels else task.type.decode(outputs))
        if not task.type.labels:
            return score(task.type, outputs, case.test.label.to_numpy())["pearson"]
        return np.mean(np.array(task.type.labels)[outputs.argmax(axis=1)] == case.test.label)

    found = {"score": measured(outputs), "encoder": measured(encoder["test"]), "weights": blend and blend.weights}
    return found | {"cpu seconds": float(encoder["seconds"]) + seconds, "of the blend": seconds}


def no_trees(case, cache):
    """The same blend, with the linear model as its only shallow part."""
    fitted = blending._fitted
    with mock.patch.object(blending, "Trees"), mock.patch.object(blending, "_fitted") as linear_only:
        linear_only.side_effect = lambda *given: {"linear": fitted(*given)["linear"]}
        return tercet(case, cache)


def _inputs(case, frame):
    """A peer gets every column that Tercet does, with `45%` as a number, which neither peer reads by itself."""
    frame = frame.drop(columns=[case.label, case.keys.get("group")], errors="ignore")
    for name in frame.select_dtypes(exclude="number"):
        if frame[name].dropna().str.endswith("%").mean() > 0.9:
            frame[name] = pd.to_numeric(frame[name].str.rstrip("%"), errors="coerce")
    return frame


def _skrub(case, **vectorizer):
    from skrub import tabular_pipeline

    classifies = case.keys["label"].endswith("classification")
    pipeline = tabular_pipeline("classifier" if classifies else "regressor")
    pipeline.steps[0][1].set_params(**vectorizer)
    pipeline.fit(_inputs(case, case.train), case.train[case.label])
    test = _inputs(case, case.test)
    return {"score": scored(case, pipeline.predict_proba(test)[:, 1] if classifies else pipeline.predict(test))}


def skrub(case, cache):
    """`tabular_pipeline` as it comes: 30 components of each text's n-grams, and boosted trees."""
    return _skrub(case)


def skrub_minilm(case, cache):
    """The same with `TextEncoder`. Its time means nothing here: Tercet computes its vectors, once for all cases."""
    from sentence_transformers import SentenceTransformer
    from skrub import TextEncoder

    encoder = load(quality.MODEL, precision="bf16")

    def remembered(model, texts, **keys):
        if new := [text for text in dict.fromkeys(texts) if text not in VECTORS]:
            VECTORS.update(zip(new, encoder.embed(new), strict=True))
        return np.stack([VECTORS[text] for text in texts])

    with mock.patch.object(SentenceTransformer, "encode", remembered):
        return _skrub(case, high_cardinality=TextEncoder(quality.MODEL))


def autogluon(case, cache):
    """Its default preset on one core, for as long as Tercet took. Its holdout keeps any groups whole."""
    from autogluon.tabular import TabularPredictor

    classifies = case.keys["label"].endswith("classification")
    train = _inputs(case, case.train).join(case.train[case.label])
    parts = {"train_data": train}
    if "group" in case.keys:
        held = pd.factorize(case.train[case.keys["group"]])[0] % 5 == 4
        parts = {"train_data": train[~held], "tuning_data": train[held]}
    problem = {"problem_type": "binary", "eval_metric": "roc_auc"} if classifies else {"problem_type": "regression"}
    limit = tercet(case, cache)["cpu seconds"]
    # Its limit is on the clock, which on a busy machine would give it less than Tercet had.
    with tempfile.TemporaryDirectory() as folder, mock.patch("time.time", time.process_time):
        peer = TabularPredictor(case.label, path=folder, verbosity=0, **problem)
        peer.fit(**parts, time_limit=limit, num_cpus=1)
        test = _inputs(case, case.test)
        outputs = peer.predict_proba(test)[max(case.test[case.label])] if classifies else peer.predict(test)
        return {"score": scored(case, outputs), "models": peer.model_names()}


CONTENDERS = {
    "tercet": tercet,
    "no-trees": no_trees,
    "skrub": skrub,
    "skrub-minilm": skrub_minilm,
    "autogluon": autogluon,
}


def tabulate(results):
    """Each lead is over the best peer's mean on the seeds that both ran."""
    others = ["no-trees", *PEERS]
    print("| set | rows | seeds | encoder alone | tercet | " + " | ".join(others) + " | lead |")
    print("|---" * (len(others) + 6) + "|")
    frame = pd.DataFrame(results)
    for (name, _), own in frame.groupby(["set", "size"]):
        if not (own.who == "tercet").any():
            continue
        scores = own.pivot(index="seed", columns="who", values="score").dropna(subset="tercet")
        alone = own[own.who == "tercet"].encoder.mean()
        cells = [f"{scores[who].mean():.3f} ({scores[who].count()})" if who in scores else "" for who in others]
        leads = [(scores.tercet - scores[who]).mean() for who in PEERS if who in scores]
        lead = min(leads, default=scores.tercet.mean() - alone)
        title = name if name in CHOSEN_ON else f"{name}*"
        start = f"| {title} | {own.rows.mean():,.0f} | {len(scores)} | {alone:.3f} | {scores.tercet.mean():.3f} |"
        print(f"{start} {' | '.join(cells)} | {100 * lead:+.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sets", nargs="*", default=list(TABLES), choices=[*TABLES, *quality.TUNED, *quality.ASIDE])
    parser.add_argument("--sizes", nargs="*", type=int, default=[1000, 5000])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--who", nargs="*", default=list(CONTENDERS), choices=CONTENDERS)
    parser.add_argument("--cache", type=Path, default=Path("whole-row-cache"))
    parser.add_argument("--out", type=Path, default=Path("whole-row.jsonl"))
    settings = parser.parse_args()

    for seed, size, name, who in itertools.product(range(settings.seeds), settings.sizes, settings.sets, settings.who):
        key = {"set": name, "size": size, "seed": seed, "who": who}
        done = any(key.items() <= result.items() for result in quality.read(settings.out))
        if done or (who != "tercet" and name not in TABLES):
            continue
        case = make_case(name, settings.data, size, seed)
        began = time.process_time()
        found = CONTENDERS[who](case, settings.cache)
        spent = {"rows": len(case.train), "cpu seconds": time.process_time() - began}
        with settings.out.open("a") as file:
            print(json.dumps(key | spent | found), file=file)
    tabulate(quality.read(settings.out))


if __name__ == "__main__":
    main()
