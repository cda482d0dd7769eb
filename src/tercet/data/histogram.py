"""Counting numbers in ranges of a round width."""

import numpy as np


def histogram(values: np.ndarray, whole: bool, bins: int = 10) -> dict[str, int]:
    """Counts in at most `bins` ranges, by the range's name. `whole` says that the values are whole numbers."""
    high = float(values.max())
    least_width = max((high - float(values.min())) / bins, 1.0 if whole else 1e-6)
    round_widths = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(least_width))
    width = min(step for step in round_widths if step >= least_width * 0.999)

    place = np.floor(values.astype(np.float64) / width + 1e-4).astype(np.int64)
    if not whole and place.max() > place.min():  # the top score closes the last range instead of opening one
        place = np.minimum(place, int(np.ceil(high / width - 1e-4)) - 1)
    counts = np.bincount(place - place.min())
    starts = (place.min() + np.arange(len(counts))) * width
    return {_name(start, width, whole): count for start, count in zip(starts, counts.tolist(), strict=True)}


def _name(start: float, width: float, whole: bool) -> str:
    if whole and width == 1:
        return f"{start:.7g}"
    end = start + width - 1 if whole else start + width
    return f"{start:.7g} to {end:.7g}"
