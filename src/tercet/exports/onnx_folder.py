"""An ONNX export: a run folder with graphs in place of weights, and a guide for callers that have no Tercet."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from tercet.data.batches import pack
from tercet.data.inputs import Inputs
from tercet.data.tokens import RULES, Tokenise, Tokenization
from tercet.data.word_cache import WordCache
from tercet.errors import TercetError
from tercet.exports.agreement import EXACT
from tercet.exports.arithmetic import Exact, Int8, Measuring, Place
from tercet.exports.graph import Graph
from tercet.exports.onnx_member import member_graph
from tercet.exports.onnx_static import student_graph
from tercet.inference.backends.onnx_backend import feed, graph_file, open_session, outputs_name, vectors_name
from tercet.inference.novelty import usual_of
from tercet.inference.static import Student
from tercet.runs.atomic import sha256, write_text
from tercet.runs.manifest import Manifest, Task
from tercet.runs.run import MANIFEST, NOVELTY, TOKENIZER, Arrays, Run, member_file, save_arrays
from tercet.runs.sharing import shareable, shareable_statistics

GUIDE = "tasks.json"
# Which channels run large is a trait of the encoder, so any prose shows it, and none of the user's is needed.
SAMPLE = [
    "The soup was cold, but the waiter was very kind and we will come back.",
    "A man is playing a guitar on the street.",
    "How do I change the address on my account?",
    "It's a slow, clumsy film that never finds anything new to say - what a waste!",
    'Shares fell 3.5% on Tuesday, after the company said that "sales in Europe" had been weak (see page 12).',
    "Two dogs run through the snow",
    "thanks, i love it :)",
    "Das Wetter ist heute schön. Je ne sais pas pourquoi.",
]


def write_onnx(run: Run, folder: Path, int8: bool = False) -> None:
    for member in range(len(run.manifest.members)):
        weights = run.weights(member)
        if member in run.manifest.students:  # Tercet computes from its arrays, which is faster than from its graph
            _write_student(run, member, weights, folder)
        if member not in run.manifest.encoders:  # only an encoder needs torch, so any other member travels as it is
            save_arrays(folder / member_file(member), weights)
            continue
        arithmetic = Int8(Graph(), _channel_sizes(run, member, weights, folder)) if int8 else Exact(Graph())
        member_graph(arithmetic, run.manifest, member, weights).save(folder / graph_file(member))
    write_guide(run.manifest, folder)

    write_text(folder / TOKENIZER, run.tokenizer_json)
    if run.novelty_statistics:
        usual = {name: usual_of(run, run.manifest.tasks[name]) for name in run.novelty_statistics}
        run.save_by_task(folder / NOVELTY, {name: shareable_statistics(own) for name, own in usual.items()})
    files = {path.name: sha256(path) for path in sorted(folder.iterdir())}
    manifest = shareable(run.manifest).model_copy(update={"backend": "onnx", "files": files})
    write_text(folder / MANIFEST, manifest.model_dump_json(indent=1))


def _write_student(run: Run, member: int, weights: Arrays, folder: Path) -> None:
    """Write a static student's graph, and check it, since loading the export back does not."""
    task = run.manifest.tasks[run.manifest.members[member].tasks[0]]
    tokenise = Tokenise(Tokenizer.from_str(run.tokenizer_json))
    inputs = Inputs.of(SAMPLE)
    tokenization = replace(task.tokenization, truncate="start")  # a student reads no windows
    pieces = WordCache(tokenise)(inputs, tokenization)
    student_graph(task, weights, pieces.marks).save(folder / graph_file(member))
    batch = pack(tokenise(inputs, tokenization), np.arange(len(inputs)))
    (found,) = open_session(folder / graph_file(member)).run([vectors_name(0)], feed(batch))
    _, wanted = Student(weights).read(pieces, with_vectors=True)
    assert wanted is not None
    if not np.allclose(found, wanted, atol=EXACT):
        raise TercetError(
            f"Nothing was written, because the graph of {task.name!r} differs from it. Please report this."
        )


def write_guide(manifest: Manifest, folder: Path) -> None:
    """Write what a caller with no Tercet needs to know of each task."""
    guide = {name: _guide(manifest, task) for name, task in manifest.tasks.items()}
    write_text(folder / GUIDE, json.dumps(guide, indent=1))


def _guide(manifest: Manifest, task: Task) -> dict[str, Any]:
    answering = manifest.encoders or manifest.students
    places = {index: m.tasks.index(task.name) for index, m in answering.items() if task.name in m.tasks}
    return {
        "kind": task.type.to_json() | task.type.hub_config(),
        "rule": task.rule and {"classes": task.rule.thresholds} | task.rule.model_dump(include={"weight", "threshold"}),
        "tree": next((vars(tree) for tree in manifest.trees if task.name in tree.tasks), None),
        "texts": len(task.text),
        "cleanup": RULES[task.cleanup],
        "prompts": [task.tokenization.prompt(place) for place in range(len(task.text))],
        "max_length": task.tokenization.max_length,
        "truncate": task.truncate,
        "fields": task.fields,
        "cross": task.tokenization.cross,
        "token_types": task.token_types and task.tokenization.cross and task.is_pair,
        "blend": task.blend,
        "graphs": [_graph_entry(member, place) for member, place in places.items()],
        "static": not manifest.encoders,
        "student": _student_entry(manifest, task),
    }


def _graph_entry(member: int, place: int) -> dict[str, Any]:
    return {"file": graph_file(member), "task": place, "outputs": outputs_name(place), "vectors": vectors_name(place)}


def _student_entry(manifest: Manifest, task: Task) -> dict[str, Any] | None:
    """In a cascade, the graph that answers first, and the limits within which its answer stands."""
    for place, member in manifest.students.items():
        if member.gate and task.name in member.tasks:
            limits = member.gate.model_dump(include={"least_margin", "most_novelty", "most_unfamiliar"})
            return _graph_entry(place, 0) | limits | {"shifts": task.under(None).type.shifts.tolist()}
    return None


def _channel_sizes(run: Run, member: int, weights: Arrays, folder: Path) -> dict[Place, np.ndarray]:
    tokenise = Tokenise(Tokenizer.from_str(run.tokenizer_json))
    tokens = tokenise(Inputs.of(SAMPLE, SAMPLE[::-1]), Tokenization(run.manifest.encoder.max_length))
    measuring = Measuring(Graph())
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path = Path(scratch, graph_file(member))
        member_graph(measuring, run.manifest, member, weights).save(path)
        arrays = open_session(path).run(list(measuring.places), feed(pack(tokens, np.arange(len(tokens)))))
    sizes: dict[Place, np.ndarray] = {}
    for place, array in zip(measuring.places.values(), arrays, strict=True):
        sizes[place] = np.maximum(sizes.get(place, 0), array)
    return sizes
