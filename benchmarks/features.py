"""CPU-seconds of the commands that use a model, from the command line and from Python.

    python benchmarks/features.py data/clinc FOLDER --rows 200 100000

The encoder has two layers of width 32, so what is timed is Tercet's own work around it. It learns CLINC's training
file. Each timed row joins two of the test file's texts of one intent. Python's figures leave out the imports.
"""

import argparse
import contextlib
import io
import random
import resource
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from commands import tiny_encoder
from report import read, write

import tercet


def prepare(data, folder):
    import transformers as hf

    encoder = tiny_encoder(folder / "encoder")
    hf.AutoModelForSequenceClassification.from_pretrained(encoder).save_pretrained(folder / "published")
    hf.AutoTokenizer.from_pretrained(encoder).save_pretrained(folder / "published")
    for name, epochs in (("other", 1), ("run", 4)):
        keys = {"epochs": epochs, "learning_rate": 5e-3, "batch_size": 128, "precision": "fp32"}
        tercet.train(
            write(folder / "train.csv", read(data / "train.csv")), model=str(encoder), out=folder / name, **keys
        )
    tercet.load(folder / "run").save(folder / "ruled")


def jobs(data, folder, count):
    """For each command, its words and the same call in Python."""
    draw, by_intent = random.Random(0), defaultdict(list)
    for text, intent in read(data / "test.csv"):
        by_intent[intent].append(text)
    rows = [[" ".join(draw.sample(by_intent[i], 2)), i] for i in draw.choices(list(by_intent), k=count)]
    table, plain, texts = write(folder / "rows.csv", rows), folder / "texts.csv", [row[0] for row in rows]
    plain.write_text("".join('"{}"\n'.format(text.replace('"', '""')) for text in ["first", *texts]))
    run, other, ruled, published = (folder / name for name in ("run", "other", "ruled", "published"))
    out, page = ["--out", folder / "out.csv", "--overwrite"], folder / "page.html"
    return {
        "predict": (["predict", run, plain, *out], lambda: tercet.load(run).predict(texts)),
        "published": (["predict", published, plain, *out], lambda: tercet.load(published).predict(texts)),
        "novelty": (["predict", run, plain, "--novelty", *out], lambda: tercet.load(run).novelty(texts)),
        "drift": (["report", run, plain, "--out", page], lambda: tercet.report(run, plain, out=page)),
        "calibrate": (
            ["calibrate", ruled, table, "--accuracy", 0.8],
            lambda: tercet.calibrate(ruled, table, accuracy=0.8),
        ),
        "against": (
            ["evaluate", run, table, "--against", other],
            lambda: tercet.load(run).evaluate(table, against=other),
        ),
        "suggest": (["suggest", plain, "--model", run, *out], lambda: tercet.suggest(plain, model=run)),
        "clusters": (
            ["match", run, plain, "--clusters", "--min-score", 0.99, "--encoder", "own", *out],
            lambda: tercet.match(run, plain, clusters=True, min_score=0.99, encoder="own"),
        ),
    }


def cpu_seconds(call):
    def used():
        return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))

    began = used()
    with contextlib.redirect_stderr(io.StringIO()):
        call()
    return used() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", nargs="+", type=int, default=[200, 100_000])
    parser.add_argument("--only", nargs="+", help="the jobs to time")
    given = parser.parse_args()
    if not (given.folder / "ruled").exists():
        prepare(given.data, given.folder)
    print("| rows | job | command line | Python |\n|--:|---|--:|--:|")
    for count in given.rows:
        for name, (words, call) in jobs(given.data, given.folder, count).items():
            if name in (given.only or [name]):
                command = [sys.executable, "-m", "tercet", *map(str, words)]
                whole = cpu_seconds(lambda: subprocess.run(command, check=True, capture_output=True))  # noqa: B023
                if count == given.rows[0]:
                    cpu_seconds(call)  # which imports what it needs
                print(f"| {count:,} | {name} | {whole:.1f} | {cpu_seconds(call):.2f} |", flush=True)


if __name__ == "__main__":
    main()
