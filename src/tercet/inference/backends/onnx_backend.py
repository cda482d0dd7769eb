"""Prediction with ONNX Runtime, from an export. It never imports torch."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from tercet.data.batches import Batch
from tercet.errors import TercetError, require
from tercet.launch import thread_count
from tercet.runs.run import Run

PART_TOKENS = 256  # a part's activations then stay in one core's cache


def graph_file(member: int) -> str:
    return f"member-{member}.onnx"


def outputs_name(place: int) -> str:
    """The graph's output for its member's task in that place."""
    return f"outputs_{place}"


def unbounded_name(place: int) -> str:
    """A score before it is held to its range, so that the best pairs do not tie."""
    return f"unbounded_{place}"


def vectors_name(place: int) -> str:
    return f"vectors_{place}"


def open_session(path: Path) -> Any:
    """A session with no threads of its own, so it survives a fork. Any number of threads may call it."""
    require("onnx", "onnxruntime")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime would otherwise report its use to Microsoft
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # it keeps a plan for every input shape that it has ever seen
    # From one shared arena, a thread would get memory that lies in another core's cache.
    options.enable_cpu_mem_arena = options.enable_mem_reuse = False
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def feed(batch: Batch, place: int = 0) -> dict[str, np.ndarray]:
    arrays = {name: getattr(batch, name) for name in ("ids", "types", "positions", "offsets")} | {"task": place}
    return {name: np.asarray(array, np.int64) for name, array in arrays.items()}


class OnnxBackend:
    """Each thread takes whole rows through the graph, which is faster than sharing out every operator."""

    arithmetic = "onnx"

    def __init__(self, run: Run, sessions: list[Any], threads: int) -> None:
        self.manifest = run.manifest
        self.encoders = list(zip(run.manifest.encoders.values(), sessions, strict=True))
        self.threads = threads
        self.budget = 16 * PART_TOKENS * threads  # threads wait for each other only at a batch's end
        self._pools: dict[int, ThreadPoolExecutor] = {}  # by process, since threads do not survive a fork

    @classmethod
    def of(cls, run: Run, device_name: str | None = None, threads: int | None = None) -> "OnnxBackend":
        if device_name not in (None, "auto", "cpu"):
            raise TercetError(f"An ONNX export runs on the CPU. For --device {device_name}, use the run it came from.")
        names = [graph_file(member) for member in run.manifest.encoders]
        for name in names:
            if f"{name}.data" in run.manifest.files:  # a large graph's weights, which must be whole too
                run.file(f"{name}.data")
        sessions = [open_session(run.file(name)) for name in names]
        return cls(run, sessions, min(threads or thread_count(), thread_count()))

    def expect(self, text_bytes: int) -> None:
        """The graphs are ready for any amount."""

    def outputs(self, tasks: Sequence[str], batch: Batch, with_vectors: Sequence[str] = ()) -> list[np.ndarray]:
        found: dict[str, list[np.ndarray]] = {task: [] for task in tasks}
        pooled: dict[str, np.ndarray] = {}
        for member, session in self.encoders:
            for places in self._passes([member.tasks.index(task) for task in tasks if task in member.tasks]):
                wanted = [place for place in places if member.tasks[place] in with_vectors]
                names = [*(self._output(member.tasks[place], place) for place in places), *map(vectors_name, wanted)]
                arrays = iter(self._run(session, names, places[0], batch))
                for place in places:
                    found[member.tasks[place]].append(next(arrays))
                for place in wanted:
                    pooled.setdefault(member.tasks[place], next(arrays))
        return [np.mean(found[task], axis=0) for task in tasks] + [pooled[task] for task in with_vectors]

    def _passes(self, places: list[int]) -> list[list[int]]:
        """A member's tasks share one pass, unless each has layers of its own."""
        if self.manifest.encoder.projected_attention:
            return [[place] for place in places]
        return [places] if places else []

    def _output(self, task: str, place: int) -> str:
        return unbounded_name(place) if self.manifest.tasks[task].type.bounds else outputs_name(place)

    def vectors(self, task: str, batch: Batch) -> np.ndarray:
        member, session = next(pair for pair in self.encoders if task in pair[0].tasks)
        place = member.tasks.index(task)
        return self._run(session, [vectors_name(place)], place, batch)[0]

    def _run(self, session: Any, names: list[str], place: int, batch: Batch) -> list[np.ndarray]:
        parts = _parts(batch, self.threads)
        spread = map if len(parts) == 1 or self.threads == 1 else self._pool().map
        results = spread(lambda part: session.run(names, feed(part, place)), parts)
        return [np.concatenate(arrays) for arrays in zip(*results, strict=True)]

    def _pool(self) -> ThreadPoolExecutor:
        if os.getpid() not in self._pools:
            self._pools = {os.getpid(): ThreadPoolExecutor(self.threads, "tercet-onnx")}
        return self._pools[os.getpid()]


def _parts(batch: Batch, threads: int) -> list[Batch]:
    """Runs of whole rows with about equal tokens, and as many for each thread."""
    tokens = len(batch.ids)
    count = threads * -(-tokens // (threads * PART_TOKENS))
    row_starts = batch.offsets[batch.row_offsets]
    cuts = np.interp(np.linspace(0, tokens, count + 1), row_starts, np.arange(len(row_starts))).round().astype(int)
    return [batch.between(first, last) for first, last in pairwise(np.unique(cuts))]
