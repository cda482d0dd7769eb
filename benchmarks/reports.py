"""The reports' rows beside their published figures, drawn from the results that are kept. Nothing is trained.

    python benchmarks/reports.py benchmarks/studies/*/ --against smart-15 token-types

`tercet compare` gives no interval for one seed, since it cannot tell what another seed would do. This draws each row's
first seed, with a 95% interval over the dev rows alone. A change is paired on the same rows.
A study's rows may lie in several folders, such as one for each precision. If two have a row, the first counts.
"""

import argparse
from pathlib import Path

import numpy as np

from tercet.metrics.intervals import Difference
from tercet.study.results import open_study

COLUMNS = ["Row", "Task", "Precision", "Best epoch", "Score", "Published", "Against", "Change", "Published change"]


def finished_rows(folders):
    """For each study, its variants that have a run."""
    studies = {}
    for folder in folders:
        study = open_study(folder)
        variants = studies.setdefault(study.name, {})
        for name, variant in study.variants.items():
            if variant.runs:
                variants.setdefault(name, variant)
    return studies


def measured(variant, task):
    """A score, as its distance from nothing, so that scores and changes get the same kind of interval."""
    scored = variant.runs[0].task(task)
    return Difference(scored.scores[scored.metric], np.array(scored.shifts), scored.effective_rows, scored.flip)


def change_cells(variant, other, task):
    if variant.runs[0].task(task).dev_hash != other.runs[0].task(task).dev_hash:
        raise SystemExit(f"{variant.name} and {other.name} were scored on different dev rows.")
    ours = measured(variant, task)
    theirs = measured(other, task)
    change = Difference(ours.value - theirs.value, ours.shifts - theirs.shifts, ours.rows, ours.flip)
    published = [each.tasks[task].published for each in (variant, other)]
    published_change = "" if None in published else f"{published[0] - published[1]:+.3f}"
    return [other.name, f"{change.value:+.3f} ± {change.reach:.3f}", published_change]


def row_cells(variant, other, task):
    run = variant.runs[0]
    score = measured(variant, task)
    published = variant.tasks[task].published
    cells = [variant.name, task, run.trial(task).precision, str(run.history(task).best_epoch)]
    cells.append(f"{score.value:.3f} ± {score.reach:.3f}")
    cells.append("" if published is None else f"{published:.3f}")
    if other is None or task not in other.tasks:
        return [*cells, "", "", ""]
    return cells + change_cells(variant, other, task)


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
    against = dict(job.against)
    for name, variants in finished_rows(job.folders).items():
        lines = [COLUMNS, ["---"] * len(COLUMNS)]
        for variant in variants.values():
            other = variants.get(against.get(variant.name, variant.against))
            lines += [row_cells(variant, other, task) for task in variant.tasks]
        print(f"\n## {name}\n")
        for line in lines:
            print(f"| {' | '.join(line)} |")


if __name__ == "__main__":
    main()
