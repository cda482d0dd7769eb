"""From a path to plain bytes."""

import gzip
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from tercet.errors import TercetError, suggest
from tercet.tables import limits

BLOCK = 1 << 16


@contextmanager
def plain_file(source: str, name: str) -> Iterator[IO[bytes]]:
    """The source's bytes in a file that can be read twice. Pipes and gzip go through a scratch file."""
    if source != "-":
        _check_exists(Path(source).expanduser())
    with ExitStack() as stack:
        file: IO[bytes] = (
            sys.stdin.buffer if source == "-" else stack.enter_context(Path(source).expanduser().open("rb"))
        )
        if source == "-" or not file.seekable():
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
        if first_bytes(file).startswith(b"\x1f\x8b"):
            packed, file = file, stack.enter_context(tempfile.TemporaryFile())
            _unpack(packed, file, name)
        yield file


def first_bytes(file: IO[bytes], count: int = 8) -> bytes:
    file.seek(0)
    start = file.read(count)
    file.seek(0)
    return start


def _check_exists(path: Path) -> None:
    if path.is_dir():
        raise TercetError(f"{path} is a folder. Name a table in it.")
    if not path.exists():
        beside = sorted(other.name for other in path.parent.glob(f"*{path.suffix}")) if path.suffix else []
        raise TercetError(
            f"There is no file {path}. {suggest(path.name, beside[:20]) if beside else 'Check the path.'}"
        )


def _unpack(packed: IO[bytes], target: IO[bytes], name: str) -> None:
    size = packed.seek(0, 2)
    packed.seek(0)
    try:
        with gzip.open(packed) as unpacked:
            while block := unpacked.read(BLOCK):
                target.write(block)
                limits.check_unpacked(name, size, target.tell())
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TercetError(f"{name} is a damaged or incomplete gzip file ({error}). Get a new copy.") from None
