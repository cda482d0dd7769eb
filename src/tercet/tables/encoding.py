"""From bytes to text."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import TextIOWrapper
from typing import IO

from tercet.errors import TercetError
from tercet.tables.files import BLOCK
from tercet.tables.reading import Reading

# What spreadsheets and editors save. With rarer code pages allowed, one accent in an English file may be misread.
ENCODINGS = ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", "iso8859-1"]
ENCODINGS += ["mac_roman", *(f"cp{page}" for page in range(1250, 1257)), "cp874", "cp932", "cp949", "gb18030", "big5"]
STRAY_BYTES = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(0x80, 0x100)}
STRAY_BYTE = re.compile("[\udc80-\udcff]")


def find_encoding(file: IO[bytes], reading: Reading) -> str:
    """The encoding given, or else the one that suits the first bytes that are not plain ASCII."""
    if given := reading.options.encoding:
        try:
            "".encode(given)
            return codecs.lookup(given).name
        except LookupError:
            raise TercetError(f"Unknown encoding {given!r}. Try utf-8, utf-16 or cp1252.") from None
    file.seek(0)
    blocks = iter(partial(file.read, BLOCK), b"")
    sample = next((block for block in blocks if not block.isascii() or _is_wide(block)), b"") + next(blocks, b"")
    if _is_utf8(sample):
        return "utf-8"

    import chardet

    found = chardet.detect(sample, include_encodings=ENCODINGS, prefer_superset=True)["encoding"]
    if found is None:
        raise TercetError(f"{reading.name} is not a table that Tercet reads. Save it as CSV, or give its --encoding.")
    # Latin-1 is only reported for Windows-1252 with garbled bytes, which it would pass on in silence.
    return "cp1252" if found == "ISO-8859-1" else codecs.lookup(found).name


def _is_wide(sample: bytes) -> bool:
    return sample.count(0) * 10 > len(sample)


def _is_utf8(sample: bytes) -> bool:
    """A few stray bytes must not turn a file's good UTF-8 into another encoding's nonsense."""
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(sample, final=len(sample) < BLOCK)
    stray = len(STRAY_BYTE.findall(text))
    return not _is_wide(sample) and 2 * stray <= len(text) - len(text.encode("ascii", "ignore"))


@contextmanager
def decoded(file: IO[bytes], encoding: str, reading: Reading) -> Iterator[IO[str]]:
    """The file as text, from its start, with its line ends as they are. Pass what is read through `mended`."""
    file.seek(0)
    text = TextIOWrapper(file, "utf-8-sig" if encoding == "utf-8" else encoding, "surrogateescape", newline="")
    try:
        yield text
    except UnicodeError as error:
        raise TercetError(f"{reading.name} is not whole {encoding} text ({error}). Give its --encoding.") from None
    finally:
        if not file.closed:
            text.detach()


def mended(text: str, line: int, reading: Reading) -> str:
    """Text without the bytes that its encoding does not have. They are reported."""
    if text.isascii() or not STRAY_BYTE.search(text):
        return text
    stray = [line + offset for offset, part in enumerate(text.split("\n")) if STRAY_BYTE.search(part)]
    if reading.options.encoding:
        raise TercetError(
            f"{reading.name}, line {stray[0]}: this is not {reading.options.encoding} text."
            " Give another --encoding, or leave the option out."
        )
    for number in stray:
        reading.odd(
            number,
            "some bytes do not fit the file's encoding. They are read as Windows-1252, or else as \ufffd."
            " Retype them, or give --encoding.",
        )
    reading.lossless = False
    return text.translate(STRAY_BYTES)
