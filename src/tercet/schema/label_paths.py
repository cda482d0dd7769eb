"""Labels that are paths in a tree, such as `pets > cats > food`."""

import re
from functools import lru_cache

import numpy as np

STEP = re.compile(r"\s*>\s*")


def steps_of(label: str) -> tuple[str, ...]:
    """The label's path from the top. A label such as `>5` or `a->b` is a single step."""
    steps = tuple(STEP.split(label))
    is_path = all(steps) and not re.search(r"[-=<]>|>=", label)
    return steps if is_path else (label,)


@lru_cache(maxsize=16)  # an interval asks once for each of its samples
def upper_levels(labels: tuple[str, ...]) -> list[np.ndarray]:
    """Group labels by the starts of their paths.

    Args:
        labels: A task's labels.

    Returns:
        For each level above the deepest, from the top, the number of each label's branch there. There are none if no
        two paths share their first step.
    """
    paths = list(map(steps_of, labels))
    levels = []
    for depth in range(1, max(map(len, paths), default=0)):
        branches: dict[tuple[str, ...], int] = {}
        levels.append(np.array([branches.setdefault(path[:depth], len(branches)) for path in paths]))
    return levels if levels and levels[0].max() + 1 < len(labels) else []


def ancestors(labels: list[str]) -> list[tuple[int, int]]:
    """The places of each label and of each other label that its path runs through."""
    places = {steps_of(label): place for place, label in enumerate(labels)}
    starts = ((place, path[:depth]) for path, place in places.items() for depth in range(1, len(path)))
    return [(place, places[start]) for place, start in starts if start in places]
