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


def thread_count() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class OnnxBackend:
    """Each thread takes whole rows through the graph, which is faster than sharing out every operator."""

    def __init__(self, run: Run, sessions: list[Any], threads: int) -> None:
        self.manifest, self.sessions, self.threads = run.manifest, sessions, threads
        self.budget = 16 * PART_TOKENS * threads  # threads wait for each other only at a batch's end
        self._pools: dict[int, ThreadPoolExecutor] = {}  # by process, since threads do not survive a fork

    @classmethod
    def of(cls, run: Run, device_name: str | None = None) -> "OnnxBackend":
        if device_name not in (None, "auto", "cpu"):
            raise TercetError(f"An ONNX export runs on the CPU. For --device {device_name}, use the run it came from.")
        names = [graph_file(member) for member in range(len(run.manifest.members))]
        for weights in (f"{name}.data" for name in names if f"{name}.data" in run.manifest.files):
            run.file(weights)
        return cls(run, [open_session(run.file(name)) for name in names], thread_count())

    def outputs(self, tasks: Sequence[str], batch: Batch, with_vectors: Sequence[str] = ()) -> list[np.ndarray]:
        found: dict[str, list[np.ndarray]] = {task: [] for task in tasks}
        pooled: dict[str, np.ndarray] = {}
        per_row = 1 if self.manifest.tasks[tasks[0]].tokenization.cross else 2
        for member, session in zip(self.manifest.members, self.sessions, strict=True):
            places = [member.tasks.index(task) for task in found if task in member.tasks]
            apart = self.manifest.encoder.projected_attention
            for together in [[place] for place in places] if apart or not places else [places]:
                wanted = [place for place in together if member.tasks[place] in with_vectors]
                names = [*(self._output(member.tasks[place], place) for place in together), *map(vectors_name, wanted)]
                arrays = iter(self._run(session, names, together[0], batch, per_row))
                for place in together:
                    found[member.tasks[place]].append(next(arrays))
                for place in wanted:
                    pooled.setdefault(member.tasks[place], next(arrays))
        return [np.mean(found[task], axis=0) for task in tasks] + [pooled[task] for task in with_vectors]

    def _output(self, task: str, place: int) -> str:
        return unbounded_name(place) if self.manifest.tasks[task].type.bounded else outputs_name(place)

    def vectors(self, task: str, batch: Batch) -> np.ndarray:
        first = next(index for index, member in enumerate(self.manifest.members) if task in member.tasks)
        place = self.manifest.members[first].tasks.index(task)
        return self._run(self.sessions[first], [vectors_name(place)], place, batch, 1)[0]

    def _run(self, session: Any, names: list[str], place: int, batch: Batch, per_row: int) -> list[np.ndarray]:
        parts = _parts(batch, per_row, self.threads)
        spread = map if len(parts) == 1 or self.threads == 1 else self._pool().map
        results = spread(lambda part: session.run(names, feed(part, place)), parts)
        return [np.concatenate(arrays) for arrays in zip(*results, strict=True)]

    def _pool(self) -> ThreadPoolExecutor:
        if os.getpid() not in self._pools:
            self._pools = {os.getpid(): ThreadPoolExecutor(self.threads, "tercet-onnx")}
        return self._pools[os.getpid()]


def _parts(batch: Batch, per_row: int, threads: int) -> list[Batch]:
    """Runs of whole rows with about equal tokens, and as many for each thread."""
    tokens, edges = len(batch.ids), batch.offsets[::per_row]
    count = threads * -(-tokens // (threads * PART_TOKENS))
    nearest = np.interp(np.linspace(0, tokens, count + 1), edges, np.arange(len(edges))).round().astype(int)
    parts = []
    for first, last in pairwise(np.unique(nearest) * per_row):
        offsets = batch.offsets[first : last + 1]
        span = slice(offsets[0], offsets[-1])
        parts.append(Batch(batch.ids[span], batch.types[span], batch.positions[span], offsets - offsets[0]))
    return parts
