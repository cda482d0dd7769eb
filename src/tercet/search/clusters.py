"""From matching pairs to groups of duplicates, in which every text matches every other."""

from collections.abc import Callable

import numpy as np

AllMatch = Callable[[list[int], list[int]], bool]  # whether each text of one group matches each of another


def cluster(count: int, left: np.ndarray, right: np.ndarray, all_match: AllMatch) -> np.ndarray:
    """For each of `count` texts, the first text of its group. `left` and `right` are matching pairs, best first.

    A pair joins its two groups only if all their texts match (complete linkage). Following pairs alone would chain a
    text, step by step, to one that is nothing like it.
    """
    firsts, members, refused = list(range(count)), dict[int, list[int]](), set()
    for one, other in zip(left.tolist(), right.tolist(), strict=True):
        a, b = sorted([firsts[one], firsts[other]])
        if a == b or (a, b) in refused:  # groups only grow, so a refusal stands
            continue
        if (a in members or b in members) and not all_match(members.get(a, [a]), members.get(b, [b])):
            refused.add((a, b))
            continue
        joining = members.pop(b, [b])
        members.setdefault(a, [a]).extend(joining)
        for text in joining:
            firsts[text] = a
    return np.array(firsts, np.int64)
