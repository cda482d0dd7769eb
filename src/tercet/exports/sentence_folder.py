"""A one-task run as a folder for sentence-transformers: Transformer, Pooling and Dense modules."""

import json
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tercet.checkpoints.pooling import POOLINGS, Pooler
from tercet.checkpoints.sentence import DENSE_ACTIVATIONS, MODES
from tercet.data.inputs import Inputs
from tercet.data.task_types import Retrieval
from tercet.exports import hub_files
from tercet.neighbours.ranker import Embed
from tercet.runs.manifest import Task
from tercet.runs.run import Run

SIDES = ("query", "document")  # the names of the prompts


def refuse_inexact(run: Run) -> None:
    task = hub_files.the_task(run)
    obstacles = hub_files.shared_obstacles(run)
    if "sentence-transformers" not in task.head.libraries:
        obstacles.append((f"it has nothing like the head `{task.pair}`", "pair=cross"))
    elif task.output.sigmoid:
        obstacles.append(("it passes the cosine through a sigmoid", "cosine_scale=line"))
    if (pooler := _pooler(run)) and (pooler.norm_eps or pooler.activation not in DENSE_ACTIVATIONS.values()):
        obstacles.append(("its pooler is more than a Dense module can be", "pooling=mean"))
    hub_files.refuse("sentence-transformers", obstacles, "--to onnx")


def vectors_only(run: Run) -> tuple[Run, list[str]]:
    """A search cut down to its cosine, which is all that the library holds, and what to say of that."""
    task = hub_files.the_task(run)
    if not isinstance(task.type, Retrieval):
        return run, []
    plain = task.model_copy(update={"type": Retrieval(), "pair": "cosine"})
    weights = run.weights(0) | {"heads.0.out.weight": np.ones((1, 1), "f4"), "heads.0.out.bias": np.zeros(1, "f4")}
    cut = replace(run, manifest=run.manifest.model_copy(update={"tasks": {task.name: plain}}), _weights=[weights])
    lost = (
        f"The run ranks by {task.type.ranks_by}. This export holds the vectors alone, and both scores are theirs."
        f" On the dev rows that costs {task.scores[task.metric] - task.rivals['vectors'][task.metric]:.3f} of"
        f" {task.metric}. An ONNX export keeps it all."
    )
    return cut, [] if task.type == plain.type else [lost]


def _pooler(run: Run) -> Pooler | None:
    return run.manifest.encoder.pooler if POOLINGS[hub_files.the_task(run).pooling][1] else None


def _cross_encodes(task: Task) -> bool:
    return not task.head.apart and task.is_pair


def write(run: Run, folder: Path) -> list[str]:
    """Write the folder, and say what its user must know."""
    from sentence_transformers import CrossEncoder, SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer
    from torch import nn, tensor

    task = hub_files.the_task(run)
    weights = run.weights(0)
    slope, intercept = hub_files.calibrated_head(task, weights)

    def dense(weight: np.ndarray, bias: np.ndarray, activation: nn.Module, **keys: Any) -> nn.Module:
        return Dense(weight.shape[1], weight.shape[0], True, activation, tensor(weight), tensor(bias), **keys)

    after = []
    if pooler := _pooler(run):
        activation = next(name for name, ours in DENSE_ACTIVATIONS.items() if ours == pooler.activation)
        after.append(dense(weights["pooler.weight"], weights["pooler.bias"], getattr(nn, activation)()))
    for layer in task.head.layers(hidden=1):  # only their names are needed
        after.append(dense(weights[f"heads.0.{layer}.weight"], weights[f"heads.0.{layer}.bias"], nn.Identity()))
    if not task.head.cosine:
        name = "scores" if _cross_encodes(task) else None
        if task.type.bounds:
            # A saved activation has no arguments, so the score is held within -1 and 1, and stretched back.
            low, high = task.type.bounds
            middle = (low + high) / 2
            half = (high - low) / 2 or 1.0
            after.append(dense(slope / half, (intercept - middle) / half, nn.Hardtanh()))
            slope = np.full_like(slope[:, :1], half)
            intercept = np.full_like(intercept, middle)
        after.append(dense(slope, intercept, nn.Identity(), module_output_name=name))
    line = {"slope": slope[:, 0].tolist(), "intercept": intercept.tolist()} if task.head.cosine else {}

    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        hub_files.write_model(run, Path(scratch), hub_files.encoder_tensors(run), **line)
        encoder = Transformer(scratch)
        mode: Any = next(theirs for theirs, ours in MODES.items() if ours == POOLINGS[task.pooling][0])
        modules = [encoder, Pooling(encoder.get_embedding_dimension(), mode)]
        if _cross_encodes(task):
            model: Any = CrossEncoder(modules=modules + after, activation_fn=nn.Identity(), device="cpu")
        else:
            prompts = {name: task.tokenization.prompt(side) for side, name in enumerate(SIDES)} if task.prompts else {}
            model = SentenceTransformer(modules=modules + after, prompts=prompts, device="cpu")
        model.save(str(folder), create_model_card=False)
    hub_files.write_tokenizer(run, folder)  # in place of the saved one, which may have lost its input names
    for path in folder.rglob("*.safetensors"):  # they are written private
        path.chmod((folder / "config.json").stat().st_mode)
    return [_usage(task), *hub_files.decoding_notes(task, bounds=not task.head.cosine)]


def _usage(task: Task) -> str:
    gives = "calibrated logits, in the order of `id2label`" if task.type.labels else "the score"
    if isinstance(task.type, Retrieval):
        return "Load it with SentenceTransformer, and take the `similarity` of `encode_query` and `encode_document`."
    if task.head.cosine:
        return (
            "Load it with SentenceTransformer. Its `similarity` is the cosine that the head reads:"
            f" with `slope` and `intercept` from config.json, slope x similarity + intercept is {gives}."
        )
    if _cross_encodes(task):
        library = "CrossEncoder"
        method = "predict"
    else:
        library = "SentenceTransformer"
        method = "encode"
    return f"Load it with {library}. Its `{method}` gives {gives}."


def load_back(run: Run, folder: Path) -> Callable[[Inputs], np.ndarray]:
    """From inputs to the run's outputs, by sentence-transformers alone."""
    from sentence_transformers import CrossEncoder, SentenceTransformer

    task = hub_files.the_task(run)
    config = json.loads((folder / "config.json").read_text("utf-8"))
    model: Any = (CrossEncoder if _cross_encodes(task) else SentenceTransformer)(str(folder), device="cpu")

    def logits(inputs: Inputs) -> np.ndarray:
        texts = [column.to_pylist() for column in inputs.texts]
        if _cross_encodes(task):
            return model.predict(list(zip(*texts, strict=True)), show_progress_bar=False)
        vectors = [_encode(model, column, side) for side, column in enumerate(texts)]
        if not task.head.cosine:
            return vectors[0]
        return model.similarity_pairwise(*vectors).numpy()[:, None] * config["slope"] + config["intercept"]

    return lambda inputs: hub_files.uncalibrated(task, logits(inputs))


def embedder(folder: Path) -> Embed:
    """A search's vectors, by sentence-transformers alone."""
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(folder), device="cpu")
    return lambda texts, side: _encode(model, texts.to_pylist(), side)


def _encode(model: Any, texts: list[str], side: int) -> np.ndarray:
    return getattr(model, f"encode_{SIDES[side]}")(texts, show_progress_bar=False)
