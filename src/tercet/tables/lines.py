"""A text's lines, singly or in blocks, with room to change one's mind."""

from collections import deque
from collections.abc import Iterator, Sequence
from io import StringIO
from typing import IO

from tercet.tables import limits
from tercet.tables.encoding import mended
from tercet.tables.reading import Reading

BLOCK_CHARACTERS = 1 << 20
Line = tuple[int, str]  # its number, and its text with its end


class Lines(Iterator[Line]):
    """Only LF, CRLF and CR end a line."""

    def __init__(self, text: IO[str], reading: Reading) -> None:
        self.text, self.reading = text, reading
        self.count = 0  # of the lines taken from the text
        self.waiting: deque[Line] = deque()

    def __next__(self) -> Line:
        if self.waiting:
            return self.waiting.popleft()
        if line := self.text.readline(limits.ROW_CHARACTERS):
            return self._numbered(line)
        raise StopIteration

    def give_back(self, lines: Sequence[Line]) -> None:
        self.waiting.extendleft(reversed(lines))

    def block(self) -> str:
        """Whole lines, not yet counted: the caller adds them to `count`, or passes them to `queue`."""
        return self.text.read(BLOCK_CHARACTERS) + self.text.readline(limits.ROW_CHARACTERS)

    def queue(self, block: str) -> None:
        self.waiting.extend(map(self._numbered, StringIO(block, newline="")))

    def _numbered(self, line: str) -> Line:
        self.count += 1
        if len(line) >= limits.ROW_CHARACTERS:
            raise limits.too_long(self.reading.name, self.count)
        # Files that were joined end to end keep their byte-order marks.
        return self.count, line if line.isascii() else mended(line.removeprefix("\ufeff"), self.count, self.reading)
