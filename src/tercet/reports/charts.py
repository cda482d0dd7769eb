"""Charts as geometry. Places are percentages, so a chart fits any width while the browser sets its text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

UNITS = (1e9, "G"), (1e6, "M"), (1e3, "k")  # for the labels of ticks, largest first
# The number of colours that the style sheet defines.
COLOURS = 8


@dataclass
class Series:
    name: str  # in the legend, once for each name; "" for none
    x: Any
    y: Any
    shape: str = "line"  # "line", "marked" (a line with points), "dots", "bars" (x holds the edges) or "guide"
    colour: int | str = 0
    spread: Any = None  # for each point, the ends of a vertical interval
    tag: str = ""  # written beside each point

    @property
    def style(self) -> str:
        """Its classes in the style sheet. Once the colours run out, they come round again on dashed lines."""
        if isinstance(self.colour, str):
            return f"{self.shape} c{self.colour}"
        style = f"{self.shape} c{self.colour % COLOURS}"
        if self.colour >= COLOURS:
            style += " again"
        return style


@dataclass
class Axis:
    title: str
    low: float
    high: float
    ticks: list[float]

    @classmethod
    def over(cls, title: str, values: np.ndarray, whole: bool = False, widen: bool = True) -> "Axis":
        """An axis with round ticks that holds the values. With `widen`, it starts and ends on a tick."""
        low = float(values.min()) if len(values) else 0.0
        high = float(values.max()) if len(values) else 1.0
        if high - low <= 1e-6 * abs(high):  # one value alone needs some room around it
            if whole:
                low -= 1
                high += 1
            elif high > 0:  # towards zero, since a share or a correlation may be at its limit
                low *= 0.8
            else:
                high = 0.8 * high or 1
        # The step is the smallest round one that spans the values in six.
        power = 10 ** np.floor(np.log10((high - low) / 6))
        step = next(power * size for size in (1, 2, 5, 10, 20) if power * size * 6 >= high - low)
        if whole:
            step = max(step, 1)
        if widen:
            low = np.floor(low / step + 1e-6) * step
            high = np.ceil(high / step - 1e-6) * step
        ticks = np.arange(np.ceil(low / step - 1e-6), np.floor(high / step + 1e-6) + 1) * step
        return cls(title, low, high, (ticks + 0.0).tolist())  # adding zero turns -0.0 into 0.0

    def place(self, value: float) -> float:
        """How far along the axis the value lies, in per cent."""
        return round(100 * (float(value) - self.low) / (self.high - self.low), 2)

    def labels(self) -> list[tuple[float, str]]:
        """Each tick's place and text."""
        largest = max(map(abs, self.ticks), default=0)
        unit, mark = next(((unit, mark) for unit, mark in UNITS if largest >= 10 * unit), (1, ""))
        return [(self.place(tick), f"{tick / unit:,.6g}{mark if tick else ''}") for tick in self.ticks]


@dataclass
class Plot:
    x: Axis
    y: Axis
    series: list[Series]
    marks: list[tuple[float, str]] = field(default_factory=list)  # named vertical lines

    @classmethod
    def of(cls, x_title: str, y_title: str, series: Sequence[Series], whole: bool = False) -> "Plot":
        """Axes that fit the series. `whole` keeps the ticks of x to whole numbers."""
        xs = np.concatenate([np.ravel(one.x) for one in series])
        ys = [np.ravel(one.y if one.spread is None else one.spread) for one in series]
        bars = any(one.shape == "bars" for one in series)
        x = Axis.over(x_title, xs, whole, widen=not whole and not bars)
        if bars:
            ys.append(np.zeros(1))  # bars stand on zero
        y = Axis.over(y_title, np.concatenate(ys), whole=bars)
        return cls(x, y, list(series))

    def legend(self) -> list[Series]:
        return list({one.name: one for one in self.series if one.name}.values())

    def points(self, series: Series) -> list[tuple[float, float]]:
        """The places of a series' points, in per cent from the left and from the top."""
        return [(self.x.place(x), self.down(y)) for x, y in zip(series.x, series.y, strict=False)]

    def down(self, y: float) -> float:
        return round(100 - self.y.place(y), 2)


def thinned(curve: Sequence[tuple[int, float]], most: int) -> tuple[np.ndarray, np.ndarray]:
    """A long, noisy curve as the means of its stretches."""
    points = np.array(curve, float).reshape(-1, 2)
    points = points[np.isfinite(points[:, 1])]
    if len(points):
        stretches = np.array_split(points, min(most, len(np.unique(points[:, 0]))))
        points = np.array([part.mean(axis=0) for part in stretches])
    return points[:, 0], points[:, 1]


def histogram(title: str, values: np.ndarray, whole: bool = False) -> Plot:
    """A bar chart. For `whole` numbers, the last bar also holds the top 1%, which would squeeze the other bars."""
    edges: Any = 20
    if whole:
        top = int(np.quantile(values, 0.99)) + 1
        width = math.ceil(top / 30)
        edges = np.arange(0, top + width, width)
        values = np.minimum(values, top - 1)
    counts, edges = np.histogram(values, edges)
    return Plot.of(title, "rows", [Series("", edges, counts, "bars")], whole)
