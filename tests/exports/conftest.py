"""Untrained runs of any shape. Random heads on a random encoder test a graph as well as trained ones, and faster."""

import os

import numpy as np
import pytest
import tiny
import torch

from tercet.checkpoints.checkpoint import published
from tercet.checkpoints.pooling import Pooler
from tercet.data.task_types import Multiclass, Multilabel, Regression
from tercet.model.network import Network
from tercet.model.published import load_published, read_published
from tercet.runs.manifest import EncoderRecord, Manifest, Member, Task
from tercet.runs.run import Run

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

TASK_TYPES = {
    "classes": Multiclass(["no", "yes", "maybe"], temperature=1.7),
    "binary": Multiclass(["no", "yes"], temperature=0.6),
    "labels": Multilabel(["a", "b", "c", "d"], temperature=1.3, thresholds=[0.3, 0.45, 0.55, 0.7]),
    "score": Regression(mean=2.5, std=1.4, low=1.0, high=5.0),
}


@pytest.fixture(scope="session")
def made_run(tmp_path_factory):
    """`made_run(family, name={task's fields}, ...)` gives a run in memory."""
    checkpoints = {}

    def make(family="bert", members=None, projected_attention=0, **tasks):
        if family not in checkpoints:
            folder = tmp_path_factory.mktemp(family)
            tiny.save_checkpoint(folder, family)
            checkpoints[family] = published(str(folder))
        start = checkpoints[family]
        tensors = read_published(start.weight_files())
        pooler = Pooler() if any(name.startswith("pooler.") for name in tensors) else None
        usual = {"text": ["first", "second"], "label": "label", "metric": "mae", "max_length": tiny.LIMIT}
        records = {
            name: Task(name=name, **usual | keys | {"kind": TASK_TYPES[keys.get("kind", "classes")]})
            for name, keys in tasks.items()
        }
        members, weights = [Member(tasks=names, seed=0) for names in members or [list(tasks)]], []
        torch.manual_seed(1)
        for member in members:
            network = Network(start.config, [records[name] for name in member.tasks], pooler, projected_attention)
            load_published(network, start)
            for parameter in [*network.heads.parameters(), *network.adapters.parameters()]:
                torch.nn.init.normal_(parameter, std=0.3)
            weights.append(network.arrays())
        encoder = EncoderRecord(
            **{key: getattr(start, key) for key in ("config", "tokenizer_config", "max_length", "pooling")},
            name=family,
            pooler=pooler,
            projected_attention=projected_attention,
        )
        manifest = Manifest(versions={}, recipe={}, encoder=encoder, tasks=records, members=members)
        return Run(manifest, start.tokenizer_json, None, weights, {name: {"lines": np.zeros(1)} for name in tasks})

    return make


@pytest.fixture(scope="session")
def texts():
    """Two columns, with lengths that repeat, a text over the limit, and some that clean-up changes."""
    rows = tiny.pairs(21)
    first = [row["first"] for row in rows] + ["good soup " * 60, "a", "it is n't -LRB- cold -RRB-", "Café [SEP] ``x''"]
    return [first, [row["second"] for row in rows] + ["bad", "cold plot " * 50, "fine", "b"]]
