"""The server's rate and latency under 32 clients, beside offline prediction and a plain wrapper around `pipeline`.

    python benchmarks/serve.py RUN data/ids-sst-dev.csv [--text sentence] [--rounds 3] [--no-peer]
    python benchmarks/serve.py RUN data/ids-sst-dev.csv --memory

RUN classifies single texts. Each client sends one text, waits for the answer, and sends the next. The clients are raw
sockets in this process, on the same cores as the server. Every answer is compared with `predict_proba`.
`--memory` sends 50,000 requests of one to five words, with 20 to 400 words in every 500th, and then a largest batch.
"""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import uvloop

import tercet
from tercet.tables import read_table

CLIENTS = 32
PEER_ROWS = 256
HEAD = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
CONTENT_LENGTH = re.compile(rb"content-length: (\d+)")


@contextmanager
def started(*words: str):
    """A server on a free loopback port."""
    with subprocess.Popen([sys.executable, *words], stderr=subprocess.PIPE, text=True) as server:
        try:
            yield int(next(found for line in server.stderr if (found := re.search(r"127\.0\.0\.1:(\d+)", line)))[1])
        finally:
            server.terminate()


class Client(asyncio.Protocol):
    """Sends the next of the requests as soon as it has an answer. It does little else, since it shares the cores."""

    def __init__(self, requests: Iterator[tuple[int, bytes]], latencies: list[float], answers: list[bytes]) -> None:
        self.requests = requests
        self.latencies = latencies
        self.answers = answers
        self.done = asyncio.get_running_loop().create_future()

    def connection_made(self, transport) -> None:
        self.transport = transport
        self.send_next()

    def send_next(self) -> None:
        self.number, request = next(self.requests, (None, None))
        if request is None:
            self.transport.close()
            return
        self.received = b""
        self.began = time.perf_counter()
        self.transport.write(request)

    def data_received(self, data: bytes) -> None:
        self.received += data
        head, ended, body = self.received.partition(b"\r\n\r\n")
        if ended and len(body) == int(CONTENT_LENGTH.search(head)[1]):
            self.latencies[self.number] = 1000 * (time.perf_counter() - self.began)
            self.answers[self.number] = body
            self.send_next()

    def connection_lost(self, error) -> None:
        self.done.set_result(None)


def send(port: int, inputs: list, clients: int = CLIENTS) -> tuple[float, list[float], list]:
    """Requests a second, each one's latency in milliseconds, and the answers."""
    bodies = [json.dumps({"inputs": one}).encode() for one in inputs]
    requests = enumerate([HEAD % len(body) + body for body in bodies])
    latencies = [0.0] * len(bodies)
    answers = [b""] * len(bodies)

    async def everyone() -> float:
        connect = asyncio.get_running_loop().create_connection
        client = partial(Client, requests, latencies, answers)
        began = time.perf_counter()
        connections = await asyncio.gather(*(connect(client, "127.0.0.1", port) for _ in range(clients)))
        await asyncio.wait_for(asyncio.gather(*(one.done for _, one in connections)), 600)
        return len(bodies) / (time.perf_counter() - began)

    rate = uvloop.run(everyone())
    parsed = list(map(json.loads, answers))
    assert all(isinstance(answer, list) for answer in parsed), "A request was refused."
    return rate, latencies, parsed


def speed(run: str, texts: list[str], rounds: int, peer: bool) -> None:
    model = tercet.load(run)
    labels = list(map(str, model.labels()))
    with ExitStack() as stack:
        ours = stack.enter_context(started("-m", "tercet", "serve", run, "--port", "0"))
        cases = {"tercet, 32 clients": (ours, len(texts), CLIENTS), "tercet, 1 client": (ours, 100, 1)}
        if peer:
            theirs = stack.enter_context(started(str(Path(__file__).with_name("serve_peer.py")), run))
            cases |= {"pipeline, 32 clients": (theirs, PEER_ROWS, CLIENTS), "pipeline, 1 client": (theirs, 50, 1)}
        for port, rows, clients in cases.values():
            send(port, texts[:rows], clients)  # a round that is not timed, in which kernels are built
        model.predict_proba(texts)
        offline, results = [], {name: [] for name in cases}
        for _ in range(rounds):
            began = time.perf_counter()
            expected = model.predict_proba(texts)
            offline.append(len(texts) / (time.perf_counter() - began))
            for name, (port, rows, clients) in cases.items():
                results[name].append(send(port, texts[:rows], clients))

    share = np.median([rate / own for (rate, _, _), own in zip(results["tercet, 32 clients"], offline, strict=True)])
    print(f"32 clients get {share:.0%} of the offline rate")
    print(f"offline: {np.median(offline):.0f} rows/s {np.round(offline)}")
    for name, done in results.items():
        rates, latencies, answers = zip(*done, strict=True)
        scores = np.array([[[{e["label"]: e["score"] for e in a}[c] for c in labels] for a in one] for one in answers])
        wanted = expected[: scores.shape[1]]
        same, gap = (scores.argmax(2) == wanted.argmax(1)).mean(), abs(scores - wanted).max()
        median, worst = np.percentile(latencies, [50, 99])
        print(
            f"{name}: {np.median(rates):.0f} rows/s {np.round(rates)}; median {median:.1f} ms, p99 {worst:.1f} ms;"
            f" same label {same:.2%}, largest gap {gap:.0e}"
        )


def memory(run: str, texts: list[str]) -> None:
    words, random = " ".join(texts).split(), np.random.default_rng(0)

    def text(fewest: int, most: int) -> str:
        return " ".join(words[index] for index in random.integers(len(words), size=random.integers(fewest, most + 1)))

    def report(after: str) -> None:
        with urlopen(f"http://127.0.0.1:{port}/metrics") as page:
            resident = float(re.search(rb"^process_resident_memory_bytes (\S+)", page.read(), re.MULTILINE)[1])
        print(f"after {after}: {resident / 2**20:,.0f} MB", flush=True)

    with started("-m", "tercet", "serve", run, "--port", "0") as port:
        for sent in range(5000, 50_001, 5000):
            send(port, [text(1, 5) if number % 500 else text(20, 400) for number in range(5000)])
            report(f"{sent:,} requests")
        send(port, [[[text(1, 60)] for _ in range(1024)]], 1)
        report("a batch of 1,024")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("file")
    parser.add_argument("--text", default="sentence")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--memory", action="store_true")
    given = parser.parse_args()
    column = read_table(given.file).column(given.text).to_pylist()
    memory(given.run, column) if given.memory else speed(given.run, column, given.rounds, not given.no_peer)
