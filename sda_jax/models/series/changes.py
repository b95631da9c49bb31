"""The times at which a series of distributions changes."""

import heapq
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd

from sda_jax.core.regression import squared_norms, weighted
from sda_jax.models.series.series import TimeSeries
from sda_jax.runtime import check_count
from sda_jax.tables.arguments import Frame

# The median of χ² with one degree of freedom.
_MEDIAN_SQUARE = 0.455
# A long segment is searched at so many evenly spaced times, and then around the best of them.
_SEARCHED = 2048
# The noise is measured at no more than about so many times.
_MEASURED = 2**14
# Up to this length, so many plain changes are taken out before that.
_SHORT, _PLAIN_CHANGES = 2048, 8
_HIGHEST_RHO = 0.97
# In the criterion that chooses plain changes, one costs as much as so many parameters.
_CHANGE_COST = 4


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

    def between_means(self, size: int, lag: int) -> float:
        """Half the mean squared distance between the barycenters of runs that are `lag` apart."""
        times = np.arange(0, self.n - size - lag + 1, 1 + self.n // _MEASURED)
        early, late = (self.sums[t + size] - self.sums[t] for t in (times, times + lag))
        return float(squared_norms((late - early) / size, self.widths).mean()) / 2

    def autocorrelation(self, size: int) -> float:
        """The ρ of an autoregression whose runs of this size drift apart as these do."""
        near, far = (self.between_means(size, lag) for lag in (size, 2 * size))
        return min(max(far / near - 1, 0) ** (1 / size), _HIGHEST_RHO) if near > 0 else 0.0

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


def _cuts(totals: _Totals, min_size: int, threshold: float) -> Iterator[int]:
    """Cut the series again and again where that gains most, while the gain exceeds `threshold`."""
    best: list[tuple[float, int, int, int]] = []
    segments = [(0, totals.n)]
    while True:
        for first, stop in segments:
            if stop - first >= 2 * min_size:
                cut, gain = totals.best_cut(first, stop, min_size)
                heapq.heappush_max(best, (gain, first, cut, stop))
        if not best or best[0][0] <= threshold:
            return
        _, first, cut, stop = heapq.heappop_max(best)
        segments = [(first, cut), (cut, stop)]
        yield cut


def _without_plain_changes(curves: np.ndarray, totals: _Totals, min_size: int) -> np.ndarray:
    """The curves less their segments' barycenters, for the few changes that beat autoregression.

    In a short series even two changes spoil most of the runs that measure its noise.
    """
    n, widths = totals.n, totals.widths
    cuts, least, best = list(islice(_cuts(totals, min_size, 0), _PLAIN_CHANGES)), np.inf, curves
    for count in range(len(cuts) + 1):
        limits = np.sort([0, *cuts[:count], n])
        lengths = np.diff(limits)
        means = np.diff(totals.sums[limits], axis=0) / lengths[:, None, None]
        residuals = np.diff(totals.sums, axis=0) - means.repeat(lengths, axis=0)
        dual = weighted(residuals, widths)
        squares, lagged = np.vdot(residuals, dual), np.vdot(residuals[1:], dual[:-1])
        unexplained = squares - max(lagged, 0) ** 2 / squares if squares > 0 else 0
        # Schwarz's criterion, as a factor on the error.
        criterion = unexplained * n ** (_CHANGE_COST * count / n)
        if criterion < least:
            least, best = criterion, residuals
    return best


def _seen_share(rho: float, length: int) -> float:
    """The share of an autoregression's long-run variance that adjacent runs of this length show."""
    return 1 - rho * (3 - rho**length) * (1 - rho**length) / (length * (1 - rho**2))


def _noise(totals: _Totals) -> float:
    """The long-run variance of the series, from the inertia between adjacent runs.

    Its median is not moved by a few changes. That of single cells is a floor where most are alike.
    """
    length = min(round(1.5 * totals.n ** (1 / 3)), totals.n // 2)
    typical = np.median(totals.between_runs(length)) / _MEDIAN_SQUARE
    # Noise from one time to the next hides a slow wander, which short runs still show.
    rho = max(totals.autocorrelation(size) for size in {1, max(length // 3, 1)})
    return float(max(typical / _seen_share(rho, length), totals.between_means(1, 1)))


def change_points(y: Frame, *, min_size: int = 5, penalty: float = 3.0) -> pd.Index:
    """The times at which the distribution changes, in position, spread or shape.

    The series is cut where the barycenters of the two sides are furthest apart, and so are its
    parts in turn, while the inertia between them exceeds `penalty` × ln n × the long-run variance.
    A trend may come out as a staircase of changes. A quick cycle counts as noise.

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
    series = TimeSeries.of(y)
    grid, curves = series.curves()
    totals, n = _Totals(curves, grid.widths), len(curves)
    if n < max(2 * min_size, 3):
        return series.column.units[:0]
    calm = totals
    if n <= _SHORT:
        calm = _Totals(_without_plain_changes(curves, totals, min_size), grid.widths)
    rounding = n * 1e-24 * squared_norms(curves[:: 1 + n // _SEARCHED], grid.widths).max()
    threshold = max(penalty * np.log(n) * _noise(calm), rounding)
    return series.column.units.take(sorted(_cuts(totals, min_size, threshold)))
