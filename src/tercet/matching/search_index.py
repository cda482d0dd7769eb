"""A corpus that is read and encoded once, and then answers queries as `match` would."""

import copy
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator

from tercet.console import note, silently
from tercet.data.input_spec import ONE_TEXT
from tercet.errors import TercetError
from tercet.inference.model import Model
from tercet.inference.ranking import answer_cutter, embedder
from tercet.matching.matcher import Matcher, Search, refuse_missing
from tercet.matching.pairs import Pairs, Side
from tercet.matching.vector_cache import VectorCache, default_folder, model_key
from tercet.matching.word_vectors import WORDS
from tercet.neighbours.corpus import ANSWER, QUERY, Corpus, Embed, Encoded
from tercet.neighbours.passages import Cut, cutter, uncut
from tercet.recipe.recipe import checked, named_files
from tercet.recipe.settings import Names, ReadSettings
from tercet.tables.table import unique_names
from tercet.wording import counted, quoted

Hit = dict[str, Any]
OWN_FIELDS = ["text", "score", "passage"]  # of a hit. A kept column with one of these names gets a number


class IndexSettings(ReadSettings):
    """The keywords of `match` that say how to read and score a corpus."""

    text: Names = []
    keep: Names = []
    task: str | None = None
    rescore: bool = True
    same: Annotated[str, BeforeValidator(str)] | None = None
    encoder: Any = None


