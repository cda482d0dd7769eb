"""scikit-learn estimators that fine-tune an encoder in memory."""

import inspect
import json
import warnings
from dataclasses import replace
from itertools import compress
from numbers import Number
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted

from tercet.data.input_spec import InputSpec, is_missing, spec_for_row
from tercet.data.inputs import Inputs
from tercet.data.load import load_tasks
from tercet.data.rows import thinned
from tercet.data.task import TaskData
from tercet.data.task_types import Multiclass, Multilabel, Regression
from tercet.errors import TercetError, suggest
from tercet.inference.model import Model
from tercet.inference.options import ANSWER_ALL, PredictOptions
from tercet.inference.predictor import Predictions
from tercet.recipe.recipe import Recipe
from tercet.recipe.settings import EVERY_FEATURE, Role
from tercet.runs.callbacks import Callback
from tercet.tables.table import unique_names
from tercet.tables.values import python_values
from tercet.workflows.calibrate import calibrate

__all__ = ["TextClassifier", "TextRegressor"]

# X and y are the one table, and nothing is saved, so these recipe keys have no meaning here.
UNUSED = Recipe.keys_for(Role.SOURCE | Role.OUTPUT) - {"features"} | {"tasks", "stages", "groups"}
KEYS = ["model", *sorted(Recipe.model_fields.keys() - UNUSED - {"model"})]


class _Warnings(Callback):
    def warn(self, message: str) -> None:
        warnings.warn(message, stacklevel=2)


