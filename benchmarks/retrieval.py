"""Searches trained from matching pairs: their scores, their speed beside sentence-transformers, and `match` at scale.

    python benchmarks/retrieval.py scores covid-qa --data data --seed 0 [--set pair=cross]
    python benchmarks/retrieval.py untuned covid-qa --data data
    python benchmarks/retrieval.py peer covid-qa --data data --seed 0
    python benchmarks/retrieval.py speed covid-qa --data data
    python benchmarks/retrieval.py scale --data data --rows 1000000

`scores` trains on the training file with no options, and reports MRR@10 on the dev file.
`peer` trains MultipleNegativesRankingLoss with the batch size, epochs and rate that Tercet would take.
It uses the first of `--peers`.
`scale` matches made-up texts, each two halves of Quora questions, with a random encoder of one layer and width 32.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import tercet
from tercet.data.load import load_tasks
from tercet.plan.resolve import resolve
from tercet.recipe.load import parse_assignments

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
COLUMNS = {"covid-qa": ["question", "passage"], "reviews": ["title", "review"], "quora": ["sentence1", "sentence2"]}
COLUMNS["kickstarter"] = ["name", "blurb"]
KICKSTARTER_ROWS = {"train": slice(1000), "dev": slice(1000, None)}
QUORA_ROWS = {"train": 3000, "dev": 3000}
PEERS = {"bf16+eager": {"bf16": True, "attention": "eager"}, "bf16": {"bf16": True}, "fp32": {}}


def read(given, part):
    if given.table == "kickstarter":
        rows = pd.read_csv(given.data / "tables/kickstarter.csv.gz")[COLUMNS["kickstarter"]].dropna()
        return rows.sample(frac=1, random_state=0)[KICKSTARTER_ROWS[part]]
    if given.table != "quora":
        return pd.read_csv(given.data / given.table / f"{part}.csv")[COLUMNS[given.table]].dropna()
    rows = pd.read_csv(given.data / f"quora-{part}.csv", sep="\t").query("is_duplicate == 1")
    return rows[COLUMNS["quora"]].dropna()[: QUORA_ROWS[part]]


def mrr(embed, rows):
    """Of vectors alone, over distinct queries, written apart from Tercet's own metric."""
    (asked, queries), (given, answers) = (pd.factorize(rows[name]) for name in rows)
    queries, answers = (v / np.linalg.norm(v, axis=1, keepdims=True) for v in map(embed, map(list, (queries, answers))))
    cosines = queries @ answers.T
    ranks = pd.Series(1 + (cosines[asked] > cosines[asked, given][:, None]).sum(1)).groupby(asked).min()
    return float((1 / ranks * (ranks <= 10)).mean())


def scores(given, folder):
    keys, dev = parse_assignments(given.set), read(given, "dev")
    rows = read(given, "train")
    model = tercet.train(rows, retrieval=True, seed=given.seed, out=given.out or folder, **keys)
    (result,) = model.evaluate(dev).tasks.values()
    found = {"mrr@10": result.metrics["mrr@10"], "bm25": result.baseline["mrr@10"], "vectors": mrr(model.embed, dev)}
    if given.table == "reviews":  # many share a title
        titles, reviews = (dev[name].to_numpy() for name in dev)
        hits = tercet.match(model, list(titles), list(reviews)).to_pandas()
        found["by_row"] = (1 / hits["rank"][hits["text_2"] == reviews[hits["row_1"] - 1]]).sum() / len(dev)
    return found | {"ranks_by": result.ranks_by, "metrics": result.metrics, "queries": dev.iloc[:, 0].nunique()}


def untuned(given, folder):
    return {"vectors": mrr(tercet.load(MODEL).embed, read(given, "dev"))}


def _published(attention="sdpa"):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(MODEL, device="cpu", model_kwargs={"attn_implementation": attention})


