"""Exporting a run: write it, load it back, compare it with the run, and only then put it in place."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tercet import console
from tercet.data.rows import Rows
from tercet.errors import TercetError, require, suggest
from tercet.evaluation.labelled import read_labelled
from tercet.evaluation.scored import in_scope
from tercet.exports import hub_files, sentence_folder, target, transformers_folder
from tercet.exports.agreement import Agreement, Export, Outputs, compare, example_rows, mismatch
from tercet.exports.card import write_card
from tercet.exports.mlflow_folder import add_mlflow_files
from tercet.exports.novelty import with_shareable_novelty
from tercet.exports.onnx_encoder import exportable
from tercet.exports.rules import prove_again, rule_notes
from tercet.inference.model import Model, as_model
from tercet.inference.predictor import Predictor
from tercet.inference.ranking import embedder
from tercet.model.quiet import quiet_transformers
from tercet.neighbours.ranker import Embed
from tercet.opened import one_command
from tercet.runs.manifest import Task
from tercet.runs.run import Run, only_task
from tercet.runs.sharing import shareable
from tercet.runs.sources import SourceMissing, reread

LIBRARIES: dict[str, Any] = {"transformers": transformers_folder, "sentence-transformers": sentence_folder}
NEEDS = {
    "onnx": ["onnx", "onnxruntime"],
    "mlflow": ["mlflow", "pandas", "onnx", "onnxruntime"],
    "transformers": ["transformers"],
    "sentence-transformers": ["sentence_transformers"],
}
# The most rows of each task that an export is checked on. More make the check surer and slower.
MOST_ROWS = 2000


@one_command()
def export(
    run: Model | str | Path,
    to: str = "onnx",
    out: str | Path | None = None,
    *,
    int8: bool = False,
    task: str | None = None,
    data: Any = None,
    overwrite: bool = False,
    device: str | None = None,
) -> Export:
    """Write a run in another format, and check that the export answers as the run does.

    Args:
        run: A model, or a run's folder.
        to: `onnx`, `mlflow`, `transformers` or `sentence-transformers`.
        out: The folder to write. By default it lies beside the run.
        int8: Whether to quantise the graphs of an ONNX or MLflow export.
        task: The task to export, where the format holds only one.
        data: A labelled table, or a list of files, to check on in place of the run's dev rows.
        overwrite: Whether it may replace an earlier export.
        device: Where the run computes, as for `tercet.load`.

    Returns:
        The export's folder, and for each task how closely it agrees with the run.

    Raises:
        TercetError: If the format cannot hold the run, or the export disagrees with it. Nothing is written then.
    """
    if to not in NEEDS:
        raise TercetError(f"Cannot export to {to!r}. {suggest(to, NEEDS)}")
    if int8 and to in LIBRARIES:
        raise TercetError("--int8 quantises ONNX graphs. Give it with --to onnx or --to mlflow.")
    require(to, *NEEDS[to], "torch")
    model = as_model(run, device)
    whole = model.run
    if whole.manifest.is_export:
        raise TercetError(f"{whole.folder} is already an export. Give the run that it came from.")
    if to in LIBRARIES and any(known.published for known in model.tasks.values()):
        raise TercetError(f"A published model is already in the format of {to}. Export it with --to onnx.")
    if to in LIBRARIES and whole.manifest.students:
        raise TercetError(f"{to} has no class for a static student. Export it with --to onnx, or export its teacher.")
    if int8 and not whole.manifest.encoders:
        raise TercetError("--int8 quantises an encoder, and a static student has none. Leave it out.")
    chosen = only_task(whole, model.task(task).name) if task is not None or to in LIBRARIES else whole
    lost: list[str] = []
    if to == "sentence-transformers":
        chosen, lost = sentence_folder.vectors_only(chosen)
    if to in LIBRARIES:
        chosen, unblended = hub_files.encoder_alone(chosen)
        lost += unblended
        LIBRARIES[to].refuse_inexact(chosen)
    elif chosen.manifest.encoders:
        exportable(chosen.manifest.encoder)
    source = whole.folder if isinstance(run, Model) else whole.folder or Path(Path(run).resolve().name)
    suffix = f"{to}-int8" if int8 else to
    folder = Path(out).expanduser() if out else _beside(source, suffix)
    target.refuse_if_taken(folder, overwrite)
    rows = _rows_to_check(whole, list(chosen.manifest.tasks.values()), data)

    with target.staged(folder, overwrite) as scratch:
        console.note("Writing the export, and comparing it with the run.")
        original = Model(chosen, model.device).predictor
        renewed: list[str] = []
        if to in LIBRARIES:
            exported, notes = _library(to, chosen, scratch)
        else:
            shared, renewed = with_shareable_novelty(original, rows)
            exported, notes = _onnx(shared, scratch, int8)
        if renewed:
            notes.append(
                "The run's statistics for novelty are of an earlier kind, which would confirm its training texts."
                " The export has new ones, so its novelty differs from the run's."
            )
        notes += lost
        result = Export(folder, to, int8, {}, notes)
        for name, known in chosen.manifest.tasks.items():
            outputs = partial(original.outputs, name)
            embedders = partial(_embedders, original, to, scratch, known)
            found = compare(known, rows[name], outputs, exported[name], embedders)
            result.tasks[name] = found
            fields_were_cut = known.fields > 1 and mismatch(known, found, int8)
            if to in LIBRARIES and (known.truncate in ("ends", "none") or fields_were_cut):
                notes.append(_start_alone_note(known, found, to))
                # That difference is reported. In all else the export must be exact.
                outputs = partial(Model(start_alone(chosen), model.device).predictor.outputs, name)
                found = compare(known, rows[name], outputs, exported[name], embedders)
            if problem := mismatch(known, found, int8):
                remedy = "Export it without --int8." if int8 else "Try another --to, and please report this."
                raise TercetError(f"Nothing was written, because the export fails on {name!r}: {problem}. {remedy}")
        notes += rule_notes(chosen.manifest.tasks.values(), to)
        if int8:
            notes += prove_again(whole, as_model(scratch), list(chosen.manifest.tasks), "in int8")
        elif moved := [name for name in renewed if _weighs_novelty(whole.manifest.tasks[name])]:
            notes += prove_again(whole, as_model(scratch), moved, "with the new novelty")
        if whole.manifest.refit and data is None:
            notes.append(
                "The run was refitted on its dev rows, so both scores are too high; the change is what counts."
            )
        if to == "mlflow":
            add_mlflow_files(scratch)
            notes.insert(0, "Load it with mlflow.pyfunc.load_model or spark_udf. It is also an ONNX export.")
        write_card(chosen, result, scratch)
        target.write_record(scratch, result.record())
    return result


def _weighs_novelty(task: Task) -> bool:
    return bool(task.rule and task.rule.weight)


def _embedders(original: Predictor, to: str, folder: Path, task: Task) -> tuple[Embed, Embed]:
    """What gives the run's vectors, and what gives the export's."""
    if to not in LIBRARIES:
        return embedder(original, task), embedder(as_model(folder).predictor, task)
    with quiet_transformers():
        return embedder(original, task), sentence_folder.embedder(folder)


def start_alone(run: Run) -> Run:
    """The run as a library will cut its texts."""
    plain = {"truncate": "start", "fields": 1}
    tasks = {name: task.model_copy(update=plain) for name, task in run.manifest.tasks.items()}
    return replace(run, manifest=run.manifest.model_copy(update={"tasks": tasks}))


def _start_alone_note(task: Task, found: Agreement, library: str) -> str:
    """Warn that the library cannot read a long text as the run does, and give the note that the export keeps of it."""
    part = "a share of each field" if task.fields > 1 else "the start and the end"
    reads = f"Of a text over {task.max_length} tokens, the run reads {part}"
    if task.tokenization.windowed:
        reads = f"The run reads a text of over {task.tokenization.max_length} tokens whole, in windows"
    remedy = "export to ONNX" if task.fields > 1 else "export to ONNX, or train with --set truncate=start"
    console.warn(f"{reads}, and {library} reads the start alone. For the same answers, {remedy}.")
    if found.same is None:
        effect = f"its scores differ from the run's by {found.mean_difference:.2g} standard deviations on average"
    else:
        effect = f"it gives the run's answer on {found.same:.1%} of the rows compared"
    return f"The export reads only the start of a long text, so {effect}."


def _beside(run: Path | None, ending: str) -> Path:
    if run is None:
        raise TercetError("The model is only in memory, so say where its export goes, with out=FOLDER.")
    run = run if run.name not in ("", "..") else run.resolve()
    return run.with_name(f"{run.name}-{ending}")


def _onnx(run: Run, folder: Path, int8: bool) -> tuple[dict[str, Outputs], list[str]]:
    from tercet.exports.onnx_folder import write_onnx

    write_onnx(run, folder, int8)
    predictor = as_model(folder).predictor
    usage = "Use it as you would the run, with evaluate, predict, embed, serve or tercet.load."
    return {name: partial(predictor.outputs, name) for name in run.manifest.tasks}, [usage]


def _library(to: str, run: Run, folder: Path) -> tuple[dict[str, Outputs], list[str]]:
    run = replace(run, manifest=shareable(run.manifest).model_copy(update={"files": run.manifest.files}))
    with quiet_transformers():
        notes = LIBRARIES[to].write(run, folder)
        return dict.fromkeys(run.manifest.tasks, LIBRARIES[to].load_back(run, folder)), notes


def _rows_to_check(run: Run, tasks: Sequence[Task], data: Any) -> dict[str, Rows]:
    if data is None:
        sources = []
    elif isinstance(data, list | tuple) and all(isinstance(item, str | Path) for item in data):
        sources = list(data)
    else:
        sources = [data]
    given: dict[str, Rows] = {}
    for source in sources:
        new = {t.name: in_scope(t, rows) for t, rows in read_labelled(tasks, source, {}, {}) if t.name not in given}
        if not new:
            raise TercetError(f"No task would be checked on {source}. Give one table a task, with its columns.")
        given |= new
    return {t.name: given[t.name].sampled(MOST_ROWS) if t.name in given else _dev_rows(run, t) for t in tasks}


def _dev_rows(run: Run, task: Task) -> Rows:
    if not task.dev_rows:
        console.note(f"{task.name!r} has no dev rows, so it is checked on example texts. --data FILE also scores it.")
        return example_rows(task)
    try:
        return reread(run, task.name, "dev").sampled(MOST_ROWS)
    except SourceMissing as missing:
        columns = ", ".join(map(repr, dict.fromkeys([*task.text, *task.input_spec.feature_columns, task.label])))
        raise TercetError(
            f"An export is checked on the run's dev rows. {missing.problem}"
            f" Give any labelled table with the columns {columns}, with --data FILE."
        ) from None
