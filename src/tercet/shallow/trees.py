"""Boosted trees on the feature columns, for what a linear model misses: how one column changes another's effect."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from tercet.data.features import Feature
from tercet.data.inputs import Inputs
from tercet.data.rows import Rows
from tercet.data.task_types import TaskType
from tercet.schema.labels import UNJUDGED
from tercet.shallow.columns import Columns
from tercet.shallow.linear import MAX_ROWS

TREES = 200
RATE = 0.04
ROW_SHARE = 0.6  # that each tree learns from
COLUMN_SHARE = 0.5  # that each split chooses among
LEAST_LEAF = 5  # rows
DEPTH = 12
# The categories of each column that the trees tell apart. The linear model knows the rarer ones.
CATEGORIES = 30
# The most rows times outputs that they learn from. More make them stronger and slower.
MAX_CELLS = 200_000
# Added to a leaf's curvature, so that a leaf whose rows are all sure of their class takes no huge step.
DAMPING = 1.0
NODES = ("roots", "splits", "thresholds", "children", "values", "intercept")


@dataclass
class Trees:
    """The nodes of all the trees, end to end. A leaf is its own child, so all rows can take as many steps."""

    columns: Columns
    roots: np.ndarray  # [trees]
    splits: np.ndarray  # [nodes]: the place in a row's vector that the node looks at
    thresholds: np.ndarray  # [nodes]
    children: np.ndarray  # [nodes, 2]: for up to the threshold, and for above it
    values: np.ndarray  # float32 [nodes, size]
    intercept: np.ndarray  # float32 [size]

    @classmethod
    def fitted(cls, task_type: TaskType, rows: Rows, features: Sequence[Feature], prior: np.ndarray) -> Self:
        """Learn what these rows' `features` add to the `prior` outputs. Each tree serves all the outputs at once.

        Its splits are drawn at random, as in Extra-Trees, so a threshold is no row's value.
        """
        from sklearn.tree import ExtraTreeRegressor

        rows = rows.sampled(min(MAX_ROWS, max(2000, MAX_CELLS // task_type.size)))
        columns = Columns.learnt(features, rows.inputs, ramps=1, most_categories=CATEGORIES)
        vectors = _dense(columns, rows.inputs)
        targets = rows.soft_targets(task_type).reshape(len(rows), -1)
        weights = rows.weights / rows.weights.mean()
        leaves = int(np.clip(np.sqrt(len(rows)) / 2.4, 4, 64))
        outputs = np.tile(prior, (len(rows), 1))
        random = np.random.default_rng(0)
        grown = []
        for number in range(TREES):
            errors, curvatures = _errors(task_type, outputs, targets)
            drawn = np.sort(random.permutation(len(rows))[: int(np.ceil(ROW_SHARE * len(rows)))])
            tree = ExtraTreeRegressor(
                max_leaf_nodes=leaves,
                max_depth=DEPTH,
                min_samples_leaf=LEAST_LEAF,
                max_features=COLUMN_SHARE,
                random_state=number,
            )
            tree.fit(vectors[drawn], errors[drawn] / task_type.unit, weights[drawn] + 1e-9)
            reached = tree.apply(vectors, check_input=False)
            by_leaf = sparse.csr_array((weights[drawn], (reached[drawn], drawn)), (tree.tree_.node_count, len(rows)))
            values = RATE * (by_leaf @ errors) / (by_leaf @ curvatures + DAMPING)  # Newton's step
            outputs += values[reached]
            grown.append((tree.tree_, values))
        return cls._joined(columns, grown)

    @classmethod
    def _joined(cls, columns: Columns, grown: list[tuple[Any, np.ndarray]]) -> Self:
        """From scikit-learn's trees, each with its nodes' values."""
        trees = [tree for tree, _ in grown]
        sizes = np.array([tree.node_count for tree in trees])
        roots = sizes.cumsum() - sizes
        children = np.concatenate([np.column_stack([tree.children_left, tree.children_right]) for tree in trees])
        children = np.where(children < 0, np.arange(sizes.sum())[:, None], children + roots.repeat(sizes)[:, None])
        splits = np.concatenate([tree.feature for tree in trees]).clip(min=0)
        thresholds = np.concatenate([tree.threshold for tree in trees])
        values = np.concatenate([own for _, own in grown]).astype(np.float32)
        return cls(columns, roots, splits, thresholds, children, values, np.zeros_like(values[0]))

    def outputs(self, inputs: Inputs) -> np.ndarray:
        """Float32 [rows, size]."""
        vectors = _dense(self.columns, inputs)
        nodes = np.tile(self.roots, (len(inputs), 1))
        for _ in range(DEPTH):
            above = np.take_along_axis(vectors, self.splits[nodes], axis=1) > self.thresholds[nodes]
            nodes = self.children[nodes, above.view(np.uint8)]
        starts = np.arange(0, nodes.size + 1, len(self.roots))
        reached = sparse.csr_array(
            (np.ones(nodes.size, np.float32), nodes.ravel(), starts), (len(inputs), len(self.values))
        )
        return reached @ self.values + self.intercept

    def mapped(self, matrix: Any, offset: np.ndarray) -> Self:
        """The model whose outputs are this one's times a `matrix`, plus an `offset`."""
        intercept = (self.intercept @ matrix + offset).astype(np.float32)
        return replace(self, values=(self.values @ matrix).astype(np.float32), intercept=intercept)

    def arrays(self) -> dict[str, np.ndarray]:
        """All that `from_arrays` needs."""
        return self.columns.arrays() | {name: getattr(self, name) for name in NODES}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        """The trees that gave these `arrays`."""
        return cls(Columns.from_arrays(arrays), *(arrays[name] for name in NODES))


def _dense(columns: Columns, inputs: Inputs) -> np.ndarray:
    """With a last column of zeros, so that there is one to look at even if no category is known."""
    return np.pad(columns.vectors(inputs).toarray(), ((0, 0), (0, 1)))


def _errors(task_type: TaskType, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The loss's slope in each output, negated, and its curvature."""
    if not task_type.labels:
        return targets - outputs, np.ones_like(outputs)
    probabilities = task_type.with_temperature(1.0).probabilities(outputs)
    judged = targets != UNJUDGED
    return (targets - probabilities) * judged, probabilities * (1 - probabilities) * judged
