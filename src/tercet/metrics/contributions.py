"""What the text and each feature contribute to a blend: how much the score falls when it is shuffled among the rows."""

from collections.abc import Callable

import numpy as np

from tercet.data.inputs import Inputs, sample
from tercet.data.task import TaskData
from tercet.metrics.scores import lower_is_better, main_metric, metric

# The most rows that are scored, over all the shuffles of one column. More give a steadier figure, and take longer.
SHUFFLED_ROWS = 2000


def contributions(task: TaskData, outputs: np.ndarray, shallow: Callable[[Inputs], np.ndarray]) -> dict[str, float]:
    """Measure each column's permutation importance on the dev rows.

    A blend is a function of the text plus a function of the features, so no text has to be read again.

    Args:
        task: The task.
        outputs: The blend's outputs on its dev rows.
        shallow: What gives the outputs of the blend's shallow models.

    Returns:
        How much worse the main metric gets, for the text and for each feature. It is empty if there are no features.
    """
    spec = task.input_spec
    if not spec.features:
        return {}
    chosen = sample(len(task.dev), SHUFFLED_ROWS)
    rows = np.tile(chosen, SHUFFLED_ROWS // len(chosen))
    others = np.random.default_rng(0).permutation(rows)
    values = task.dev.inputs.features
    assert values is not None
    blanks = spec.blanks(len(rows))
    of_features = shallow(blanks.with_features(values[rows]))
    name = main_metric(task.type, task.train.targets, task.settings.metric)
    task_type = task.type.with_thresholds(outputs, task.dev.targets, name)
    whole = metric(task_type, name, outputs[rows], task.dev.targets[rows])

    def fall(shuffled: np.ndarray) -> float:
        left = metric(task_type, name, shuffled, task.dev.targets[rows])
        return left - whole if lower_is_better(name) else whole - left

    with_other_text = outputs[others] - shallow(blanks.with_features(values[others])) + of_features
    found = {" / ".join(spec.texts): fall(with_other_text)}
    for place, feature in enumerate(spec.features):
        mixed = values[rows]
        mixed[:, place] = values[others, place]
        key = str(feature) if feature.column in found else feature.column  # the text may be a category too
        found[key] = fall(outputs[rows] - of_features + shallow(blanks.with_features(mixed)))
    return found
