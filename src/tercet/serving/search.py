"""`/search`: queries to the served corpus, each of which takes its turn on the encoder's thread."""

from functools import partial
from typing import Annotated

import numpy as np
from prometheus_client import Gauge
from pydantic import BaseModel, ConfigDict, Field

from tercet.console import silently
from tercet.data.input_spec import ONE_TEXT
from tercet.errors import TercetError
from tercet.matching.search_index import Hit, Index
from tercet.serving import shapes
from tercet.serving.access import Refusal
from tercet.serving.batcher import Batcher
from tercet.serving.corpus_watcher import CorpusWatcher
from tercet.serving.service import Call


class SearchRequest(shapes.Body):
    query: str = Field(examples=["Where is my card?"])
    top_k: Annotated[int, Field(ge=1)] = Field(10, description="The most texts to give.")
    min_score: float | None = Field(None, allow_inf_nan=False, description="Leave out the texts that score less.")


class SearchHit(BaseModel):
    """It also has the row's `id`, or the columns of `--keep`."""

    model_config = ConfigDict(extra="allow")

    row: int = Field(description="The text's row in the table, from 1.")
    text: str
    score: float
    passage: str | None = Field(None, description="Of a long text: the part that matched best.")


async def search(call: Call, body: SearchRequest) -> list[Hit]:
    """The best texts of the served corpus for a query, best first."""
    if call.corpus is None:
        raise Refusal(422, "This server has no texts to search. Start it with --corpus FILE, or send them to /rerank.")
    index = call.corpus.index  # the request ends with the index that it began with
    if body.task is not None and call.model.task(body.task).name != (index.task or body.task):
        raise TercetError(f'The corpus is searched with the task {index.task!r}. Leave out "task".')
    if body.truncation_direction in ("left", "Left"):
        raise TercetError('A query is cut as in training. Leave out "truncation_direction".')
    call.check([[body.query]], ONE_TEXT)
    if min(body.top_k, len(index)) > call.limits.max_rows:
        raise Refusal(413, f'"top_k" is over the limit of {call.limits.max_rows:,} rows. Ask for fewer.')
    hits, is_cut = await call.batcher.alone(partial(_answer, index, body))
    call.truncated = int(is_cut)
    return hits


def _answer(index: Index, body: SearchRequest) -> tuple[list[Hit], bool]:
    is_cut = index.cuts(body.query)
    if is_cut and body.truncate is False:
        raise Refusal(413, f"The query is over {index.max_length} tokens, and truncate is false.")
    with silently():
        hits = index.search(body.query, body.top_k, min_score=body.min_score)
    if not all(np.isfinite(hit["score"]) for hit in hits):
        raise FloatingPointError
    return hits, is_cut


def watch(corpus: CorpusWatcher, batcher: Batcher) -> None:
    """Start to follow the corpus's table, and report on it in `/metrics`."""
    registry = batcher.metrics.registry
    texts = Gauge("tercet_corpus_texts", "Texts that /search ranks.", registry=registry)
    texts.set_function(lambda: len(corpus.index))
    refused = Gauge("tercet_corpus_error", "1 while the table is bad, and an earlier one is served.", registry=registry)
    refused.set_function(lambda: corpus.error is not None)
    corpus.start(batcher.submit)
