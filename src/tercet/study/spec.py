"""A study: a base recipe, named variants of it, and seeds."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tercet.errors import TercetError, suggest
from tercet.recipe.load import bundled, read_toml, recipe_keys
from tercet.recipe.recipe import Recipe
from tercet.study.changes import CHANGES, Keys, apply, names, nested, task_tables

SEEDS = 3  # runs of each variant, by default; more narrow the intervals, and take longer
BASE_NAMES = ("baseline", "base")
STUDY_KEYS = ("description", "base", "recipe", "variants", "seeds", "baseline", "published", "out")
VARIANT_KEYS = ("description", "from", "against", "published")


@dataclass
class Variant:
    name: str
    recipe: Recipe
    against: str | None
    published: dict[str, float]
    description: str = ""


@dataclass
class Design:
    """A study with every variant's recipe built and checked."""

    name: str
    description: str
    seeds: list[int]
    baseline: str
    variants: dict[str, Variant]
    task_names: set[str]  # of the [tasks.NAME] tables of every variant, before any override
    out: str | None = None


class Study:
    """A study in Python, for `tercet.compare`. It takes the keys of a study file, which are checked when it is run.

    Args:
        base: The recipe that the variants change: a `Recipe`, a dict of its keys, a file or a bundled name.
        variants: The recipe keys that each variant changes, by the variant's name.
        **keys: Other keys of a study file, such as `seeds`, `baseline` or `out`, and recipe keys for the base.
    """

    def __init__(self, base: Any = None, variants: Any = None, **keys: Any) -> None:
        self.keys = keys
        if base is not None:
            self.keys["base"] = base
        if variants is not None:
            self.keys["variants"] = variants


def design_study(source: Any, overrides: Keys | None = None, seeds: Any = None, chosen: Sequence[str] = ()) -> Design:
    """Build and check every variant's recipe.

    `overrides` reach every task, stage and variant. If some variants are `chosen`, the design has only those, and
    the variants that they are measured against.
    """
    name, folder, keys = _read(source)
    _refuse_unknown(keys, STUDY_KEYS)
    changes = _variant_tables(keys.get("variants"))
    baseline = _baseline(keys.get("baseline"), changes)
    if baseline not in changes:
        changes = {baseline: {}} | changes
    published = _table(keys.get("published", {}), "published")
    for wanted in [*chosen, *published]:
        _known(wanted, changes)

    base = _base(keys, folder)
    built = {}
    baselines = {}  # what each variant is measured against
    for variant, own in changes.items():
        with blaming(variant):
            built[variant] = _built(variant, changes, base, folder)
            baselines[variant] = own.get("against", baseline)
            if own.get("against"):
                baselines[variant] = _known(own["against"], changes)
    if chosen:  # before the overrides, which need not suit the other variants
        needed = {*chosen, *(baselines[variant] for variant in chosen)}
        changes = {variant: own for variant, own in changes.items() if variant in needed}
    task_names = {task for own in built.values() for task in task_tables(own)}

    variants = {}
    last = nested(overrides or {})
    for variant, own in changes.items():
        # An override for a task that this variant lacks is meant for the others.
        tasks = {n: task for n, task in last["tasks"].items() if n in built[variant]["tasks"] or n not in task_names}
        with blaming(variant):
            against = baselines[variant]
            variants[variant] = Variant(
                variant,
                Recipe(**{"data_seed": 0} | apply(built[variant], last | {"tasks": tasks})),
                against if against and against != variant else None,
                _figures(own.get("published", published.get(variant, {}))),
                str(own.get("description", "")),
            )
    seeds = _seeds(keys.get("seeds", SEEDS) if seeds is None else seeds)
    return Design(name, str(keys.get("description", "")), seeds, baseline, variants, task_names, keys.get("out"))


@contextmanager
def blaming(variant: str) -> Iterator[None]:
    """Name the variant in a mistake's message."""
    try:
        yield
    except TercetError as error:
        raise TercetError(f"Variant {variant!r}: {error}") from None


def _read(source: Any) -> tuple[str, Path, Keys]:
    """The study's name, the folder in which its paths start, and its keys."""
    if isinstance(source, Study | dict):
        keys = source.keys if isinstance(source, Study) else source
        return "study", Path(), keys
    if not isinstance(source, str | os.PathLike):
        raise TercetError(f"A study is a file, a bundled name, a dict or a Study, not a {type(source).__name__}.")
    path = Path(source).expanduser()
    studies = bundled("studies")
    if path.is_file():
        return path.stem, path.parent, read_toml(path)
    if str(source) in studies:
        return str(source), Path(), read_toml(studies[str(source)])
    if str(source) in bundled("recipes"):
        raise TercetError(f"{source} is a recipe, not a study. Run: tercet train {source}")
    raise TercetError(f"{source} is neither a study file nor a bundled study. {suggest(str(source), studies)}")


