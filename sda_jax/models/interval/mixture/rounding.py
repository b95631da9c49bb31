"""Signs that intervals' bounds were rounded: gaps between their coordinates' values, and a grid."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from sda_jax.models.interval.problem import Problem

# A coordinate is coarse if two distinct units have at least this chance of sharing its value.
COARSE_TIES = 1 / 40
# Rounding can bend the log-ranges enough to pay for a component once the units' ratios of the
# grid's step to their range have fourth powers that add up to this.
COARSE_RANGES = 30
# A value is on a grid if it is within this share of a step of it.
ON_GRID = 0.01


class Rounded(NamedTuple):
    """The weights of padded, distinct units, and the spacing of the values around theirs."""

    weights: np.ndarray
    gaps: np.ndarray

    def least_deviations(self) -> np.ndarray:
        """Give the deviations below which one Gaussian would claim a probability above 1."""
        return np.average(self.gaps, 0, self.weights) / np.sqrt(2 * np.pi)


class _Values(NamedTuple):
    """The `distinct` values among some entries, in order, and how many entries have each."""

    distinct: np.ndarray
    counts: np.ndarray

    def is_coarse(self) -> bool:
        """Tell whether two entries often share a value."""
        n = self.counts.sum()
        return bool(self.counts @ (self.counts - 1) > COARSE_TIES * n * (n - 1))

    def places(self, entries: np.ndarray) -> np.ndarray:
        """Give the place of each entry's value."""
        return np.searchsorted(self.distinct, entries, side="right") - 1

    def gaps(self, scale: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """Give each value's mean spacing to the next ones on a `scale`, or 0 if it has no ties."""
        spacings = np.diff(scale(self.distinct))
        if not len(spacings):
            return np.zeros(1)
        # A spacing far wider than one beside it lies between clusters, and is not due to rounding.
        beside = np.pad(spacings, 1, constant_values=np.inf)
        widest = 2 * np.minimum(beside[:-2], beside[2:])
        spacings = np.pad(np.minimum(spacings, widest), 1, "edge")
        return np.where(self.counts > 1, (spacings[:-1] + spacings[1:]) / 2, 0)


@dataclass(frozen=True)
class _Variable:
    """The midpoints and ranges of one variable, or its medians and one gap between quantiles."""

    midpoint: np.ndarray
    width: np.ndarray

    @cached_property
    def tolerances(self) -> tuple[float, float]:
        """The errors of decimals that were stored in float32, and in float64."""
        size = (np.abs(self.midpoint) + self.width).max()
        median = np.sort(self.width)[len(self.width) // 2]
        single = min(4 * float(np.finfo(np.float32).eps) * size, median / 1000)
        return single, 64 * float(np.finfo(float).eps) * size

    def values(self, x: np.ndarray) -> _Values:
        """Find the distinct midpoints, ranges or bounds in `x`, up to floating-point error."""
        ordered = np.sort(x)
        rises = ordered[1:] - ordered[:-1]
        # Decimals were not stored in float32 if its tolerance chains values.
        for tolerance in self.tolerances:
            lasts = np.append(np.flatnonzero(rises > tolerance), len(x) - 1)
            firsts = np.append(0, lasts[:-1] + 1)
            if (ordered[lasts] - ordered[firsts]).max() <= tolerance:
                break
        return _Values(ordered[firsts], lasts - firsts + 1)

    @cached_property
    def midpoints(self) -> _Values:
        """The distinct midpoints."""
        return self.values(self.midpoint)

    @cached_property
    def widths(self) -> _Values:
        """The distinct ranges."""
        return self.values(self.width)

    def is_coarse(self) -> bool:
        """Tell whether two units often share a midpoint, or a range."""
        return self.midpoints.is_coarse() or self.widths.is_coarse()

    def gaps(self) -> tuple[np.ndarray, np.ndarray]:
        """Give each unit's gaps around its midpoint and around its log-range."""
        return (
            self.midpoints.gaps()[self.midpoints.places(self.midpoint)],
            self.widths.gaps(np.log)[self.widths.places(self.width)],
        )

    def grid(self) -> tuple[float, float]:
        """Give the step of the bounds' grid, or 0 if there is none, and one bound on it.

        The step is measured over the span of the values, which makes its error small.
        """
        if len(self.widths.distinct) == 1:
            return 0.0, 0.0
        wider = self.width >= self.widths.distinct[1]  # the narrowest may have been widened
        midpoint, width, steps = self.midpoint[wider], self.width[wider], []
        bounds = self.values(np.append(midpoint - width / 2, midpoint + width / 2))
        for values in (bounds, self.values(width)):
            tied = values.distinct[values.counts > 1]
            if len(spacings := np.diff(tied)):
                usual = np.sort(spacings)[(len(spacings) - 1) // 4]  # the lower quartile
                steps.append((tied[-1] - tied[0]) / np.round(spacings / usual).sum())
        return min(steps, default=0.0), bounds.distinct[bounds.counts.argmax()]


class Examined(NamedTuple):
    """A `few` distinct units in memory, and their chart's pairs, which remember the ties found."""

    few: Problem
    variables: list[_Variable]


def examine(few: Problem) -> Examined:
    """Prepare distinct units in memory for `rounded_units` and `coarse_grid`."""
    y, (centres, widths) = np.ascontiguousarray(few.own_values.T), few.chart.pairs
    return Examined(few, [_Variable(*x) for x in zip(y[centres], np.exp(y[widths]), strict=True)])


def rounded_units(examined: Examined) -> Rounded | None:
    """Give the gaps of the units, or None if no coordinate is coarse."""
    few, variables = examined
    if not any(x.is_coarse() for x in variables):
        return None
    gaps = np.zeros_like(few.values)
    for pair, variable in zip(few.chart.pairs.T, variables, strict=True):
        gaps[: few.n_units, pair] = np.column_stack(variable.gaps())
    return Rounded(few.weights, gaps)


class Move(NamedTuple):
    """New `values` for a variable's coordinates at `places`, in the units that were `rounded`."""

    places: np.ndarray
    values: np.ndarray
    rounded: np.ndarray


class RoundedBounds(NamedTuple):
    """Bounds as they were rounded, to a `step` that is 0 for a cell off the grid.

    A cell that `may_be_point` is one step wide, but may have been widened from a range of zero.
    """

    lower: np.ndarray
    upper: np.ndarray
    step: np.ndarray
    may_be_point: np.ndarray

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Draw the coordinates of bounds that are uniform among all that round to these."""
        # Half as many pairs of bounds round to a point as to a given interval.
        point = self.may_be_point & (rng.random(self.step.shape) < 1 / 3)
        lower, upper = (
            bound + self.step * (rng.random(self.step.shape) - 0.5)
            for bound in (self.lower, np.where(point, self.lower, self.upper))
        )
        return np.hstack([(lower + upper) / 2, np.log(np.abs(upper - lower))])


class Grid(NamedTuple):
    """For each interval variable: the `step` between its possible bounds or else 0, and one bound.

    `pairs` has a row of the positions of their midpoints, and one of their log-ranges. If a
    variable `has_points`, some of its ranges were rounded to zero and left so.
    """

    pairs: np.ndarray
    step: np.ndarray
    origin: np.ndarray
    has_points: np.ndarray

    def bounds(self, y: np.ndarray) -> RoundedBounds:
        """Give the bounds of units that have the coordinates `y`."""
        midpoint, log_range = (y[:, places] for places in self.pairs)
        half, step = np.exp(log_range) / 2, np.where(self.step > 0, self.step, np.nan)
        narrow = half < 0.75 * step
        # A range of zero has been raised to `min_range`, around a midpoint that is on the grid.
        half = np.where(narrow & is_whole((midpoint - self.origin) / step), 0, half)
        lower, upper = midpoint - half, midpoint + half
        on_grid = is_whole((lower - self.origin) / step) & is_whole((upper - self.origin) / step)
        may_be_point = on_grid & narrow & ~self.has_points
        return RoundedBounds(lower, upper, np.where(on_grid, step, 0), may_be_point)

    def moves(self, y: np.ndarray, rng: np.random.Generator) -> list[Move]:
        """Draw new coordinates for each variable that has a grid."""
        bounds = self.bounds(y)
        drawn = bounds.draw(rng).reshape(len(y), *self.pairs.shape)
        return [
            Move(self.pairs[:, j], drawn[..., j], bounds.step[:, j] > 0)
            for j in np.flatnonzero(self.step)
        ]


def is_whole(x: np.ndarray) -> np.ndarray:
    """Tell which numbers of steps are on the grid."""
    return np.abs(x - np.round(x)) <= ON_GRID


def rounding_shows(few: Problem, n: int, ratios: np.ndarray) -> np.ndarray:
    """Tell for each column of a `few` units' ratios of step to width if `n` units would show it."""
    weights, squares = few.weights[: few.n_units], np.minimum(ratios, 1) ** 2
    return n * (weights @ squares**2) > COARSE_RANGES * weights.sum()


def coarse_grid(examined: Examined, n: int) -> Grid | None:
    """Find the grid of the bounds of `n` units, if it is coarse enough to pass for clusters.

    The distinct ones among them, or among a sample, have been `examined`.
    """
    few, chart = examined.few, examined.few.chart
    of_intervals = ~np.array(chart.histograms)[chart.pairs[0]]
    variables, pairs = [*compress(examined.variables, of_intervals)], chart.pairs[:, of_intervals]
    if not variables:
        return None
    weights = few.weights[: few.n_units]
    step, origin = np.transpose([x.grid() for x in variables])
    ties, widths = (
        np.array([x.is_coarse() for x in variables]),
        np.array([x.width for x in variables]),
    )

    def matters(steps: np.ndarray) -> np.ndarray:
        """Tell for each variable whether rounding its cells to these steps would show."""
        return ties | rounding_shows(few, n, steps / widths.T)

    if not matters(step).any():  # even if all cells were on the grid
        return None
    grid = Grid(pairs, step, origin, np.ones(len(step), bool))
    lower, upper, steps, _ = grid.bounds(few.own_values)
    coarse = (np.average(steps > 0, 0, weights) > 0.5) & matters(steps)
    if not coarse.any():
        return None
    return Grid(pairs, np.where(coarse, step, 0), origin, has_points=(lower == upper).any(0))
