"""A corpus's vectors, kept on disk between processes.

A file's name holds a hash of all that decides a vector but the text, and each entry a hash of its text. So nothing in
it can be out of date. A file that cannot be read or written costs only the time to encode the texts again.
"""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from tercet import __version__
from tercet.console import warn
from tercet.data.windows import Windows
from tercet.inference.model import Model
from tercet.neighbours.corpus import Encoded
from tercet.neighbours.passages import OVERLAP
from tercet.runs.atomic import replacing
from tercet.runs.manifest import Task

FORMAT = 1  # raise it whenever the same text, model and settings would be cut or encoded differently
MODELS_KEPT = 3  # for each table, the models whose vectors are kept: those used last. More take more room


def default_folder() -> Path:
    """Tercet's part of the user's cache."""
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "tercet" / "vectors"


class VectorCache:
    """The file for one table and one model.

    Args:
        folder: Where such files are.
        table: What tells the table from others, such as its path and its columns.
        model: The `model_key` of what encodes it.
    """

    def __init__(self, folder: Path, table: list[str], model: str) -> None:
        self.table_key = _digest(table)
        self.path = folder / f"{self.table_key}-{model}.npz"

    def load(self) -> Encoded | None:
        """What was last saved, if that is whole. The archive's checksums find any damage."""
        try:
            with self.path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
                windows = Windows(saved["offsets"], saved["starts"], saved["ends"])
                encoded = Encoded(saved["keys"], windows, saved["vectors"])
        except (FileNotFoundError, NotADirectoryError):
            return None
        except Exception:  # a damaged archive can raise nearly anything
            warn(f"Cannot read the vectors in {self.path}, so the texts are encoded again.")
            return None
        with suppress(OSError):
            os.utime(self.path)  # it counts as used
        return encoded

    def save(self, encoded: Encoded) -> None:
        """Replace the file, whole or not at all, and remove those of the table's older models."""
        arrays = {"keys": encoded.keys, "vectors": encoded.vectors, **vars(encoded.windows)}
        try:
            with replacing(self.path) as scratch:
                scratch.touch(0o600)  # much of a text can be recovered from its vector
                with scratch.open("wb") as file:
                    np.savez(file, **arrays)
        except OSError as error:
            warn(
                f"Cannot keep the vectors in {self.path.parent} ({error.strerror}), so the next start will encode"
                " the texts again. Give --cache another folder."
            )
            return
        with suppress(OSError):
            paths = sorted(self.path.parent.glob(f"{self.table_key}-*.npz"), key=lambda path: path.stat().st_mtime)
            for path in paths[:-MODELS_KEPT]:
                path.unlink()


def model_key(model: Model, task: Task) -> str:
    """A hash of the model's content and of how its task reads, which neither moving nor calibrating a run changes."""
    run = model.run
    encoder = run.manifest.encoder
    members = range(len(run.manifest.members))
    weights = run.manifest.weight_hashes or [_arrays_digest(run.weights(member)) for member in members]
    shape = encoder.model_dump(mode="json", include={"config", "pooler", "projected_attention"})
    reading = [task.name, task.pooling, repr(task.tokenization), OVERLAP]
    return _digest([FORMAT, __version__, weights, run.tokenizer_json, shape, reading, model.predictor.arithmetic])


def _arrays_digest(arrays: dict[str, np.ndarray]) -> str:
    """For a published model, or one in memory, which has no files with hashes."""
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]
