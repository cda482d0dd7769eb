"""Keeping a server's index in step with its table, which may be edited or replaced at any time."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tercet.console import note, warn
from tercet.data.batches import within_budget
from tercet.errors import TercetError
from tercet.matching.search_index import Index
from tercet.progress import Progress
from tercet.recipe.recipe import named_files
from tercet.wording import counted

# Between two looks at the files. A change is read once two looks agree, so with more, a slower writer is waited for.
POLL_SECONDS = 0.5
TURN_BYTES = 2000  # of new texts, encoded between two requests. More are quicker, and keep requests waiting longer
# Formats whose readers notice by themselves that a file was cut short.
SELF_CHECKING = (".json", ".jsonl", ".ndjson", ".gz", ".parquet", ".xlsx", ".xls", ".ods")


class FileState(NamedTuple):
    """What changes when a file does. Its inode changes when it is replaced, and `ctime` even if `mtime` is put back."""

    size: int
    identity: tuple[int, int, int]
    ends_line: bool


State = dict[Path, FileState]
Submit = Callable[[Callable[[], np.ndarray]], Future[np.ndarray]]  # hands some work to the encoder's thread


class CorpusWatcher:
    """Holds the index that answers requests, and swaps in a new one once that is whole.

    Args:
        source: A file, a pattern for several, or a folder.
        indexer: Makes the first index of the source.

    Attributes:
        index: The latest good index.
        error: Why that is not of the table as it now is, if it is not.
    """

    def __init__(self, source: str, indexer: Callable[[str], Index]) -> None:
        self.source = source
        self._served = self._tried = _state(source)  # before it is read, so that no later change goes unseen
        self.index = indexer(source)
        self.error: str | None = None
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, submit: Submit) -> None:
        """Watch in a thread of its own. New texts are encoded through `submit`, a few at a time."""
        self._thread = threading.Thread(target=self._watch, args=(submit,), name="corpus", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Stop watching. New texts that are being encoded are given up."""
        self._stopping.set()
        if self._thread:
            self._thread.join()

    def _watch(self, submit: Submit) -> None:
        last = self._tried
        pause = POLL_SECONDS
        while not self._stopping.wait(pause):
            began = time.monotonic()
            state = _state(self.source)
            pause = max(POLL_SECONDS, 20 * (time.monotonic() - began))  # a folder may have very many files
            if state == last and state != self._tried:
                self._take_up(state, submit)
            last = state

    def _take_up(self, state: State, submit: Submit) -> None:
        self._tried = state
        try:
            if not state:  # a reader would suggest the files beside it, and clients must not learn of those
                raise TercetError(f"There is no file at {self.source}. Put it back.")
            _refuse_if_cut_short(self._served, state)
            side = self.index.read_alike(self.source)
            if _state(self.source) != state:  # what was read may be a mixture, and the next look will find the change
                return
            self.index = self.index.rebuilt(self.source, side, partial(self._in_turns, submit))
        except CancelledError:
            return
        except Exception as error:  # whatever it is, the server goes on
            self._keep_the_old(error)
            return
        self._served = state
        self.error = None
        note(f"{self.source} has changed. /search now answers from its {counted(len(self.index), 'text')}.")

    def _in_turns(self, submit: Submit, texts: pa.Array, side: int) -> np.ndarray:
        progress = Progress("Embedding", len(texts))
        parts = []
        for rows in within_budget(np.arange(len(texts)), np.asarray(pc.binary_length(texts)), TURN_BYTES):
            if self._stopping.is_set():
                raise CancelledError
            parts.append(submit(partial(self.index.embed, texts.take(rows), side)).result())
            progress.advance(len(rows))
        return np.concatenate(parts)

    def _keep_the_old(self, error: Exception) -> None:
        # Only Tercet's own messages are known to quote no text.
        reason = str(error) if isinstance(error, TercetError) else f"It cannot be read ({type(error).__name__})."
        warn(f"{self.source} has changed, but /search still answers from its earlier texts. {reason}")
        folder = Path(self.source).expanduser().parent
        self.error = reason.replace(f"{folder}{os.sep}", "") if folder.name else reason  # clients learn no path

    def describe(self) -> dict[str, Any]:
        """The corpus, for `/info`."""
        return {"texts": len(self.index), "task": self.index.task, "error": self.error}


def _state(source: str) -> State:
    """That of each of the source's files. A pipe, and whatever is missing, has none."""
    state = {}
    with suppress(TercetError, OSError):
        for name in named_files(source):
            path = Path(name).expanduser()
            for file in filter(Path.is_file, path.rglob("*") if path.is_dir() else [path]):
                status = file.stat()
                identity = (status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
                state[file] = FileState(status.st_size, identity, file == path and _ends_line(file, status.st_size))
    return state


def _ends_line(file: Path, size: int) -> bool:
    with file.open("rb") as content:
        content.seek(max(0, size - 2))
        return content.read(2).rstrip(b"\0").endswith((b"\n", b"\r"))  # UTF-16 has a zero after it


def _refuse_if_cut_short(before: State, after: State) -> None:
    """Half of a CSV file is a valid one, whose last row is wrong and whose other rows are lost."""
    for file in before.keys() & after.keys():
        shrank = 0 < after[file].size < before[file].size
        if shrank and before[file].ends_line and not after[file].ends_line and file.suffix.lower() not in SELF_CHECKING:
            raise TercetError(
                f"{file.name} is shorter than it was, and stops within a line, so it may be half written."
                " If it is whole, end it with a line break."
            )
