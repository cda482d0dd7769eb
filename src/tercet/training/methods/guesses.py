"""Guessing the labels of unlabelled texts, with their neighbours' agreement. Labelled rows come first throughout."""

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax

from tercet.ranking.nearest import nearest, unit

NEIGHBOURS = 8
ONE_WAY = 0.3  # the weight of a link that only one of its two texts has chosen
SHARPNESS = 2.0  # of the logits, per standard deviation: a model of few rows is no judge of its own confidence
EVENNESS = 0.6  # 1 would force equal classes, and 0 take the model's word for their sizes
AGREEMENT, HOPS = 0.95, 8  # the neighbours' part in a guess, and how far it travels
LABEL_AGREEMENT = 0.5  # the same for several labels, where neighbours share only some
SURE_SHARE = 0.8
POWER = 4.0
NAME_NEIGHBOURS, NAME_ROUNDS = 5, 2


def neighbours(vectors: np.ndarray) -> sparse.csr_array:
    """[rows, rows]: each row's weights over its nearest, which sum to one."""
    places, cosines = nearest(vectors, None, NEIGHBOURS)
    starts = np.arange(len(vectors) + 1) * places.shape[1]
    links = sparse.csr_array((cosines.clip(min=0.01).ravel() ** 3, places.ravel(), starts), (len(vectors),) * 2)
    links = ONE_WAY * links.maximum(links.T) + (1 - ONE_WAY) * links.minimum(links.T)
    return sparse.csr_array(links.multiply(1 / links.sum(axis=1)[:, None]))


def spread(links: sparse.csr_array, own: np.ndarray, given: np.ndarray, agreement: float) -> np.ndarray:
    """Label spreading: each unlabelled row's `own` values, mixed with its neighbours'. The `given` ones hold."""
    values, others = own, links[len(given) :]
    for _ in range(HOPS):
        values = agreement * (others @ np.concatenate([given, values])) + (1 - agreement) * own
    return values


def evened(probs: np.ndarray) -> np.ndarray:
    """Shift the classes part of the way to equal shares (unbalanced Sinkhorn), so that none swallows another."""
    boost = np.ones(probs.shape[1], probs.dtype)
    for _ in range(5):
        boost = ((1 / (probs @ boost)) @ probs + 1e-9) ** -EVENNESS
    return probs * boost / (probs @ boost)[:, None]


def guess_classes(links: sparse.csr_array, logits: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Probabilities for the unlabelled rows, from their logits and the labelled rows' one-hot targets."""
    logits = logits - logits.mean(1, keepdims=True)
    return spread(links, evened(softmax(SHARPNESS * logits / (logits.std() + 1e-9), axis=1)), given, AGREEMENT)


def guess_from_names(links: sparse.csr_array, vectors: np.ndarray, names: np.ndarray) -> np.ndarray:
    """With no model and no labels: start each class at its name, and move it towards the texts that it wins."""
    none = np.empty((0, len(names)), np.float32)
    smooth = unit(spread(links, vectors, vectors[:0], 0.5))
    # A name is written unlike a text, so the texts nearest to it speak for it too.
    by_name = smooth @ unit(names + 0.7 * vectors[nearest(names, vectors, NAME_NEIGHBOURS)[0]].mean(1)).T
    probs = guess_classes(links, by_name, none)
    for _ in range(NAME_ROUNDS):
        by_centre = smooth @ unit((probs**2).T @ smooth).T
        probs = guess_classes(links, by_name / by_name.std() + by_centre / by_centre.std(), none)
    return probs


def guess_labels(links: sparse.csr_array, logits: np.ndarray, given: np.ndarray) -> np.ndarray:
    """As `guess_classes`, where a row may have several labels."""
    return spread(links, expit(logits), given, LABEL_AGREEMENT)


def surest(probs: np.ndarray) -> np.ndarray:
    """The rows to learn from: the surest of each class, so that a hard class keeps its share."""
    classes = probs.argmax(1)
    order = np.lexsort([-probs.max(1), classes])
    counts = np.bincount(classes)
    place = np.arange(len(order)) - (np.cumsum(counts) - counts)[classes[order]]
    return np.sort(order[place < SURE_SHARE * counts[classes[order]]])


def sharpened(probs: np.ndarray) -> np.ndarray:
    """Spreading blurs every guess. This restores a clear winner, and leaves a close call or a text of no class open."""
    odds = (probs / probs.max(1, keepdims=True)) ** POWER
    return odds / odds.sum(1, keepdims=True)
