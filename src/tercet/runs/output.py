"""The one rule for what an output may replace.

    What is there                                          What happens
    nothing, or a file exactly as Tercet wrote it          it is written
    the input, where the output holds all of it            the original is kept as NAME.original.EXT
    any other file that the command reads                  refused, whatever `overwrite` says
    this command's output, edited or written elsewhere     it is kept as NAME.earlier.EXT
    anything else, or a whole run or export                refused before any work, unless `overwrite`

A folder loses only the files that Tercet's own record in it lists. Most formats have no room for a mark, so Tercet
knows its files by their digests, which it keeps in the user's state folder. Without those it only keeps more.
"""

import errno
import filecmp
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tercet.console import note
from tercet.errors import TercetError
from tercet.opened import claiming, same_file, unrecorded, was_read
from tercet.runs.atomic import replacing, sha256
from tercet.tables import stream_table

Resembles = Callable[[Path], bool]


@contextmanager
def output_file(
    path: Path,
    overwrite: bool = False,
    *,
    in_place: Path | None = None,
    resembles: Resembles = lambda path: False,
) -> Iterator[Path]:
    """Give a scratch file that becomes `path` if the block succeeds. Enter it first, so that a refusal costs no work.

    Args:
        path: The file to write. A link is followed.
        overwrite: Whether it may replace a file that Tercet did not write.
        in_place: The one input that `path` may be, because the output holds all of it.
        resembles: Says whether a file looks like this command's output.
    """
    _refuse_loop(path)
    is_original = in_place is not None and same_file(path, in_place)

    def keep_as() -> str | None:
        """The word in the name of the copy to keep, or None if no copy is needed. Raises if `path` must stay."""
        if not path.exists():
            return None
        if not path.is_file():
            raise TercetError(f"{path} is a {'folder' if path.is_dir() else 'device'}. Give --out the name of a file.")
        if not os.access(path, os.W_OK):
            raise TercetError(f"{path} is read-only. Give another --out.")
        if is_original:
            return "original"
        if overwrite or not path.stat().st_size or is_untouched(path):
            return None
        with unrecorded():
            if resembles(path):
                return "earlier"
        raise TercetError(
            f"{path} exists, and Tercet did not write it or it was edited since. Give another --out, or --overwrite."
        )

    with claiming([] if is_original else [path]):
        keep_as()
        with replacing(path.resolve()) as scratch:
            scratch.touch()
            yield scratch
            kept = keep_as()  # again, since hours may have passed
            if kept and not filecmp.cmp(path, scratch, shallow=False):
                _keep(path, kept)
            remember(scratch)


def output_text(path: Path, text: str) -> None:
    """Write a file whose name is Tercet's own, within a run or a study."""
    with output_file(path, resembles=lambda path: True) as scratch:
        scratch.write_text(text, "utf-8")


def has_column(*endings: str) -> Resembles:
    """A test of whether a file is a command's output: a table with a column whose name has one of these endings."""

    def resembles(path: Path) -> bool:
        try:
            return any(name.endswith(endings) for name in next(stream_table(path)).columns)
        except TercetError:
            return False

    return resembles


def refuse_folder(folder: Path, what: str, own: bool, foreign: Iterable[Path], overwrite: bool) -> None:
    """Refuse a folder that cannot be written without loss.

    `own` says that it already holds `what`, such as "a run". The `foreign` files are in the way, and no part of that.
    """
    _refuse_loop(folder)
    if folder.exists() and not folder.is_dir():
        raise TercetError(f"{folder} is a file. Give --out a folder.")
    if other := next(iter(foreign), None):
        raise TercetError(
            f"{folder} holds {other.relative_to(folder)}, which is not part of {what}."
            " Give --out a new or empty folder."
        )
    if own and not overwrite:
        raise TercetError(f"{folder} already holds {what}. Give another --out, or --overwrite to replace it.")


def retire(path: Path) -> None:
    """Remove a file that people write in, keeping it under another name if they may have, or if it was an input."""
    if path.is_file():
        if was_read(path) or not is_untouched(path):
            _keep(path, "earlier")
        path.unlink()


def remember(path: Path) -> None:
    """Note that Tercet wrote these bytes."""
    with suppress(OSError, RuntimeError):  # the user may have no home, or none to write in
        receipt = _receipt(path)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()


def is_untouched(path: Path) -> bool:
    """Whether the file is there, exactly as Tercet wrote it."""
    with suppress(OSError, RuntimeError):
        return _receipt(path).exists()
    return False


def _refuse_loop(path: Path) -> None:
    try:
        path.stat()
    except OSError as error:  # any other failure is met, and named, in writing
        if error.errno == errno.ELOOP:
            raise TercetError(f"{path} is, or lies behind, a link that leads to itself. Give another --out.") from None


def _receipt(path: Path) -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "tercet", sha256(path))


def _keep(path: Path, word: str) -> None:
    """Copy the file to NAME.WORD.EXT or, if that is taken, to NAME.WORD-2.EXT and so on."""
    ending = "".join(path.suffixes[-2:]) if path.suffix.lower() == ".gz" else path.suffix
    stem = f"{path.name.removesuffix(ending)}.{word}"
    kept = path.with_name(stem + ending)
    copy = 1
    while os.path.lexists(kept):
        copy += 1
        kept = path.with_name(f"{stem}-{copy}{ending}")
    with replacing(kept) as scratch:
        shutil.copy2(path, scratch)
    if word == "earlier":
        note(f"The earlier {path.name} may have been edited, so it is kept as {kept}.")
    else:
        note(f"The {word} {path.name} is kept as {kept}.")
