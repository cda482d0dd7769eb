"""A published model as a run that has had no training: a classifier, a scorer, or an encoder with its cosine."""

from dataclasses import fields
from typing import Any

import torch

from tercet import __version__
from tercet.checkpoints.checkpoint import Checkpoint
from tercet.checkpoints.classifier import Classifier
from tercet.data.input_spec import ONE_TEXT, TEXT_PAIR
from tercet.data.task_types import Multiclass, Multilabel, Regression
from tercet.data.tokens import default_prompts
from tercet.model.network import Network
from tercet.model.process import own_generators
from tercet.model.published import load_published
from tercet.runs.manifest import EncoderRecord, Manifest, Member, Task
from tercet.runs.run import Run


def encoder_record(checkpoint: Checkpoint, **keys: Any) -> EncoderRecord:
    shared = {f.name: getattr(checkpoint, f.name) for f in fields(checkpoint) if f.name in EncoderRecord.model_fields}
    return EncoderRecord(**shared | {"pooler": checkpoint.own_pooler} | keys)


def pretrained_run(checkpoint: Checkpoint) -> Run:
    """Its one task gives what the model's own library gives: its head's outputs, or else the cosine of two texts."""
    task = published_task(checkpoint)
    encoder = encoder_record(checkpoint)
    with own_generators():
        network = Network(checkpoint.config, [task], encoder.pooler)
    out = load_published(network, checkpoint) or {"out.weight": torch.ones(1, 1), "out.bias": torch.zeros(1)}
    network.adopt({f"heads.0.{name}": tensor for name, tensor in out.items()}, checkpoint.name, ("heads.",))
    members = [Member(tasks=[task.name], seed=0)]
    versions = {"tercet": __version__}
    manifest = Manifest(versions=versions, recipe={}, encoder=encoder, tasks={task.name: task}, members=members)
    return Run(manifest, checkpoint.tokenizer_json, None, [network.arrays()])


def published_task(checkpoint: Checkpoint) -> Task:
    head = checkpoint.classifier
    cosine = {"name": "similarity", "pair": "cosine", "pooling": checkpoint.pooling, "normalize": checkpoint.normalize}
    cosine["similarity"] = checkpoint.similarity
    keys = {"type": Regression(low=-1), "metric": "spearman", "text": TEXT_PAIR.columns, "label": "label"}
    keys |= _of_head(head, checkpoint) if head else cosine
    task = Task(
        **keys,  # type: ignore[arg-type]
        published=True,
        max_length=checkpoint.default_length or checkpoint.max_length,
        truncate=checkpoint.truncate,
        prompts=default_prompts(checkpoint.default_prompt, cross=bool(head)),
    )
    # What training takes over with the head.
    settings = task.model_dump(include={"pooling", "pair", "token_types", "truncate"})
    return task.model_copy(update={"settings": settings})


def _of_head(head: Classifier, checkpoint: Checkpoint) -> dict[str, Any]:
    inputs = checkpoint.tokenizer_config.get("model_input_names", ["token_type_ids"])
    keys: dict[str, Any] = {"text": (TEXT_PAIR if head.pairs else ONE_TEXT).columns, "pooling": head.pooling}
    keys |= {"token_types": "token_type_ids" in inputs}
    if not head.labels:
        return keys | {"name": "score", "type": Regression(), "squash": head.sigmoid}
    task_type = Multilabel if head.multilabel else Multiclass
    metric = "micro_f1" if head.multilabel else "accuracy"
    return keys | {"name": "label", "type": task_type(head.labels), "metric": metric}
