"""Whole commands, from the command line and from Python, on tables of growing size.

    python benchmarks/commands.py data/quora-train-rest.csv.gz --rows 1 1000
    python benchmarks/commands.py data/quora-train-rest.csv.gz --rows 100000 --tiny

With `--tiny` the encoder has two layers of width 32, so that what is timed is Tercet's own work around it.
Training takes one epoch; the study has two variants, two seeds and five steps a run.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from report import read, write

import tercet

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
STUDY = """seeds = 2
base = {{ train = "rows.csv", model = "{}", max_steps = 5, pair = "cross" }}
variants = {{ plain = {{}}, cls = {{ pooling = "cls" }} }}
"""


def tiny_encoder(folder):
    import transformers as hf

    config = hf.BertConfig(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64)
    hf.BertModel(config).save_pretrained(folder)
    hf.AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder)
    return folder


def seconds(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def jobs(folder, rows, model, run):
    """For each command, its words and the same call in Python."""
    table, study, pairs = write(folder / "rows.csv", rows), folder / "study.toml", [row[:2] for row in rows]
    study.write_text(STUDY.format(Path(model).as_posix()))
    return {
        "train": (
            [table, "--model", model, "--set", "epochs=1", "--set", "pair=cross", "--out", folder / "a"],
            partial(tercet.train, table, model=str(model), epochs=1, pair="cross", out=folder / "b"),
        ),
        "compare": ([study, "--out", folder / "c"], partial(tercet.compare, study, out=folder / "d")),
        "evaluate": ([run, table], lambda: tercet.load(run).evaluate(table)),
        "predict": ([run, table, "--out", folder / "answers.csv"], lambda: tercet.load(run).predict(pairs)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", help="labelled pairs")
    parser.add_argument("--rows", nargs="+", type=int, default=[1, 1000, 100_000])
    parser.add_argument("--commands", nargs="+", default=["train", "compare", "evaluate", "predict"])
    parser.add_argument("--tiny", action="store_true")
    settings = parser.parse_args()
    rows = read(settings.table)

    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        model, run = tiny_encoder(root / "tiny") if settings.tiny else MODEL, root / "run"
        tercet.train(write(root / "last.csv", rows[-100:]), model=str(model), max_steps=1, pair="cross", out=run)
        print("| rows | command | command line, s | Python, s |\n|---|---|---|---|")
        for count in settings.rows:
            (folder := root / str(count)).mkdir()
            for name, (words, call) in jobs(folder, rows[:count], model, run).items():
                if name in settings.commands and (count > 1 or name in ("evaluate", "predict")):
                    command = [sys.executable, "-m", "tercet", name, *words]
                    whole = seconds(partial(subprocess.run, command, check=True, capture_output=True))
                    print(f"| {count:,} | `{name}` | {whole:.1f} | {seconds(call):.2f} |", flush=True)


if __name__ == "__main__":
    main()
