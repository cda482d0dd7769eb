"""Time and peak memory of `tercet train --set max_steps=5`, by the number of rows.

    python benchmarks/scale.py [--rows 3000 300000 3000000] [OPTIONS FOR tercet train]

The rows are made up: ten common words or so, and one of three labels. Each size runs in a new process. The first stands
for the model and the libraries, and the others are also given less that one.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

WORDS = """time year people way day man thing woman life child world school state family student group country problem
hand part place case week company system program question work night point home water room mother area money story fact
month book eye job word business side kind head house service friend father power hour game line end member law car city
"""
CHUNK = 10_000


def write_rows(path: Path, rows: int) -> None:
    random, words = np.random.default_rng(0), np.array(WORDS.split(), object)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label"])
        for start in range(0, rows, CHUNK):
            count = min(CHUNK, rows - start)
            drawn, lengths = random.choice(words, (count, 14)).tolist(), random.integers(6, 15, count).tolist()
            texts = (" ".join(row[:length]) for row, length in zip(drawn, lengths, strict=True))
            writer.writerows(zip(texts, random.choice(["red", "green", "blue"], count).tolist(), strict=True))


def measure(table: Path, options: list[str]) -> np.ndarray:
    """Seconds on the clock, seconds of CPU, and the peak resident memory in MB, mapped pages included."""
    command = [sys.executable, "-m", "tercet", "train", table, "--out", table.with_suffix(""), "--set", "max_steps=5"]
    began = time.perf_counter()
    process = subprocess.Popen([*command, *options], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Training on {table.name} failed.")
    peak = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    return np.array([time.perf_counter() - began, usage.ru_utime + usage.ru_stime, peak])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[3000, 300_000, 3_000_000])
    arguments, options = parser.parse_known_args()
    lines, least = [], None
    with tempfile.TemporaryDirectory() as folder:
        for rows in arguments.rows:
            write_rows(table := Path(folder) / f"{rows}.csv", rows)
            found = measure(table, options)
            least = found if least is None else least
            figures = [rows, table.stat().st_size / 1e6, *found, *(found - least)[1:]]
            lines.append("| " + " | ".join(f"{figure:,.0f}" for figure in figures) + " |")
    print("| Rows | File, MB | Clock, s | CPU, s | Peak, MB | More CPU, s | More memory, MB |\n" + "|--:" * 7 + "|")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
