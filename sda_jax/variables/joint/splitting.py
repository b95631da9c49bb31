"""Dividing each unit's weighted points into pieces.

A unit is first cut on both sides of its heaviest ties, such as the zeros of dry days. Its pieces
are then split at their means, on one component after another, until each is light. Pieces far out
in a tail must be lighter still, since distances depend most on them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.arrays.sorting import sort_rows

# The ties of each component that are set apart: at most so many, each with this share of its unit.
MOST_TIES, LEAST_TIE = 4, 0.025
# A piece this many variances from its unit's mean may have only half the usual weight.
FAR = 2.0
MOST_ROUNDS = 48


class Points(NamedTuple):
    """The points of one unit after another, with an array for each component.

    `weights` are positive, or None if all are 1. Every unit has a point.
    """

    offsets: np.ndarray
    components: Sequence[np.ndarray]
    weights: np.ndarray | None

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Each unit's weighted sum of a value for each point."""
        terms = values if self.weights is None else values * self.weights
        return np.add.reduceat(terms, self.offsets[:-1])

    def masses(self) -> np.ndarray:
        """The sum of each unit's weights."""
        if self.weights is None:
            return np.diff(self.offsets).astype(float)
        return np.add.reduceat(self.weights, self.offsets[:-1])


class Division(NamedTuple):
    """The number of each point's piece, and the unit of each piece. Some pieces have no point."""

    pieces: np.ndarray
    units: np.ndarray


def _heavy_ties(points: Points, values: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """A row with each unit's heaviest tie, one with the next, and so on. ∞ stands for none."""
    columns = [values] if points.weights is None else [values, points.weights]
    rows = Ragged(points.offsets, tuple(column.copy() for column in columns))
    sort_rows(rows)
    ordered = rows.fields[0]
    if not (ordered[1:] == ordered[:-1]).any():
        return np.empty((0, len(rows)))
    weights = np.ones(len(values)) if points.weights is None else rows.weights
    runs = rows.with_fields(ordered, weights).merge_repeats()
    runs = runs.filter(runs.weights >= np.repeat(LEAST_TIE * masses, runs.lengths))
    (tied, tie_masses), units = runs.fields, runs.owners()
    heaviest_first = tied[np.lexsort((-tie_masses, units))]
    ties = np.full((runs.lengths.max(), len(rows)), np.inf)
    ties[np.arange(len(units)) - runs.offsets[units], units] = heaviest_first
    return ties[:MOST_TIES]


def _cut_at_ties(points: Points, limits: np.ndarray) -> Division:
    """Part the points below, at and above each heavy tie, in pieces above their unit's limit."""
    lengths, masses = np.diff(points.offsets), points.masses()
    units = np.arange(len(lengths))
    pieces, weights = np.repeat(units, lengths), masses
    ties = [_heavy_ties(points, values, masses) for values in points.components]
    for rank in range(MOST_TIES):
        for values, own_ties in zip(points.components, ties, strict=True):
            if rank >= len(own_ties):
                continue
            tie = np.where(weights > limits[units], own_ties[rank][units], np.inf).take(pieces)
            pieces *= 3
            pieces += (values >= tie).view(np.int8) + (values > tie).view(np.int8)
            weights = np.bincount(pieces, points.weights, 3 * len(units))
            occupied = weights > 0
            pieces = (occupied.cumsum() - 1).take(pieces)
            units, weights = units.repeat(3)[occupied], weights[occupied]
    return Division(pieces, units)


def _means_and_scales(points: Points, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's mean, and 1 / (`FAR` × its variance), or 0 if it has none."""
    masses = points.masses()
    means = points.sums(values) / masses
    gaps = values - means.repeat(np.diff(points.offsets))
    variances = points.sums(np.square(gaps, out=gaps)) / masses
    usable = variances > np.finfo(float).tiny
    return means, np.divide(1 / FAR, variances, np.zeros(len(means)), where=usable)


class _Open(NamedTuple):
    """The pieces that may still be split, by their numbers, and what they have inherited."""

    numbers: np.ndarray
    units: np.ndarray
    # The weight before the last round, and the rounds for which it has not changed.
    weights: np.ndarray
    idle: np.ndarray
    # For each component, how far the piece is from its unit's mean, as last seen.
    remoteness: np.ndarray

    def take(self, chosen: np.ndarray) -> "_Open":
        """The pieces at these positions."""
        return _Open(*(field.take(chosen, -1) for field in self))


def divide_points(points: Points, heaviest: float) -> Division:
    """Divide each unit until no piece has more than the share `heaviest`, unless it is a point."""
    d, limits = len(points.components), heaviest * points.masses()
    final, first_units = _cut_at_ties(points, limits / 4)
    spreads = [_means_and_scales(points, values) for values in points.components]
    count, all_units = len(first_units), [first_units]
    zeros = np.zeros(count)
    pending = _Open(np.arange(count), first_units, zeros, zeros, np.zeros((d, count)))
    # The points of the pending pieces, and perhaps some others.
    places, pieces = np.arange(len(final)), final
    components, point_weights = list(points.components), points.weights
    for turn in range(MOST_ROUNDS):
        j = turn % d
        values = components[j]
        terms = values if point_weights is None else values * point_weights
        all_weights = np.bincount(pieces, point_weights, count)
        weights = all_weights[pending.numbers]
        means = np.bincount(pieces, terms, count)[pending.numbers] / np.where(weights, weights, 1)
        centres, scales = spreads[j]
        pending.remoteness[j] = (means - centres[pending.units]) ** 2 * scales[pending.units]
        idle = (pending.idle + 1) * (weights == pending.weights)
        is_heavy = weights * (1 + pending.remoteness.max(0)) > limits[pending.units]
        chosen = np.flatnonzero(is_heavy & (idle < d))
        if not len(chosen):
            break

        # The points above a piece's mean move to a new piece.
        numbers, new_numbers = pending.numbers[chosen], count + np.arange(len(chosen))
        cuts, moves = np.zeros(count), np.zeros(count, np.int64)
        cuts[numbers], moves[numbers] = means[chosen], new_numbers - numbers
        if 2 * weights[chosen].sum() < all_weights.sum():
            final[places] = pieces
            kept = np.flatnonzero((moves > 0).take(pieces))
            places, pieces = places.take(kept), pieces.take(kept)
            components = [each.take(kept) for each in components]
            point_weights = None if point_weights is None else point_weights.take(kept)
        pieces += moves.take(pieces) * (components[j] > cuts.take(pieces))
        all_units.append(pending.units[chosen])
        pending = pending._replace(weights=weights, idle=idle).take(np.tile(chosen, 2))
        pending.numbers[len(chosen) :] = new_numbers
        count += len(chosen)
    final[places] = pieces
    return Division(final, np.concatenate(all_units))
