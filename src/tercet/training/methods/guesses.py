"""Guessing the labels of unlabelled texts, with their neighbours' agreement. Labelled rows come first throughout."""

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax

from tercet.neighbours.nearest import nearest, unit

NEIGHBOURS = 8
ONE_WAY = 0.3  # the weight of a link that only one of its two texts has chosen
SHARPNESS = 2.0  # of the logits, per standard deviation: a model of few rows is no judge of its own confidence
AGREEMENT, HOPS = 0.95, 8  # the neighbours' part in a guess, and how far it travels
LABEL_AGREEMENT = 0.5  # the same for several labels, where neighbours share only some
POWER = 2.0
LEAST_LIKENESS = 0.55  # on a scale from any two texts, at 0, to the usual text and its nearest training row, at 1
NAME_AGREEMENT = 0.88  # lower, since no labelled row holds a small class against a large neighbour
NAME_NEIGHBOURS, NAME_PULL = 5, 0.7


def neighbours(vectors: np.ndarray) -> sparse.csr_array:
    """[rows, rows]: each row's weights over its nearest, which sum to one."""
    places, cosines = nearest(vectors, None, NEIGHBOURS)
    starts = np.arange(len(vectors) + 1) * places.shape[1]
    links = sparse.csr_array((cosines.clip(min=0.01).ravel() ** 3, places.ravel(), starts), (len(vectors),) * 2)
    links = ONE_WAY * links.maximum(links.T) + (1 - ONE_WAY) * links.minimum(links.T)
    return sparse.csr_array(links.multiply(1 / links.sum(axis=1).clip(min=1e-12)[:, None]))


def spread(links: sparse.csr_array, own: np.ndarray, given: np.ndarray, agreement: float) -> np.ndarray:
    """Label spreading: each unlabelled row's `own` values, mixed with its neighbours'. The `given` ones hold."""
    values, others = own, links[len(given) :]
    for _ in range(HOPS):
        values = agreement * (others @ np.concatenate([given, values])) + (1 - agreement) * own
    return values


def guess_classes(
    links: sparse.csr_array, logits: np.ndarray, given: np.ndarray, agreement: float = AGREEMENT
) -> np.ndarray:
    """Probabilities for the unlabelled rows, from their logits and the labelled rows' one-hot targets."""
    logits = logits - logits.mean(1, keepdims=True)
    return spread(links, softmax(SHARPNESS * logits / (logits.std() + 1e-9), axis=1), given, agreement)


def guess_from_names(links: sparse.csr_array, vectors: np.ndarray, names: np.ndarray, given: np.ndarray) -> np.ndarray:
    """As `guess_classes`, from the vectors of the classes' names in place of a model.

    Nothing here draws the classes towards equal sizes, as centring the vectors would: most inboxes are far from that.
    """
    vectors, names = unit(vectors), unit(names)
    texts = vectors[len(given) :]
    # A name is written unlike a text, so the texts nearest to it speak for it too.
    names = unit(names + NAME_PULL * unit(texts[nearest(names, texts, NAME_NEIGHBOURS)[0]].mean(1)))
    return guess_classes(links, unit(spread(links, texts, vectors[: len(given)], 0.5)) @ names.T, given, NAME_AGREEMENT)


def merged(by_model: np.ndarray, by_name: np.ndarray, learnt: np.ndarray) -> np.ndarray:
    """A model slights the classes that it has not `learnt`. The names give those their part, and it shares the rest."""
    own = by_model * learnt
    return by_name * ~learnt + own / own.sum(1, keepdims=True) * (by_name * learnt).sum(1, keepdims=True)


def on_topic(texts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Which texts are like some training row. Neighbours would lend a class to the others too, and they would be
    learnt as surely as the rest."""
    texts, rows = unit(texts), unit(rows)
    closest, chance = nearest(texts, rows, 1)[1][:, 0], texts.mean(0) @ rows.mean(0)
    return closest >= min(chance + LEAST_LIKENESS * (np.median(closest) - chance), np.median(closest))


def guess_labels(links: sparse.csr_array, logits: np.ndarray, given: np.ndarray) -> np.ndarray:
    """As `guess_classes`, where a row may have several labels."""
    return spread(links, expit(logits), given, LABEL_AGREEMENT)


def sharpened(probs: np.ndarray) -> np.ndarray:
    """Spreading blurs every guess. This restores a clear winner, and leaves a close call open.

    So the sure guesses teach the most. Dropping the others, or hardening them, scored lower.
    """
    odds = (probs / probs.max(1, keepdims=True)) ** POWER
    return odds / odds.sum(1, keepdims=True)
