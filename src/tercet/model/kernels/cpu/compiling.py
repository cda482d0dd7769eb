"""Compiling kernels with Numba, keeping them on disk, and running them on torch's threads."""

import functools
import hashlib
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from numba.core import caching, event

from tercet.console import note

if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
    raise ImportError("NUMBA_DISABLE_JIT is set.")

# Numba's own pool of threads, which it takes where there is no OpenMP, aborts the process if two threads enter it.
_pool = threading.Lock()


class _Notice(event.Listener):
    """Numba tells of a compilation only if its cache lacks the kernel. The first pause would look like a hang."""

    said = False

    def on_start(self, begun: Any) -> None:
        if not self.said and begun.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.said = True
            note("  Compiling kernels for this CPU. That takes about half a minute, and later runs reuse them.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())


@functools.cache
def _sources_digest() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


class _Cache(caching.FunctionCache):
    """Numba's cache watches only a kernel's own file, and fails on a damaged entry. This one does neither."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _sources_digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # the kernel works all the same, and is compiled again next time
            super().save_overload(signature, compiled)


def kernel(function: Callable[..., Any], parallel: bool = False) -> Any:
    """Compile a function when it is first called, and keep it on disk if there is somewhere to write."""
    compiled = numba.njit(function, parallel=parallel, error_model="numpy")
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)  # type: ignore[attr-defined]
    return compiled


def driver(function: Callable[..., Any]) -> Any:
    """A kernel that only hands a number of parts, its first argument, to the threads in a `prange`."""
    return kernel(function, parallel=True)


def in_parallel(driver: Any, *arguments: Any) -> None:
    """Run a driver on as many threads as torch has. Under OpenMP they are torch's own."""
    threads = torch.get_num_threads()
    if threads == 1:  # no pool is started, so this also works after a fork
        return driver.py_func(1, *arguments)
    with _pool:
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        if torch.get_num_threads() != threads:  # starting Numba's pool sets OpenMP's count
            torch.set_num_threads(threads)
        return driver(threads, *arguments)


def flat(tensor: torch.Tensor) -> np.ndarray:
    """The memory of a contiguous tensor, as kernels take it."""
    tensor = tensor.detach().view(-1)
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def aligned(size: int) -> np.ndarray:
    """Floats that start on a cache line, as NumPy's own need not."""
    return torch.empty(size).numpy()
