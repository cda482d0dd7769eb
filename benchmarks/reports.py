"""The reports' rows beside their published figures, drawn from the results that are kept. Nothing is trained.

    python benchmarks/reports.py benchmarks/studies/*/ --against smart-15 token-types

`tercet compare` gives no interval for one seed, since it cannot tell what another seed would do. This draws each row's
first seed, with a 95% interval over the dev rows alone. A change is paired on the same rows. It is measured against a
row of the same study, encoder and epochs: from the same folder if that has one, and otherwise from another.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tercet.errors import TercetError
from tercet.metrics.intervals import Difference
from tercet.study.results import open_study

COLUMNS = ["Row", "Task", "Encoder", "Precision", "Best epoch", "Score", "Published"]
CHANGE_COLUMNS = ["Against", "Change", "Published change"]


@dataclass
class Row:
    """One variant's first seed, on one task."""

    folder: Path
    name: str
    against: str | None
    setup: tuple  # what two rows must share to be compared
    score: Difference  # from zero, so that scores and changes get the same kind of interval
    published: float | None
    cells: list[str]


def read_row(study, variant, task):
    run = variant.runs[0]
    trial = run.trial(task)
    scored = run.task(task)
    history = run.history(task)
    epochs = history.settings["epochs"]
    setup = study.name, task, trial.model, epochs, scored.metric, scored.dev_hash
    score = Difference(scored.scores[scored.metric], np.array(scored.shifts), scored.effective_rows, scored.flip)
    published = variant.tasks[task].published
    cells = [variant.name, task, trial.model, trial.precision, f"{history.best_epoch} of {epochs}"]
    cells.append(f"{score.value:.3f} ± {score.reach:.3f}")
    cells.append("" if published is None else f"{published:.3f}")
    return Row(study.folder, variant.name, variant.against, setup, score, published, cells)


def read_rows(folder):
    study = open_study(folder)
    rows = [read_row(study, variant, task) for variant in study.variants.values() for task in variant.tasks]
    if not rows:
        raise TercetError(f"{folder} has no finished run.")
    return rows


def change_cells(row, against, rows):
    others = [other for other in rows if other.name == against and other.setup == row.setup]
    if not others:
        return [f"{against} (not run)" if against else "", "", ""]
    other = max(others, key=lambda other: other.folder == row.folder)
    ours = row.score
    change = Difference(ours.value - other.score.value, ours.shifts - other.score.shifts, ours.rows, ours.flip)
    published = "" if None in (row.published, other.published) else f"{row.published - other.published:+.3f}"
    return [against, f"{change.value:+.3f} ± {change.reach:.3f}", published]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument(
        "--against",
        nargs=2,
        action="append",
        default=[],
        metavar=("ROW", "OTHER"),
        help="Measure a row against another than the study's own choice.",
    )
    job = parser.parse_args()
    try:
        rows = [row for folder in job.folders for row in read_rows(folder)]
    except TercetError as error:
        parser.error(str(error))
    finished = {row.name for row in rows}
    if not all(finished.issuperset(pair) for pair in job.against):
        parser.error(f"--against takes rows that have been run: {', '.join(sorted(finished))}.")

    against = dict(job.against)
    header = COLUMNS + CHANGE_COLUMNS
    lines = [header, ["---"] * len(header)]
    lines += [row.cells + change_cells(row, against.get(row.name, row.against), rows) for row in rows]
    for line in lines:
        print(f"| {' | '.join(line)} |")


if __name__ == "__main__":
    main()
