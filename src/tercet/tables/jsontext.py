"""JSON and JSON Lines, a row at a time."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from tercet.errors import TercetError
from tercet.tables import limits

BLOCK = 1 << 20  # characters read at a time; more is faster, and holds more memory
BETWEEN = re.compile(r"(?:[\s,\ufeff]++|(?://|```)[^\r\n]*+[\r\n]?)*+")  # commas, comments, and a pasted code fence
ARRAY_OF_ROWS = re.compile(BETWEEN.pattern + r"\[(?=\s*[\[{])")
JSON = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')


def json_values(text: IO[str], name: str) -> Iterator[tuple[int, Any]]:
    """The values in a text, or those in its one array, each with its line. No more than a block or two is held."""
    decode = json.JSONDecoder(strict=False).raw_decode
    buffer = text.read(BLOCK)
    more = True  # whether the file may go on past the buffer
    unclosed = ARRAY_OF_ROWS.match(buffer)
    place = unclosed.end() if unclosed else 0  # where the last value ends in the buffer
    line = 1
    counted = 0  # the place in the buffer up to which `line` counts
    while (start := BETWEEN.match(buffer, place).end()) < len(buffer) or more:  # type: ignore[union-attr]
        try:
            if unclosed and buffer.startswith("]", start):
                value = None
                end = start + 1
            else:
                value, end = decode(buffer, start)
        except RecursionError:
            limits.check_depth(name, line, limits.NESTING + 1)
        except ValueError as error:
            why = getattr(error, "msg", "a number is too long")
            end = getattr(error, "pos", start)
            may_be_cut_off = end >= len(buffer) - 16 or why.startswith("Unterminated")
            if not (more and may_be_cut_off):
                line += buffer.count("\n", counted, end)
                raise TercetError(f"{name}, line {line}: this is not valid JSON ({why}). Correct it.") from None
            end = len(buffer)
        if more and end >= len(buffer):  # the value may go on in the next block
            if len(buffer) - place > limits.ROW_CHARACTERS:
                raise limits.too_long(name, line)
            line += buffer.count("\n", counted, place)
            block = text.read(max(BLOCK, len(buffer) - place))
            buffer = buffer[place:] + block
            counted = 0
            place = 0
            more = bool(block)
            continue
        line += buffer.count("\n", counted, start)
        counted = start
        place = end
        if buffer[start] == "]":
            unclosed = None
        else:
            yield line, value
    if unclosed:
        raise TercetError(f"{name}, line {line}: this is not valid JSON (the file ends before its closing ]).")
