"""A one-task run as a folder for sentence-transformers: Transformer, Pooling and Dense modules."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tercet.data.task_types import Regression
from tercet.exports import hub_files
from tercet.runs.manifest import Task
from tercet.runs.run import Run


def refuse_inexact(run: Run) -> None:
    task, obstacles = hub_files.the_task(run), hub_files.shared_obstacles(run)
    if task.pair in ("joined", "difference"):
        obstacles.append(("its head reads a pair's two vectors side by side", "pair=cross"))
    elif task.pair != "cross" and task.cosine_scale == "sigmoid" and isinstance(task.kind, Regression):
        obstacles.append(("it passes the cosine through a sigmoid", "cosine_scale=line"))
    hub_files.refuse("sentence-transformers", obstacles, "--to onnx")


def _cross_encodes(task: Task) -> bool:
    return task.pair == "cross" and len(task.text) == 2


def write(run: Run, folder: Path) -> list[str]:
    """Write the folder, and say what its user must know."""
    from sentence_transformers import CrossEncoder, SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer
    from torch import nn, tensor

    task, weights = hub_files.the_task(run), run.weights(0)
    slope, intercept = hub_files.calibrated_head(task, weights)

    def dense(weight: np.ndarray, bias: np.ndarray, activation: nn.Module, **keys: Any) -> nn.Module:
        return Dense(weight.shape[1], weight.shape[0], True, activation, tensor(weight), tensor(bias), **keys)

    after = []
    if task.pooling == "cls" and run.manifest.encoder.pooler:
        after.append(dense(weights["pooler.weight"], weights["pooler.bias"], nn.Tanh()))
    if task.pair == "projected-cosine":
        after.append(dense(weights["heads.0.projection.weight"], weights["heads.0.projection.bias"], nn.Identity()))
    if task.pair == "cross":
        name = "scores" if _cross_encodes(task) else None
        after.append(dense(slope, intercept, nn.Identity(), module_output_name=name))
    line = {} if task.pair == "cross" else {"slope": slope[:, 0].tolist(), "intercept": intercept.tolist()}

    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        hub_files.write_model(run, Path(scratch), hub_files.encoder_tensors(run), **line)
        encoder = Transformer(scratch)
        modules = [encoder, Pooling(encoder.get_embedding_dimension(), "mean" if task.pooling == "mean" else "cls")]
        if _cross_encodes(task):
            model: Any = CrossEncoder(modules=modules + after, activation_fn=nn.Identity(), device="cpu")
        else:
            model = SentenceTransformer(modules=modules + after, device="cpu")
        model.save(str(folder), create_model_card=False)
    hub_files.write_tokenizer(run, folder)  # in place of the saved one, which may have lost its input names
    for path in folder.rglob("*.safetensors"):  # they are written private
        path.chmod((folder / "config.json").stat().st_mode)
    return [_usage(task), *hub_files.threshold_notes(task)]


def _usage(task: Task) -> str:
    gives = "the score" if isinstance(task.kind, Regression) else "calibrated logits, in the order of `id2label`"
    if task.pair != "cross":
        return (
            "Load it with SentenceTransformer. Its `similarity` is the cosine that the head reads:"
            f" with `slope` and `intercept` from config.json, slope x similarity + intercept is {gives}."
        )
    library, method = ("CrossEncoder", "predict") if _cross_encodes(task) else ("SentenceTransformer", "encode")
    return f"Load it with {library}. Its `{method}` gives {gives}."


def load_back(run: Run, folder: Path) -> Callable[[list[list[str]]], np.ndarray]:
    """From columns of texts to the run's outputs, by sentence-transformers alone."""
    from sentence_transformers import CrossEncoder, SentenceTransformer

    task, config = hub_files.the_task(run), json.loads((folder / "config.json").read_text("utf-8"))
    model: Any = (CrossEncoder if _cross_encodes(task) else SentenceTransformer)(str(folder), device="cpu")

    def logits(texts: list[list[str]]) -> np.ndarray:
        if _cross_encodes(task):
            return model.predict(list(zip(*texts, strict=True)), show_progress_bar=False)
        vectors = [model.encode(column, show_progress_bar=False) for column in texts]
        if task.pair == "cross":
            return vectors[0]
        return model.similarity_pairwise(*vectors).numpy()[:, None] * config["slope"] + config["intercept"]

    return lambda texts: hub_files.uncalibrated(task, logits(texts))