def _train_peer(rows, settings, seed, folder, attention="sdpa", **options):
    """The model, and the seconds of each epoch."""
    import sentence_transformers as st
    from datasets import Dataset
    from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
    from transformers import TrainerCallback

    model, seconds = _published(attention), []

    class Clock(TrainerCallback):
        def on_epoch_begin(self, *_, **__):
            self.began = time.perf_counter()

        def on_epoch_end(self, *_, **__):
            seconds.append(time.perf_counter() - self.began)

    arguments = st.SentenceTransformerTrainingArguments(
        output_dir=folder,
        per_device_train_batch_size=settings.batch_size,
        num_train_epochs=settings.epochs,
        learning_rate=settings.learning_rate,
        warmup_steps=settings.warmup,
        seed=seed,
        **{"use_cpu": True, "save_strategy": "no", "report_to": [], "disable_tqdm": True, "optim": "adamw_torch_fused"},
        **options,
    )
    data, loss = Dataset.from_pandas(rows, preserve_index=False), MultipleNegativesRankingLoss(model)
    st.SentenceTransformerTrainer(model, arguments, data, loss=loss, callbacks=[Clock()]).train()
    return model, seconds


def _settings(rows, **keys):
    recipe = tercet.Recipe(train=rows, retrieval=True, **keys)
    return resolve(recipe, load_tasks(recipe)).members[0].stages[0].settings


def peer(given, folder):
    rows = read(given, "train")
    settings = _settings(rows, **parse_assignments(given.set))
    model, _ = _train_peer(rows, settings, given.seed, folder, batch_sampler="no_duplicates", **PEERS[given.peers[0]])
    used = {key: getattr(settings, key) for key in ("batch_size", "epochs", "learning_rate")}
    return used | {"vectors": mrr(model.encode, read(given, "dev"))}


def speed(given, folder):
    """Seconds for three batches, after three to warm up. The peer's sampler is its cheapest."""
    rows, dev = read(given, "train").sample(frac=1, random_state=0), read(given, "dev")[:8]
    rows, keys = rows[: 3 * _settings(rows).batch_size], {"dev": dev, "epochs": 2}
    first, second = tercet.train(rows, retrieval=True, out=folder, **keys).run.manifest.members[0].history[0].epochs
    ours, theirs = second.seconds - first.seconds, {}
    for name in given.peers:
        theirs[name] = _train_peer(rows, _settings(rows, **keys), 0, folder / "peer", **PEERS[name])[1][-1]
        print(f"Tercet {ours:.2f} s; {name} {theirs[name]:.2f} s", file=sys.stderr, flush=True)
    return {"tercet": ours, **theirs, "ratio": min(theirs.values()) / ours}


def scale(given, folder):
    import transformers

    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 32}
    transformers.set_seed(0)
    transformers.BertModel(transformers.BertConfig(**sizes)).save_pretrained(folder / "tiny")
    transformers.AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder / "tiny")
    given.table = "quora"
    tercet.train(read(given, "train")[:500], retrieval=True, model=folder / "tiny", epochs=1, out=folder / "run")
    words = pd.read_csv(given.data / "quora-train.csv", sep="\t")["sentence1"].dropna().str.split().tolist()
    draws = np.random.default_rng(0).integers(len(words), size=(given.rows, 2))
    texts = pd.DataFrame({"text": [" ".join(words[a][:5] + words[b][-5:]) for a, b in draws]})
    texts.to_csv(folder / "texts.csv", index=False)
    texts.sample(given.queries, random_state=0).map(lambda text: text.partition(" ")[2]).to_csv(
        folder / "q.csv", index=False
    )
    tables = [folder / "q.csv"] * bool(given.queries) + [folder / "texts.csv"]
    command = ["match", folder / "run", *tables, "--out", folder / "pairs.parquet"]
    subprocess.run([sys.executable, "-m", "tercet", *command], check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return {"rows": given.rows, "cpu_seconds": used.ru_utime + used.ru_stime, "peak_gb": used.ru_maxrss / 2**20}


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (scores, untuned, peer, speed, scale)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("table", nargs="?", choices=COLUMNS)
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--out", type=Path, help="Keep the run here.")
    parser.add_argument("--set", action="append", default=[], help="A recipe's KEY=VALUE.")
    parser.add_argument("--queries", type=int, default=0, help="For scale: look these up, by words too.")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps({"table": given.table, "seed": given.seed} | jobs[given.job](given, Path(scratch))))
