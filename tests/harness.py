"""Ways into training for tests: a run in memory, a stage stopped before its first step, and a plain reference."""

import copy
import functools
import itertools
import signal
from contextlib import suppress
from types import SimpleNamespace
from unittest import mock

import numpy as np
import tiny
import torch

from tercet.data.load import load_tasks
from tercet.distributed import launched
from tercet.model.published import published_names
from tercet.plan.resolve import resolve
from tercet.recipe.recipe import Recipe
from tercet.training.fit import fit
from tercet.training.step import Stepper

# Every default that may be tuned, set outright, and nothing random.
PLAIN = tiny.QUICK | {"epochs": 2, "probe": False, "refit": False, "seeds": 1, "layer_decay": 1.0}
PLAIN |= {"dropout": 0.0, "attention_dropout": 0.0, "head_dropout": 0.0, "max_tokens": 2048}
DROPOUT = {"dropout": 0.1, "attention_dropout": 0.1, "head_dropout": 0.1}
REVIEWS, PAIRS = tiny.reviews(48), tiny.pairs(48)
CLASSES = {"train": REVIEWS, "dev": tiny.reviews(24, seed=1), "text": "text", "label": "label"}
LABELS = CLASSES | {"label": "tags"}
SCORES = {"train": PAIRS, "dev": tiny.pairs(24, seed=1), "text": ["first", "second"], "label": "score"}
PAIR_CLASSES = SCORES | {"train": tiny.pairs(32, seed=2), "label": "both"}
THREE = {"tasks": {"sentiment": CLASSES, "paraphrase": PAIR_CLASSES, "similarity": SCORES}}

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored


class Stop(Exception):
    pass


def recipe(model, *tables, **keys):
    return Recipe(**functools.reduce(dict.__or__, [PLAIN, {"model": str(model)}, *tables, keys]))


def planned(model, *tables, callback=None, **keys):
    made = recipe(model, *tables, **keys)
    return resolve(made, load_tasks(made), callback)


def trained(model, *tables, callback=None, **keys):
    return fit(planned(model, *tables, callback=callback, **keys), callback, ranks=launched())


def paused(model, *tables, **keys):
    """The first stage, put together as for training and stopped before its first step."""
    plan = planned(model, *tables, **keys)
    with mock.patch("tercet.training.stage.train_loop", side_effect=Stop) as loop, suppress(Stop):
        fit(plan, ranks=launched())
    stepper, schedule = loop.call_args.args[:2]
    objective = stepper.objectives[0]
    parts = {"stepper": stepper, "schedule": schedule, "evaluator": loop.call_args.args[4], "tasks": plan.tasks}
    return SimpleNamespace(objective=objective, network=objective.network, **parts)


def gradient(stage, *rows):
    """The losses and the flat gradient of a step on these rows of each objective. The weights stay as they are."""
    with mock.patch.object(stage.stepper.passes, "update"):
        batches = [(index, np.array(own)) for index, own in enumerate(rows) if len(own)]
        losses = stage.stepper.take(batches, 0, 1)
    return losses.clone(), stage.stepper.optimiser.weights.gradient.clone()


def stop_at(step, number=signal.SIGTERM):
    """For a block: this process gets the signal during that step, counted over all stages from the block's start."""
    real, count = Stepper.take, itertools.count(1)

    def take(*given):
        if next(count) == step:
            signal.raise_signal(number)
        return real(*given)

    return mock.patch.object(Stepper, "take", take)


def assert_same_weights(one, other):
    assert len(one.manifest.members) == len(other.manifest.members)
    for member in range(len(one.manifest.members)):
        np.testing.assert_equal(one.weights(member), other.weights(member))


@functools.cache
def _tokenizer(folder):
    import transformers

    return transformers.AutoTokenizer.from_pretrained(folder)


class Reference(torch.nn.Module):
    """`transformers` on padded batches, with a copy of the stage's first head."""

    def __init__(self, folder, stage):
        import transformers

        super().__init__()
        self.bert = transformers.AutoModel.from_pretrained(folder, attn_implementation="eager").eval()
        self.tokenizer, self.task, self.stage = _tokenizer(folder), stage.tasks[0], stage
        self.out = copy.deepcopy(stage.network.heads[0].out)
        self.out.zero_grad()

    def texts(self, rows):
        return [column.take(list(rows)).to_pylist() for column in self.task.train.inputs.texts]

    def targets(self, rows):
        return torch.from_numpy(self.task.train.targets[list(rows)])

    def vectors(self, *texts, pooling="mean", token_types=True, change=None):
        """`change` is added to the embedding layer's output."""
        inputs = self.tokenizer(*texts, padding=True, return_tensors="pt", return_token_type_ids=token_types)
        with self.bert.embeddings.register_forward_hook(lambda _, __, x: x if change is None else x + change):
            found = self.bert(**inputs)
        mask = inputs["attention_mask"][..., None]
        mean = (found.last_hidden_state * mask).sum(1) / mask.sum(1)
        return {"mean": mean, "first": found.last_hidden_state[:, 0], "cls": found.pooler_output}[pooling]

    def forward(self, rows, **options):
        return self.out(self.vectors(*self.texts(rows), **options))

    def real(self, rows):
        """[rows, longest]: which places hold a token."""
        return self.tokenizer(*self.texts(rows), padding=True, return_tensors="pt")["attention_mask"].bool()

    def assert_same_gradient(self, tolerance=1e-5):
        """That of every layer and of the head. The word table's is laid out differently."""
        theirs, names = dict(self.bert.named_parameters()), published_names(self.stage.network)
        for name, parameter in self.stage.network.named_parameters():
            if name.startswith(("encoder.layers", "encoder.norm", "encoder.positions")):
                wanted = torch.cat([theirs[part].grad for part in names[name]])
                torch.testing.assert_close(parameter.grad, wanted, atol=tolerance, rtol=1e-3)
        ours = self.stage.network.heads[0].out.weight.grad
        assert ours.any()
        torch.testing.assert_close(ours, self.out.weight.grad, atol=tolerance, rtol=1e-3)
