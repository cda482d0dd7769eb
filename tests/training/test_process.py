"""Training in threads, in a forked child, and with Numba's cache damaged, stale or switched off."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import CLASSES, DROPOUT, assert_same_weights, trained

from tercet.launch import thread_count
from tercet.model.kernels.cpu import compiling

START = """
import multiprocessing, sys
from concurrent.futures import ThreadPoolExecutor
import torch
from harness import CLASSES, trained
from tercet.model import kernels
kernels.LEAST_HIDDEN = 0
def train(*_):
    trained(sys.argv[1], CLASSES, max_steps=2)
"""


def ran(checkpoint, script, **variables):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])} | variables
    command = [sys.executable, "-c", START + textwrap.dedent(script), str(checkpoint)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-2000:]


def test_two_fits_in_threads_give_what_each_gives_alone(checkpoint):
    def train(seed):
        return trained(checkpoint, CLASSES, DROPOUT, seed=seed)

    with ThreadPoolExecutor(2) as threads:
        together = list(threads.map(train, [0, 1]))
    for seed, run in enumerate(together):
        assert_same_weights(run, train(seed))


def test_threads_and_then_a_fork_work_on_numbas_own_pool(checkpoint):
    script = """
    list(ThreadPoolExecutor(2).map(train, [0, 1]))
    train()
    torch.ones(1 << 20).sum()  # starts OpenMP's threads here
    context = multiprocessing.get_context("fork")
    child = context.Process(target=lambda: (train(), torch.ones(1 << 20).sum()), daemon=True)
    child.start()
    child.join(300)
    assert child.exitcode == 0
    """
    ran(checkpoint, script, NUMBA_THREADING_LAYER="workqueue", OMP_NUM_THREADS="2,1", OMP_WAIT_POLICY="passive")


def test_training_does_without_a_numba_that_is_switched_off(checkpoint):
    ran(checkpoint, "train()", NUMBA_DISABLE_JIT="1")


@pytest.mark.parametrize(("value", "count"), [("3", 3), ("2,1", 2), (" 5 ", 5)])
def test_the_outermost_count_of_threads_is_taken(monkeypatch, value, count):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert thread_count() == count


def doubled(x):
    return 2 * x


def test_the_cache_of_kernels_is_neither_stale_nor_fatal(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))

    def was_cached():
        compiled = compiling.kernel(doubled)
        assert compiled(np.float32(2)) == 4
        return bool(compiled.stats.cache_hits)

    assert [was_cached(), was_cached()] == [False, True]
    for pattern in ("*.nbi", "*.nbc"):
        for path in tmp_path.rglob(pattern):
            path.write_bytes(b"")
        assert [was_cached(), was_cached()] == [False, True]
    monkeypatch.setattr(compiling, "_sources_digest", lambda: "after a change to simd.py")
    assert not was_cached()
