"""Adding rules to a finished run."""

from tercet.errors import TercetError
from tercet.metrics.rule import Rule
from tercet.runs.atomic import holding, write_text
from tercet.runs.card import model_card
from tercet.runs.output import is_untouched, output_text
from tercet.runs.run import MANIFEST, Run, open_run
from tercet.runs.workspace import CARD


def amend(run: Run, rules: dict[str, Rule], write: bool = True) -> None:
    """In memory, and in its folder. The manifest changes all at once, so the run is whole at every moment."""
    if run.folder and write:
        with holding(run.folder, "writing", "Wait until it ends, and calibrate again."):
            saved = open_run(run.folder)  # another process may have given other tasks rules
            if saved.manifest.files != run.manifest.files:
                raise TercetError(f"The run in {run.folder} has changed since it was opened. Load it again.")
            for name, rule in rules.items():
                saved.manifest.tasks[name] = saved.manifest.tasks[name].under(rule)
            write_text(run.folder / MANIFEST, saved.manifest.model_dump_json(indent=1))
            if is_untouched(run.folder / CARD):  # one that the user has edited is theirs
                output_text(run.folder / CARD, model_card(saved))
    for name, rule in rules.items():
        run.manifest.tasks[name] = run.manifest.tasks[name].under(rule)
