"""What the transformers and sentence-transformers exports share: a one-task run as a published model's files."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from tercet.data.task_types import Retrieval
from tercet.errors import TercetError
from tercet.metrics.calibration import calibrated
from tercet.runs.atomic import write_text
from tercet.runs.manifest import Task
from tercet.runs.run import TOKENIZER, Arrays, Run, save_arrays
from tercet.wording import quoted

_STALE = ("architectures", "torch_dtype", "_name_or_path", "num_labels", "_num_labels", "tokenizer_class")
Obstacle = tuple[str, str]  # why a run cannot be written exactly, and the setting that would avoid it


def the_task(run: Run) -> Task:
    (task,) = run.manifest.tasks.values()
    return task


def encoder_alone(run: Run) -> tuple[Run, list[str]]:
    """The run without its shallow member, which no library holds, and what to say of that."""
    task = the_task(run)
    if task.features:
        raise TercetError(
            f"This library reads only texts, and {task.name!r} also reads {quoted(task.input_spec.feature_columns)}."
            " Export it with --to onnx, or train a run without features."
        )
    if not task.blend:
        return run, []
    rows = run.rows(task.name)
    plain = task.under(None)
    untuned = plain.type.with_temperature(1.0)
    task_type, _ = calibrated(untuned, task.metric, rows["encoder_outputs"], rows["targets"], rows["groups"])
    alone = plain.model_copy(update={"type": task_type, "blend": {}, "scores": task.rivals["encoder"], "rivals": {}})
    encoders = run.manifest.encoders
    manifest = run.manifest.model_copy(update={"tasks": {task.name: alone}, "members": list(encoders.values())})
    lost = (
        "The run blends its encoder with a shallow model. This export holds the encoder alone, with no rule, and both"
        f" scores are its own. On the dev rows its {task.metric} is {alone.scores.get(task.metric, np.nan):.3f},"
        f" against {task.scores.get(task.metric, np.nan):.3f}. An ONNX export keeps it all."
    )
    return replace(run, manifest=manifest, _weights=list(map(run.weights, encoders))), [lost]


def shared_obstacles(run: Run) -> list[Obstacle]:
    manifest = run.manifest
    found = []
    if len(manifest.members) > 1:
        found.append((f"it averages the outputs of {len(manifest.members)} members", "ensemble=weights"))
    if manifest.encoder.projected_attention:
        found.append(("it has projected attention layers", "projected_attention=0"))
    if the_task(run).cleanup != "none":
        found.append(("it cleans texts up before it tokenises them", "cleanup=none"))
    # A search's prompts become those of `encode_query` and `encode_document`.
    if any(the_task(run).prompts) and not isinstance(the_task(run).type, Retrieval):
        found.append(("it puts a prompt before its texts", "prompts=[]"))
    return found


def refuse(library: str, obstacles: list[Obstacle], otherwise: str) -> None:
    if obstacles:
        reasons, settings = zip(*obstacles, strict=True)
        raise TercetError(
            f"{library} cannot hold this run exactly: {'; '.join(reasons)}."
            f" Train with {' '.join(f'--set {setting}' for setting in settings)}, or export with {otherwise}."
        )


def calibrated_head(task: Task, weights: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """The head's weight and bias, made to give logits that need no temperature, or the score in the user's unit.

    A library answers with the highest logit, so the bias also holds the thresholds between classes.
    """
    weight = weights["heads.0.out.weight"]
    bias = weights["heads.0.out.bias"]
    output = task.output
    if output.single_logit:
        weight = np.pad(weight, ((1, 0), (0, 0)))
        bias = np.pad(bias, (1, 0))
    temperature = task.type.temperature
    bias = (bias * output.scale + output.offset) / temperature
    if task.type.offsets.any():
        bias = bias + task.type.offsets
    return weight * output.scale / temperature, bias


def uncalibrated(task: Task, logits: np.ndarray) -> np.ndarray:
    """What `calibrated_head` gives, as the run's own outputs."""
    return (logits.reshape(len(logits), -1) - task.type.offsets) * task.type.temperature


def encoder_tensors(run: Run) -> Arrays:
    """The encoder's and pooler's weights under their published names."""
    from tercet.inference.backends.torch_backend import member_network
    from tercet.model.published import published_names

    network = member_network(run, 0)
    weights = network.arrays()
    tensors: Arrays = {}
    for ours, theirs in published_names(network).items():
        tensors |= dict(zip(theirs, np.split(weights[ours], len(theirs)), strict=True))
    return tensors


def write_model(run: Run, folder: Path, tensors: Arrays, **keys: Any) -> None:
    task = the_task(run)
    labels = task.type.labels or [task.name]
    config = {key: value for key, value in run.manifest.encoder.config.items() if key not in _STALE} | keys
    config |= {"dtype": "float32", "problem_type": task.type.problem_type}
    config |= {"id2label": dict(enumerate(labels)), "label2id": {label: index for index, label in enumerate(labels)}}
    config |= task.type.hub_config()
    write_text(folder / "config.json", json.dumps(config, indent=1))
    save_arrays(folder / "model.safetensors", tensors, {"format": "pt"})
    write_tokenizer(run, folder)


def write_tokenizer(run: Run, folder: Path) -> None:
    task = the_task(run)
    encoder = run.manifest.encoder
    tokenizer = Tokenizer.from_str(run.tokenizer_json)
    added = [token.content for token in tokenizer.get_added_tokens_decoder().values()]
    special = {
        key: token for key, token in encoder.tokenizer_config.items() if key.endswith("_token") and token in added
    }
    default_types = 2 if encoder.config["model_type"] == "bert" else 0
    input_names = ["input_ids", "attention_mask"]
    if task.token_types and encoder.config.get("type_vocab_size", default_types) > 1:
        input_names.insert(1, "token_type_ids")
    settings = {"pad_token": tokenizer.id_to_token(encoder.config.get("pad_token_id") or 0)} | special
    settings |= {
        # A family's own class would rebuild the tokenizer from its defaults; this one reads tokenizer.json as it is.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": input_names,
        "model_max_length": task.max_length,
        "truncation_side": "left" if task.truncate == "end" else "right",
    }
    write_text(folder / TOKENIZER, run.tokenizer_json)
    write_text(folder / "tokenizer_config.json", json.dumps(settings, indent=1))


def decoding_notes(task: Task, bounds: bool) -> list[str]:
    """What the library leaves to its caller. `bounds` says whether it can hold a score to its range."""
    if task.type.bounds and not bounds:
        return ["The library has no layer that bounds a score, so clip it to `score_range`, in config.json."]
    if task.type.offsets.any():
        return ["The logits hold the run's thresholds. For calibrated ones, subtract `logit_offsets`, in config.json."]
    if task.type.exclusive or not task.type.has_thresholds:
        return []
    return ["Give a label when its probability reaches its entry in `thresholds`, in config.json, rather than 0.5."]
