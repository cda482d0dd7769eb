"""A published encoder as a model that gives vectors and nothing else."""

import torch

from tercet.checkpoints.checkpoint import Checkpoint
from tercet.data.task_types import Regression
from tercet.model.network import Network
from tercet.model.published import load_published, read_published
from tercet.runs.manifest import EncoderRecord, Manifest, Member, Task
from tercet.runs.run import Run


def pretrained_run(checkpoint: Checkpoint) -> Run:
    """A run that has had no training. Its one task pools as the checkpoint does, and its head means nothing."""
    shared = {key: getattr(checkpoint, key) for key in ("name", "max_length", "pooling")}
    task = Task(text=["text"], label="", kind=Regression(), metric="", **shared)
    encoder = EncoderRecord(config=checkpoint.config, tokenizer_config={}, pooler=False, **shared)
    with torch.random.fork_rng([]):
        network = Network(checkpoint.config, [task], pooler=False)
    load_published(network, read_published(checkpoint.weight_files()), checkpoint.name)
    members = [Member(tasks=[task.name], seed=0)]
    manifest = Manifest(versions={}, recipe={}, encoder=encoder, tasks={task.name: task}, members=members)
    return Run(manifest, checkpoint.tokenizer_json, None, [network.arrays()])
