"""Whose vectors find the candidates in `match`."""

from importlib.util import find_spec
from pathlib import Path

from tercet.checkpoints.checkpoint import published
from tercet.checkpoints.language import SHREDDED_TEXTS, shredded_share
from tercet.console import warn
from tercet.errors import TercetError
from tercet.inference.model import Model
from tercet.plan.encoder import ENGLISH, MULTILINGUAL
from tercet.runs.manifest import Task
from tercet.runs.run import Run, is_run, open_run

OWN = "own"


def retriever(model: Model, task: str | None, encoder: str | None, sample: list[str]) -> tuple[Model, Task, str]:
    """The model and task whose vectors find the candidates, and their name for the user.

    Fine-tuning keeps vectors fit for a search only if it trains their cosine. Any other task bends them towards its
    labels, so by default the search uses a sentence encoder as it was published.
    """
    tasks = model.tasks.values() if task is None else [model.task(task)]
    cosine = next((known.name for known in tasks if "cosine" in known.pair), None)
    if encoder is not None and encoder != OWN:
        return _other(model, encoder)
    if encoder is None and cosine is None:
        reason = "An export has no other encoder"
        if model.run.manifest.backend == "torch":
            try:
                return _other(model, _sentence_encoder(model, sample))
            except TercetError:
                reason = "Cannot fetch a published sentence encoder"
        warn(f"{reason}, so the search uses the run's own vectors, which may miss more matches. See --encoder.")
    return model, model.vector_task(task or cosine), "the run's own vectors"


def _sentence_encoder(model: Model, sample: list[str]) -> str:
    start = model.run.manifest.encoder
    if start.sentence_model and not is_run(Path(start.name)):
        return start.name
    english = published(ENGLISH[False])
    return MULTILINGUAL if shredded_share(english.tokenizer(), sample) > SHREDDED_TEXTS else english.name


def _other(model: Model, name: str) -> tuple[Model, Task, str]:
    run = open_run(name) if is_run(Path(name).expanduser()) else _pretrained(name)
    other = Model(run, model.device, model.precision)
    return other, other.task(next(iter(other.tasks))), name


def _pretrained(name: str) -> Run:
    if not find_spec("torch"):
        raise TercetError(f"{name} needs torch, which is not installed. Give --encoder an ONNX export.")
    from tercet.inference.pretrained import pretrained_run

    return pretrained_run(published(name))
