"""Ways to raise the recipe `best` on STS: SMART, and stronger teachers that label pairs mined from the training texts.

    python benchmarks/similarity.py data work best smart taught --seeds 0 1 --epochs 3
    python benchmarks/similarity.py data work taught --dev

A fifth of the training pairs are held out to choose on. `--dev` trains on them all, and scores the course's dev pairs.
A score is that of the last epoch, so the dev pairs choose nothing. The teachers never see them either: they always
learn the four fifths. They and their labels are kept in the folder `work`, for every seed of a student.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

import tercet
from tercet.model.hardware import choose_device, choose_precision
from tercet.recipe.load import recipe_keys

STUDENT = "google-bert/bert-base-uncased"
TEACHERS = {"sentence-transformers/all-mpnet-base-v2": "cosine", "FacebookAI/roberta-base": "cross"}
TEXTS, LABEL = ["sentence1", "sentence2"], "similarity"
NEIGHBOURS = 2


def split(data, work):
    """Write the files to train and to choose on."""
    pairs = pd.read_csv(data / "sts-train.csv", sep="\t")[[*TEXTS, LABEL]].sample(frac=1, random_state=0)
    held_out = len(pairs) // 5
    pairs[held_out:].to_csv(work / "train.csv", index=False)
    pairs[:held_out].to_csv(work / "held-out.csv", index=False)
    return {"train": work / "train.csv", "dev": work / "held-out.csv"}


def trained(job, out, **keys):
    """One task, with `best`'s settings for STS."""
    settings = {"batch_size": 16, "learning_rate": 5e-5, "dropout": 0.0, "epochs": job.epochs} | job.files | keys
    columns = {"text": TEXTS, "label": f"{LABEL}:regression"}
    return tercet.train(settings.pop("train"), out=out, refit=False, **columns, **settings)


def best(job, out, **changes):
    """The bundled recipe's task, after its warm-up on Quora."""
    recipe = recipe_keys("best")
    sts = recipe["tasks"]["sts"] | job.files | {"epochs": job.epochs} | changes
    recipe["tasks"] = {"warm-up": recipe["tasks"]["warm-up"], "sts": sts}
    recipe["stages"] = [recipe["stages"][0], {"tasks": ["sts"]}]
    recipe["groups"] = [["warm-up", "sts"]]
    return tercet.train(tercet.Recipe(**recipe), data=job.data, seed=job.seed, out=out)


def smart(job, out):
    """Luo and Lin's loss and regulariser."""
    return best(job, out, loss="l1", smart="noise", smart_weight=15)


def teachers(job):
    for name, pair in TEACHERS.items():
        folder = job.work / name.split("/")[1]
        if not folder.exists():
            trained(job, folder, **job.split, model=name, pair=pair, pooling="mean", epochs=3, learning_rate=3e-5)
        yield tercet.load(folder, precision=choose_precision("auto", choose_device(None)))


def mined_pairs(job):
    """Each training text with its nearest others, scored by the mean of the teachers."""
    path = job.runs / "mined.csv"
    if path.exists():
        return path
    models = list(teachers(job))
    found = tercet.match(models[0], job.files["train"], top_k=NEIGHBOURS, rescore=False).to_pandas()
    pairs = list(zip(found.text_1, found.text_2, strict=True))
    scores = np.mean([model.predict(pairs) for model in models], axis=0)
    pd.DataFrame(pairs, columns=TEXTS).assign(**{LABEL: scores}).to_csv(path, index=False)

    scored = pd.read_csv(job.files["dev"], sep=None, engine="python")
    answers = [model.predict(scored) for model in models]
    each = [f"{np.corrcoef(answer, scored[LABEL])[0, 1]:.4f}" for answer in [*answers, np.mean(answers, axis=0)]]
    print(f"{len(pairs)} mined pairs. The teachers, and their mean: {', '.join(each)}", flush=True)
    return path


def taught(job, out):
    """An epoch on the mined pairs takes the place of the warm-up."""
    first = out.with_name(f"{out.name}-mined")
    trained(job, first, train=mined_pairs(job), model=STUDENT, pair="cross", pooling="mean", epochs=1, seed=job.seed)
    return trained(job, out, model=str(first), seed=job.seed)


WAYS = {"best": best, "smart": smart, "taught": taught}


def last_pearson(model):
    (member,) = model.run.manifest.members
    (scores,) = member.history[-1].epochs[-1].dev.values()
    return scores["pearson"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("ways", nargs="+", choices=WAYS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--dev", action="store_true")
    job = parser.parse_args()
    job.data, job.work = job.data.resolve(), job.work.resolve()
    job.runs = job.work / ("dev" if job.dev else "held-out")
    job.runs.mkdir(parents=True, exist_ok=True)
    job.split = split(job.data, job.work)
    job.files = {"train": job.data / "sts-train.csv", "dev": job.data / "sts-dev.csv"} if job.dev else job.split
    for seed in job.seeds:
        job.seed = seed
        for way in job.ways:
            began = time.process_time()
            model = WAYS[way](job, job.runs / f"{way}-{seed}")
            seconds = time.process_time() - began
            print(f"{way}, seed {seed}: {last_pearson(model):.4f}, in {seconds:.0f} CPU-seconds", flush=True)


if __name__ == "__main__":
    main()
