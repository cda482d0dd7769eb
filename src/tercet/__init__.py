"""Fine-tune a BERT-family encoder on labelled sentences and sentence pairs."""

import importlib
from typing import Any

__version__ = "0.3.0"

# Resolved on first use, so that `import tercet` and `tercet --help` stay instant.
_EXPORTS = {
    "example": "tercet.workflows.example",
    "check": "tercet.workflows.check",
    "suggest": "tercet.workflows.suggest",
    "train": "tercet.workflows.train",
    "load": "tercet.inference.model",
    "Model": "tercet.inference.model",
    "BatchPredictor": "tercet.inference.batch_predictor",
    "match": "tercet.workflows.match",
    "report": "tercet.workflows.report",
    "calibrate": "tercet.workflows.calibrate",
    "compare": "tercet.workflows.compare",
    "distill": "tercet.workflows.distill",
    "export": "tercet.workflows.export",
    "Recipe": "tercet.recipe.recipe",
    "Study": "tercet.study.spec",
    "TercetError": "tercet.errors",
}
__all__ = list(_EXPORTS)
_METHODS = ("predict", "evaluate", "embed")


def __getattr__(name: str) -> Any:
    if name == "sklearn":
        return importlib.import_module("tercet.sklearn")
    if name not in _EXPORTS:
        hint = f". It is a model's method: tercet.load(run).{name}(...)" if name in _METHODS else ""
        raise AttributeError(f"module 'tercet' has no attribute {name!r}{hint}")
    return getattr(importlib.import_module(_EXPORTS[name]), name)


def __dir__() -> list[str]:
    return [*_EXPORTS, "__version__"]
