"""Training speed and memory: Tercet beside its peers, on the same weights, rows, batch size and length limit.

    python benchmarks/training.py --data data --quick
    python benchmarks/training.py --data data --work bert-base,sts,16,plain
    python benchmarks/training.py --data data --work bert-base,quora,64,plain --mixes expert --no-defaults

Each contender trains a warm-up epoch and then `--rounds` timed ones, in turn with the others.
"""

import argparse
import csv
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import numpy as np
import torch

from tercet.checkpoints.architecture import architecture
from tercet.checkpoints.checkpoint import published
from tercet.data.load import load_tasks
from tercet.data.tokens import Tokenise, Tokenization
from tercet.model.hardware import choose_device, choose_dtype, has_bf16
from tercet.model.kernels.linear import product
from tercet.recipe.recipe import Recipe

MODELS = {"minilm": "sentence-transformers/all-MiniLM-L6-v2", "bert-base": "google-bert/bert-base-uncased"}
TABLES = {
    "sst": "ids-sst-train.csv",
    "sts": "sts-train.csv",
    "cfimdb": "ids-cfimdb-train.csv",
    "quora": "quora-dev.csv",
}
TASK_TYPES = [
    "sst,{},plain",
    "sts,{},plain",
    "cfimdb,{},plain",
    "sts,{},smart",
    "sst+quora+sts,{},three",
    "sts,{},bi-encoder",
]
FULL = [f"{model},{task_type.format(batch)}" for model in MODELS for batch in (16, 64) for task_type in TASK_TYPES]
QUICK = FULL[:2]
LENGTH = 512
GROUP = 50  # Trainer's length grouping sorts this many batches at a time
MIXES = ["grouped", "grouped+bf16", "grouped+bf16+eager", "grouped+bf16+compile", "grouped+compile"]
# Otherwise glibc gives each step's memory back, and the peer spends up to half its time on page faults.
KEPT_HEAP = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "8000000000"}


def sample(name, data, model, batch, steps, folder):
    """Write `steps` batches of a table, and count their tokens.

    They are spread evenly over one of Trainer's sorted groups. In file order they are therefore as well grouped as
    on the whole table, and shuffled they are a fair sample of it.
    """
    (task,) = load_tasks(Recipe(train=data / TABLES[name]))
    rows = task.train.take(np.random.default_rng(0).permutation(len(task.train))[: GROUP * batch])
    lengths = Tokenise(published(model).tokenizer())(rows.inputs, Tokenization(LENGTH)).row_lengths()
    batches = np.argsort(-lengths)[: len(rows) // batch * batch].reshape(-1, batch)
    chosen = batches[((np.arange(steps) + 0.5) * len(batches) / steps).astype(int)].ravel()
    rows, text = rows.take(chosen), ["first", "second"][: len(rows.inputs.texts)]
    with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
        columns = [column.to_pylist() for column in rows.inputs.texts]
        csv.writer(file).writerows([[*text, "label"], *zip(*columns, rows.targets.tolist(), strict=True)])
    return {"name": name, "file": file.name, "text": text, "outputs": task.type.size}, lengths[chosen]


class Contender:
    def __init__(self, job, log):
        self.job, self.log, self.process = job, log, None
        self.epochs, self.wall = [], 0.0

    def turn(self):
        """Let it run until its next answer. The time that it spends waiting is not counted."""
        began = time.perf_counter()
        if self.process is None:
            command = [sys.executable, str(Path(__file__).with_name("contenders.py")), json.dumps(self.job)]
            pipe = subprocess.PIPE
            tuned_peer = self.job["tool"] != "tercet" and self.job["options"]
            env = os.environ | KEPT_HEAP if tuned_peer else None
            self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self.log, text=True, env=env)
        else:
            print(file=self.process.stdin, flush=True)
        line = next((line for line in self.process.stdout if line.startswith("@")), None)
        if line is None:
            self.log.seek(0)
            raise SystemExit(f"{self.job['tool']} {self.job['options']} failed:\n{self.log.read()[-3000:]}")
        reply = json.loads(line[1:])
        if "memory" in reply:
            self.memory = reply["memory"]
            self.process.wait()
        else:
            self.epochs.append(reply["seconds"])
        self.wall += time.perf_counter() - began


def peak_rate(device, dtype):
    """The most operations a second that a large matrix product reaches here."""
    rows = 1024 if device.type == "cpu" else 16_384
    x, weight = (torch.randn(n, 768, device=device).to(dtype) for n in (rows, 3072))
    times = []
    for _ in range(20):
        began = time.perf_counter()
        product(x, weight)[0, 0].item()
        times.append(time.perf_counter() - began)
    return 2 * rows * 768 * 3072 / min(times)


