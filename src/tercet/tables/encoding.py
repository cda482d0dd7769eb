"""From bytes to text."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from typing import IO, Any

from tercet.errors import TercetError
from tercet.tables.reading import Reading
from tercet.wording import quoted

SAMPLE = 16_000  # bytes from which the encoding is guessed; chardet scores no more
# What is added to chardet's confidence in Windows-1252, the commonest code page. It decides where one or two accents
# are all there is. More would overrule real evidence of other code pages.
WESTERN = 0.03


@contextmanager
def decoded(file: IO[bytes], reading: Reading) -> Iterator[TextIOWrapper]:
    """The file as text, from its start, with its line ends as they are."""
    encoding = reading.options.encoding or _detected(file, reading)
    file.seek(0)
    try:
        text = TextIOWrapper(file, "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding, newline="")
    except LookupError:
        raise TercetError(f"Unknown encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from None
    try:
        yield text
    except UnicodeError:
        text.seek(0)
        text.reconfigure(errors="replace")
        bad_lines = (number for number, line in enumerate(text, 1) if "\ufffd" in line)
        where = f"{reading.name}, line {next(bad_lines, 1)}"
        raise TercetError(f"{where}: this is not {encoding} text. Retype it, or give the file's --encoding.") from None
    finally:
        if not file.closed:
            text.detach()


def _detected(file: IO[bytes], reading: Reading) -> str:
    """Guess the encoding from the lines that are not plain ASCII, since only those hold evidence."""
    file.seek(0)
    sample = file.read(SAMPLE) + file.readline(SAMPLE)
    # UTF-16 and UTF-32 cannot be split into lines before they are decoded.
    is_wide = sample.count(0) * 10 > len(sample) or sample.startswith((b"\xff\xfe", b"\xfe\xff"))
    if not is_wide:
        lines = [line for line in sample.splitlines() if not line.isascii()]
        while sum(map(len, lines)) < SAMPLE and (block := file.read(SAMPLE) + file.readline(1 << 20)):
            if not block.isascii():
                lines += [line for line in block.splitlines() if not line.isascii()]
        # A few stray bytes must not turn good UTF-8 into a code page's nonsense. Decoding will name their line.
        valid_lines = sum(line.decode(errors="ignore").encode() == line for line in lines)
        if 2 * valid_lines >= len(lines):
            return "utf-8"
        sample = b"\n".join(lines)
    import chardet

    guesses = chardet.detect_all(sample, ignore_threshold=True, prefer_superset=True)
    found = max(guesses, key=_confidence)["encoding"]
    if found is None:
        raise TercetError(f"{reading.name} is not a table that Tercet reads. Save it as CSV, or give its --encoding.")
    if not found.lower().startswith("utf") and len(reading.notes) < 5:  # a folder may have thousands of files
        words = dict.fromkeys(re.findall(r"\w{0,12}[^\0-\x7f]\w{0,12}", sample[:2000].decode(found, "replace")))
        reading.notes.append(f"{found} is a guess. If that garbles {quoted([*words][:4])}, give --encoding.")
    return found


def _confidence(guess: Any) -> float:
    if guess["encoding"] == "Windows-1252":
        return guess["confidence"] + WESTERN
    return guess["confidence"]
