"""From matching pairs to groups of duplicates, with a number of comparisons that grows almost linearly.

In each round, every group links to its best match among its nearest, and linked groups merge if their texts match.
Only a group's first text takes part in the next search. So a large group cannot fill a text's list of neighbours
for long, and it becomes whole however short those lists are.
"""

from typing import Protocol

import numpy as np

# The merges that a group may be refused before it is left as it is. More find a little more, and take longer.
TRIES = 4


class Judge(Protocol):
    """Compares texts, which are known by their numbers."""

    all_pairs: int  # in a group of up to so many texts, every two must match

    def candidates(self, texts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of these texts that lie near each other, the earlier text first."""

    def strengths(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """For each pair, how well it matches, or minus infinity if it does not."""


def group(count: int, judge: Judge) -> np.ndarray:
    """For each of `count` texts, the first text of its group, which it matches.

    Following pairs alone would chain a text, step by step, to one that is nothing like it.
    """
    firsts = np.arange(count)
    searching = np.arange(count)
    refusals = np.zeros(count, np.int64)
    refused = np.empty(0, np.int64)  # pairs of first texts. Groups only grow, so a refusal stands
    while len(searching) > 1:
        left, right = judge.candidates(searching)
        untried = ~np.isin(left * count + right, refused)
        searching, leaders = _linked(left[untried], right[untried], judge, count)

        texts = np.flatnonzero(np.isin(firsts, searching))
        merging = _confirmed(texts, firsts, leaders, judge)
        firsts[merging] = leaders[firsts[merging]]

        left_out = np.setdiff1d(searching, merging)
        refusals[left_out] += 1
        refused = np.concatenate([refused, leaders[left_out] * count + left_out])
        searching = searching[(firsts[searching] == searching) & (refusals[searching] < TRIES)]
    return firsts


def _linked(left: np.ndarray, right: np.ndarray, judge: Judge, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Link each text to its best match. Gives those that have one, and every text's leader: the first linked to it."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    strengths = judge.strengths(left, right)
    best_first = np.argsort(-strengths, kind="stable")[: np.isfinite(strengths).sum()]
    matches = np.column_stack([left, right])[best_first]
    matched, places = np.unique(matches, return_index=True)
    links = matches[places // 2]
    graph = coo_array((np.ones(len(links), bool), (links[:, 0], links[:, 1])), (count, count))
    _, components = connected_components(graph, directed=False)
    _, leaders = np.unique(components, return_index=True)
    return matched, leaders[components]


def _confirmed(texts: np.ndarray, firsts: np.ndarray, leaders: np.ndarray, judge: Judge) -> np.ndarray:
    """Those of the texts whose groups may merge with their leader's.

    The texts under one leader take turns as the witness, the leader first. A later group drops out if any of its
    texts fails to match a witness. Where many texts are left, the leader is the only one.
    """
    texts = texts[np.lexsort([texts, firsts[texts], leaders[firsts[texts]]])]
    for turn in range(judge.all_pairs):
        groups = firsts[texts]
        _, starts, sizes = np.unique(leaders[groups], return_index=True, return_counts=True)
        witnesses = texts[starts + np.minimum(turn, sizes - 1)].repeat(sizes)
        asked = groups > firsts[witnesses]
        if turn > 0:
            asked &= (sizes <= judge.all_pairs).repeat(sizes)
        if not asked.any():
            break
        left, right = np.sort([witnesses[asked], texts[asked]], axis=0)
        failed = np.isinf(judge.strengths(left, right))
        texts = texts[~np.isin(groups, groups[asked][failed])]
    return texts
