"""The usual way to serve a search: FastAPI around sentence-transformers' `semantic_search`.

    python benchmarks/search_peer.py FOLDER

FOLDER is what `search.py prepare` wrote. `/search` calls it with its defaults, which normalise the corpus for each
query. `/dot` is the faster way that its documentation advises: unit vectors, and `dot_score`.
"""

import csv
import sys
from pathlib import Path

import numpy as np
import torch
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from sentence_transformers import SentenceTransformer, util

from tercet.serving.server import listen


class Body(BaseModel):
    query: str
    top_k: int = 10


folder = Path(sys.argv[1])
model = SentenceTransformer(str(folder / "peer"), device="cpu")
vectors = torch.from_numpy(np.load(folder / "vectors.npy"))
with (folder / "corpus.csv").open(newline="", encoding="utf-8") as file:
    rows = list(csv.DictReader(file))
app = FastAPI()


def best(body: Body, score_function):
    query = model.encode(body.query, convert_to_tensor=True, normalize_embeddings=True)
    (hits,) = util.semantic_search(query, vectors, top_k=body.top_k, score_function=score_function)
    return [rows[hit["corpus_id"]] | {"score": hit["score"]} for hit in hits]


@app.post("/search")
def search(body: Body):
    return best(body, util.cos_sim)


@app.post("/dot")
def dot(body: Body):
    return best(body, util.dot_score)


listener = listen("127.0.0.1", 0)
print(f"Serving on 127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_keep_alive=600)).run([listener])
