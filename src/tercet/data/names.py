"""What a column's name says. Values alone cannot tell a prediction from a label, or a customer from a class."""

import re

# What Tercet adds to a table, as TASK_ENDING, with a number after it if that name was taken.
OWN_ENDINGS = ("prediction", "confidence", r"top\d+", "novelty", "guess", "picked")
OWN = re.compile(rf".+_({'|'.join(OWN_ENDINGS)})(_\d+)?", re.IGNORECASE)


# In a sheet from `suggest`, the column LABEL_picked says why each row is there.
PICKED, AT_RANDOM = "_picked", "at random"


def picked_label(columns: list[str]) -> str | None:
    """The column that `suggest` left to be filled in, if it wrote this table."""
    return next((name for name in reversed(columns) if name + PICKED in columns), None)


def is_own(name: str) -> bool:
    """Whether this is one of Tercet's own answers, which is never taken for a label or a text unless it is named."""
    return bool(OWN.fullmatch(name))
