"""Prediction from Python beside sentence-transformers, and the time to start.

    python benchmarks/prediction.py RUN TABLE

RUN is a run of one pair task, and TABLE holds pairs for it. The peer loads the same weights, from an export.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch
from sentence_transformers import CrossEncoder

import tercet
from tercet.schema.columns import text_columns
from tercet.tables import read_table
from tercet.workflows.export import export

PAIR = [("A man sings.", "A man is singing.")]
ALONE = 30  # the rows that are also predicted one at a time


def one_by_one(predict, rows):
    for row in rows:
        predict([row])


def in_turn(calls, rounds, per=1):
    """Print each call's time, divided by `per`, and the last one's over it."""
    seconds = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            began = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - began)
    peer = list(seconds.values())[-1]
    for name, own in seconds.items():
        ratios = [theirs / mine for theirs, mine in zip(peer, own, strict=True)]
        milliseconds = 1000 * median(own) / per
        print(f"  {name:24}{milliseconds:9.2f} ms {median(ratios):6.2f}x ({min(ratios):.2f} to {max(ratios):.2f})")


def command(*words):
    return partial(subprocess.run, [sys.executable, *map(str, words)], check=True, capture_output=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("table")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--cold", action=argparse.BooleanOptionalAction, default=True, help="time cold starts too")
    parser.add_argument("--half", action=argparse.BooleanOptionalAction, default=True, help="time half precision too")
    settings, gpu = parser.parse_args(), torch.cuda.is_available()
    precisions = ["fp32", "fp16" if gpu else "bf16"] if settings.half else ["fp32"]
    models = {name: tercet.load(settings.run, precision=name) for name in precisions}
    columns = text_columns(read_table(settings.table), models["fp32"].task().text)
    pairs = list(zip(*(column.to_pylist() for column in columns), strict=True))[: settings.rows]

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "peer"
        export(settings.run, to="sentence-transformers", out=folder)
        calls = {f"Tercet, {name}": model.predict for name, model in models.items()}
        if gpu:
            calls["CrossEncoder, fp16, 512"] = partial(CrossEncoder(str(folder)).half().predict, batch_size=512)
        calls["CrossEncoder"] = CrossEncoder(str(folder)).predict
        print(f"One row a call, on {torch.get_num_threads()} thread(s)")
        alone = {name: partial(one_by_one, call, pairs[:ALONE]) for name, call in calls.items()}
        for call in alone.values():
            call()  # not timed, since kernels are built for each new length
        in_turn(alone, 2 * settings.rounds + 1, per=len(pairs[:ALONE]))
        print(f"{len(pairs):,} rows")
        in_turn({name: partial(call, pairs) for name, call in calls.items()}, settings.rounds)
        if not settings.cold:
            return

        print("A first prediction from a cold start")
        ours = f"import tercet; tercet.load({settings.run!r}).predict({PAIR})"
        theirs = f"import sentence_transformers as st; st.CrossEncoder({str(folder)!r}).predict({PAIR})"
        in_turn({"Tercet": command("-c", ours), "CrossEncoder": command("-c", theirs)}, settings.rounds)
    in_turn({"tercet --help": command("-m", "tercet", "--help")}, 5)

    print("The largest change in a row's score, alone and among the others")
    for name, model in models.items():
        alone = [model.predict([pair])[0] for pair in pairs[:100]]
        print(f"  {name}: {np.abs(np.array(alone) - model.predict(pairs[:100])).max():.0e}")


if __name__ == "__main__":
    main()
