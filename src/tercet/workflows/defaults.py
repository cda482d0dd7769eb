"""The settings that a user left open, worked out from the encoder and the size of the data."""

from tercet.checkpoints.architecture import Config
from tercet.recipe.settings import FitSettings


def complete(settings: FitSettings, config: Config, rows: int, cpu: bool) -> FitSettings:
    """`rows` is the size of the largest task."""
    hidden = config.get("hidden_size") or config.get("dim") or 768
    batch_size = settings.batch_size or (16 if rows < 3000 else 32)
    learning_rate = settings.learning_rate or (1e-3 if settings.freeze else _rate(hidden))
    derived = {
        "batch_size": batch_size,
        "epochs": _epochs(rows, settings.freeze),
        "patience": None if settings.epochs else 3,
        "learning_rate": learning_rate,
        "head_learning_rate": settings.learning_rate or 1e-3,
        "max_tokens": 2048 if cpu else 16_384,
        "attention_dropout": settings.dropout,
    }
    return settings.model_copy(update={key: value for key, value in derived.items() if getattr(settings, key) is None})


def _rate(hidden: int) -> float:
    """Wider encoders need smaller steps."""
    return 1e-4 if hidden <= 512 else 3e-5 if hidden <= 768 else 1.5e-5


def _epochs(rows: int, frozen: bool) -> int:
    if frozen:
        return 20
    return next(epochs for most, epochs in ((500, 8), (2000, 5), (20_000, 3), (float("inf"), 2)) if rows <= most)
