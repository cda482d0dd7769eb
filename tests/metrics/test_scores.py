import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics

from tercet.data.task_types import Multiclass, Multilabel, Regression
from tercet.errors import TercetError
from tercet.metrics.scores import lower_is_better, main_metric, metric, per_class, score


@pytest.mark.parametrize("size", [2, 5])
def test_class_metrics_match_sklearn(size):
    random = np.random.default_rng(size)
    task_type, targets = Multiclass(list("abcde")[:size]), random.integers(size, size=200)
    outputs = (np.eye(size)[targets] + random.normal(size=(200, size))).round(0 if size == 2 else 5).astype(np.float32)
    guesses, probs = outputs.argmax(1), special.softmax(outputs.astype(float), axis=1)
    ranking = outputs[:, 1] - outputs[:, 0] if size == 2 else probs
    assert score(task_type, outputs, targets) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(targets, guesses),
            "macro_f1": metrics.f1_score(targets, guesses, average="macro"),
            "mcc": metrics.matthews_corrcoef(targets, guesses),
            "auc": metrics.roc_auc_score(targets, ranking, multi_class="ovr"),
        }
        | ({"average_precision": metrics.average_precision_score(targets, ranking)} if size == 2 else {})
    )
    found = [list(row.values()) for row in per_class(task_type, outputs, targets).values()]
    assert pytest.approx(np.array(metrics.precision_recall_fscore_support(targets, guesses))) == np.array(found).T


def test_label_metrics_match_sklearn():
    random = np.random.default_rng(0)
    targets = (random.random((200, 4)) < 0.3).astype(np.float32)
    outputs = (2 * targets - 1 + random.normal(size=(200, 4))).astype(np.float32)
    assert score(Multilabel(list("abcd")), outputs, targets) == pytest.approx(
        {
            "micro_f1": metrics.f1_score(targets, outputs > 0, average="micro"),
            "macro_f1": metrics.f1_score(targets, outputs > 0, average="macro"),
            "exact_match": metrics.accuracy_score(targets, outputs > 0),
            "auc": metrics.roc_auc_score(targets, outputs),
            "average_precision": metrics.average_precision_score(targets, outputs),
        }
    )


def test_score_metrics_match_scipy_with_ties():
    random = np.random.default_rng(0)
    targets = random.integers(6, size=200).astype(np.float32)
    guesses = (targets + random.normal(size=200)).round(1).astype(np.float32)
    assert score(Regression(), guesses[:, None], targets) == pytest.approx(
        {
            "pearson": stats.pearsonr(guesses, targets)[0],
            "spearman": stats.spearmanr(guesses, targets)[0],
            "mae": metrics.mean_absolute_error(targets, guesses),
            "rmse": metrics.root_mean_squared_error(targets, guesses),
        }
    )


def test_degenerate_rows_give_no_nan():
    constant = score(Regression(), np.full((3, 1), 0.1, np.float32), np.arange(3, dtype=np.float32))
    assert (constant["pearson"], constant["spearman"]) == (0, 0)
    task_type, outputs, targets = Multiclass(list("abc")), np.eye(3, dtype=np.float32)[[0, 0]], np.zeros(2, np.int64)
    assert score(task_type, outputs, targets) == {"accuracy": 1, "macro_f1": 1, "mcc": 0}
    assert metric(task_type, "auc", outputs, targets) == 0.5


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([1092, 2218, 1624, 2322, 1288], "accuracy"),
        ([631, 369], "accuracy"),
        ([95, 5], "macro_f1"),
        ([50, 45, 5], "macro_f1"),
    ],
)
def test_unbalanced_classes_are_not_judged_by_accuracy(counts, expected):
    task_type = Multiclass([str(index) for index in range(len(counts))])
    assert main_metric(task_type, np.repeat(np.arange(len(counts)), counts), None) == expected


def test_an_asked_metric_must_suit_the_kind():
    assert main_metric(Regression(), np.zeros(3), "mae") == "mae"
    assert lower_is_better("mae") and not lower_is_better("pearson")
    with pytest.raises(TercetError, match="'accuracy' is not a metric of a regression task"):
        main_metric(Regression(), np.zeros(3), "accuracy")
