"""Choosing, on held-out rows, how much the encoder and each part of the shallow member count."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tercet.data.inputs import sample
from tercet.data.rows import Rows
from tercet.data.task_types import TaskType
from tercet.metrics.calibration import FOLDS, MAX_CELLS
from tercet.schema.labels import UNJUDGED

# How far a weight is expected to lie from its usual value, before any row is seen. Less keeps a few easy rows from
# deciding it.
SPREAD = 2.0


@dataclass
class Blender:
    """A blend is the outputs of knowing nothing, plus a weight of 0 or more times what each part adds to those.

    The weights need not sum to one: parts that know different things should add up, and not be averaged.
    """

    task_type: TaskType
    prior: np.ndarray  # [size]: the outputs of knowing nothing
    evidence: np.ndarray  # [parts, rows, size]: what each part adds. The encoder is first
    rows: Rows
    usual: np.ndarray | None = None  # [parts]: the weights to expect, if not those of the encoder alone

    def outputs(self, weights: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The blend's outputs on some of the rows, under these weights: float32 [rows, size]."""
        return (self.prior + np.tensordot(weights, self.evidence[:, rows], axes=1)).astype(np.float32)

    def weights(self, rows: np.ndarray | None = None) -> np.ndarray:
        """The weights under which the targets are likeliest: those of the rows at these places, or of all."""
        from scipy.optimize import minimize

        rows = np.arange(len(self.rows)) if rows is None else rows
        rows = rows[sample(len(rows), max(1000, MAX_CELLS // self.task_type.size))]
        evidence = self.evidence[:, rows].astype(np.float64)
        usual = np.eye(len(evidence))[0] if self.usual is None else self.usual

        def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
            loss, slopes = self._loss(self.prior + np.tensordot(weights, evidence, axes=1), rows)
            away = (weights - usual) / SPREAD
            return loss + away @ away / 2, np.tensordot(evidence, slopes, axes=2) + away / SPREAD

        return minimize(loss_and_gradient, usual, jac=True, bounds=[(0, None)] * len(evidence)).x

    def cross_fitted(self) -> np.ndarray:
        """Each row's outputs under weights that the other folds chose, so that the same rows can score them fairly."""
        units = self.rows.units()
        folds = np.random.default_rng(0).permutation(units.max() + 1)[units] % FOLDS
        outputs = np.empty(self.evidence.shape[1:], np.float32)
        for fold in np.unique(folds):
            held = folds == fold
            outputs[held] = self.outputs(self.weights(np.flatnonzero(~held)), np.flatnonzero(held))
        return outputs

    def loss(self, outputs: np.ndarray) -> float:
        """The negative log-likelihood of all the rows' targets under these outputs, up to a constant."""
        return self._loss(outputs.astype(np.float64), np.arange(len(self.rows)))[0]

    @cached_property
    def _targets(self) -> np.ndarray:
        return self.rows.soft_targets(self.task_type)

    def _loss(self, outputs: np.ndarray, rows: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss of the rows at these places, and its slope in each output."""
        targets = self._targets[rows].reshape(outputs.shape)
        counts = (self.rows.weights[rows] / self.rows.weights.mean())[:, None]
        if not self.task_type.labels:  # normal errors, of the variance that fits them best
            errors = (outputs - targets) / self.task_type.unit
            squares = (counts * errors**2).sum() + 1  # one error of a standard deviation keeps few rows from fitting
            return counts.sum() / 2 * np.log(squares), counts.sum() / squares * counts * errors / self.task_type.unit
        if self.task_type.exclusive:
            totals = np.logaddexp.reduce(outputs, axis=1, keepdims=True)
            losses = targets * (totals - outputs)
        else:
            counts = counts * (targets != UNJUDGED)
            totals = np.logaddexp(0, outputs)
            losses = totals - targets * outputs
        return (counts * losses).sum(), counts * (np.exp(outputs - totals) - targets)


def prior_outputs(task_type: TaskType, rows: Rows) -> np.ndarray:
    """The outputs of knowing nothing: the mean score of these rows, or the logits of their classes' shares."""
    if not task_type.labels:
        return np.array([np.average(rows.targets, weights=rows.weights)])
    soft = task_type.completed(rows.soft_targets(task_type))
    shares = (len(rows) * np.average(soft, axis=0, weights=rows.weights) + 0.5) / (len(rows) + 1)
    # A class with no rows is an earlier run's, or has only a name. Nothing says that it is rare.
    shares = np.where(soft.any(axis=0), shares, shares.mean())
    if task_type.exclusive:
        return np.log(shares) - np.log(shares).mean()
    return np.log(shares / (1 - shares))
