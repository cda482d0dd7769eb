"""What of a run may leave its owner, in an export, a card or a page without texts.

Only what is listed here travels, so a new field is private until it is added. Nothing listed may name a file or a
folder, tell a row's label, or let anyone confirm that a text or a table was trained on.
"""

import re
from typing import Any

from tercet.metrics.noise import jittered
from tercet.runs.manifest import Manifest
from tercet.runs.run import Arrays


def _fields(names: str, **nested: Any) -> dict[str, Any]:
    return dict.fromkeys(names.split(), True) | nested


_TASK = _fields(
    "name text label type metric max_length truncate window fields cleanup prompts pooling pair cosine_scale"
    " token_types single_logit scale_scores squash published normalize similarity settings split train_rows dev_rows"
    " unused_rows corpus_size learnt_dev_rows unlabelled_rows unlabelled_hurt scores train_scores baseline rivals"
    " below_leaves",
    features=True,
    blend=True,
    contributions=True,
    inherited=True,
    rule=_fields(
        "classes min_recall min_precision every_label weight threshold target bound constant rows groups out_of_scope"
        " share_answered accuracy"
    ),
)
_STAGE = _fields(
    "name number tasks settings steps rows seconds keep best_epoch diverged undone epochs losses conflicts"
)
_MANIFEST = _fields(
    "format backend versions recipe settings trees refit seconds device precision ranks",
    encoder=_fields(
        "commit config tokenizer_config max_length default_length prompts default_prompt pooling sentence_model"
        " pooler projected_attention"
    ),
    tasks={"__all__": _TASK},
    members={"__all__": _fields("type weight tasks seed gate", history={"__all__": _STAGE})},
)
# Of the settings, numbers and switches travel, and these, which are one of a few words.
_WORDS = _fields(
    "cleanup truncate metric pooling pair cosine_scale reduction smart optimizer decay schedule ensemble precision"
    " weight refit"
)
# What gives novelty. It is made to confirm no row, which metrics/novelty.py explains.
_NOVELTY = ("mean", "prototypes", "ceiling")
# What drift is measured against: counts of rows, and samples of the model's own answers.
_COUNTS = ("usual_rows", "usual_counts", "usual_labels")
_SAMPLES = ("usual_novelty", "usual_score", "usual_confidence")
_NAMES_A_FILE = re.compile(r"^_|(^|_)(path|file|dir)s?$|^finetuning_task$")


def shareable(manifest: Manifest) -> Manifest:
    kept, encoder = manifest.model_dump(include=_MANIFEST), manifest.encoder
    stages = [stage for member in kept["members"] for stage in member["history"]]
    for part in [kept, *kept["tasks"].values(), *stages]:
        part["settings"] = shareable_settings(part["settings"])
    kept["recipe"] = shareable_settings(kept["recipe"])
    # Only a model from the hub has a commit. Any other name is a folder's.
    name = (encoder.origin or encoder.name) if encoder.commit else f"a {encoder.config['model_type']} encoder"
    configs = {key: _without_files(kept["encoder"][key]) for key in ("config", "tokenizer_config")}
    kept["encoder"] |= {"name": name, **configs}
    return Manifest.model_validate(kept)


def shareable_statistics(statistics: Arrays) -> Arrays:
    """Return what may travel of a task's `statistics` for novelty and drift. They must not be of format 2."""
    kept = {name: statistics[name] for name in _NOVELTY}
    kept |= {name: statistics[name] for name in _COUNTS if name in statistics}
    # Anyone can ask the model about a text, and would find that very answer in an exact sample.
    samples = {name: jittered(statistics[name]) for name in _SAMPLES if name in statistics}
    return kept | {name: sample for name, sample in samples.items() if len(sample)}


def shareable_settings(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if isinstance(value, int | float | None) or key in _WORDS}


def _without_files(config: dict[str, Any]) -> dict[str, Any]:
    """A model's configuration is its publisher's, and transformers notes in it where it was loaded from."""
    return {key: value for key, value in config.items() if not _NAMES_A_FILE.search(key)}
