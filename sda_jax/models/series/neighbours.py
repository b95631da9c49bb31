"""Forecasts from what followed the most similar stretches of the past."""

from collections.abc import Iterator, Sequence

import numpy as np

from sda_jax.core.regression import squared_norms, weighted
from sda_jax.models.series.forecaster import Forecaster, require_cells
from sda_jax.runtime import check_count, run_jobs
from sda_jax.stats.neighbours import Neighbours

# What is tried for the parameters that are not given.
WINDOWS, MOST_NEIGHBOURS = (1, 2, 3, 5, 7), 30
# They are judged on the latest so many forecasts, each from at most about so many cells.
TUNING_FORECASTS, TUNING_CELLS = 256, 2**12
# A backtest compares at most so many pairs of times.
MOST_PAIRS = 10**10
_BLOCK_PAIRS, _BLOCK_VALUES = 2**20, 2**14


class _Past:
    """Curves, ready for their distances. They are measured from `origin`, to keep their digits."""

    def __init__(self, curves: np.ndarray, widths: np.ndarray, origin: np.ndarray) -> None:
        self.curves, self.widths, self.moved = curves, widths, curves - origin
        self.flat = self.moved.reshape(len(curves), -1)
        blocks = np.array_split(self.moved, 1 + self.moved.size // _BLOCK_VALUES)
        self.norms = np.concatenate([squared_norms(block, widths) for block in blocks])

    def distances(self, moved: np.ndarray, stop: int) -> np.ndarray:
        """The squared distance from each of some moved curves to each of the first `stop`."""
        distances = (-2 * weighted(moved, self.widths)).reshape(len(moved), -1) @ self.flat[:stop].T
        distances += self.norms[:stop]
        distances += squared_norms(moved, self.widths)[:, None]
        return distances

    def nearest_before(
        self, start: int, stop: int, windows: Sequence[int], k: int
    ) -> Iterator[Neighbours]:
        """For each length, the `k` earlier windows most like that before each of some times."""
        longest = max(windows)
        distances = self.distances(self.moved[start - longest : stop - 1], stop - 1)
        for window in windows:
            sums = _along_diagonals(distances[longest - window :], window)
            is_late = np.arange(sums.shape[1] - start + window) >= np.arange(len(sums))[:, None]
            sums[:, start - window :][is_late] = np.inf
            yield _nearest(sums, k)


def _along_diagonals(distances: np.ndarray, window: int) -> np.ndarray:
    """The distances between windows, from those between their cells."""
    rows, columns = (size - window + 1 for size in distances.shape)
    sums = distances[:rows, :columns].copy()
    for lag in range(1, window):
        sums += distances[lag : lag + rows, lag : lag + columns]
    return sums


def _nearest(distances: np.ndarray, k: int) -> Neighbours:
    neighbours = Neighbours(len(distances), k)
    neighbours.update(0, 0, distances)
    return neighbours


class NeighborsForecaster(Forecaster):
    """Forecast the barycenter of the cells that followed the windows most like the latest one.

    Windows are compared by the sum of their cells' squared Mallows distances (Arroyo and Maté,
    2009). A forecast beyond one step takes the earlier forecasts into its window.

    Parameters
    ----------
    n_neighbors : int, optional
        The number of windows to average. By default, that up to 30 with the least one-step error
        over the latest 256 cells.
    window : int, optional
        The number of cells in a window. By default it is chosen likewise, from 1, 2, 3, 5 and 7.

    Attributes
    ----------
    n_neighbors_, window_ : int
        The parameters in use.

    Examples
    --------
    >>> import sda_jax as sda
    >>> NeighborsForecaster().fit(sda.intervals([0, 4, 1] * 5, [2, 8, 3] * 5)).forecast(2)
    15    [0.0, 2.0]
    16    [4.0, 8.0]
    dtype: interval
    """

    def __init__(self, n_neighbors: int | None = None, *, window: int | None = None) -> None:
        self.n_neighbors = n_neighbors
        self.window = window

    def _candidates(self, n: int) -> tuple[list[int], range]:
        """The lengths of window and the numbers of neighbours to try on `n` cells."""
        for name, value in (("n_neighbors", self.n_neighbors), ("window", self.window)):
            if value is not None:
                check_count(name, value)
        fewest, shortest = self.n_neighbors or 1, self.window or 1
        require_cells(n, fewest + shortest, f"n_neighbors={fewest} and window={shortest}")
        windows = [self.window] if self.window else [x for x in WINDOWS if 4 * x <= n - fewest]
        windows = windows or [1]
        most = self.n_neighbors or min(MOST_NEIGHBOURS, max((n - max(windows)) // 2, 1))
        return windows, range(fewest, most + 1)

    def _best(self, curves: np.ndarray, windows: list[int], counts: range) -> tuple[int, int]:
        """The window and the number of neighbours with the least error over the latest cells."""
        least = max(windows) + counts[-1]
        curves = curves[-max(TUNING_CELLS, least + TUNING_FORECASTS) :]
        n, start = len(curves), max(len(curves) - TUNING_FORECASTS, least)
        if start >= n or len(windows) * len(counts) == 1:
            return windows[0], counts[0]
        past, errors = _Past(curves, self._grid.widths, self._origin), []
        observed: np.ndarray = curves[start:]
        searches = past.nearest_before(start, n, windows, counts[-1])
        for window, neighbours in zip(windows, searches, strict=True):
            total: np.ndarray = np.zeros_like(observed)
            for k, positions in enumerate(neighbours.positions.T, 1):
                successors = curves.take(positions + window, axis=0)
                total += successors - observed
                if k in counts:
                    errors.append(np.vdot(total, weighted(total, past.widths)) / k**2)
        window, count = divmod(int(np.argmin(errors)), len(counts))
        return windows[window], counts[count]

    def _learn(self, curves: np.ndarray) -> None:
        self._curves, self._origin = curves, curves.mean(0)
        self.window_, self.n_neighbors_ = self._best(curves, *self._candidates(len(curves)))

    def _following(self, h: int) -> np.ndarray:
        past, window = _Past(self._curves, self._grid.widths, self._origin), self.window_
        curves = np.concatenate([past.curves[-window:], np.empty((h, *self._grid.shape))])
        for t in range(h):
            distances = past.distances(curves[t : t + window] - self._origin, len(past.curves) - 1)
            neighbours = _nearest(_along_diagonals(distances, window), self.n_neighbors_)
            curves[t + window] = past.curves[neighbours.positions[0] + window].mean(0)
        return curves[window:]

    def _one_step(self, curves: np.ndarray, start: int) -> np.ndarray:
        n, past = len(curves), _Past(curves, self._grid.widths, self._origin)
        size = max(_BLOCK_PAIRS // max(n, self.n_neighbors_ * curves[0].size), 16)

        def of_block(first: int) -> np.ndarray:
            stop = min(first + size, n)
            [neighbours] = past.nearest_before(first, stop, [self.window_], self.n_neighbors_)
            return curves[neighbours.positions + self.window_].mean(1)

        return np.concatenate(run_jobs(of_block, range(start, n, size)))

    def _require_affordable(self, n: int, start: int) -> None:
        if (pairs := (n - start) * (n + start) // 2) > MOST_PAIRS:
            raise ValueError(
                f"This backtest would compare {pairs:,} pairs of times, and at most {MOST_PAIRS:,} "
                "are allowed. Start it later, or take a shorter series."
            )

    def _chosen(self) -> dict[str, float]:
        return {"n_neighbors": self.n_neighbors_, "window": self.window_}
