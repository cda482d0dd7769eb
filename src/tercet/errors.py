"""Mistakes that a user can put right, and other ways to stop."""

import difflib
import importlib.util
from collections.abc import Iterable

from tercet.keywords import for_caller


class TercetError(ValueError):
    """A mistake in the input or the settings. The command line prints its message, and exits with status 2.

    The message names the cause and the remedy, in the terms of the interface that is in use.
    """

    def __str__(self) -> str:
        return for_caller(super().__str__())


class Interrupted(KeyboardInterrupt):
    """Training was stopped by a signal, and a checkpoint was saved.

    Args:
        signal_number: The signal that stopped it. It is kept as an attribute.
        folder: The run's folder, from which training can resume. It is kept as an attribute.
    """

    def __init__(self, signal_number: int, folder: str) -> None:
        super().__init__(f"Saved a checkpoint in {folder}. To go on, train again with out={folder!r}, resume=True.")
        self.signal_number = signal_number
        self.folder = folder


def suggest(name: str, known: Iterable[str]) -> str:
    """The nearest known name as a sentence, or else the list of them."""
    names = list(known)
    if close := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(names)}."


def require(extra: str, *modules: str) -> None:
    """Stop with the install command unless the modules of an optional extra are present."""
    if missing := [module for module in modules if importlib.util.find_spec(module) is None]:
        raise TercetError(
            f"This needs {', '.join(missing)}. In a checkout of Tercet, run: pip install '.[{extra}]'"
            f" (or anywhere: pip install {' '.join(missing)})"
        )
