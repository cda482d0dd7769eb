"""Choosing the checkpoint that training starts from."""

from pathlib import Path

import numpy as np

from tercet.checkpoints.architecture import architecture
from tercet.checkpoints.checkpoint import Checkpoint, published
from tercet.checkpoints.language import SHREDDED_TEXTS, shredded_share
from tercet.data.task import TaskData
from tercet.errors import TercetError
from tercet.recipe.recipe import Recipe
from tercet.runs.callbacks import Callback
from tercet.runs.run import UNFINISHED, is_run, open_run

ENGLISH = {False: "sentence-transformers/all-MiniLM-L6-v2", True: "FacebookAI/roberta-base"}
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MANY_LANGUAGES = 100_000  # a vocabulary this large splits words in every language, and is meant to
SAMPLE = 300


def choose_checkpoint(
    recipe: Recipe, tasks: list[TaskData], callback: Callback | None = None, gpu: bool = False
) -> Checkpoint:
    """The recipe's model, or else the default for the device and the texts' language."""
    callback, name = callback or Callback(), recipe.model or ENGLISH[gpu]
    folder = Path(name).expanduser()
    checkpoint = _earlier_run(folder) if is_run(folder) or (folder / UNFINISHED).is_dir() else published(name)
    tokenizer = checkpoint.tokenizer()
    if tokenizer.get_vocab_size() < MANY_LANGUAGES:
        share, task = max((shredded_share(tokenizer, _sample(task)), task.name) for task in tasks)
        if share > SHREDDED_TEXTS and recipe.model is None:
            callback.note(f"{share:.0%} of the texts of {task!r} do not look English, so the encoder is multilingual.")
            return published(MULTILINGUAL)
        if share > SHREDDED_TEXTS:
            callback.warn(
                f"The vocabulary of {name} lacks most of the words in {share:.0%} of the texts of {task!r}."
                f" If they are in another language, try --model {MULTILINGUAL}"
            )
    if architecture(checkpoint.config) is None:
        callback.note(f"{name} is not of a family that Tercet packs. It runs padded, through transformers: slower.")
    return checkpoint


def _sample(task: TaskData) -> list[str]:
    rows = np.unique(np.linspace(0, len(task.train) - 1, SAMPLE).astype(np.int64))
    return [text for column in task.train.texts for text in column.take(rows).to_pylist()]


def _earlier_run(folder: Path) -> Checkpoint:
    run = open_run(folder)
    if run.manifest.backend != "torch":
        raise TercetError(f"{folder} is an export. To train further, give --model the run that it was made from.")
    encoder = run.manifest.encoder
    return Checkpoint(
        str(folder),
        encoder.config,
        run.tokenizer_json,
        encoder.tokenizer_config,
        encoder.max_length,
        encoder.pooling,
        list,
        encoder.sentence_model,
        folder,
    )
