"""Keeping a server's rules in step with its run's folder, which `calibrate` may amend at any time."""

from tercet.console import note, warn
from tercet.errors import TercetError
from tercet.inference.model import Model
from tercet.runs.run import MANIFEST, open_run


class RuleWatcher:
    """Looks at the run's manifest before each request, which costs one `stat`."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._manifest = model.run.folder and model.run.folder / MANIFEST
        self._seen: tuple[int, int] | None = None  # so that the first request reads what came after loading

    def refresh(self) -> None:
        """Take over the rules that the folder now has. If it holds another model, say that this one is still served."""
        folder = self.model.run.folder
        if folder is None or self._manifest is None:
            return
        try:
            status = self._manifest.stat()
            if self._seen == (status.st_ino, status.st_mtime_ns):
                return
            self._seen = (status.st_ino, status.st_mtime_ns)
            saved = open_run(folder).manifest
        except (OSError, TercetError):  # the model is in memory, and needs no folder
            return
        if saved.files != self.model.run.manifest.files:
            warn(f"{folder} now holds another model. The server still answers with the earlier one: restart it.")
            return
        for name, task in self.model.tasks.items():
            rule = saved.tasks[name].rule
            if rule and rule != task.rule:
                # A new task, so that a request on its way ends under the rule that it began with.
                self.model.tasks[name] = task.under(rule)
                note(f"{name}: the run was calibrated, so the server now answers by its rule for {rule.goal}.")
