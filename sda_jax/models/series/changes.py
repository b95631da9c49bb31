"""The times at which a series of distributions changes."""

import numpy as np
import pandas as pd

from sda_jax.core.regression import squared_norms
from sda_jax.models.series.series import Series
from sda_jax.runtime import check_count
from sda_jax.tables.arguments import Frame

# The median of χ² with one degree of freedom.
_MEDIAN_SQUARE = 0.455
# A long segment is searched at so many evenly spaced times, and then around the best of them.
_SEARCHED = 2048
# The noise is measured at no more than about so many times.
_MEASURED = 2**14


class _Totals:
    """The running sums of a series of curves, from which the mean of any run follows."""

    def __init__(self, curves: np.ndarray, widths: np.ndarray) -> None:
        self.n, self.widths = len(curves), widths
        self.sums = np.zeros((self.n + 1, *curves.shape[1:]))
        np.subtract(curves, curves.mean(0), out=self.sums[1:])
        np.cumsum(self.sums, axis=0, out=self.sums)

    def gains(self, first: np.ndarray, cuts: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """The inertia between the runs from `first` to each cut and from there to `stop`."""
        before, length = cuts - first, stop - first
        share = (before / length)[:, None, None]
        surplus = self.sums[cuts] - self.sums[first] - share * (self.sums[stop] - self.sums[first])
        return squared_norms(surplus, self.widths) * length / before / (length - before)

    def between_runs(self, length: int) -> np.ndarray:
        """The inertia between adjacent runs of this length, at each time that parts two."""
        cuts = np.arange(length, self.n - length + 1, 1 + self.n // _MEASURED)
        return self.gains(cuts - length, cuts, cuts + length)

    def best_cut(self, first: int, stop: int, min_size: int) -> tuple[int, float]:
        """The cut of a segment that gains most, with its gain."""
        low, high = first + min_size, stop - min_size
        while True:
            stride = 1 + (high - low) // _SEARCHED
            cuts = np.arange(low, high + 1, stride)
            gains = self.gains(np.array([first]), cuts, np.array([stop]))
            best = int(cuts[gains.argmax()])
            if stride == 1:
                return best, float(gains.max())
            low, high = max(low, best - stride), min(high, best + stride)


def _noise(totals: _Totals) -> float:
    """The long-run variance of the series about its segments' barycenters.

    A few changes do not move the median inertia between adjacent runs. That of single cells serves
    as a floor where most cells are alike.
    """
    length = min(round(1.5 * totals.n ** (1 / 3)), totals.n // 2)
    typical = np.median(totals.between_runs(length)) / _MEDIAN_SQUARE
    return float(max(typical, totals.between_runs(1).mean()))


def change_points(y: Frame, *, min_size: int = 5, penalty: float = 3.0) -> pd.Index:
    """The times at which the distribution changes, in position, spread or shape.

    The series is cut where the barycenters of the two sides are furthest apart, and so are its
    parts in turn, while the inertia between them exceeds `penalty` × ln n × the long-run variance.
    A trend or a slow cycle comes out as a staircase of changes.

    Parameters
    ----------
    y
        A Series of numeric cells, indexed by times, periods or integers without gaps.
    min_size
        The fewest cells between two changes, and at either end.
    penalty
        A higher one gives fewer changes.

    Returns
    -------
    Index
        The first time of each new segment, in order.

    Examples
    --------
    >>> import sda_jax as sda
    >>> radius = np.repeat([1, 3], 50)
    >>> change_points(sda.intervals(-radius, radius)).tolist()
    [50]
    """
    check_count("min_size", min_size)
    if not penalty > 0:
        raise ValueError(f"penalty must be above 0, not {penalty!r}.")
    series = Series.of(y)
    grid, curves = series.curves()
    totals, n, changes = _Totals(curves, grid.widths), len(curves), []
    segments = [(0, n)] if n >= 2 * min_size else []
    rounding = n * 1e-26 * squared_norms(curves[0], grid.widths)
    threshold = max(penalty * np.log(n) * _noise(totals), rounding) if segments else 0
    while segments:
        first, stop = segments.pop()
        cut, gain = totals.best_cut(first, stop, min_size)
        if gain > threshold:
            changes.append(cut)
            segments += [(a, b) for a, b in ((first, cut), (cut, stop)) if b - a >= 2 * min_size]
    return series.column.units.take(sorted(changes))
