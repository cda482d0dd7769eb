"""New topics: groups of novel texts that are like each other."""

from collections import Counter

import numpy as np

from tercet.neighbours.nearest import unit
from tercet.wording import shortened
from tercet.words import words

# The most groups that are sought, and the words that name each. More make the page longer.
GROUPS = 10
WORDS = 5
# The fewest texts that make a group. Less shows more small groups.
LEAST_GROUP = 5
# A group's texts lie apart by at most this share of the distance between two training texts.
# More makes larger, looser groups. Chosen on intents of CLINC that were mixed into a table of Banking77.
TIGHT = 0.75


def topics(vectors: np.ndarray, usual_distance: float) -> list[np.ndarray]:
    """Group texts by average linkage.

    Args:
        vectors: One for each text.
        usual_distance: The mean cosine distance between two training texts.

    Returns:
        The places of each group's texts, the most typical first. The largest group comes first.
    """
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    if len(vectors) < LEAST_GROUP:
        return []
    vectors = unit(vectors)
    distances = squareform((1 - vectors @ vectors.T).clip(0), checks=False)
    numbers = fcluster(linkage(distances, "average"), TIGHT * usual_distance, "distance")
    groups = []
    for number, size in Counter(numbers.tolist()).most_common(GROUPS):
        if size >= LEAST_GROUP:
            places = np.flatnonzero(numbers == number)
            likeness = vectors[places] @ vectors[places].mean(axis=0)
            groups.append(places[np.argsort(-likeness, kind="stable")])
    return groups


def telling_words(texts: list[str], groups: list[np.ndarray]) -> list[list[str]]:
    """For each group of places in `texts`, the words that are common in it and rare elsewhere."""
    vocabularies = [sorted(set(words(text))) for text in texts]
    everywhere = Counter(word for own in vocabularies for word in own)
    found = []
    for places in groups:
        here = Counter(word for place in places for word in vocabularies[place])
        merits = Counter({word: count**2 / everywhere[word] for word, count in here.items()})
        found.append([shortened(word) for word, _ in merits.most_common(WORDS)])
    return found
