"""`/search` over 100,000 Quora questions, beside sentence-transformers' `semantic_search` behind FastAPI.

    python benchmarks/search.py prepare FOLDER --data data
    python benchmarks/search.py time FOLDER [--no-peer]
    python benchmarks/search.py edit FOLDER
    python benchmarks/search.py long --data data

`prepare` trains a small search on MiniLM, makes it rank by words too, and encodes the corpus. The peer gets the same
weights and the same vectors. `time` restarts the server, and has one client send one question at a time, in rounds
that alternate between the servers. `edit` replaces rows of the table while the client goes on asking.
`long` joins each COVID-QA paper's passages into one answer, and has untuned MiniLM find each question's paper.
"""

import argparse
import json
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
WORDS = 0.3  # BM25's weight. The dev rows might choose none, which would spare the server that work
TOP_K = 10
HEAD = b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"


def prepare(given):
    import tercet
    from tercet.data.identity import fingerprints, first_copies
    from tercet.data.inputs import Inputs

    folder = given.folder
    train, dev = (pd.read_csv(given.data / f"quora-{part}.csv", sep="\t").dropna() for part in ("train", "dev"))
    pairs = train.query("is_duplicate == 1")[["sentence1", "sentence2"]][:100]
    folder.mkdir(parents=True)
    pairs.to_csv(folder / "pairs.csv", index=False)
    model = tercet.train(folder / "pairs.csv", retrieval=True, model=MODEL, epochs=1, out=folder / "trained")
    model.task().type = replace(model.task().type, words=WORDS)
    model.save(folder / "run")
    tercet.export(folder / "run", "sentence-transformers", folder / "peer")

    texts = pd.concat([train["sentence1"], train["sentence2"]]).to_numpy()
    texts = texts[first_copies(fingerprints(Inputs.of(list(texts)).texts))][: given.rows]
    pd.DataFrame({"id": range(len(texts)), "text": texts}).to_csv(folder / "corpus.csv", index=False)
    (folder / "queries.json").write_text(json.dumps(dev["sentence2"][:5000].tolist()))
    began = time.process_time()
    index = tercet.load(folder / "run").index(folder / "corpus.csv", text="text", cache=folder / "cache")
    seconds = time.process_time() - began
    corpus = index._corpus
    np.save(folder / "vectors.npy", corpus.vectors[corpus.windows.offsets[:-1]])  # the peer truncates a long text
    return {"texts": len(index), "encoding_cpu_seconds": round(seconds)}


class Client:
    """One connection, on the same cores as the server."""

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.replies = self.socket.makefile("rb")

    def ask(self, query, path=b"/search"):
        """The hits, and the milliseconds that they took."""
        body = json.dumps({"query": query, "top_k": TOP_K}).encode()
        began = time.perf_counter()
        self.socket.sendall(HEAD % (path, len(body)) + body)
        head = b"".join(iter(self.replies.readline, b"\r\n"))
        assert head.startswith(b"HTTP/1.1 200"), head
        answer = self.replies.read(int(re.search(rb"content-length: (\d+)", head)[1]))
        return json.loads(answer), 1000 * (time.perf_counter() - began)


@contextmanager
def started(*words):
    """A client of a new server, and the seconds from the start of its process to its first answer."""
    began = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, words)], stderr=subprocess.PIPE, text=True) as server:
        try:
            port = next(found[1] for line in server.stderr if (found := re.search(r"127\.0\.0\.1:(\d+)", line)))
            client = Client(int(port))
            client.ask("Is it ready?")
            yield client, time.perf_counter() - began
        finally:
            server.terminate()


def tercet_server(given):
    options = ["--corpus", given.folder / "corpus.csv", "--text", "text", "--cache", given.folder / "cache"]
    return started("-m", "tercet", "serve", given.folder / "run", *options, "--port", 0)


def summary(milliseconds):
    median, worst = np.percentile(milliseconds, [50, 99]).round(1)
    rate = round(1000 / np.mean(milliseconds), 1)
    return {"requests": len(milliseconds), "median_ms": median, "p99_ms": worst, "a_second": rate}


def timed(given):
    queries = iter(json.loads((given.folder / "queries.json").read_text()))
    restarts = []
    for _ in range(given.rounds - 1):
        with tercet_server(given) as (_, seconds):
            restarts.append(round(seconds, 2))
    with ExitStack() as stack:
        ours, seconds = stack.enter_context(tercet_server(given))
        restarts.append(round(seconds, 2))
        cases = {"tercet": (ours, b"/search", 300)}
        if not given.no_peer:
            theirs, _ = stack.enter_context(started(Path(__file__).with_name("search_peer.py"), given.folder))
            cases |= {"peer, dot_score": (theirs, b"/dot", 100), "peer, cos_sim": (theirs, b"/search", 20)}
        times = {name: [] for name in cases}
        for _ in range(given.rounds):
            for name, (client, path, count) in cases.items():
                times[name] += [client.ask(next(queries), path)[1] for _ in range(5 + count)][5:]
    return {"restart_seconds": restarts} | {name: summary(own) for name, own in times.items()}


def edit(given):
    path = given.folder / "corpus.csv"
    queries = json.loads((given.folder / "queries.json").read_text())
    table = pd.read_csv(path)
    table.loc[:99, "text"] = [f"{query} ({time.time()})" for query in queries[-100:]]
    table.to_csv(path.with_suffix(".new"), index=False)
    with tercet_server(given) as (client, _):
        began = time.perf_counter()
        path.with_suffix(".new").replace(path)
        times = []
        hits = []
        while table["text"][0] not in [hit["text"] for hit in hits]:
            hits, milliseconds = client.ask(table["text"][0])
            times.append(milliseconds)
        return {"seconds": round(time.perf_counter() - began, 1), "slowest_ms": round(max(times))} | summary(times)


def long(given):
    import tercet
    from tercet.inference.ranking import embedder
    from tercet.neighbours.corpus import Corpus
    from tercet.neighbours.ranker import Ranker

    rows = pd.read_csv(given.data / "covid-qa" / "dev.csv").drop_duplicates("question")
    papers = rows.drop_duplicates("passage").groupby("paper")["passage"].agg(" ".join)
    right = papers.index.get_indexer(rows["paper"])[:, None]
    model = tercet.load(MODEL)
    whole = model.index(papers.tolist())._corpus
    truncated = Corpus(whole.texts, embedder(model.predictor, model.task()))
    found = {"questions": len(rows), "answers": len(papers), "passages": len(whole.passages)}
    for name, corpus in {"truncated": truncated, "by passage": whole}.items():
        ranker = Ranker(pa.array(rows["question"].tolist()), corpus)
        for weight in 0, 1:
            hits = ranker.found(weight)
            found[f"{name}, {weight} x BM25"] = round(((hits.places == right) / np.arange(1, 11)).sum(axis=1).mean(), 3)
    return found | {"median_words": papers.str.split().str.len().median()}


if __name__ == "__main__":
    jobs = {"prepare": prepare, "time": timed, "edit": edit, "long": long}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-peer", action="store_true")
    given = parser.parse_args()
    print(json.dumps(jobs[given.job](given)))