def operations(model, lengths, passes):
    """Of the matrix products in a forward and backward pass over real tokens."""
    shape = architecture(published(model).config)
    linear = shape.hidden * (4 * shape.hidden + 2 * shape.inner) * lengths.sum()
    return 6 * passes * shape.layers * float(linear + 2 * shape.hidden * (lengths**2).sum())


def enter(work, settings, folder, log):
    """The contenders, not yet started, and the operations in an epoch."""
    name, tables, batch, method = work.split(",")
    model, batch, device = MODELS.get(name, name), int(batch), choose_device("auto")
    samples = [sample(table, settings.data, model, batch, settings.steps, folder) for table in tables.split("+")]
    job = {"model": model, "tasks": [task for task, _ in samples], "batch": batch, "method": method, "length": LENGTH}
    job |= {"epochs": settings.rounds + 1, "out": str(folder / "out"), "mean_length": int(samples[0][1].mean())}

    peer = "sentence-transformers" if method == "bi-encoder" else "trainer"
    mixes = [mix for mix in settings.mixes if "bf16" not in mix or has_bf16(device)]
    entries = {"tercet": ("tercet", {"precision": settings.precision})}
    entries |= {"defaults": (peer, {})} if settings.defaults else {}
    # sentence-transformers has no length grouping in training.
    entries |= {m: (peer, {key: True for key in m.split("+") if key != "grouped" or peer == "trainer"}) for m in mixes}
    if entries.pop("expert", None) and method == "plain":
        entries["expert"] = "expert", {}
    contenders = {name: Contender(job | {"tool": tool, "options": o}, log) for name, (tool, o) in entries.items()}
    return contenders, sum(operations(model, lengths, 2 if method == "smart" else 1) for _, lengths in samples)


def measure(contenders, work_done, settings):
    for _, contender in itertools.product(range(settings.rounds + 2 - settings.together), contenders.values()):
        contender.turn()

    ours, device = contenders["tercet"], choose_device("auto")
    peak = peak_rate(device, choose_dtype(settings.precision, device))
    results = {}
    for name, contender in contenders.items():
        ratios = [theirs / mine for theirs, mine in zip(contender.epochs[1:], ours.epochs[1:], strict=True)]
        results[name] = {
            "ms a step": 1000 * median(contender.epochs[1:]) / settings.steps,
            "ratio": median(ratios),
            "range": [min(ratios), max(ratios)],
            "process seconds": contender.wall,
            "memory MB": contender.memory / 1e6,
            "share of peak": work_done / median(contender.epochs[1:]) / peak,
        }
    return results, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the course's files")
    parser.add_argument("--quick", action="store_true", help="MiniLM on SST and STS, without torch.compile")
    parser.add_argument("--work", action="append", help="MODEL,TABLE,BATCH,METHOD; default: all of them")
    parser.add_argument("--mixes", nargs="*", help=f"the peer's settings to try, or expert; default: {' '.join(MIXES)}")
    parser.add_argument("--defaults", action=argparse.BooleanOptionalAction, default=True, help="time the peer's too")
    parser.add_argument("--together", action="store_true", help="warm all up at once, which spoils the process times")
    parser.add_argument("--steps", type=int, default=50 if torch.cuda.is_available() else 10, help="in an epoch")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--precision", default="auto", help="Tercet's")
    settings = parser.parse_args()
    if settings.mixes is None:
        settings.mixes = MIXES[:2] if settings.quick else MIXES

    with ExitStack() as stack:
        works = {}
        for work in settings.work or (QUICK if settings.quick else FULL):
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            log = stack.enter_context(tempfile.TemporaryFile("a+"))
            works[work] = enter(work, settings, Path(folder), log)
        if settings.together:  # compiling takes most of a minute for each shape
            everyone = [contender for contenders, _ in works.values() for contender in contenders.values()]
            list(ThreadPoolExecutor(len(everyone)).map(Contender.turn, everyone))
        for work, entered in works.items():
            show(work, settings, *measure(*entered, settings))
            shutil.rmtree(entered[0]["tercet"].job["out"])


def show(work, settings, results, peak):
    best = min(results.keys() - {"tercet"}, key=lambda name: results[name]["ms a step"], default=None)
    print(f"\n{work}: {settings.steps} steps an epoch; matrix-product peak {peak / 1e9:,.0f} GFLOP/s")
    print(f"{'':28}{'ms a step':>10}{'Tercet is':>22}{'process':>10}{'memory':>11}{'of peak':>9}")
    for name, r in results.items():
        ratio = "" if name == "tercet" else "{:.2f}x ({:.2f} to {:.2f})".format(r["ratio"], *r["range"])
        print(
            f"{name + ' (best)' * (name == best):28}{r['ms a step']:10.2f}{ratio:>22}{r['process seconds']:8.1f} s"
            f"{r['memory MB']:8,.0f} MB{r['share of peak']:9.0%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
