"""Published models, with no training, against their own libraries: python benchmarks/published.py PAIRS [--rows N]

PAIRS is a table with the columns question and passage. One passage is made longer than any model's limit.
"""

import argparse

import numpy as np
from sentence_transformers import CrossEncoder, SentenceTransformer
from transformers import pipeline

import tercet
from tercet.tables import read_table


def classifier(name, questions, passages):
    model, texts = tercet.load(name), questions + passages
    answers = pipeline("text-classification", name, device="cpu")(texts, top_k=None, truncation=True)
    theirs = [[{entry["label"]: entry["score"] for entry in row}[label] for label in model.labels()] for row in answers]
    return "probabilities", model.predict_proba(texts), theirs


def cross_encoder(name, questions, passages):
    pairs = list(zip(questions * 2, passages + passages[::-1], strict=True))
    return "logits", tercet.load(name).predict(pairs), CrossEncoder(name, device="cpu").predict(pairs, batch_size=4)


def sentence_encoder(name, questions, passages):
    texts = questions + passages
    return (
        "vectors",
        tercet.load(name).embed(texts),
        SentenceTransformer(name, device="cpu").encode(texts, batch_size=4),
    )


MODELS = {
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": classifier,
    "cross-encoder/ms-marco-MiniLM-L6-v2": cross_encoder,
    "sentence-transformers/all-MiniLM-L6-v2": sentence_encoder,
    "intfloat/e5-small-v2": sentence_encoder,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs")
    parser.add_argument("--rows", type=int, default=50)
    options = parser.parse_args()
    table = read_table(options.pairs)
    questions, passages = (table.column(name).to_pylist()[: options.rows] for name in ("question", "passage"))
    passages[0] = " ".join(passages[:12])
    print("| Model | Compared | Rows | Largest difference |\n|---|---|---|---|")
    for name, both in MODELS.items():
        what, ours, theirs = both(name, questions, passages)
        print(f"| `{name}` | {what} | {len(ours)} | {np.abs(np.subtract(ours, theirs)).max():.1e} |", flush=True)
