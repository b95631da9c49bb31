"""Dividing each unit's weighted points into pieces.

A unit is first cut on a grid: each component at some quantiles, which crowd towards the tails, and
on both sides of its heavy ties, such as the zeros of dry days. Pieces that are still heavy are
then split at their means, on one component after another.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sda_jax.runtime import pad
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.batches import length_classes

# A tie is heavy with this share of its unit, or with half as much if it dwarfs a value beside it.
HEAVY_TIE, DWARFED = 0.03, 1 / 3
# The most ties of each component that are set apart.
MOST_TIES = 16
# The levels of the grid, by the number of components. More components have the fewest.
LEVELS = {
    2: (0.0005, 0.004, 0.025, 0.12, 0.26, 0.42, 0.58, 0.74, 0.88, 0.975, 0.996, 0.9995),
    3: (0.01, 0.25, 0.5, 0.75, 0.99),
}
FEWEST_LEVELS = (0.01, 0.5, 0.99)
# Only values that double again and again need this many rounds of splits.
MOST_ROUNDS = 48


@dataclass(frozen=True, eq=False)
class Points:
    """The points of one unit after another, with an array for each component.

    `weights` are positive, or None if all are 1. Every unit has a point.
    """

    offsets: np.ndarray
    components: Sequence[np.ndarray]
    weights: np.ndarray | None

    @cached_property
    def masses(self) -> np.ndarray:
        """The sum of each unit's weights."""
        if self.weights is None:
            return np.diff(self.offsets).astype(float)
        return np.add.reduceat(self.weights, self.offsets[:-1])


class Division(NamedTuple):
    """The number of each point's piece, and the unit of each piece. Some pieces have no point."""

    pieces: np.ndarray
    units: np.ndarray


