"""The layout of `--help`. Typer has panels only with rich's renderer, which is slow to import."""

from itertools import groupby
from typing import Any

from typer.core import TyperCommand, TyperGroup

from tercet.cli import options as o

# An option has the same panel in every command. The rest are the command's own, and come first.
PANELS = {
    "Columns": ("task", "text", "label", "group"),
    "Output": ("out", "format", "guard_formulas", "overwrite", "resume", "json", "verbose"),
    "Hardware": o.HARDWARE,
    "Reading, where the table is misread": o.LABEL_READING,
    "Limits": ("max_body_bytes", "max_rows", "max_characters", "max_queue"),
}
SHORT = 8  # so few options need no panels


class ByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands: Any = self.commands.values()
        for title, own in groupby(commands, lambda command: command.rich_help_panel):
            with formatter.section(title):
                formatter.write_dl([(f"{command.name:9}", command.help) for command in own])


class ByPanel(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        names = [own.metavar if own.required else f"[{own.metavar}]" for own in self._of_kind("argument")]
        return [*names, "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = {own.name: own.get_help_record(ctx) for own in self._of_kind("option") if not own.hidden}
        panels = PANELS.items() if len(options) > SHORT else ()
        shared = {title: [options.pop(name) for name in names if name in options] for title, names in panels}
        own = {"Arguments": [(own.metavar, own.help) for own in self._of_kind("argument")]}
        for title, records in (own | {"Options": list(options.values())} | shared).items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records, col_max=24)

    def _of_kind(self, kind: str) -> list[Any]:
        return [param for param in self.params if param.param_type_name == kind]
