"""Fuzz the parsers that Tercet wrote itself. Any input may be refused, but none may crash, hang or fill the memory.

    pip install atheris
    python benchmarks/fuzz.py {trees,fasttext,rasa,documents,paths,cells} [-max_total_time=10]

Each input gets 10 seconds, and the process 2 GB. Further options go to libFuzzer, which saves an input that fails in
the working folder. To try that one again, give its name after the parser's.
"""

import io
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import atheris
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv

with atheris.instrument_imports(include=["tercet"]):
    from tercet.data.task_types import type_of_column
    from tercet.errors import TercetError
    from tercet.recipe.settings import ReadSettings
    from tercet.schema.cells import Cells
    from tercet.schema.label_column import label_column
    from tercet.schema.nested import follow, short_name, unfolded
    from tercet.tables import read_table
    from tercet.tables.files import file_parts
    from tercet.tables.reading import Reading
    from tercet.tables.table import TEXT

LIMITS = ["-rss_limit_mb=2048", "-timeout=10", "-max_total_time=10", "-max_len=2000"]
# Pieces of the formats, which libFuzzer splices in.
PIECES = [
    *"[]{}(),:|;\"'",
    *["__label__", "null", "true", "NaN", "1e999", "[]", "{}", "[0, 1]", "array(", "np.str_(", "\\ud83d", "b''", "1j"],
    *["&a ", "*a", "- ", "intent: ", "examples: ", "!!set ", "\\U7fffffff"],
    *[f'"{key}": ' for key in ("result", "value", "choices", "role", "user", "from_name", "status", "texts", "data")],
]


def read_file(suffix, text):
    reading = Reading("the input", ReadSettings(encoding="utf-8"))
    for _ in file_parts(io.BytesIO(text.encode()), suffix, reading):
        pass


def follow_paths(text):
    """The first line is a path, and the others are cells."""
    path, *lines = text.split("\n")
    cells = pa.chunked_array([lines], TEXT)
    follow(cells, path)
    for found in unfolded(cells):
        short_name(found)


def read_labels(text):
    """Each line is a cell."""
    table = read_table({"label": text.split("\n")})
    if len(table):
        cells = Cells.of(label_column(table, "label"))
        type_of_column(cells, None, None, "the input").encode(cells)


# For each parser: how to run it, and the inputs to start from.
PARSERS = {
    "trees": (partial(read_file, ".txt"), ["(3 (2 a) (4 (4 fine) (2 film)))\n(1 (2 no) (1 good))"]),
    "fasttext": (partial(read_file, ".txt"), ["__label__a __label__b,c one text\n__label__a , another"]),
    "rasa": (
        partial(read_file, ".yml"),
        ['nlu:\n- intent: a\n  examples: &a |\n    - to [Hull](port)\n- intent: "b"\n  examples:\n  - text: c\n'],
    ),
    "documents": (
        partial(read_file, ".json"),
        [
            '{"a": [{"tag": "b", "patterns": ["c"]}], "d": {"e": [["f"]]}}',
            '{"a": {"0": "b"}, "c": {"1": 2}}',
            '{"columns": ["a"], "data": [["b"]]}',
            '{"a": ["b c"], "d": ["e f", "g h"]}',
            '[{"texts": ["a", "b"], "label": 1}, {"texts": 2}]',
        ],
    ),
    "paths": (
        follow_paths,
        [
            '[].result[a].value.b\n[{"result": [{"from_name": "a", "value": {"b": ["c", ["d"]]}}]}, {"result": []}]',
            '.a[user].b\n{"a": [{"role": "user", "b": "c", "user": 1, "status": "draft"}], "d": {"e": 1}}',
        ],
    ),
    "cells": (
        read_labels,
        ['["a", "a", "b"]\n[]', '{"a": 1}\n{"a": 0, "b": 1}', "a|b\nb", "1,5\n2", "[0 1]\n[1 1]", "{'a', 'b'}\n('a',)"],
    ),
}


def main():
    name, *options = sys.argv[1:]
    parse, seeds = PARSERS[name]

    def try_input(data):
        with suppress(TercetError):
            parse(data.decode(errors="ignore"))

    with tempfile.TemporaryDirectory() as scratch:
        corpus = Path(scratch, "corpus")
        corpus.mkdir()
        for number, seed in enumerate(seeds):
            (corpus / str(number)).write_text(seed)
        escaped = ("".join(f"\\x{byte:02x}" for byte in piece.encode()) for piece in PIECES)
        dictionary = Path(scratch, "pieces")
        dictionary.write_text("".join(f'"{piece}"\n' for piece in escaped))
        saved_inputs = [option for option in options if not option.startswith("-")]
        sources = [] if saved_inputs else [str(corpus)]
        atheris.Setup([sys.argv[0], *LIMITS, f"-dict={dictionary}", *options, *sources], try_input)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