class _TextEstimator(BaseEstimator):
    def __init__(self, model: Any = None, **keys: Any) -> None:
        if unknown := sorted(keys.keys() - set(KEYS)):
            raise TypeError(f"{type(self).__name__} has no parameter {unknown[0]!r}. {suggest(unknown[0], KEYS)}")
        self.__dict__.update(dict.fromkeys(KEYS), model=model, **keys)

    # scikit-learn finds the parameters in the signature, and the recipe is the only list of them.
    __init__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)]
        + [inspect.Parameter("model", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None)]
        + [inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None) for key in KEYS[1:]]
    )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _task(
        self, X: Any, cells: list[Any], task_type: str, sample_weight: Any, **own: Any
    ) -> tuple[Recipe, TaskData]:
        """The recipe and the rows for texts with these labels. `own` overrules the parameters."""
        # A fit that fails must not leave the old model beside new classes.
        for name in ("model_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        check_consistent_length(X if self._has_features else _rows(X), cells, sample_weight)
        weights = _weights(sample_weight, len(cells))
        read = self._frame_table if self._has_features else self._text_table
        table, text, kept = read(X, weights > 0)
        if names := _column_names(X):
            self.feature_names_in_ = np.array(names, object)
        label = unique_names(["y"], list(table))[0]
        keys = {key: value for key in KEYS if (value := _plain(getattr(self, key))) is not None}
        table[label] = list(compress(cells, kept))
        recipe = Recipe(**keys | own, train=table, text=text, label=f"{label}:{task_type}")
        (task,) = load_tasks(recipe)
        weights = weights[kept]
        return recipe, task if np.ptp(weights) == 0 else _weighted(task, weights / weights.mean())

    @property
    def _has_features(self) -> bool:
        features = self.features  # type: ignore[attr-defined]
        return features is not None and bool(np.any(np.asarray(features, object)))

    def _frame_table(self, X: Any, kept: np.ndarray) -> tuple[dict[str, Any], list[str], np.ndarray]:
        """The kept rows of a frame with features, its text columns, and which rows those are.

        Beside named features, the other columns are fields of one text. Otherwise the text is found as in any table.
        """
        names = _column_names(X)
        if not names:
            raise TercetError("features names columns, so X must be a data frame whose columns have names.")
        self.n_features_in_ = len(names)
        asked = Recipe(features=_plain(self.features)).features or []  # type: ignore[attr-defined]
        others = [name for name in names if not any(name in (spec, spec.rpartition(":")[0]) for spec in asked)]
        if not others:
            raise TercetError("Every column of X is among the features. One must be the text.")
        return _kept_columns(X, kept), [] if EVERY_FEATURE in asked else ["+".join(others)], kept

    def _text_table(self, X: Any, kept: np.ndarray) -> tuple[dict[str, Any], list[str], np.ndarray]:
        """As `_frame_table`, for texts or pairs by position. Rows with no text are not kept either."""
        rows = _rows(X)
        widest = max((row for row in rows if isinstance(row, list | tuple)), key=len, default=[""])
        spec = spec_for_row(widest)
        if spec is None:
            raise TercetError(f"X has {len(widest)} columns. Give one of texts, or two for pairs.")
        spec = InputSpec("first", "second") if spec.is_pair else spec
        self.n_features_in_ = len(spec.texts)
        inputs = spec.parse(rows)
        if inputs.blank.any():
            warnings.warn(f"Left out of training, having no text: {inputs.blank.sum():,} row(s) of X.", stacklevel=4)
        kept = kept & ~inputs.blank
        return _kept_texts(spec, inputs, kept), spec.texts, kept

    def _train(self, recipe: Recipe, task: TaskData) -> Self:
        from tercet.plan.resolve import resolve
        from tercet.training.fit import fit

        self.model_ = Model(fit(resolve(recipe, [task], _Warnings()), _Warnings()), recipe.device)
        for warning in self.model_.result.warnings():
            warnings.warn(warning, stacklevel=3)
        return self

    def novelty(self, X: Any) -> np.ndarray:
        """Measure how unlike the training texts each text is.

        Args:
            X: Texts, or two columns for pairs.

        Returns:
            A number for each row, which is higher for a stranger text.
        """
        rows = self._ordered(X)
        return self.model_.novelty(rows)

    def _ordered(self, X: Any) -> Any:
        """The rows, with a pair's texts in the order of training. A frame with features stays as it is."""
        check_is_fitted(self)
        if self.model_.task().features:
            return X
        names = _column_names(X)
        rows = _rows(X)
        known = list(getattr(self, "feature_names_in_", []))
        if not names or not known or names == known:
            return rows
        if names != known[::-1]:
            raise TercetError(
                f"The feature names should match those that were passed during fit: {known}, not {names}."
            )
        return [row[::-1] for row in rows]

    def _predict(self, X: Any, options: PredictOptions) -> tuple[Predictions, np.ndarray]:
        """The predictions for the rows that have text, and which rows those are."""
        rows = self._ordered(X)
        return self.model_.predictions(rows, self.model_.task(), options)


class TextClassifier(ClassifierMixin, _TextEstimator):
    """Classifies texts or pairs. The parameters are the recipe's keys, and None leaves one at its default.

    `y` holds one class a row, or is a 0/1 matrix for several labels. A row with no text is given the classes' shares.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fine-tune the encoder.

        Args:
            X: Texts, or two columns for pairs.
            y: One class a row, or a 0/1 matrix for several labels.
            sample_weight: Multiplies each row's loss. A row of weight zero is left out.

        Returns:
            The estimator.
        """
        _refuse_missing(y)
        check_classification_targets(y)
        # Tercet sees only each class's number, so it cannot take `Yes` and `yes` for one class, or `1.5` for a score.
        if type_of_target(y) == "multilabel-indicator":
            y = y.toarray() if issparse(y) else np.asarray(y)
            self.classes_ = np.arange(y.shape[1])
            self.prior_ = (y > 0).mean(axis=0)
            cells = [json.dumps(np.flatnonzero(row > 0).tolist()) for row in y]
            task_type = Multilabel.name
        else:
            y = column_or_1d(y, warn=True)
            self.classes_, numbers = np.unique(y, return_inverse=True)
            self.prior_ = np.bincount(numbers) / len(y)
            cells = numbers.tolist()
            task_type = Multiclass.name
            if len(self.classes_) < 2:
                raise TercetError(f"y has {len(self.classes_)} class(es). Training needs at least two.")
        self._dtype = y.dtype
        recipe, task = self._task(X, cells, task_type, sample_weight, **self._class_weights())
        self._columns = np.array(task.type.labels, np.int64)
        # The real names, for `class_weights` and for the head of an earlier run.
        named = task.type.with_labels([str(name) for name in self.classes_[self._columns]])
        return self._train(recipe, replace(task, type=named))

    def _class_weights(self) -> dict[str, Any]:
        """Keyed by the classes' names. A key stands for the class that it equals, as 1 does for True."""
        given = self.class_weights  # type: ignore[attr-defined]
        if not isinstance(given, dict):
            return {}
        names = {key: str(name) for name in self.classes_ for key in (str(name), _plain(name))}
        if unknown := [key for key in given if key not in names]:
            raise TercetError(f"class_weights names {unknown}, and the classes are {self.classes_.tolist()}.")
        return {"class_weights": {names[key]: weight for key, weight in given.items()}}

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each class's calibrated probability.

        Args:
            X: Texts, or two columns for pairs.

        Returns:
            An array with a row for each text, and a column for each of `classes_`.
        """
        return self._probabilities(*self._predict(X, ANSWER_ALL))

    def _probabilities(self, predictions: Predictions, filled: np.ndarray) -> np.ndarray:
        own = predictions.outputs[:, : len(self._columns)]  # an earlier run's other classes come last
        probs = np.where(filled[:, None], 0.0, self.prior_)
        probs[np.ix_(np.flatnonzero(filled), self._columns)] = self._task_type.probabilities(own.astype(np.float64))
        return probs

    def predict(self, X: Any, answer_all: bool = False, min_confidence: float | None = None) -> np.ndarray:
        """Predict each text's class, or its 0/1 row of labels.

        Args:
            X: Texts, or two columns for pairs.
            answer_all: Answer even where the rule that `calibrate` found abstains.
            min_confidence: Abstain where the model is less sure than this.

        Returns:
            The classes. If the model may abstain, it is an array of objects, with None where it does.
        """
        options = PredictOptions(min_confidence=min_confidence, answer_all=answer_all)
        check_is_fitted(self)
        options.check([self.model_.task()])
        predictions, filled = self._predict(X, PredictOptions(answer_all=answer_all))
        answers = self._decided(predictions, filled)
        if not options.may_abstain(self.model_.task()):
            return answers
        # As in `predict_proba`, being sure of a class that only an earlier run had counts for nothing.
        confidence = self._own_type.confidence(predictions.outputs[:, : len(self._columns)])
        abstains = ~filled
        abstains[filled] = predictions.abstains | (confidence < (min_confidence or 0))
        answers = answers.astype(object)
        answers[abstains] = None
        return answers

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score the model, with every row answered.

        Args:
            X: Texts, or two columns for pairs.
            y: Their classes, or a 0/1 matrix of their labels.
            sample_weight: What each row counts for.

        Returns:
            The accuracy.
        """
        return accuracy_score(y, self.predict(X, answer_all=True), sample_weight=sample_weight)

    def calibrate(
        self,
        X: Any,
        y: Any,
        accuracy: float | None = None,
        *,
        min_recall: float | None = None,
        min_precision: float | None = None,
        classes: Any = None,
    ) -> Self:
        """Find a rule for what to answer and when, as `tercet.calibrate` does. With no target, it is 95% accuracy.

        Args:
            X: Texts that the model has not learnt.
            y: Their classes or labels. A class that `fit` never saw is out of scope.
            accuracy: The share of its answers that must be right.
            min_recall: The share of the texts of each of `classes` that must be given that class.
            min_precision: The share of the texts given each of `classes` that must have it.
            classes: One of `classes_`, or a list of them. With several labels a row, it is by default every label.

        Returns:
            The estimator.
        """
        rows = self._ordered(X)
        task = self.model_.task()
        check_consistent_length(rows, y)
        _refuse_missing(y)
        known = dict(zip(self.classes_[self._columns].tolist(), task.type.labels, strict=False))
        if self._several_labels:
            y = y.toarray() if issparse(y) else np.asarray(y)
            cells = [json.dumps([str(name) for name in self.classes_[row > 0]]) for row in y]
        else:
            cells = [known.get(name, f"{name} (new)") for name in column_or_1d(y).tolist()]
        if classes is not None:
            classes = [known.get(name, name) for name in np.atleast_1d(np.array(classes, object))]
        inputs = task.input_spec.parse(rows)
        kept = ~inputs.blank
        table = _kept_columns(rows, kept) if task.features else _kept_texts(task.input_spec, inputs, kept)
        table[task.label] = list(compress(cells, kept))
        calibrate(
            self.model_, table, accuracy=accuracy, min_recall=min_recall, min_precision=min_precision, classes=classes
        )
        return self

    @property
    def _several_labels(self) -> bool:
        return isinstance(self._task_type, Multilabel)

    def _decided(self, predictions: Predictions, filled: np.ndarray) -> np.ndarray:
        """The run's own decisions. A row with no text gets those that the classes' shares suggest."""
        own = self._own_type
        decoded = own.decode(predictions.outputs[:, : own.size])
        if not self._several_labels:
            places = np.full(len(filled), self.prior_.argmax())
            places[filled] = self._columns[decoded]
            return self.classes_[places]
        answers = np.zeros((len(filled), len(self.classes_)), self._dtype)
        answers[np.ix_(filled, self._columns)] = decoded
        answers[np.ix_(~filled, self._columns)] = self.prior_[self._columns] >= own.thresholds_in_force
        return answers

    @property
    def _own_type(self) -> Any:
        """The task's type with only the classes of `fit`. An earlier run's other classes come last."""
        return self._task_type.with_labels(self._task_type.labels[: len(self._columns)])

    @property
    def _task_type(self) -> Any:
        return self.model_.task().type


class TextRegressor(RegressorMixin, _TextEstimator):
    """Scores texts or pairs. The parameters are the recipe's keys, and None leaves one at its default.

    A row with no text is given the mean.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fine-tune the encoder.

        Args:
            X: Texts, or two columns for pairs.
            y: Their scores.
            sample_weight: Multiplies each row's loss. A row of weight zero is left out.

        Returns:
            The estimator.
        """
        scores = column_or_1d(check_array(y, dtype=np.float64, ensure_2d=False, input_name="y"), warn=True)
        recipe, task = self._task(X, scores.tolist(), Regression.name, sample_weight)
        self.mean_ = float(np.average(scores, weights=sample_weight))
        return self._train(recipe, task)

    def predict(self, X: Any) -> np.ndarray:
        """Predict each text's score.

        Args:
            X: Texts, or two columns for pairs.

        Returns:
            The scores, in the unit of `y`.
        """
        predictions, filled = self._predict(X, ANSWER_ALL)
        scores = np.full(len(filled), self.mean_)
        scores[filled] = self.model_.task().type.scores(predictions.outputs)[:, 0]
        return scores


def _refuse_missing(y: Any) -> None:
    if not issparse(y) and any(map(is_missing, np.asarray(y, object).ravel())):
        raise TercetError("Input y contains NaN. Leave out the rows that have no label.")


def _column_names(X: Any) -> list[Any]:
    """As scikit-learn has it, columns are named only if every name is a string."""
    names = list(getattr(X, "column_names", getattr(X, "columns", [])))
    return names if all(isinstance(name, str) for name in names) else []


def _weights(sample_weight: Any, rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(rows)
    weights = check_array(sample_weight, dtype=np.float64, ensure_2d=False, input_name="sample_weight")
    if weights.ndim != 1 or weights.min() < 0 or not weights.any():
        raise TercetError("sample_weight must hold one number a row: none of them negative, and not all zero.")
    return weights


def _kept_columns(frame: Any, kept: np.ndarray) -> dict[str, Any]:
    """The kept rows of a frame as a table's columns."""
    return {name: list(compress(python_values(frame[name]), kept)) for name in _column_names(frame)}


def _kept_texts(spec: InputSpec, inputs: Inputs, kept: np.ndarray) -> dict[str, Any]:
    """The kept rows as a table's columns."""
    texts = [column.to_pylist() for column in inputs.filter(kept).texts]
    return dict(zip(spec.texts, texts, strict=True))


def _weighted(task: TaskData, weights: np.ndarray) -> TaskData:
    """Dev rows all count alike, so the lighter one is, the likelier it goes back to training."""
    if task.settings.balance:
        raise TercetError("balance makes copies of rows, which have no sample_weight. Use class_weights='balanced'.")
    train, dev = (replace(rows, weights=weights[rows.lines - 1].astype(np.float32)) for rows in (task.train, task.dev))
    stays = thinned(dev.weights)
    if stays.sum() < 2:
        return replace(task, train=train, dev=dev)
    return replace(task, train=train + dev.filter(~stays), dev=dev.filter(stays))


def _rows(X: Any) -> list[Any]:
    """Texts or pairs, by position. Frames are not left to Tercet's own search for text columns."""
    array = np.zeros(1) if issparse(X) else np.asarray(X, dtype=object)
    if array.ndim == 0:
        raise TercetError(f"X must be a list, array or frame of texts or pairs, not one {type(X).__name__}.")
    for column in array.reshape(len(array), -1).T if array.size else []:
        present = (cell for cell in column if not is_missing(cell))
        if isinstance(next(present, ""), Number) and all(isinstance(cell, Number) for cell in present):
            raise TercetError("X holds numbers. Give the texts themselves, with no vectoriser before this step.")
    return [row.tolist() if isinstance(row, np.ndarray) else row for row in array]


def _plain(value: Any) -> Any:
    """A parameter as the recipe takes it. Grids hold NumPy numbers."""
    return value.item() if isinstance(value, np.generic) else value
