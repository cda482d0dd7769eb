"""Time and peak memory with very many classes, on made-up rows and a tiny encoder, so that only the growth shows.

python benchmarks/growth.py FOLDER
"""

import csv
import os
import random
import subprocess
import sys
import time
from pathlib import Path

TESTS = str(Path(__file__).parents[1] / "tests")


def table(path: Path, rows: int, classes: int, seed: int = 0) -> Path:
    """Twelve words a row, of which two mark its class and the rest follow Zipf's law."""
    draw = random.Random(0)
    words = ["".join(draw.choices("etaoinshrdlucmfwyp", k=draw.randint(3, 9))) for _ in range(20_000)]
    marks, weights = [draw.sample(words, 5) for _ in range(classes)], [1 / rank for rank in range(1, 5001)]
    draw.seed(seed)
    common = iter(draw.choices(words[:5000], weights, k=10 * rows))
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label"])
        for row in range(rows):
            text = [*draw.sample(marks[row % classes], 2), *(next(common) for _ in range(10))]
            writer.writerow([" ".join(draw.sample(text, 12)), f"class {row % classes}"])
    return path


def measure(what: str, *words: object) -> None:
    began = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-m", "tercet", *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, what
    print(f"{what}: {time.perf_counter() - began:.1f} s, {usage.ru_maxrss / 1e6:.2f} GB", flush=True)


def main(folder: Path) -> None:
    encoder = folder / "encoder"
    if not encoder.exists():  # in a process of its own, since a child's peak memory starts at its parent's
        script = f"import tiny, pathlib; tiny.save_checkpoint(pathlib.Path({str(encoder)!r}))"
        subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | {"PYTHONPATH": TESTS})
    for rows, classes in ((10_000, 1000), (20_000, 4846)):
        data, run = table(folder / f"{classes}.csv", rows, classes), folder / f"run-{classes}"
        columns, size = ["--text", "text", "--label", "label"], f"{rows:,} rows, {classes:,} classes"
        if not run.exists():
            brief = [word for key in ("max_steps=1", "probe=false", "refit=false") for word in ("--set", key)]
            measure(f"train one step, {size}", "train", data, *columns, "--model", encoder, "--out", run, *brief)
        if classes == 1000:
            measure(f"check, {size}", "check", data, *columns, "--model", encoder)
            measure(f"report, {size}", "report", run)
        else:
            measure(f"evaluate, {size}", "evaluate", run, table(folder / "new.csv", rows, classes, seed=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
