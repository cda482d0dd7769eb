"""Which of a published model's classes a table's labels stand for. The two were named by different people."""

import re

from tercet.schema.cells import label_key
from tercet.schema.column_statistics import FLAGS

# Class names that mean a match, and so the high end of a pair's score.
SAME = {"same", "duplicate", "dup", "paraphrase", "match", "similar", "equivalent", "relevant", "entailment"}


def positive_class(labels: list[str]) -> int | None:
    """Which of two classes is the one that 1, true and a high score mean, if their names say."""
    found = [place for place, key in enumerate(map(label_key, labels)) if FLAGS.get(key) or key in {"positive", *SAME}]
    return found[0] if len(found) == 1 and len(labels) == 2 else None


def by_name(labels: list[str], classes: list[str]) -> dict[str, int]:
    """The class of each label that names one: `positive` and `pos` name `POSITIVE`, and `1` `LABEL_1` or `1 star`."""
    keys = [label_key(name) for name in classes]
    found = {}
    words = [re.sub(r"^label_(?=\d+$)", "", key).partition(" ")[0] for key in keys]
    for label, key in zip(labels, map(label_key, labels), strict=True):
        if key in keys:
            found[label] = keys.index(key)
            continue
        may_abbreviate = len(key) >= 3 and key.isalpha()
        fitting = [
            place for place, word in enumerate(words) if key == word or (may_abbreviate and word.startswith(key))
        ]
        if len(fitting) == 1:
            found[label] = fitting[0]
    if len(set(found.values())) < len(found):  # two labels claim one class, so only whole names are trusted
        return {label: place for label, place in found.items() if label_key(label) in keys}
    return found


def by_number(labels: list[str], classes: list[str]) -> dict[str, int]:
    """The class of every label, if they are flags for two classes or else all the classes' numbers. It is a guess."""
    keys = {label: label_key(label) for label in labels}
    if len(classes) == 2 and all(key in FLAGS for key in keys.values()):
        inverted = positive_class(classes) == 0
        found = {label: int(FLAGS[key] != inverted) for label, key in keys.items()}
        return found if len(set(found.values())) == len(found) else {}
    numbered = sorted(keys.values()) == sorted(map(str, range(len(classes))))
    return {label: int(key) for label, key in keys.items()} if numbered else {}


def respelt(classes: list[str], places: dict[str, int]) -> list[str]:
    """The classes, in the table's words where it has them."""
    words = {place: label for label, place in places.items()}
    return [words.get(place, name) for place, name in enumerate(classes)]


def readings(classes: list[str], places: dict[str, int]) -> list[str]:
    """For the user: each label that is read as a class of another name."""
    others = {label: classes[place] for label, place in places.items() if label_key(label) != label_key(classes[place])}
    return [f"{label!r} as {name!r}" for label, name in others.items()]
