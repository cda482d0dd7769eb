"""What an export's check found, as a record and as a table."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table

from tercet import console
from tercet.exports.agreement import Agreement


@dataclass
class Export:
    folder: Path
    to: str
    int8: bool
    tasks: dict[str, Agreement]
    notes: list[str]

    def record(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "folder"}

    def show(self) -> None:
        table = Table("", box=box.SIMPLE_HEAD, pad_edge=False)
        columns = [_cells(found) for found in self.tasks.values()]
        for name in self.tasks:
            table.add_column(console.printable(name), justify="right")
        for heading in columns[0]:
            if any(column[heading] for column in columns):
                table.add_row(heading, *(column[heading] for column in columns))
        console.out.print(table)
        megabytes = sum(path.stat().st_size for path in self.folder.rglob("*")) / 1e6
        for line in [f"Wrote {self.folder} ({megabytes:,.0f} MB).", *self.notes]:
            console.out.print(console.printable(line))


def _cells(found: Agreement) -> dict[str, str]:
    return {
        "rows compared": f"{found.rows:,}",
        "same answer": "" if found.same is None else f"{found.same:.1%}",
        "mean difference": f"{found.mean_difference:.2g}",
        "largest difference": f"{found.largest_difference:.2g}",
        "metric": found.metric,
        "run": f"{found.run_score:.4f}",
        "export": f"{found.export_score:.4f}",
        "change": f"{round(found.export_score - found.run_score, 4) + 0.0:+.4f}",
        "run, rows a second": f"{found.run_rows_per_second:,.0f}",
        "export, rows a second": f"{found.export_rows_per_second:,.0f}",
    }
