"""A study's results as tables, for the terminal and as Markdown."""

import json
import re
from dataclasses import dataclass

from rich import box
from rich.cells import cell_len
from rich.table import Table

from tercet.console import out, printable
from tercet.progress import clock
from tercet.study.results import OVERALL, Outcome, StudyResult, VariantResult
from tercet.wording import counted

WORDS = ("variant", "against", "verdict")  # columns that are set to the left


@dataclass
class Grid:
    title: str
    rows: list[dict[str, str]]

    def columns(self) -> list[str]:
        """Those that are not empty."""
        return [column for column in self.rows[0] if any(row[column] for row in self.rows)]


class Comparison(StudyResult):
    """What `tercet.compare` returns: the fields of `StudyResult`, and ways to show them."""

    def show(self) -> None:
        """Print a table for each task, and one of the runs' costs, on standard output."""
        out.print(printable("\n".join(self._opening())))
        for grid in self._grids():
            columns = grid.columns()
            # Wider than the terminal if need be: a cut figure is worse than a wrapped line.
            table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))
            for column in columns:
                width = max(cell_len(printable(text)) for text in [column, *(row[column] for row in grid.rows)])
                table.add_column(column, justify="left" if column in WORDS else "right", min_width=width, no_wrap=True)
            for row in grid.rows:
                table.add_row(*(printable(row[column]) for column in columns))
            out.print(f"\n{printable(grid.title)}", style="bold")
            out.print(table, crop=False)
        out.print(printable("\n" + "\n".join(self._closing())))

    def markdown(self) -> str:
        """Write out the tables that `show` prints.

        Returns:
            A Markdown document.
        """
        blocks = [f"# {_escaped(self.name)}", *map(_escaped, self._opening())]
        for grid in self._grids():
            columns = grid.columns()
            rule = ["---" if column in WORDS else "--:" for column in columns]
            lines = [columns, rule, *([_escaped(row[column]) for column in columns] for row in grid.rows)]
            blocks += [f"## {_escaped(grid.title)}", "\n".join(f"| {' | '.join(line)} |" for line in lines)]
        return "\n\n".join([*blocks, *map(_escaped, self._closing())]) + "\n"

    def _opening(self) -> list[str]:
        seeds = counted(len(self.seeds), "seed")
        lines = [self.description, "; ".join([*self.setups, seeds]) + "."]
        if self.overrides:
            lines.append("Set for all: " + ", ".join(f"{k} = {json.dumps(v)}" for k, v in self.overrides.items()))
        return [line for line in lines if line]

    def _grids(self) -> list[Grid]:
        variants = self.variants.values()
        grids = []
        for task in dict.fromkeys(name for variant in variants for name in variant.tasks):
            found = [(variant, variant.tasks[task]) for variant in variants if task in variant.tasks]
            metrics = " or ".join(dict.fromkeys(outcome.metric for _, outcome in found))
            rows = " or ".join(dict.fromkeys(f"{outcome.rows:,}" for _, outcome in found))
            grids.append(Grid(f"{task}: {metrics} on {rows} dev rows", [self._row(*pair) for pair in found]))
        if overall := [self._row(variant, variant.overall) for variant in variants if variant.overall]:
            grids.append(Grid(f"{OVERALL}: the plain mean of each variant's tasks", overall))
        return [*grids, Grid("runs", [_cost(variant) for variant in variants])]

    def _row(self, variant: VariantResult, outcome: Outcome) -> dict[str, str]:
        verdict = outcome.verdict or ""
        if not verdict and variant.name == self.baseline:
            verdict = "baseline"
        # The column `against` is shown only if some variant is measured against another than the baseline.
        several_baselines = any(other.against not in (None, self.baseline) for other in self.variants.values())
        against = variant.against if several_baselines and outcome.verdict else None
        return {
            "variant": variant.name,
            "mean": _figure(outcome.mean),
            "sd": _figure(outcome.spread),
            "published": _figure(outcome.published),
            "train": _figure(outcome.train),
            "epoch": _figure(outcome.best_epoch, ".3g"),
            "against": against or "",
            "diff": _figure(outcome.difference, "+z.3f"),
            "95% interval": "{:+z.3f} to {:+z.3f}".format(*outcome.interval) if outcome.interval else "",
            "verdict": f"{verdict} ({outcome.note})" if outcome.note else verdict,
        }

    def _closing(self) -> list[str]:
        lines = ["sd is the standard deviation over seeds, and epoch is the mean of their best epochs."]
        if self.comparisons:
            lines[0] += " Each interval covers seeds and dev rows."
        if self.comparisons > 1:
            lines.append(
                f"The verdicts are corrected for {self.comparisons} comparisons,"
                " so they are stricter than the intervals."
            )
        if len(self.seeds) == 1:
            lines.append("One seed cannot tell a difference from luck. Add --seeds 3.")
        warned: dict[str, list[str]] = {}
        for name, variant in self.variants.items():
            for warning in variant.warnings:
                warned.setdefault(warning, []).append(name)
        lines += [f"Warning, in {', '.join(names)}: {warning}" for warning, names in warned.items()]
        for name, variant in self.variants.items():
            lines += [f"Failed: {name}, seed {seed}: {message}" for seed, message in variant.failures.items()]
        return lines


def _cost(variant: VariantResult) -> dict[str, str]:
    return {
        "variant": variant.name,
        "finished": str(len(variant.runs)),
        "failed": str(len(variant.failures) or ""),
        "to do": str(variant.pending or ""),
        "time a run": "" if variant.seconds is None else clock(variant.seconds),
        "rows/s": _figure(variant.rows_per_second, ",.0f"),
    }


def _figure(value: float | None, form: str = "z.3f") -> str:
    return "" if value is None else format(value, form)


def _escaped(text: str) -> str:
    """Names and messages stay text in Markdown."""
    return re.sub(r"[\\`*\[\]<>|&~#]|\b_|_\b", r"\\\g<0>", printable(" ".join(text.split())))
