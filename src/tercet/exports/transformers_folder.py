"""A one-task run as a folder for transformers' `AutoModelForSequenceClassification`."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from tercet.checkpoints.architecture import architecture
from tercet.checkpoints.classifier import LAYERS
from tercet.checkpoints.pooling import Pooler
from tercet.data.inputs import Inputs
from tercet.data.task_types import Retrieval
from tercet.errors import TercetError
from tercet.exports import hub_files
from tercet.runs.run import Arrays, Run

# Each model type's class, and the prefix of its encoder's weights.
CLASSIFIERS = {
    "bert": ("Bert", "bert"),
    "roberta": ("Roberta", "roberta"),
    "xlm-roberta": ("XLMRoberta", "roberta"),
    "camembert": ("Camembert", "roberta"),
    "mpnet": ("MPNet", "mpnet"),
    "distilbert": ("DistilBert", "distilbert"),
}
# The rows in a batch when the export is checked. More take more memory.
BATCH_ROWS = 32


def refuse_inexact(run: Run) -> None:
    task = hub_files.the_task(run)
    encoder = run.manifest.encoder
    family = encoder.config["model_type"]
    otherwise = "--to sentence-transformers or --to onnx"
    if isinstance(task.type, Retrieval):
        raise TercetError(f"transformers has no class for a search. Export with {otherwise}.")
    if not (architecture(encoder.config) and family in CLASSIFIERS and _head_fits(run)):
        raise TercetError(
            f"transformers cannot hold this run exactly: its classifier for {encoder.name} has a layer that Tercet's"
            " head lacks. Train with --set pooling=cls from a --model that has a pooler, such as"
            f" google-bert/bert-base-uncased, or export with {otherwise}."
        )
    obstacles = hub_files.shared_obstacles(run)
    otherwise = "--to onnx" if obstacles or "sentence-transformers" not in task.head.libraries else otherwise
    if "transformers" not in task.head.libraries:
        unlike = f"it has nothing like the head `{task.pair}`"
        obstacles.append(("it encodes the two texts of a pair apart" if task.head.apart else unlike, "pair=cross"))
    if task.pooling != ("cls" if encoder.pooler else "first"):
        reads = "the pooler" if encoder.pooler else "the first token"
        obstacles.append((f"its pooling is `{task.pooling}`, and their classifier reads {reads}", "pooling=cls"))
    hub_files.refuse("transformers", obstacles, otherwise)


def _head_fits(run: Run) -> bool:
    encoder = run.manifest.encoder
    family = encoder.config["model_type"]
    if family == "distilbert" and not encoder.pooler:
        return 2 * hub_files.the_task(run).type.size <= encoder.config["dim"]
    return encoder.pooler == Pooler(LAYERS[family][1])


def write(run: Run, folder: Path) -> list[str]:
    """Write the folder, and say what its user must know."""
    task = hub_files.the_task(run)
    family = run.manifest.encoder.config["model_type"]
    name, prefix = CLASSIFIERS[family]
    body = hub_files.encoder_tensors(run)
    weight, bias = hub_files.calibrated_head(task, run.weights(0))
    hidden, _, out = LAYERS[family]
    head = {f"{out}.weight": weight, f"{out}.bias": bias}
    if not run.manifest.encoder.pooler:
        head = _through_relu(weight, bias)
    elif family != "bert":  # the others keep the pooler's layer inside the classifier
        head |= {f"{hidden}.{tensor}": body.pop(f"pooler.dense.{tensor}") for tensor in ("weight", "bias")}
    tensors = {f"{prefix}.{key}": array for key, array in body.items()} | head
    hub_files.write_model(run, folder, tensors, architectures=[f"{name}ForSequenceClassification"])
    usage = "Load it with AutoModelForSequenceClassification or pipeline, and tokenise with truncation=True."
    return [usage, *hub_files.decoding_notes(task, bounds=False)]


def _through_relu(weight: np.ndarray, bias: np.ndarray) -> Arrays:
    """DistilBERT's classifier is two layers around a ReLU. They can be one, since z = relu(z) - relu(-z)."""
    size, hidden = weight.shape
    return {
        "pre_classifier.weight": np.pad(np.concatenate([weight, -weight]), ((0, hidden - 2 * size), (0, 0))),
        "pre_classifier.bias": np.zeros(hidden, np.float32),
        "classifier.weight": np.eye(size, hidden, dtype=np.float32) - np.eye(size, hidden, size, dtype=np.float32),
        "classifier.bias": bias,
    }


def load_back(run: Run, folder: Path) -> Callable[[Inputs], np.ndarray]:
    """From inputs to the run's outputs, by transformers alone."""
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForSequenceClassification.from_pretrained(folder)

    @torch.no_grad()
    def outputs(inputs: Inputs) -> np.ndarray:
        texts = [column.to_pylist() for column in inputs.texts]
        order = np.argsort([sum(map(len, row)) for row in zip(*texts, strict=True)])
        logits = []
        for start in range(0, len(order), BATCH_ROWS):
            columns = [[column[row] for row in order[start : start + BATCH_ROWS]] for column in texts]
            logits.append(model(**tokenizer(*columns, padding=True, truncation=True, return_tensors="pt")).logits)
        return hub_files.uncalibrated(hub_files.the_task(run), torch.cat(logits).numpy()[np.argsort(order)])

    return outputs
