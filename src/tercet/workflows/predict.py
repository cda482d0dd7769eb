"""Write a table back with predictions, a chunk at a time."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any

from tercet.console import note, warn
from tercet.data.input_spec import InputSpec
from tercet.distributed import launched
from tercet.errors import TercetError
from tercet.inference.answers import table_answers
from tercet.inference.model import Model, as_model
from tercet.inference.novelty import require_novelty
from tercet.inference.options import PredictOptions
from tercet.inference.published_texts import published_spec
from tercet.inference.texts import STANDARD_OUTPUT, note_written, open_table, writing
from tercet.opened import one_command
from tercet.runs.output import has_column
from tercet.schema.columns import has_columns, resolve
from tercet.tables import Table, writer_for
from tercet.tables.column import Column, with_columns
from tercet.tables.write import Writer
from tercet.tables.write_sheet import check_fits
from tercet.wording import counted, quoted

UNGUARDED = "--no-guard-formulas writes cells as typed."


@one_command()
def predict_table(
    run: Model | str | Path,
    source: Any,
    out: Path = STANDARD_OUTPUT,
    *,
    text: Sequence[str] = (),
    task: str | None = None,
    top_k: int | None = None,
    min_confidence: float | None = None,
    answer_all: bool = False,
    novelty: bool = False,
    course: bool = False,
    json: bool = False,
    guard_formulas: bool = True,
    overwrite: bool = False,
    device: str | None = None,
    precision: str | None = None,
    **reading: Any,
) -> int:
    """Write `source` with its predictions to `out`, which may be the source itself, and give the number of rows.

    With `json`, they are written as one object, `{"rows": [...]}`.
    """
    model = as_model(run, device, precision)
    out_file = None if course or out == STANDARD_OUTPUT else out
    write = _write_object if json else writer_for(out_file, guard_formulas, guard_hint=UNGUARDED)
    if course and json:
        raise TercetError("The course's format and --json cannot both be printed. Give --out FILE.")
    options = PredictOptions(top_k, min_confidence, answer_all, novelty)
    if course and (top_k or min_confidence is not None or novelty):
        raise TercetError("The course's format has one value a row. Leave out --top-k, --min-confidence and --novelty.")
    if isinstance(source, str) and source == "-" and launched().count > 1:
        raise TercetError("Several ranks cannot share standard input. Save it as a file.")
    expect = [*text, *(spec for known in model.tasks.values() for spec in known.text)]
    first, chunks = open_table(source, reading, expect)

    specs = choose_texts(model, first, task, list(text))
    options.check([model.tasks[name] for name in specs])
    if novelty:
        require_novelty(model.run, specs)
    if course and any(options.follows_rule(model.tasks[name]) for name in specs):
        raise TercetError("The course's format needs every row answered, and the run has a rule. Give --answer-all.")
    model.warn_if_unproven(specs)
    job = _Job(model, specs, options)
    if course:
        write = _course_writer(model, specs, first)
    else:
        check_fits(out, first.total_rows, len(first.columns))
    earlier = _is_course if course else has_column("_prediction")
    output = writing(write, out, overwrite=overwrite, in_place=first.path, resembles=earlier)
    passes = len({(spec, model.tasks[name].tokenization) for name, spec in specs.items()})
    pacing = model.predictor.pacing("Predicting", first.total_rows * passes)
    with model.predictor.counting_truncated(), pacing, output as send:
        send(map(job.answer, chunks))
    note_written(job.rows, "row", out)
    job.report()
    return job.rows


def choose_texts(model: Model, table: Table, name: str | None, given: list[str]) -> dict[str, InputSpec]:
    """The tasks to predict, and each one's columns in this table."""
    tasks = model.chosen_tasks(name)
    if given:
        tasks = [task for task in tasks if task.input_spec.fits(given)] or tasks
    else:
        tasks = [task for task in tasks if has_columns(table, task.text)] or tasks
    notes: list[str] = []
    specs = {}
    faults = []
    for task in tasks:
        if task.published:
            specs[task.name] = published_spec(task, table, given, notes)
            continue
        try:
            spec, substitutions = task.input_spec.find_in(table, given)
            if substitutions and table.headers and task.label in spec.columns:
                raise TercetError(
                    f"{table.name} lacks the text column that the model was trained on, {quoted(task.text)}. Add it,"
                    " or give --text."
                )
            specs[task.name] = spec
            notes += substitutions
        except TercetError as fault:
            faults.append(fault)
    if not specs:
        raise faults[0]
    if name is None and (others := [other for other in model.tasks if other not in specs]):
        notes.append(f"Not predicted, because the table lacks their text columns: {', '.join(others)}.")
    for line in dict.fromkeys(notes):
        note(line)
    return specs


