"""A member's first weights: a pretrained checkpoint's or an earlier run's, with the heads that fit."""

import torch

from tercet.errors import TercetError
from tercet.model.network import Network
from tercet.model.published import BODY, load_published
from tercet.plan.start import Start
from tercet.runs.manifest import Task
from tercet.schema.cells import label_key


def load_start(network: Network, start: Start) -> set[str]:
    """Put the weights in place, and name the tasks whose heads came with them, whole."""
    name = start.checkpoint.name
    if start.run is None:
        head = {f"heads.0.{key}": tensor.float() for key, tensor in load_published(network, start.checkpoint).items()}
        fitting = [task for task in network.tasks if task in start.earlier]
        return {task for task in fitting if _carry(network, task, start.earlier[task], head, 0)}
    members = start.run.manifest.encoders
    wanted = {start.earlier[task].name: task for task in network.tasks if task in start.earlier}
    number = max(members, key=lambda m: len(wanted.keys() & members[m].tasks))
    if not wanted and len({tuple(member.tasks) for member in members.values()}) > 1:
        names = ", ".join(start.run.manifest.tasks)
        raise TercetError(f"{name} has several encoders. Name the task as one of theirs: {names}.")
    weights = {key: torch.from_numpy(array) for key, array in start.run.weights(number).items()}
    network.adopt(weights, f"the run {name}", BODY)
    known = [(place, wanted[old]) for place, old in enumerate(members[number].tasks) if old in wanted]
    return {task for place, task in known if _carry(network, task, start.earlier[task], weights, place)}


@torch.no_grad()
def _carry(network: Network, name: str, old: Task, weights: dict[str, torch.Tensor], place: int) -> bool:
    """Copy an earlier head into a new one, so that it gives the known classes the logits that it gave them before.
    A class that is new, or made of several, is left for the probe to finish. Says whether there is none."""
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
    if not new.type.labels:
        before, after = (task.type.head_output(False, task.scale_scores, sigmoid=False) for task in (old, new))
        rows = rows * before.scale / after.scale
        rows[:, -1] += (before.offset - after.offset) / after.scale
    else:
        rows = torch.cat([torch.zeros_like(rows), rows]) if old.single_logit else rows
        renamed = {label: to for label, to in new.settings["old_classes"].items() if isinstance(to, str)}
        keys = [label_key(renamed.get(label, label)) for label in old.type.labels]
        sources = [[key == label_key(label) for key in keys] for label in new.type.labels]
        rows = torch.stack([(rows[own] if any(own) else rows).mean(0) for own in sources])
        head.missing = [place for place, own in enumerate(sources) if sum(own) != 1]
        rows = rows[1:] - rows[:1] if new.single_logit else rows
    head.out.weight.copy_(rows[:, :-1])
    head.out.bias.copy_(rows[:, -1])
    return not head.missing
