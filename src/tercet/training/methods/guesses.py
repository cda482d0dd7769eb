"""Guessing the labels of unlabelled texts, by label spreading over a graph of nearest neighbours.

Wherever an array holds both kinds of row, the labelled ones come first.
"""

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax

from tercet.neighbours.nearest import nearest, unit

# The texts that each text is linked to. More of them reach past the edge of a small class.
NEIGHBOURS = 8
# A link weighs its cosine to this power. At 0 all links are alike, and with more the nearest few decide.
LINK_POWER = 3
# The share of that weight left to a link that only one of its two texts chose. With more, a text that is near to many
# sways them all. At 0, some texts have no links.
ONE_WAY = 0.3
# The rounds of spreading. Each carries a label one link further.
HOPS = 8
# The neighbours' share of a guess. With less, more of the model's mistakes stand; with more, large classes grow.
AGREEMENT = 0.9
# That share where a row may have several labels. It is lower, since neighbours have only some labels in common.
LABEL_AGREEMENT = 0.5
# The standard deviation that logits are scaled to, since a model of few rows is no judge of its own confidence.
# With less, a class that has only its name loses its texts. With more, close calls are settled before spreading.
SHARPNESS = 2.0
# A class's name is moved towards the mean of so many nearest texts, which has this weight against the name's 1.
# With more of either, a small class's name drifts into a large neighbour. With less, the name's wording decides.
NAME_NEIGHBOURS = 5
NAME_PULL = 0.7
# The power that a finished guess is raised to. At 1 it stays blurred, and a high one makes it a hard label.
POWER = 2.0
# How like a training row a text must be, on a scale from any two texts (0) to the median text and its nearest row (1).
# More leaves out more off-topic texts, and more unusual texts of the classes with them.
LEAST_LIKENESS = 0.55


def neighbours(vectors: np.ndarray) -> sparse.csr_array:
    """Link each of the unit `vectors` to its nearest, and to those that have it among theirs.

    Returns the links' weights, [rows, rows]. Each row sums to one, unless it has no neighbour.
    """
    rows = len(vectors)
    places, cosines = nearest(vectors, None, NEIGHBOURS)
    sources = np.repeat(np.arange(rows), places.shape[1])
    weights = cosines.clip(min=0.01) ** LINK_POWER
    chosen = sparse.csr_array((weights.ravel(), (sources, places.ravel())), shape=(rows, rows))
    by_either = chosen.maximum(chosen.T)
    by_both = chosen.minimum(chosen.T)
    links = ONE_WAY * by_either + (1 - ONE_WAY) * by_both
    totals = links.sum(axis=1).clip(min=1e-12)
    return sparse.csr_array(links.multiply(1 / totals[:, None]))


def spread(links: sparse.csr_array, own: np.ndarray, given: np.ndarray, agreement: float) -> np.ndarray:
    """Mix each unlabelled row's `own` values with those of its neighbours in `links`, whose share is `agreement`.

    The labelled rows keep their `given` values. Returns the unlabelled rows' values, in the shape of `own`.
    """
    unlabelled_links = links[len(given) :]
    values = own
    for _ in range(HOPS):
        around = unlabelled_links @ np.concatenate([given, values])
        values = agreement * around + (1 - agreement) * own
    return values


def guess_classes(links: sparse.csr_array, logits: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Spread the unlabelled rows' `logits`, and the labelled rows' `given` one-hot targets, over the `links`.

    Returns probabilities, [unlabelled rows, classes].
    """
    return spread(links, softmax(SHARPNESS * _standardised(logits), axis=1), given, AGREEMENT)


def _standardised(logits: np.ndarray) -> np.ndarray:
    logits = logits - logits.mean(1, keepdims=True)
    return logits / (logits.std() + 1e-9)


def with_centres(logits: np.ndarray, vectors: np.ndarray, names: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Add another encoder's opinion to the unlabelled rows' `logits`, with equal weight.

    That is the cosine of each text with each class's centre, in which the class's name counts as one row. The unit
    `vectors` are of all the rows.
    """
    centres = unit(given.T @ vectors[: len(given)] + names)
    cosines = vectors[len(given) :] @ centres.T
    return _standardised(logits) + _standardised(cosines)


def guess_from_names(links: sparse.csr_array, vectors: np.ndarray, names: np.ndarray, given: np.ndarray) -> np.ndarray:
    """As `guess_classes`, with the cosines of all the rows' `vectors` and the classes' `names` in place of logits.

    Nothing here draws the classes towards equal sizes, as centring the vectors would: most inboxes are far from that.
    """
    texts = unit(vectors[len(given) :])
    names = unit(names)
    # A name is written unlike a text, so the texts nearest to it speak for it too.
    places = nearest(names, texts, NAME_NEIGHBOURS)[0]
    nearby = unit(texts[places].mean(1))
    prototypes = unit(names + NAME_PULL * nearby)
    return guess_classes(links, texts @ prototypes.T, given)


def guess_labels(links: sparse.csr_array, logits: np.ndarray, given: np.ndarray) -> np.ndarray:
    """As `guess_classes`, where a row may have several labels."""
    return spread(links, expit(logits), given, LABEL_AGREEMENT)


def merged(by_model: np.ndarray, by_name: np.ndarray, learnt: np.ndarray) -> np.ndarray:
    """Join two guesses, since a model slights the classes that it has not `learnt` (a mask over the classes).

    Returns probabilities in which those classes have their share `by_name`, and the others divide the rest `by_model`.
    """
    rest = (by_name * learnt).sum(1, keepdims=True)
    shares = by_model * learnt
    shares = shares / shares.sum(1, keepdims=True)
    return np.where(learnt, rest * shares, by_name)


def sharpened(probs: np.ndarray) -> np.ndarray:
    """Return `probs` with a clear winner restored, which spreading has blurred. A close call stays open."""
    relative = probs / probs.max(1, keepdims=True)
    odds = relative**POWER
    return odds / odds.sum(1, keepdims=True)


def on_topic(texts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return a mask of the `texts` that are like one of the training `rows`. Both are vectors.

    Neighbours would lend a class to the other texts too, and they would be learnt as surely as the rest.
    """
    texts = unit(texts)
    rows = unit(rows)
    closest = nearest(texts, rows, 1)[1][:, 0]
    usual = np.median(closest)
    chance = texts.mean(0) @ rows.mean(0)  # the mean cosine of any text and any row
    least = chance + LEAST_LIKENESS * (usual - chance)
    return closest >= min(least, usual)  # so at least half stay
