# What `__init__.py` resolves lazily, for type checkers and editors.

from tercet.errors import TercetError as TercetError
from tercet.inference.batch_predictor import BatchPredictor as BatchPredictor
from tercet.inference.model import Model as Model
from tercet.inference.model import load as load
from tercet.recipe.recipe import Recipe as Recipe
from tercet.study.spec import Study as Study
from tercet.workflows.calibrate import calibrate as calibrate
from tercet.workflows.check import check as check
from tercet.workflows.compare import compare as compare
from tercet.workflows.distill import distill as distill
from tercet.workflows.example import example as example
from tercet.workflows.export import export as export
from tercet.workflows.match import match as match
from tercet.workflows.report import report as report
from tercet.workflows.suggest import suggest as suggest
from tercet.workflows.train import train as train

__version__: str
