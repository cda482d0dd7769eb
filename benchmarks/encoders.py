"""The packed encoder against `transformers` on real checkpoints: token ids, outputs and gradients.

python benchmarks/encoders.py [MODEL ...]
"""

import sys

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from tercet.checkpoints.checkpoint import published
from tercet.data.batches import pack
from tercet.data.inputs import Inputs
from tercet.data.tokens import Tokenise, Tokenization
from tercet.model import kernels
from tercet.model.network import Network
from tercet.model.packed import Packed
from tercet.model.published import load_published, published_names

MODELS = [
    "google-bert/bert-base-uncased",
    "sentence-transformers/all-MiniLM-L6-v2",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/all-mpnet-base-v2",
    "answerdotai/ModernBERT-base",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "albert/albert-base-v2",
]
# The last pair is longer than ModernBERT's window and MPNet's farthest bucket.
FIRST = ["A man is playing a guitar.", "Où est le café ? 谢谢", "The long river ran on past the mill. " * 15]
SECOND = ["Someone plays music.", "Das weiß ich nicht.", "It was a river."]


def compare(name):
    checkpoint = published(name)
    network = Network(checkpoint.config, [], pooler=False).eval()
    load_published(network, checkpoint)
    kernels.for_training(network)
    batch = pack(
        Tokenise(checkpoint.tokenizer())(Inputs.of(FIRST, SECOND), Tokenization(checkpoint.max_length)), np.arange(3)
    )
    packed = Packed.of(batch, torch.device("cpu"))
    ours = network.encoder.encode(network.encoder.embed(packed), packed)[: len(batch.ids)]

    model = AutoModel.from_pretrained(name, dtype=torch.float32).eval()
    tokenizer, typed = AutoTokenizer.from_pretrained(name), getattr(model.config, "type_vocab_size", 0) > 1
    inputs = tokenizer(FIRST, SECOND, padding=True, return_token_type_ids=typed, return_tensors="pt")
    real = inputs["attention_mask"].bool()
    same_ids = inputs["input_ids"][real].tolist() == batch.ids.tolist()
    if not same_ids:
        return f"| {name} | differ | | |"
    theirs = model(**inputs).last_hidden_state[real]

    direction = torch.randn_like(theirs)
    (ours * direction).sum().backward()
    (theirs * direction).sum().backward()
    reference, names, error, size = dict(model.named_parameters()), published_names(network), 0, 0
    for key, parameter in network.named_parameters():
        wanted = torch.cat([reference[part].grad for part in names[key]])
        error, size = error + (parameter.grad - wanted).square().sum(), size + wanted.square().sum()
    return f"| {name} | same | {(ours - theirs).abs().max():.0e} | {(error / size).sqrt():.0e} |"


if __name__ == "__main__":
    print("| checkpoint | token ids | largest output difference | relative gradient error |\n|---|---|---|---|")
    for model_name in sys.argv[1:] or MODELS:
        print(compare(model_name), flush=True)