def _variant_tables(variants: Any) -> dict[str, Keys]:
    if isinstance(variants, list):
        if not all(isinstance(table, dict) and "name" in table for table in variants):
            raise TercetError("Each [[variants]] table needs a name.")
        listed = {table["name"]: {k: v for k, v in table.items() if k != "name"} for table in variants}
        if len(listed) < len(variants):
            raise TercetError("Two variants have the same name. Name them apart.")
        variants = listed
    if not variants:
        raise TercetError("The study has no variants. Add a [variants.NAME] table with the keys that it changes.")
    tables = {}
    for name, table in _table(variants, "variants").items():
        tables[str(name)] = recipe_keys(table) if isinstance(table, Recipe) else _table(table, f"variants.{name}")
        with blaming(name):
            _refuse_unknown(tables[str(name)], VARIANT_KEYS)
    return tables


def _refuse_unknown(keys: Keys, own: tuple[str, ...]) -> None:
    known = [*own, *CHANGES, *Recipe.model_fields]
    for key in keys:
        if key.partition(".")[0] not in known:
            quote = ' A name with a dot needs quotes: [variants."a.b"].' if key[:1].isdigit() else ""
            raise TercetError(f"Unknown key {key!r}. {suggest(key, known)}{quote}")


def _baseline(named: Any, changes: dict[str, Keys]) -> str:
    if named is not None:
        return named if named in BASE_NAMES else _known(named, changes)
    unchanged = [name for name, keys in changes.items() if keys.keys() <= {"description", "published"}]
    candidates = [*(name for name in BASE_NAMES if name in changes), *unchanged]
    if candidates:
        return candidates[0]
    if len(changes) > 1:
        return next(iter(changes))
    return "base"  # a lone variant is measured against the base itself


def _base(keys: Keys, folder: Path) -> Keys:
    """The base's keys, and over them the recipe keys at the top of the study."""
    if "base" in keys and "recipe" in keys:
        raise TercetError("`base` and `recipe` are two names for one key. Keep one.")
    source = keys.get("base", keys.get("recipe", {}))
    inline = {}
    if isinstance(source, dict):
        inline = dict(source)
        source = inline.pop("from", None)
    if isinstance(source, str | os.PathLike) and str(source) not in bundled("recipes"):
        source = (folder / Path(source).expanduser()).absolute()
    base = {"data": str(folder)}
    if source is not None:
        base |= recipe_keys(source)
    for changes in (inline, {key: value for key, value in keys.items() if key not in STUDY_KEYS}):
        base = apply(base, _located(changes, folder))
    return base


def _built(name: str, changes: dict[str, Keys], keys: Keys, folder: Path, below: tuple[str, ...] = ()) -> Keys:
    """Apply a variant's changes to `keys`, after those of the variants that it comes `from`."""
    if name in below:
        raise TercetError(f"`from` goes round in a circle: {' from '.join([*below, name])}.")
    for parent in names(changes[name].get("from", [])):
        keys = _built(_known(parent, changes), changes, keys, folder, (*below, name))
    return apply(keys, _located({k: v for k, v in changes[name].items() if k not in VARIANT_KEYS}, folder))


def _located(changes: Keys, folder: Path) -> Keys:
    data = changes.get("data")
    return changes | {"data": str(folder / Path(data).expanduser())} if isinstance(data, str) else changes


def _known(name: Any, changes: dict[str, Keys]) -> str:
    if str(name) not in changes:
        raise TercetError(f"The study has no variant {name!r}. {suggest(str(name), changes)}")
    return str(name)


def _table(value: Any, key: str) -> Keys:
    if not isinstance(value, dict):
        raise TercetError(f"{key} must be a table: [{key}].")
    return value


def _figures(published: Any) -> dict[str, float]:
    figures = published if isinstance(published, dict) else {"overall": published}
    if not all(isinstance(figure, int | float) and abs(figure) < float("inf") for figure in figures.values()):
        raise TercetError("`published` gives a number for each task: published = { TASK = 0.52 }.")
    return figures


def _seeds(seeds: Any) -> list[int]:
    listed = list(range(seeds)) if type(seeds) is int and seeds <= 10_000 else seeds
    whole = isinstance(listed, list | tuple | range) and all(type(s) is int and 0 <= s < 2**31 for s in listed)
    if not whole or not listed or len(set(listed)) < len(listed):
        raise TercetError(f"Bad value {seeds!r} for 'seeds'. Give a count, or a list of different whole numbers.")
    return list(listed)
