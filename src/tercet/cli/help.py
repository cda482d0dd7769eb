"""The layout of `--help`. Typer has panels only with rich's renderer, which is slow to import."""

from itertools import groupby
from typing import Any

from typer.core import TyperCommand, TyperGroup

from tercet.cli import options as o
from tercet.errors import TercetError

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

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except Exception as error:  # the class of an unknown option's error is private to typer
            if (option := getattr(error, "option_name", None)) and any(own.name == "set" for own in self.params):
                _point_to_set(option)
            raise

    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = {own.name: own.get_help_record(ctx) for own in self._of_kind("option") if not own.hidden}
        panels = PANELS.items() if len(options) > SHORT else ()
        shared = {title: [options.pop(name) for name in names if name in options] for title, names in panels}
        own = {"Arguments": [(own.metavar, own.help or "") for own in self._of_kind("argument")]}
        for title, records in (own | {"Options": list(options.values())} | shared).items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records, col_max=24)

    def _of_kind(self, kind: str) -> list[Any]:
        return [param for param in self.params if param.param_type_name == kind]


def _point_to_set(option: str) -> None:
    from tercet.recipe.recipe import Recipe

    key = "learning_rate" if option == "--lr" else option.lstrip("-").replace("-", "_")
    if key in Recipe.model_fields:
        raise TercetError(f"There is no option {option}, but there is a recipe key. Write: --set {key}=VALUE") from None
