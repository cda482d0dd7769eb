"""A run's shallow members at work. Each serves one task, and holds its own weight, so a task's are added up."""

from typing import TYPE_CHECKING

import numpy as np

from tercet.data.inputs import Inputs
from tercet.data.tokens import Tokenise
from tercet.inference.members import Reading, Request, Runtime
from tercet.progress import Progress
from tercet.runs.manifest import SHALLOW
from tercet.runs.run import Run

if TYPE_CHECKING:  # only a run that has such a member pays for importing SciPy
    from tercet.shallow.model import ShallowModel


def shallow_models(run: Run, task: str) -> list["ShallowModel"]:
    """Load the shallow members of one of a run's tasks."""
    from tercet.shallow.model import from_arrays

    members = enumerate(run.manifest.members)
    return [from_arrays(run.weights(place)) for place, own in members if own.type == SHALLOW and task in own.tasks]


class ShallowMembers:
    budget = 1_000_000  # they cost next to nothing beside an encoder
    arithmetic = "fp32"

    def __init__(self, run: Run, tokenise: Tokenise, runtime: Runtime) -> None:
        self.models = {task: shallow_models(run, task) for task in run.manifest.tasks}

    def read(self, inputs: Inputs, request: Request, progress: Progress | None) -> Reading:
        from tercet.shallow.model import summed_outputs

        outputs = {task: summed_outputs(self.models[task], inputs) for task in request.outputs}
        return Reading(np.zeros(len(inputs), np.int64), np.zeros(len(inputs), bool), outputs)
