"""A run's shallow members at work. Each serves one task."""

import numpy as np

from tercet.data.inputs import Inputs
from tercet.data.tokens import Tokenise
from tercet.inference.members import Reading, Request, Runtime
from tercet.progress import Progress
from tercet.runs.manifest import SHALLOW
from tercet.runs.run import Run


class ShallowMembers:
    budget = 1_000_000  # they cost next to nothing beside an encoder
    arithmetic = "fp32"

    def __init__(self, run: Run, tokenise: Tokenise, runtime: Runtime) -> None:
        from tercet.shallow.model import ShallowModel  # only a run that has one pays for importing SciPy

        self.models = {
            member.tasks[0]: ShallowModel.from_arrays(run.weights(place))
            for place, member in enumerate(run.manifest.members)
            if member.type == SHALLOW
        }

    def read(self, inputs: Inputs, request: Request, progress: Progress | None) -> Reading:
        outputs = {task: self.models[task].outputs(inputs) for task in request.outputs}
        return Reading(np.zeros(len(inputs), np.int64), np.zeros(len(inputs), bool), outputs)
