"""The usual way to serve a model: FastAPI around transformers' `pipeline`, here with a run's weights.

    python benchmarks/serve_peer.py RUN

RUN is a BERT run with one mean-pooled classification task. BERT's own classifier reads the pooler, so the model below
is that classifier with the mean in the pooler's place.
"""

import sys

import torch
import transformers
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from tokenizers import Tokenizer

from tercet.inference.backends.torch_backend import member_network
from tercet.model.published import published_names
from tercet.runs.run import open_run
from tercet.serving.server import listen


class Mean(torch.nn.Module):
    def forward(self, tokens):
        return tokens.mean(1)  # one text a call, so there is no padding to mask


class Body(BaseModel):
    inputs: str


def pipeline_of(folder: str):
    run = open_run(folder)
    (task,) = run.manifest.tasks.values()
    config = transformers.BertConfig(**run.manifest.encoder.config | {"id2label": dict(enumerate(task.type.labels))})
    model = transformers.BertForSequenceClassification(config)
    weights = {name: torch.from_numpy(array) for name, array in run.weights(0).items()}
    tensors = {
        f"classifier.{part}": weights[f"heads.0.out.{part}"] / task.type.temperature for part in ("weight", "bias")
    }
    for ours, theirs in published_names(member_network(run, 0)).items():
        tensors |= {f"bert.{name}": part for name, part in zip(theirs, weights[ours].chunk(len(theirs)), strict=True)}
    model.bert.pooler = Mean()
    assert not model.load_state_dict(tensors, strict=False).missing_keys
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=Tokenizer.from_str(run.tokenizer_json))
    return transformers.pipeline("text-classification", model=model.eval(), tokenizer=tokenizer, top_k=None)


app, classify = FastAPI(), pipeline_of(sys.argv[1])


@app.post("/predict")
def predict(body: Body):
    return classify([body.inputs])[0]


listener = listen("127.0.0.1", 0)
print(f"Serving on 127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_keep_alive=600)).run([listener])
