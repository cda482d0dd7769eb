"""Of a text that is read in windows, the passage that decided."""

import numpy as np

from tercet.data.inputs import Inputs
from tercet.inference.predictor import Predictor
from tercet.runs.manifest import Task

# The tokens that are read for all of a task's rows. So many take a small encoder a few seconds on a CPU.
TOKENS = 50_000
ADDED_TOKENS = 4  # room for the special tokens, so that a passage is read as one window
GAP = "…"


def worst_label(direction: np.ndarray, outputs: np.ndarray) -> int:
    """Of a row's wrong labels, each of which has a passage of its own, the one to show that of.

    Args:
        direction: For each label, 1 if it was wrongly given, -1 if it was missed, and otherwise 0.
        outputs: The row's logits.

    Returns:
        The surest label that was wrongly given or, if labels were only missed, the one that came nearest.
    """
    wrong = direction > 0 if (direction > 0).any() else direction < 0
    return int(np.where(wrong, outputs, -np.inf).argmax())


def deciding_passages(predictor: Predictor, task: Task, inputs: Inputs, directions: list[np.ndarray]) -> list[str]:
    """Find the passage of each text that pushes hardest towards its mistake.

    Args:
        predictor: The model's.
        task: A task that reads windows.
        inputs: Those of its mistakes, the worst first.
        directions: For each, the weight of each output in its mistake.

    Returns:
        A passage for each of the first texts, as many as `TOKENS` allows, with a mark wherever the text goes on.
    """
    window = task.tokenization.max_length
    size = max(2, window - ADDED_TOKENS)
    passages: list[str] = []
    left = TOKENS
    for row, (text, direction) in enumerate(zip(inputs.text.to_pylist(), directions, strict=True)):
        windows = predictor.tokenise.windows([text], size, size // 4)
        left -= len(windows) * window
        if passages and left < 0:
            break
        candidates = windows.passages([text])
        features = None if inputs.features is None else inputs.features[np.full(len(candidates), row)]
        best = int((predictor.outputs(task.name, Inputs.of(candidates).with_features(features)) @ direction).argmax())
        before = f"{GAP} " if windows.starts[best] else ""
        after = f" {GAP}" if windows.ends[best] < len(text) else ""
        passages.append(before + candidates[best] + after)
    return passages