def look_up(table: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """`table[numbers]` for numbers that are in range. NumPy's own check takes as long again."""
    return table.take(numbers, mode="wrap")


def _sorted_rows(points: Points, values: np.ndarray) -> Ragged:
    """Each unit's values in increasing order, and then any weights.

    Units of similar lengths are padded to one matrix, since few in a block have the very same.
    """
    lengths = np.diff(points.offsets)
    columns = [values] if points.weights is None else [values, points.weights]
    results = [np.empty(len(values)) for _ in columns]
    for units in length_classes(lengths):
        is_member = np.isin(np.arange(len(lengths)), units)
        chosen = slice(None) if is_member.all() else is_member.repeat(lengths)
        inside = np.arange(lengths[units].max()) < lengths[units, None]
        block = np.full(inside.shape, np.inf)
        block[inside] = values[chosen]
        if points.weights is None:
            block.sort()
            results[0][chosen] = block[inside]
            continue
        order = (np.argsort(block) + points.offsets[units, None])[inside]
        for result, column in zip(results, columns, strict=True):
            result[chosen] = look_up(column, order)
    return Ragged(points.offsets, tuple(results))


def _heavy_ties(rows: Ragged, totals: np.ndarray) -> np.ndarray:
    """From sorted values and any weights, a row of each unit's heaviest tie, one of the next, …

    ∞ stands for none. `totals` holds the units' masses.
    """
    ordered, opens_run = rows.fields[0], np.ones(rows.offsets[-1] + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=opens_run[1:-1])
    if opens_run.all():
        return np.empty((0, len(rows)))
    opens_run[rows.offsets] = True
    edges = np.flatnonzero(opens_run)
    starts, sizes = edges[:-1], np.diff(edges)
    masses = sizes if len(rows.fields) == 1 else np.add.reduceat(rows.weights, starts)
    runs = Ragged(np.searchsorted(starts, rows.offsets), (starts, masses))
    before, after = np.roll(masses, 1), np.roll(masses, -1)
    before[runs.offsets[:-1]] = after[runs.offsets[1:] - 1] = 0
    stands_out = np.minimum(before, after) < DWARFED * masses
    least = np.repeat(HEAVY_TIE * totals, runs.lengths)
    runs = runs.filter((sizes > 1) & (masses * (1 + stands_out) >= least))
    (starts, masses), units = runs.fields, runs.owners()
    heaviest_first = ordered[starts[np.lexsort((-masses, units))]]
    ties = np.full((runs.lengths.max(), len(rows)), np.inf)
    ties[np.arange(len(units)) - runs.offsets[units], units] = heaviest_first
    return ties[:MOST_TIES]


def _first_cuts(points: Points, values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Rows with a cut for each unit: at these levels of its points, and around its heavy ties."""
    rows = _sorted_rows(points, values)
    ranks = (levels[:, None] * (rows.lengths - 1)).astype(np.int64)
    ties = _heavy_ties(rows, points.masses)
    just_below = np.where(ties < np.inf, np.nextafter(ties, -np.inf), np.inf)
    places = rows.offsets[:-1] + ranks
    quantiles: np.ndarray = look_up(rows.fields[0], places)
    return np.vstack([quantiles, ties, just_below])


def _count_below(cuts: np.ndarray, values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """For each value, how many of its unit's column of `cuts` are below it, by binary search."""
    size = 1 << len(cuts).bit_length()
    table = np.sort(pad(cuts, size, np.inf).T)
    nodes, step = owners.copy(), size
    while step > 1:
        is_above = values > look_up(table[:, step // 2 - 1 :: step].ravel(), nodes)
        nodes *= 2
        nodes += is_above
        step //= 2
    nodes &= size - 1
    return nodes


def _cut_on_grid(points: Points, limits: np.ndarray) -> tuple[Division, np.ndarray]:
    """Cut one component after another at its `_first_cuts`, and give the pieces' weights too.

    After two components, light pieces stay whole, so that many components make few pieces.
    """
    units, weights = np.arange(len(limits)), points.masses
    pieces = owners = np.repeat(units, np.diff(points.offsets))
    levels = np.array(LEVELS.get(len(points.components), FEWEST_LEVELS))
    for j, values in enumerate(points.components):
        cuts = _first_cuts(points, values, levels)
        sides, n_sides = _count_below(cuts, values, owners), len(cuts) + 1
        if j >= 2:
            sides *= look_up(weights > limits[units], pieces)
        pieces = np.add(sides, n_sides * pieces, out=sides)
        weights = np.bincount(pieces, points.weights, n_sides * len(units))
        occupied = weights > 0
        pieces = look_up(occupied.cumsum() - 1, pieces)
        units, weights = units.repeat(n_sides)[occupied], weights[occupied]
    return Division(pieces, units), weights


def divide_points(points: Points, heaviest: float) -> Division:
    """Divide each unit until no piece has more than the share `heaviest`, unless it is a point."""
    d, limits = len(points.components), heaviest * points.masses
    (final, units), weights = _cut_on_grid(points, limits)
    all_units, idle = [units], np.zeros(len(units), np.int64)
    # Each round keeps the points of the heavy pieces, and numbers those pieces from 0.
    pieces, places = final, np.arange(len(final))
    for turn in range(MOST_ROUNDS):
        is_heavy = (weights > limits[units]) & (idle < d)
        if not is_heavy.any():
            break
        kept = np.flatnonzero(look_up(is_heavy, pieces))
        places, pieces = (
            look_up(places, kept),
            look_up(is_heavy.cumsum() - 1, look_up(pieces, kept)),
        )
        units, weights, idle = units[is_heavy], weights[is_heavy], idle[is_heavy]

        values = look_up(points.components[turn % d], places)
        shares = None if points.weights is None else look_up(points.weights, places)
        means = np.bincount(pieces, values if shares is None else values * shares) / weights
        is_above = values > look_up(means, pieces)
        pieces *= 2
        pieces += is_above
        final[places] = pieces + sum(map(len, all_units))

        halves = np.bincount(pieces, shares, 2 * len(units))
        # A piece that none of the components can split is a point.
        is_whole = (halves[::2] == 0) | (halves[1::2] == 0)
        units, weights, idle = units.repeat(2), halves, ((idle + 1) * is_whole).repeat(2)
        all_units.append(units)
    return Division(final, np.concatenate(all_units))
