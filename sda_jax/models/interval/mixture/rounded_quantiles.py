"""Histograms whose quantiles lie on a grid, because their records were rounded."""

from typing import NamedTuple

import numpy as np

from sda_jax.core.records import N_GAPS
from sda_jax.models.interval.mixture.rounding import Examined, Move, is_whole, rounding_shows

# Quantiles between two rounded records are off the grid. At least this share must be on it.
ON_GRID_SHARE = 0.25
# A proposal of five quantiles is less often accepted than one of two bounds, so there are several.
N_PROPOSALS = 4


def _quantiles(median: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Give a row of quantiles for each unit."""
    reached = np.pad(gaps, [(0, 0), (1, 0)]).cumsum(axis=1)
    return median[:, None] + (reached - reached[:, [N_GAPS // 2]])


class QuantileGrid(NamedTuple):
    """The `places` of one variable's coordinates, and the `step` between its possible records.

    Tied quantiles may have been `raised` to this gap. It is 0 if there is no sign of any.
    """

    places: np.ndarray
    step: float
    raised: float

    def moves(self, y: np.ndarray, rng: np.random.Generator) -> list[Move]:
        """Draw the coordinates of quantiles that are uniform among all that round to these."""
        return [self._move(y, rng) for _ in range(N_PROPOSALS)]

    def _move(self, y: np.ndarray, rng: np.random.Generator) -> Move:
        median, gaps = y[:, self.places[0]], np.exp(y[:, self.places[1:]])
        # Half as many pairs of quantiles round to a tie as to a given gap of one step.
        is_raised = np.isclose(gaps, self.raised, 1e-6, 0)
        chance = 1 if self.raised < 0.75 * self.step else 1 / 3
        is_tie = is_raised & (rng.random(gaps.shape) < chance)
        quantiles = _quantiles(median, np.where(is_tie, 0, gaps))
        drawn = np.sort(quantiles + self.step * (rng.random(quantiles.shape) - 0.5))
        values = np.column_stack([drawn[:, N_GAPS // 2], np.log(np.diff(drawn))])
        return Move(self.places, values, np.ones(len(y), bool))


def quantile_grids(examined: Examined, n: int) -> list[QuantileGrid]:
    """Find the grids of the histograms of `n` units that are coarse enough to pass for clusters.

    The distinct ones among them, or among a sample, have been `examined`.
    """
    (few, pairs), chart, grids = examined, examined.few.chart, []
    for j in np.flatnonzero(chart.histograms):
        own = [pairs[i] for i in np.flatnonzero(chart.pairs[0] == j)]
        gaps = np.column_stack([pair.width for pair in own])
        quantiles = _quantiles(own[0].midpoint, gaps).ravel()
        distinct, counts = own[0].values(quantiles)
        origin, is_common = distinct[counts.argmax()], counts >= max(2, counts.max() / 3)
        if is_common.sum() < 2:
            continue
        step = np.sort(np.abs(distinct[is_common] - origin))[1]
        shows = rounding_shows(few, n, step / gaps).any() or any(x.is_coarse() for x in own)
        if shows and is_whole((quantiles - origin) / step).mean() >= ON_GRID_SHARE:
            raised = gaps.min() if gaps.min() < 1.25 * step else 0.0
            grids.append(QuantileGrid(chart.places(int(j)), step, raised))
    return grids
