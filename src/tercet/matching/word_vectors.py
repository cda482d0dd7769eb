"""Texts' vectors from an encoder's table of words alone. No layer runs, so they are quick, and ignore word order."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from tercet.data.inputs import Inputs
from tercet.errors import TercetError
from tercet.inference.model import Model
from tercet.neighbours.nearest import unit
from tercet.runs.manifest import Task

WORDS = "words"  # as `--encoder` names them
DIMENSIONS = 96  # the principal directions of the table that are kept; more slow the search, and find few more matches


def word_vectors(model: Model, task: Task, texts: pa.Array) -> np.ndarray:
    """For each text, the unit sum of its tokens' vectors, each weighted by its IDF among the texts.

    Args:
        model: Its first encoder has the table.
        task: Says how texts are cleaned up and cut.
        texts: Distinct texts.
    """
    from scipy import sparse

    manifest = model.run.manifest
    if manifest.is_export or not manifest.encoders:
        raise TercetError(f"This model has no table of words for --encoder {WORDS}. Leave the option out.")
    table = model.run.weights(min(manifest.encoders))["encoder.words.weight"].astype(np.float32, copy=False)
    _, directions = np.linalg.eigh(table.T @ table)
    table = table @ directions[:, -DIMENSIONS:]

    tokenise = model.predictor.tokenise
    tokens = tokenise(Inputs.of(texts), replace(task.tokenization, prompts=()))
    ones = np.ones(len(tokens.ids), np.float32)
    counts = sparse.csr_array((ones, np.array(tokens.ids), tokens.offsets), (len(texts), len(table)))
    counts.sum_duplicates()
    texts_with_token = np.bincount(counts.indices, minlength=len(table))
    weights = 1 + np.log((len(texts) + 1) / (texts_with_token + 1), dtype=np.float32)
    weights[tokenise.tokenizer.encode("").ids] = 0  # the special tokens around every text
    return unit(counts @ (table * weights[:, None]), in_place=True)
