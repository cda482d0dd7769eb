"""How a table becomes a task's rows. Most tasks read a label column, and a search reads matching pairs."""

from tercet.data.readers.labels import LabelReader
from tercet.data.readers.search import SearchReader
from tercet.data.task_types import Retrieval, TaskType
from tercet.recipe.settings import TaskSettings


def reader_for(task_type: TaskType) -> LabelReader:
    """The reader of further tables for a task that has been trained."""
    return SearchReader() if isinstance(task_type, Retrieval) else LabelReader()


def training_reader(settings: TaskSettings) -> LabelReader:
    """The reader for a task whose type is not known yet, since its table decides it."""
    return SearchReader() if settings.retrieval else LabelReader()
