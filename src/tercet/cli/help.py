"""The layout of `--help`. Typer has panels only with rich's renderer, which is slow to import."""

from itertools import groupby
from typing import Any

from typer.core import TyperCommand, TyperGroup

from tercet.cli import options as o
from tercet.errors import TercetError

# An option has the same panel in every command. The rest are the command's own, and come first.
PANELS = {
    "Columns": ("task", "text", "label", "group", "time", "row_weight"),
    "Output": ("out", "format", "guard_formulas", "overwrite", "resume", "json", "verbose"),
    "Hardware": o.HARDWARE,
    "Reading, where the table is misread": o.LABEL_READING,
    "Limits": ("max_body_bytes", "max_rows", "max_characters", "max_queue"),
}
SHORT = 8  # a command with no more options than this lists them without panels


class ByJob(TyperGroup):
    """Lists the commands under the titles of their jobs."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands: Any = self.commands.values()
        for title, own in groupby(commands, lambda command: command.rich_help_panel):
            with formatter.section(title):
                formatter.write_dl([(f"{command.name:9}", command.help) for command in own])


class ByPanel(TyperCommand):
    """Lists a command's options in panels."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        names = [param.metavar if param.required else f"[{param.metavar}]" for param in self._params("argument")]
        return [*names, "[OPTIONS]"]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except Exception as error:  # the class of an unknown option's error is private to typer
            option = getattr(error, "option_name", None)
            if option and any(param.name == "set" for param in self.params):
                _point_to_set(option)
            raise

    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = {param.name: param.get_help_record(ctx) for param in self._params("option") if not param.hidden}
        panels = {}
        if len(options) > SHORT:
            for title, names in PANELS.items():
                panels[title] = [options.pop(name) for name in names if name in options]
        arguments = [(param.metavar, param.help or "") for param in self._params("argument")]
        sections = {"Arguments": arguments, "Options": list(options.values()), **panels}
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records, col_max=24)

    def _params(self, param_type: str) -> list[Any]:
        return [param for param in self.params if param.param_type_name == param_type]


def _point_to_set(option: str) -> None:
    """If an unknown option is a recipe key, raise an error that says how to set it."""
    from tercet.recipe.recipe import Recipe

    key = "learning_rate" if option == "--lr" else option.lstrip("-").replace("-", "_")
    if key in Recipe.model_fields:
        raise TercetError(f"There is no option {option}, but there is a recipe key. Write: --set {key}=VALUE") from None