@dataclass
class _Job:
    model: Model
    specs: dict[str, InputSpec]  # of each task to predict
    options: PredictOptions
    rows: int = 0
    blank: Counter[str] = field(default_factory=Counter)
    unsure: Counter[str] = field(default_factory=Counter)
    renamed: dict[str, str] = field(default_factory=dict)

    def answer(self, chunk: Table) -> Table:
        """The chunk with every task's columns after its own."""
        self.rows += len(chunk)
        added: dict[str, Column] = {}
        for answers in table_answers(self.model.predictor, self.specs, chunk, self.options):
            self.blank[answers.task] += answers.blank
            self.unsure[answers.task] += answers.abstained
            names = self._free([f"{answers.task}_{end}" for end in answers.columns], [*chunk.columns, *added])
            added |= zip(names, answers.columns.values(), strict=True)
        return with_columns(chunk, added)

    def _free(self, wanted: list[str], taken: Sequence[str]) -> list[str]:
        """The names, all with one number after them if the table has any of them already."""
        used = {name.casefold() for name in taken}
        names = wanted
        copy = 1
        while any(name.casefold() in used for name in names):
            copy += 1
            names = [f"{name}_{copy}" for name in wanted]
            self.renamed[wanted[0]] = names[0]
        return names

    def report(self) -> None:
        for wanted, name in self.renamed.items():
            note(f"The table's earlier predictions are kept, so {wanted!r} is written as {name!r}.")
        for task in self.specs:
            if self.blank[task]:
                warn(f"{task}: no text, and so no prediction, in {counted(self.blank[task], 'row')}.")
            unsure = counted(self.unsure[task], "row")
            if self.options.follows_rule(self.model.tasks[task]):
                note(f"{task}: abstained on {unsure}, left for a person. --answer-all answers them too.")
            elif self.options.follows_tree(self.model.tasks[task]):
                or_unsure = "" if self.options.min_confidence is None else ", or the model is unsure"
                note(f"{task}: no answer in {unsure}, where the branch ends above this level{or_unsure}.")
            elif self.options.may_abstain(self.model.tasks[task]):
                note(f"{task}: {unsure} under {self.options.min_confidence:g}, left for a person.")


def _write_object(file: IO[bytes], chunks: Iterable[Table]) -> None:
    file.write(b'{"rows": ')
    writer_for(Path("rows.json"))(file, chunks)
    file.write(b"}\n")


def _is_course(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline(100).startswith(b"id \t Predicted_")


def _course_writer(model: Model, specs: dict[str, InputSpec], table: Table) -> Writer:
    """Writes the CS224N leaderboard's format. `specs` has each task's columns."""
    if len(specs) > 1:
        raise TercetError(f"The course's format holds one task. Give --task with one of: {', '.join(specs)}.")
    if not has_columns(table, ["id"]):
        raise TercetError(f"The course's format needs a column called id, and {table.name} has none. Add one.")
    ((task, spec),) = specs.items()
    pair = "Is_Paraphrase" if model.labels(task) else "Similiary"  # as the leaderboard spells it
    title = f"Predicted_{pair if spec.is_pair else 'Sentiment'}"
    return partial(_write_course, title=title, ids=resolve(table, "id"), place=len(table.columns))


def _write_course(file: IO[bytes], chunks: Iterable[Table], title: str, ids: str, place: int) -> None:
    file.write(f"id \t {title} \n".encode())
    for chunk in chunks:
        rows = zip(chunk.column(ids).to_pylist(), chunk.cells[place].to_pylist(), strict=True)
        file.write("".join(f"{name.strip()} , {value} \n" for name, value in rows).encode())
