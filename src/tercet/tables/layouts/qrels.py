"""Queries and documents that are kept apart, and joined by their ids: BEIR's folders, and LlamaIndex's files."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tercet.errors import TercetError
from tercet.tables import limits
from tercet.tables.values import text_of
from tercet.wording import quoted

Judgement = tuple[str, str, Any]  # the ids of a query and a document, and the document's grade


def qrels_file(path: Path) -> Path | None:
    """Find the judgements of a BEIR data set.

    Args:
        path: Any file or folder.

    Returns:
        The path itself if it is one of a set's `qrels`, or the only one if it is the set's folder. Otherwise None.
    """
    absolute = path.absolute()
    if path.is_file():
        return path if absolute.parent.name == "qrels" and beir_texts(path) else None
    splits = sorted(path.glob("qrels/*.tsv*"))
    if not splits or not beir_texts(splits[0]):
        return None
    if len(splits) > 1:
        raise TercetError(f"{path} holds the splits {quoted(split.name for split in splits)}. Name one: {splits[-1]}")
    return splits[0]


def beir_texts(qrels: Path) -> list[Path]:
    """The files of the queries and of the corpus that lie beside a file of judgements, or none unless both do."""
    folder = qrels.absolute().parent.parent
    found = [min(folder.glob(f"{name}.jsonl*"), default=None) for name in ("queries", "corpus")]
    return [path for path in found if path] if all(found) else []


def is_joined_by_ids(document: Any) -> bool:
    """Whether it has the three maps that LlamaIndex saves, and that sentence-transformers' evaluator takes."""
    keys = ("queries", "corpus", "relevant_docs")
    return isinstance(document, Mapping) and all(isinstance(document.get(key), Mapping) for key in keys)


def rows_by_ids(document: Mapping[str, Any], name: str) -> list[dict[str, Any]]:
    """Join the maps of a document that `is_joined_by_ids`.

    Args:
        document: For each query, its `relevant_docs` are an id, several ids, or a map from ids to grades.
        name: The source's, for messages.

    Returns:
        A row for each query and relevant document.
    """
    judgements: list[Judgement] = []
    for query, relevant in document["relevant_docs"].items():
        if isinstance(relevant, set | frozenset):
            relevant = sorted(relevant, key=str)
        if not isinstance(relevant, Mapping):
            relevant = dict.fromkeys(map(text_of, relevant if isinstance(relevant, list | tuple) else [relevant]), 1)
        judgements += [(text_of(query), text_of(key), grade) for key, grade in relevant.items()]
    queries = {text_of(key): text_of(text) for key, text in document["queries"].items()}
    corpus = {text_of(key): whole_text(text) for key, text in document["corpus"].items()}
    return joined(judgements, queries, corpus, name)


def whole_text(entry: Any) -> str:
    """A document's text, after its title if it has one. They are joined as `title+text` would join them."""
    if not isinstance(entry, Mapping):
        return text_of(entry)
    return "\n".join(filter(None, (text_of(entry.get(key)) for key in ("title", "text"))))


def joined(
    judgements: Iterable[Judgement], queries: Mapping[str, str], corpus: Mapping[str, str], name: str
) -> list[dict[str, Any]]:
    """Put the texts in place of their ids.

    Args:
        judgements: Which documents were judged for which queries.
        queries: The text of each query, by its id.
        corpus: That of each document.
        name: The source's, for messages.

    Returns:
        A row for each judgement. An id that is not found leaves its text blank.
    """
    rows = []
    written_out = 0
    for query, document, grade in judgements:
        texts = {"query": queries.get(query, ""), "document": corpus.get(document, "")}
        written_out += sum(map(len, texts.values()))
        rows.append({"query_id": query, "document_id": document, **texts, "qrel": grade})
    limits.check_unpacked(name, sum(map(len, [*queries.values(), *corpus.values()])), written_out)
    if not any(row["query"] and row["document"] for row in rows):
        raise TercetError(f"No judgement of {name} names the ids of a query and a document. Check that they agree.")
    return rows
