"""Whose vectors find the candidates in `match`."""

from tercet.checkpoints.language import default_encoder
from tercet.console import warn
from tercet.data.task_types import Retrieval
from tercet.errors import TercetError
from tercet.inference.model import Model, as_model
from tercet.runs.lineage import published_model
from tercet.runs.manifest import Task

OWN = "own"


def retriever(model: Model, task: str | None, encoder: Model | str | None, sample: list[str]) -> tuple[Model, str, str]:
    """The model and task whose vectors find the candidates, and their name for the user.

    Fine-tuning keeps vectors fit for a search only if it trains their cosine. Any other task bends them towards its
    labels, so by default the search uses a sentence encoder as it was published.
    """
    cosine = next((known.name for known in model.chosen_tasks(task) if _trains_cosine(known)), None)
    if encoder is not None and encoder != OWN:
        return _other(model, encoder)
    if encoder is None and cosine is None:
        reason = "An export has no other encoder"
        if not model.run.manifest.is_export:
            try:
                return _other(model, _sentence_encoder(model, sample))
            except TercetError:
                reason = "Cannot fetch a published sentence encoder"
        warn(f"{reason}, so the search uses the run's own vectors, which may miss more matches. See --encoder.")
    return model, model.vector_task(task or cosine).name, "the model's own vectors"


def _trains_cosine(task: Task) -> bool:
    return task.head.cosine or isinstance(task.type, Retrieval)


def _sentence_encoder(model: Model, sample: list[str]) -> str:
    start = model.run.manifest.encoder
    published = published_model(start) if start.sentence_model else None
    return published or default_encoder(sample)


def _other(model: Model, encoder: Model | str) -> tuple[Model, str, str]:
    other = as_model(encoder, model.device, model.precision)
    return other, next(iter(other.tasks)), str(encoder)
