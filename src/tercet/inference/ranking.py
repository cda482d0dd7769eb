"""A run's retrieval task at work: its ranker, and its ranking of a table of queries and answers."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from tercet.data.inputs import Inputs
from tercet.data.labelled import Remarks, read_tables
from tercet.data.rows import Rows
from tercet.data.task_types import Retrieval
from tercet.errors import TercetError
from tercet.inference.predictor import Predictor
from tercet.neighbours.passages import Cut, cutter
from tercet.neighbours.ranker import ANSWER, Collection, Embed, Rerank
from tercet.progress import paced
from tercet.recipe.settings import ReadSettings
from tercet.runs.manifest import Task
from tercet.schema.search_columns import OF_A_CORPUS, side_columns
from tercet.schema.spreading import items
from tercet.tables.table import is_blank
from tercet.wording import counted


def embedder(predictor: Predictor, task: Task) -> Embed:
    task.require_cosine()

    def embed(texts: pa.Array, side: int) -> np.ndarray:
        vectors = partial(predictor.vectors, task.name, prompt=task.tokenization.prompt(side))
        return paced(lambda rows: vectors(texts.take(rows)), len(texts), "Embedding")

    return embed


def answer_cutter(predictor: Predictor, task: Task) -> Cut:
    """What cuts long answers into passages that the task reads whole."""
    return cutter(predictor.tokenise, task.tokenization, ANSWER)


def reranker(predictor: Predictor, task: Task) -> Rerank:
    def rerank(pairs: Inputs) -> np.ndarray:
        def compute(rows: np.ndarray) -> np.ndarray:
            return predictor.outputs(task.name, pairs.take(rows))

        return paced(compute, len(pairs), "Re-scoring", "match --no-rescore skips this.")

    return rerank


def rank_rows(predictor: Predictor, task: Task, mix: Retrieval, collection: Collection) -> np.ndarray:
    """The task's outputs for scoring, from the ranking that `match` gives."""
    ranker = collection.ranker(embedder(predictor, task), reranker(predictor, task), answer_cutter(predictor, task))
    return collection.outputs(ranker, ranker.best(mix, mix.DEPTH))


def collection_of(task: Task, rows: Rows, corpus: Any) -> Collection:
    """`corpus` is a table, a list of texts, or None for the rows' own answers."""
    if corpus is None:
        return Collection.of(rows)
    if isinstance(corpus, list | tuple) and all(isinstance(text, str) for text in corpus):
        corpus = {task.text[ANSWER]: list(corpus)}
    remarks = Remarks()
    (table,) = read_tables(corpus, ReadSettings(), [*task.text, *OF_A_CORPUS], remarks)
    texts = pa.concat_arrays([items(table, spec).texts for spec in side_columns(table, task.text, ANSWER)])
    collection = Collection.of(rows, texts.filter(~is_blank(texts)))
    absent = int((~np.isin(collection.answers, collection.texts)).sum())
    if absent == len(rows):
        raise TercetError(f"{table.name} has none of the answers, so none could be found. Add them to the corpus.")
    if absent:
        remarks.warnings.append(f"{table.name} lacks the answer of {counted(absent, 'row')}: each counts as a miss.")
    remarks.say()
    return collection