class Index:
    """A corpus, ready for queries. `Model.index` gives one. It never changes, and threads may share it.

    Attributes:
        source: The table or the texts that it was made of.
        task: The name of the task that ranks, if one was chosen.
        encoded: How many of its texts had to be encoded, because their vectors were not at hand.
        embed: What gives its vectors.
        max_length: The tokens of a query or a passage that are read.
    """

    def __init__(self, model: Model, source: Any, cache: bool | str | Path, keys: dict[str, Any]) -> None:
        settings = checked(IndexSettings, keys)
        if settings.encoder == WORDS:
            raise TercetError(f"--encoder {WORDS} finds duplicates within one table. Give another encoder.")
        self._matcher = matcher = Matcher(model, Search(**settings.given()))
        self.task = matcher.name
        side = self._read(source, settings.text, settings.keep)
        refuse_missing(settings.keep, [side])

        finder, task = matcher.finder([side.texts], "Indexing the texts")
        task = matcher.as_search(finder, task)
        if matcher.mix:
            note(f"The score is {matcher.mix.ranks_by}.")
        self._predictor = finder.predictor
        self.embed = embedder(finder.predictor, task)
        self._cut = answer_cutter(finder.predictor, task)
        self._cut_query: Cut = uncut
        if not task.tokenization.windowed:
            self._cut_query = cutter(finder.predictor.tokenise, task.tokenization, QUERY)
        self.max_length = task.max_length

        self._cache = cache
        self._model_key = model_key(finder, task)
        on_disk = self._on_disk(source, side)
        self._take_up(source, side, on_disk.load() if on_disk else None, self.embed)

    def __len__(self) -> int:
        return len(self._side.texts)

    def __repr__(self) -> str:
        return f"<tercet index of {counted(len(self), 'text')}>"

    def search(self, queries: Any, top_k: int = 10, *, min_score: float | None = None) -> list[Any]:
        """Find the best texts for each query.

        Args:
            queries: One query, or a list or array of them.
            top_k: The most texts for each.
            min_score: Leave out the texts that score less.

        Returns:
            For one query, its hits, best first. For a list, such a list for each, which is empty for a blank query.
            A hit is a dict of the text's `row`, counted from 1, its id or the kept columns, its `text` and its
            `score`. That of a long text also has its best `passage`.
        """
        if isinstance(queries, str):
            return self.search([queries], top_k, min_score=min_score)[0]
        matcher = copy.copy(self._matcher)
        matcher.search = checked(Search, {"top_k": top_k, "min_score": min_score})
        inputs = ONE_TEXT.parse(queries)
        filled = np.flatnonzero(~inputs.blank)
        found: list[list[Hit]] = [[] for _ in range(len(inputs))]
        if not len(filled):
            return found
        matcher.refuse_too_many(len(filled), len(self))
        asked = Side(inputs.text.combine_chunks().take(filled), {}, [], [])
        with self._predictor.counting_truncated(), silently():
            pairs = matcher.ranked(matcher.candidates([asked, self._side], self._corpus))
        for query, hit in zip(filled[pairs.left].tolist(), _hits(pairs), strict=True):
            found[query].append(hit)
        return found

    def updated(self, corpus: Any = None) -> "Index":
        """Index the table as it now is, and encode only the texts that are new. This index stays as it was.

        Args:
            corpus: A table or texts with the same columns. By default, the same source is read again.

        Returns:
            The new index.
        """
        source = self.source if corpus is None else corpus
        return self.rebuilt(source, self.read_alike(source), self.embed)

    def read_alike(self, source: Any) -> Side:
        """The first half of `updated`: read a table by this one's columns, which are never guessed anew."""
        side = self._read(source, self._side.columns, self._side.kept)
        if lost := [name for name in self._side.kept if name not in side.kept]:
            raise TercetError(f"The corpus has lost its column {quoted(lost)}, which hits are known by. Put it back.")
        return side

    def rebuilt(self, source: Any, side: Side, embed: Embed) -> "Index":
        """The second half: index the `side` that was read from `source`, with `embed` for its new texts."""
        new = copy.copy(self)
        new._take_up(source, side, self._encoded, embed)
        return new

    def cuts(self, query: str) -> bool:
        """Whether a query is too long for its vector to hold all of it."""
        return len(self._cut_query(pa.array([query]))) > 1

    def _read(self, source: Any, text: list[str], keep: list[str]) -> Side:
        return self._matcher.searchable(self._matcher.read(source, text, keep, ANSWER))

    def _take_up(self, source: Any, side: Side, earlier: Encoded | None, embed: Embed) -> None:
        """Compute now whatever a query will need."""
        corpus = Corpus(side.texts, embed, self._cut)
        self._encoded, self.encoded = corpus.encode(earlier)
        if not np.isfinite(corpus.vectors).all():
            raise TercetError("The model gives vectors that are not finite. Try another --precision, or train again.")
        note(f"Encoded {counted(self.encoded, 'text')}, and had the vectors of {len(side.texts) - self.encoded:,}.")
        on_disk = self._on_disk(source, side)
        if on_disk and self._encoded is not earlier:
            on_disk.save(self._encoded)
        corpus.prepare(words=bool(self._matcher.mix and self._matcher.mix.words))
        corpus.embed = self.embed
        self.source = source
        self._side = side
        self._corpus = corpus

    def _on_disk(self, source: Any, side: Side) -> VectorCache | None:
        """Where a table's vectors are kept. Those of texts that were never on a disk are not put there unasked."""
        files = [Path(file).expanduser().absolute() for file in named_files(source)]
        is_saved = bool(files) and (files[0].is_file() or files[0].is_dir())
        if self._cache is False or (self._cache is True and not is_saved):
            return None
        folder = default_folder() if self._cache is True else Path(self._cache).expanduser()
        # A pattern's files may come and go, and it is still the same table.
        names = [Path(source).expanduser().absolute()] if isinstance(source, str) else files
        return VectorCache(folder, [*map(str, names), *side.columns], self._model_key)


def _hits(pairs: Pairs) -> list[Hit]:
    side = pairs.sides[-1]
    about = zip(unique_names(side.about, OWN_FIELDS), side.about.values(), strict=True)
    columns = {name: cells.take(pairs.right).to_pylist() for name, cells in about}
    columns["text"] = side.texts.take(pairs.right).to_pylist()
    columns["score"] = pairs.measures.get("score", pairs.measures["cosine"]).astype(np.float32).tolist()
    hits = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    if pairs.passages:
        passages, places = pairs.passages
        for hit, passage in zip(hits, passages.take(places).to_pylist(), strict=True):
            if passage != hit["text"]:
                hit["passage"] = passage
    return hits
