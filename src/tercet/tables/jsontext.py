"""JSON and JSON Lines, a row at a time."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

from tercet.errors import TercetError
from tercet.tables import limits
from tercet.tables.encoding import mended
from tercet.tables.frames import column_parts, record_parts
from tercet.tables.reading import Part, Reading

BLOCK = 1 << 20
# Between rows: commas, comments, and the code fence of pasted text.
BETWEEN = re.compile(r"(?:[\s,\ufeff]++|(?://|```)[^\r\n]*+)*+")
ARRAY_OF_ROWS = re.compile(r"\[\s*[\[{]")
LOOKS_LIKE_JSON = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')


def json_parts(text: IO[str], encoding: str, reading: Reading) -> Iterator[Part]:
    reading.notes.append(f"Read {reading.name} as JSON{f' in {encoding}' * (encoding != 'utf-8')}.")
    scanner = _Scanner(text, reading)
    values = scanner.values()
    first = list(islice(values, 2))
    if len(first) == 1 and not scanner.in_array:
        return _document_parts(first[0][1][1], first[0][1][0], reading)
    return record_parts(chain(first, values), reading)


def _document_parts(document: Any, line: int, reading: Reading) -> Iterator[Part]:
    """A file of one value: rows under a key, columns, one of pandas' layouts, or a single row."""
    rows = document if isinstance(document, list) else [document]
    if isinstance(document, dict) and document:
        members = list(document.values())
        lists = [key for key, one in document.items() if isinstance(one, list) and one and isinstance(one[0], dict)]
        if {"columns", "data"} <= document.keys() <= {"columns", "index", "data"}:
            rows, reading.headers = document["data"], list(map(str, document["columns"]))
        elif all(isinstance(one, list) for one in members) and not lists:
            return column_parts(document, reading)
        elif all(isinstance(one, dict) for one in members):
            index = list(dict.fromkeys(key for one in members for key in one))
            if all(key.isdigit() for key in index):
                return column_parts({name: list(map(one.get, index)) for name, one in document.items()}, reading)
            rows = [{"": key} | one for key, one in document.items()]
        elif len(lists) > 1:
            raise TercetError(f"{reading.name} holds several tables: {', '.join(lists)}. Save each in its own file.")
        elif lists and not any(name in document for name in reading.expect):
            rows, reading.lossless = document[lists[0]], False
            reading.notes.append(f"Its rows are those under {lists[0]!r}.")
    numbers = range(1, len(rows) + 1) if len(rows) != 1 else [line]
    return record_parts(((1, pair) for pair in zip(numbers, rows, strict=True)), reading)


class _Scanner:
    """The values in a text, or those in its one array, without holding more than a block."""

    def __init__(self, text: IO[str], reading: Reading) -> None:
        self.text, self.reading = text, reading
        self.buffer, self.place, self.line = "", 0, 1
        self.in_array = False
        self.decode = json.JSONDecoder(strict=False).raw_decode

    def values(self) -> Iterator[tuple[int, tuple[int, Any]]]:
        """Each value's size, line and content."""
        self._skip()
        unclosed = self.in_array = bool(ARRAY_OF_ROWS.match(self.buffer, self.place))
        self.place += unclosed
        while self._skip():
            if unclosed and self.buffer[self.place] == "]":
                unclosed = False
                self.place += 1
                continue
            value, end = self._value()
            yield end - self.place, (self.line, value)
            self._advance(end)
        if unclosed:
            raise self._fault(self.line, "the file ends before its closing ]")

    def _advance(self, end: int) -> None:
        self.line += self.buffer.count("\n", self.place, end)
        self.place = end

    def _skip(self) -> bool:
        """Move to the next value, if there is one."""
        while True:
            between = BETWEEN.match(self.buffer, self.place)
            assert between
            if between.end() < len(self.buffer) - 8 or not self._fill():
                self._advance(between.end())
                return self.place < len(self.buffer)

    def _fill(self) -> bool:
        rest = self.buffer[self.place :]
        if len(rest) > limits.ROW_CHARACTERS:
            raise limits.too_long(self.reading.name, self.line)
        if not (block := self.text.read(max(BLOCK, len(rest)))):
            return False
        self.buffer, self.place = rest + mended(block, self.line + rest.count("\n"), self.reading), 0
        return True

    def _value(self) -> tuple[Any, int]:
        while True:
            try:
                return self.decode(self.buffer, self.place)
            except RecursionError:
                raise limits.too_deep(self.reading.name, self.line) from None
            except json.JSONDecodeError as error:
                cut_short = error.msg.startswith("Unterminated") or error.pos > len(self.buffer) - 16
                if not (cut_short and self._fill()):
                    line = self.line + self.buffer.count("\n", self.place, error.pos)
                    raise self._fault(
                        line, f"{error.msg.removesuffix(' at')}, in the value from line {self.line}"
                    ) from None
            except ValueError:
                raise self._fault(self.line, "a number has thousands of digits") from None

    def _fault(self, line: int, why: str) -> TercetError:
        return TercetError(f"{self.reading.name}, line {line}: this is not valid JSON ({why}). Correct or remove it.")
