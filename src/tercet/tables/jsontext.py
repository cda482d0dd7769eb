"""JSON and JSON Lines, a row at a time."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from tercet.errors import TercetError
from tercet.tables import limits

BLOCK = 1 << 20
BETWEEN = re.compile(r"(?:[\s,\ufeff]++|(?://|```)[^\r\n]*+[\r\n]?)*+")  # commas, comments, and a pasted code fence
ARRAY_OF_ROWS = re.compile(BETWEEN.pattern + r"\[(?=\s*[\[{])")
JSON = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')


def json_values(text: IO[str], name: str) -> Iterator[tuple[int, Any]]:
    """The values in a text, or those in its one array, each with its line. No more than a block or two is held."""
    decode, buffer, line = json.JSONDecoder(strict=False).raw_decode, text.read(BLOCK), 1
    unclosed = ARRAY_OF_ROWS.match(buffer)
    counted, place, more = 0, unclosed.end() if unclosed else 0, True
    while (start := BETWEEN.match(buffer, place).end()) < len(buffer) or more:  # type: ignore[union-attr]
        try:
            value, end = (None, start + 1) if unclosed and buffer[start : start + 1] == "]" else decode(buffer, start)
        except RecursionError:
            limits.check_nesting(name, line, None, depth=limits.NESTING + 1)
        except ValueError as error:
            why, end = getattr(error, "msg", "a number is too long"), getattr(error, "pos", start)
            if not more or (end < len(buffer) - 16 and not why.startswith("Unterminated")):
                line += buffer.count("\n", counted, end)
                raise TercetError(f"{name}, line {line}: this is not valid JSON ({why}). Correct it.") from None
            end = len(buffer)
        if more and end >= len(buffer):  # the value may go on in the next block
            if len(buffer) - place > limits.ROW_CHARACTERS:
                raise limits.too_long(name, line)
            line += buffer.count("\n", counted, place)
            block = text.read(max(BLOCK, len(buffer) - place))
            buffer, counted, place, more = buffer[place:] + block, 0, 0, bool(block)
            continue
        line, counted, place = line + buffer.count("\n", counted, start), start, end
        if buffer[start] == "]":
            unclosed = None
        else:
            yield line, value
    if unclosed:
        raise TercetError(f"{name}, line {line}: this is not valid JSON (the file ends before its closing ]).")
