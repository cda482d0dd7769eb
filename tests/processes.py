"""Other processes: ranks, and real kills. A victim is forked with torch loaded, so it starts at once."""

import itertools
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import time

from harness import assert_same_weights

import tercet
from tercet.runs.run import open_run

FILES = ["README.md", "log.jsonl", "novelty.safetensors", "rows.safetensors", "run.json", "tokenizer.json"]


def forked(call, *given):
    process = multiprocessing.get_context("fork").Process(target=call, args=given, daemon=True)
    process.start()
    return process


def ended(process):
    process.join(300)
    process.kill()
    return process.exitcode


def kill_after(seconds, recipe):
    """Train in another process and kill it. Says whether it was still running."""
    process = forked(tercet.train, recipe)
    process.join(seconds)
    process.kill()
    assert ended(process) in (0, -signal.SIGKILL)
    return process.exitcode != 0


def kill_before_change(number, recipe):
    """Train in another process, which is killed as it is about to rename or remove a file for the Nth time."""

    def train():
        count = itertools.count(1)

        def watch(event, details):
            if event in ("os.rename", "os.remove", "os.rmdir") and next(count) == number:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(watch)
        tercet.train(recipe)

    code = ended(forked(train))
    assert code in (0, -signal.SIGKILL)
    return code != 0


def seconds_to_train(recipe):
    began = time.monotonic()
    assert ended(forked(tercet.train, recipe)) == 0
    return time.monotonic() - began


def torchrun(*words):
    """Start two ranks on loopback."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}", "--local-addr=127.0.0.1"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-m", "torch.distributed.run", *options, *map(str, words)]
    return subprocess.Popen(
        command, env=os.environ | loopback, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def assert_equals_unbroken(folder, unbroken):
    """The same weights, history and log, and no file left over."""
    run = open_run(folder)
    assert_same_weights(run, unbroken)
    members = [f"member-{number}.safetensors" for number in range(len(run.manifest.members))]
    assert sorted(path.name for path in folder.iterdir()) == sorted(FILES + members)
    assert _timeless(run) == _timeless(unbroken)


def _timeless(run):
    stages = [stage for member in run.manifest.members for stage in member.history]
    log = map(json.loads, (run.folder / "log.jsonl").read_text().splitlines())
    return (
        [stage.model_dump(exclude={"seconds": True, "epochs": {"__all__": {"seconds"}}}) for stage in stages],
        [(entry["number"], entry["step"], entry["loss"]) for entry in log if "loss" in entry],
        {name: task.scores for name, task in run.manifest.tasks.items()},
    )
