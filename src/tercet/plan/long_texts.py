"""How a task's long texts are read, where the user left that open. It never imports torch, so `check` can ask too."""

from dataclasses import replace

from tercet.data.task import TaskData
from tercet.data.tokens import CHARACTERS_PER_TOKEN
from tercet.plan.start import SAMPLE, Start
from tercet.runs.callbacks import Callback

# The shares of the texts that are too long for the encoder, from which a run does more about them.
ENDS_SHARE = 0.02  # it keeps their ends too. Other libraries keep the start alone, so that stays where few are long
WORDS_SHARE = 0.1  # it tries a model of all their words beside the encoder
WINDOWS_SHARE = 0.4  # it reads them whole. Less would cut more texts into windows that the encoder could read at once


def with_reading(task: TaskData, start: Start, callback: Callback) -> TaskData:
    """Decide a task's length limit, and what becomes of the texts that pass it.

    Args:
        task: The task, with the settings that the user gave.
        start: Where training starts. A head that has already learnt keeps its way of reading.
        callback: It hears if the texts are to be read whole.

    Returns:
        The task with `max_length` and `truncate`, and with `words` if they are to make up for what is cut.
    """
    asked = task.settings
    task = start.adapt(task, callback)
    settings = task.settings
    if settings.truncate:
        return task
    share = 0.0 if task.is_pair else _share_too_long(task, start)
    if task.name in start.earlier or share < ENDS_SHARE:
        truncate = "start"
    elif share >= WINDOWS_SHARE and asked.max_length is None and len(task.labelled):
        truncate = "none"  # without labels, nothing would teach it which of a text's windows matter
        callback.note(
            f"{task.name}: many texts are longer than {settings.max_length} tokens, so they are read whole, in windows."
            " To read only their start and end, --set truncate=ends."
        )
    else:
        truncate = "ends"  # a long text often ends on its verdict
    words = True if settings.words is None and share >= WORDS_SHARE else settings.words
    return replace(task, settings=settings.model_copy(update={"truncate": truncate, "words": words}))


def _share_too_long(task: TaskData, start: Start) -> float:
    limit = task.settings.max_length or 0
    texts = task.all_inputs.sampled(SAMPLE).text.to_pylist()
    encodings = start.checkpoint.tokenizer().encode_batch_fast([text[: limit * CHARACTERS_PER_TOKEN] for text in texts])
    return sum(len(encoding) > limit for encoding in encodings) / len(texts)
