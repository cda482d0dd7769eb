"""A member's first weights: a published checkpoint's, or an earlier run's."""

from dataclasses import replace

import numpy as np
import torch

from tercet.checkpoints.architecture import architecture
from tercet.checkpoints.checkpoint import Checkpoint
from tercet.data.cells import label_key
from tercet.data.identity import fingerprints
from tercet.data.task import TaskData
from tercet.data.task_types import Regression
from tercet.errors import TercetError
from tercet.model.network import Network
from tercet.model.published import BODY, load_published, read_published
from tercet.runs.manifest import Task
from tercet.runs.run import Run, open_run

INHERITED = {"cleanup", "pooling", "pair", "cosine_scale", "token_types", "scale_scores"}


class Pretrained:
    """Heads start at random, or from a probe."""

    def __init__(self, checkpoint: Checkpoint, packed: bool) -> None:
        self.checkpoint = checkpoint
        self.pooler = packed and any(name.startswith("pooler.") for name in self.tensors())

    def tensors(self) -> dict[str, torch.Tensor]:
        return read_published(self.checkpoint.weight_files())

    def pooling(self, task: TaskData) -> str:
        return task.settings.pooling or self.checkpoint.pooling

    def adapt(self, task: TaskData) -> TaskData:
        return task

    def seen(self, task: str) -> np.ndarray:
        """Fingerprints of the rows that these weights were trained on."""
        return np.empty(0, np.uint64)

    def load(self, network: Network) -> set[str]:
        """Put the weights in place, and name the tasks whose heads came with them."""
        load_published(network, self.tensors(), self.checkpoint.name)
        return set()


class EarlierRun(Pretrained):
    """A task that the run knows keeps its head, and its classes."""

    def __init__(self, checkpoint: Checkpoint, run: Run, tasks: list[TaskData]) -> None:
        self.checkpoint, self.run, self.pooler = checkpoint, run, run.manifest.encoder.pooler
        known = run.manifest.tasks
        pairs = [(task, known[task.name]) for task in tasks if task.name in known]
        if len(tasks) == len(known) == 1:
            pairs = list(zip(tasks, known.values(), strict=True))
        self.earlier = {new.name: old for new, old in pairs if _continues(new, old)}

    def adapt(self, task: TaskData) -> TaskData:
        """The task, with the classes that only the earlier run has, and with its way of reading unless that was set."""
        old, task = self.earlier.get(task.name), self._with_unseen_dev(task)
        if old is None:
            return task
        inherited = old.model_dump(include=INHERITED)
        task = replace(task, settings=task.settings.model_copy(update=inherited | task.settings.given()))
        if isinstance(old.kind, Regression) or isinstance(task.kind, Regression):
            return task
        present = set(map(label_key, task.kind.labels))
        absent = [label for label in old.kind.labels if label_key(label) not in present]
        return task.with_labels(absent, old.kind.value_type) if absent else task

    def _with_unseen_dev(self, task: TaskData) -> TaskData:
        """Held-out rows that the run has already learnt would flatter the score, so they go back to training."""
        learnt = np.concatenate([self.run.rows(name)["trained"] for name in self.run.manifest.tasks])
        seen = np.isin(fingerprints(task.dev.texts), learnt)
        if not task.split or not seen.any() or len(np.unique(task.dev.targets[~seen], axis=0)) < 2:
            return task
        moved, dev = task.dev.take(np.flatnonzero(seen)), task.dev.take(np.flatnonzero(~seen))
        warning = (
            f"The earlier run has learnt {len(moved):,} of the held-out rows, so {len(dev):,} are left to score on."
        )
        return replace(task, train=task.train + moved, dev=dev, warnings=[*task.warnings, warning])

    def seen(self, task: str) -> np.ndarray:
        return self.run.rows(self.earlier[task].name)["trained"] if task in self.earlier else super().seen(task)

    def load(self, network: Network) -> set[str]:
        members = self.run.manifest.members
        wanted = {self.earlier[name].name: name for name in network.tasks if name in self.earlier}
        number = max(range(len(members)), key=lambda m: len(wanted.keys() & members[m].tasks))
        if not wanted and len({tuple(member.tasks) for member in members}) > 1:
            names = ", ".join(self.run.manifest.tasks)
            raise TercetError(f"{self.checkpoint.name} has several encoders. Name the task as one of theirs: {names}.")
        weights = {name: torch.from_numpy(array) for name, array in self.run.weights(number).items()}
        network.adopt(weights, f"the run {self.checkpoint.name}", BODY)
        carried = set()
        for place, old in enumerate(members[number].tasks):
            if old in wanted and _carry(network, wanted[old], self.earlier[wanted[old]], weights, place):
                carried.add(wanted[old])
        return carried


def _continues(new: TaskData, old: Task) -> bool:
    if new.kind.name != old.kind.name or len(new.train.texts) != len(old.text):
        return False
    if isinstance(new.kind, Regression) or isinstance(old.kind, Regression):
        return True
    return bool(set(map(label_key, new.kind.labels)) & set(map(label_key, old.kind.labels)))


@torch.no_grad()
def _carry(network: Network, name: str, old: Task, weights: dict[str, torch.Tensor], place: int) -> bool:
    """Copy an earlier head into a new one, so that it gives the known classes the logits that it gave them before."""
    head, new = network.head(name), network.tasks[name]
    if (new.pair, new.pooling) != (old.pair, old.pooling):
        return False
    own = list(network.tasks).index(name)
    for key, tensor in network.state_dict().items():
        part, _, rest = key.partition(f".{own}.")
        earlier = weights.get(f"{part}.{place}.{rest}")
        if (
            part in ("heads", "adapters")
            and not rest.startswith("out.")
            and getattr(earlier, "shape", 0) == tensor.shape
        ):
            tensor.copy_(earlier)  # type: ignore[arg-type]

    # One row for each output: its weights, and then its bias.
    rows = torch.cat([weights[f"heads.{place}.out.weight"], weights[f"heads.{place}.out.bias"][:, None]], 1)
    if isinstance(old.kind, Regression) or isinstance(new.kind, Regression):
        (old_mean, old_std), (mean, std) = _scale(old), _scale(new)
        rows = rows * old_std / std
        rows[:, -1] += (old_mean - mean) / std
    else:
        rows = torch.cat([torch.zeros_like(rows), rows]) if old.single_logit else rows
        known = dict(zip(map(label_key, old.kind.labels), rows, strict=True))
        rows = torch.stack([known.get(label_key(label), rows.mean(0)) for label in new.kind.labels])
        rows = rows[1:] - rows[:1] if new.single_logit else rows
    head.out.weight.copy_(rows[:, :-1])
    head.out.bias.copy_(rows[:, -1])
    return True


def _scale(task: Task) -> tuple[float, float]:
    return (task.kind.mean, task.kind.std) if isinstance(task.kind, Regression) and task.scale_scores else (0.0, 1.0)


def starting_point(checkpoint: Checkpoint, tasks: list[TaskData]) -> Pretrained:
    if checkpoint.run:
        return EarlierRun(checkpoint, open_run(checkpoint.run), tasks)
    return Pretrained(checkpoint, architecture(checkpoint.config) is not None)
