"""Training on texts that are read in windows: which of a row's windows a step reads, and how their outputs join."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from tercet.data.batches import spans
from tercet.data.tokens import Tokens
from tercet.data.windows import pooled_outputs
from tercet.runs.run import Arrays

# The share of a row's draws that is spread evenly over its windows. More trusts the first head less.
EVEN = 0.5


@dataclass
class WindowSampler:
    """Draws at most so many windows of each row, which caps the cost of a step however long the texts are.

    The windows that bear on the labels are drawn more often, or a deciding clause would mostly be missed. Each drawn
    window then counts in inverse proportion to its chance, so that the mean over them estimates that over all.
    """

    offsets: np.ndarray  # row i owns windows offsets[i] to offsets[i + 1]
    most: int
    lengths: np.ndarray  # the most tokens that a step reads of each row
    chances: np.ndarray  # of each window to be drawn

    @classmethod
    def of(cls, tokens: Tokens, most: int) -> "WindowSampler":
        """A sampler for which all of a row's windows are alike."""
        counts = np.diff(tokens.row_offsets)
        drawn = counts.clip(max=most)
        longest = np.maximum.reduceat(np.diff(tokens.offsets), tokens.row_offsets[:-1])
        return cls(tokens.row_offsets, most, drawn * longest, (drawn / counts).repeat(counts))

    @property
    def capped_rows(self) -> np.ndarray:
        """The places of the rows that have more windows than a step reads."""
        return np.flatnonzero(np.diff(self.offsets) > self.most)

    def favour(self, rows: np.ndarray, relevance: np.ndarray) -> None:
        """Set the chances of some of the `capped_rows`' windows. `relevance` has an amount for each, end to end."""
        _, offsets = spans(self.offsets, rows)
        for row, own in zip(rows, np.split(relevance, offsets[1:-1]), strict=True):
            if own.sum() > 0:
                shares = EVEN / len(own) + (1 - EVEN) * own / own.sum()
                self.chances[self.offsets[row] : self.offsets[row + 1]] = _chances(shares, self.most)

    def draw(self, rows: np.ndarray, step: int) -> tuple[np.ndarray, Arrays]:
        """The windows that this step reads of the rows, and the arrays that `joined` needs."""
        drawn = []
        for row in rows.tolist():
            own = np.arange(self.offsets[row], self.offsets[row + 1])
            if len(own) > self.most:
                random = np.random.default_rng([step, row])  # so that splitting a batch changes nothing
                # Systematic sampling: marks one apart fall on the chances, laid end to end.
                marks = random.random() + np.arange(self.most)
                own = own[np.searchsorted(self.chances[own].cumsum(), marks, "right").clip(max=len(own) - 1)]
            drawn.append(own)
        windows = np.concatenate(drawn)
        owners = np.arange(len(rows)).repeat(list(map(len, drawn)))
        weights = 1 / self.chances[windows]
        weights /= np.bincount(owners, weights)[owners]
        return windows, {"window_owners": owners, "window_weights": weights.astype(np.float32)}


def _chances(shares: np.ndarray, draws: int) -> np.ndarray:
    """Chances in proportion to the shares, which add up to `draws`. What would pass one goes to the other windows."""
    certain = np.zeros(len(shares), bool)
    while True:
        chances = np.where(certain, 1, shares * (draws - certain.sum()) / shares[~certain].sum())
        if not (chances > 1).any():
            return chances
        certain |= chances > 1


def relevance(logits: np.ndarray, offsets: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """How much each window bears on its row's labels.

    Args:
        logits: [windows, size].
        offsets: Row i owns windows offsets[i] to offsets[i + 1].
        targets: [rows, size]: how far each label is the row's own or is predicted for it.

    Returns:
        [windows]: the window's part in the odds of each label, summed over the labels in proportion to `targets`.
    """
    counts = np.diff(offsets)
    parts = np.exp(logits - pooled_outputs(logits, offsets, logits=True).repeat(counts, axis=0))
    return (parts * targets.repeat(counts, axis=0)).sum(axis=1)


def joined(outputs: Tensor, owners: Tensor, weights: Tensor, rows: int, logits: bool) -> Tensor:
    """As `pooled_outputs`: [windows, size] to [rows, size]. `weights` add up to one in each row."""
    zeros = outputs.new_zeros(rows, outputs.shape[1])
    if not logits:
        return zeros.index_add(0, owners, outputs * weights[:, None])
    highest = zeros.scatter_reduce(0, owners[:, None].expand_as(outputs), outputs.detach(), "amax", include_self=False)
    odds = (outputs - highest[owners]).exp()
    return highest + zeros.index_add(0, owners, odds * weights[:, None]).log()
