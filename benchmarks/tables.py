"""Time and peak memory of reading and streaming tables, by format and size.

    python benchmarks/tables.py [--rows 10000 300000 1000000 3000000] [--formats csv jsonl parquet xlsx]

The rows are made up: an id, a text of about 110 characters (a third of them need quotes) and a label. Each case runs in
a new process, and its time includes the imports.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from tercet.tables import read_table, writer_for
from tercet.tables.table import TEXT

CHUNK = 10_000
CASE = """
import json, re, sys, time
start = time.perf_counter()
from tercet.tables import read_table, stream_table
rows = len(read_table(sys.argv[1])) if sys.argv[2] == "read" else sum(map(len, stream_table(sys.argv[1])))
seconds = time.perf_counter() - start
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())
print(json.dumps([rows, seconds, int(peak[1]) / 1024]))
"""


def chunks(rows: int):
    random = np.random.default_rng(0)
    words = np.array(["".join(random.choice(list("etaoinshrdlué"), random.integers(2, 9))) for _ in range(5000)])
    texts = [" ".join(random.choice(words, 18)) + (", too." if row % 3 == 0 else ".") for row in range(CHUNK)]
    table = read_table({"id": range(CHUNK), "text": texts, "label": random.choice(words[:7], CHUNK).tolist()})
    for start in range(0, rows, CHUNK):
        ids = pa.chunked_array([np.arange(start, start + CHUNK)]).cast(TEXT)
        yield replace(table, cells=[ids, *table.cells[1:]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 300_000, 1_000_000, 3_000_000])
    parser.add_argument("--formats", nargs="+", default=["csv"])
    arguments = parser.parse_args()
    print("| Format | Rows | File, MB | Read, s | Peak, MB | Stream, s | Peak, MB |\n|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for suffix in arguments.formats:
            for rows in arguments.rows:
                path = Path(folder, f"rows.{suffix}")
                with path.open("wb") as file:
                    writer_for(path)(file, chunks(rows))
                figures = ""
                for how in ("read", "stream"):
                    found, seconds, peak = json.loads(subprocess.check_output([sys.executable, "-c", CASE, path, how]))
                    figures += f" {seconds:.1f} | {peak:.0f} |"
                print(f"| {suffix} | {found:,} | {path.stat().st_size / 1e6:.0f} |{figures}", flush=True)


if __name__ == "__main__":
    main()
