"""The question that best splits a cluster.

A table's vectors give every question's gain from prefix sums. Where they only approximate cells,
that gain is a lower bound, and the few questions that could still win are measured exactly.
"""

from collections.abc import Iterator
from functools import cache
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sda_jax.runtime import first_copies, run_jobs, stable_order
from sda_jax.stats.events import HALF, Median, Mostly, medians_of
from sda_jax.stats.geometry import Geometry
from sda_jax.stats.shapes import GroupedShapes
from sda_jax.variables import Column, weight_matrix

# Up to this many categories, every subset is tried.
ALL_SUBSETS = 12
# The numbers in a block of running sums, and the answers in a block of subsets.
BLOCK_NUMBERS, BLOCK_ANSWERS = 2**15, 2**22


class Split(NamedTuple):
    """A question, the inertia that it explains, and the units' answers."""

    gain: float
    question: Median | Mostly
    yes: np.ndarray


class _Cluster(NamedTuple):
    """The units at `rows`, with their weights."""

    rows: np.ndarray
    weights: np.ndarray
    # Each unit's vector less the cluster's mean, times its weight.
    deviations: np.ndarray

    def gains(self, squares: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The inertia between a part and the rest, from its weight and its sum's squared norm."""
        total = self.weights.sum()
        return squares * total / (weight * np.maximum(total - weight, self.weights.min()))

    def prefix_squares(self, order: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
        """The squared norms of the deviations' running sums in this order.

        Each column of `coordinates` marks those that count in one norm.
        """
        step, total, squares = max(1, BLOCK_NUMBERS // len(coordinates)), 0, []
        for first in range(0, len(order), step):
            sums = self.deviations.take(order[first : first + step], axis=0)
            sums[0] += total
            total = np.cumsum(sums, axis=0, out=sums)[-1].copy()
            squares.append(np.square(sums, out=sums) @ coordinates)
        return np.concatenate(squares)


class _Candidates(NamedTuple):
    """Nested questions on one variable. A unit answers yes to each cut that is at least its key.

    Each cut has a gain from the whole vectors, and one from only those coordinates that are
    exact. A question on categories has one cut, and names its `subset` of them.
    """

    variable: int
    keys: np.ndarray
    cuts: np.ndarray
    gains: np.ndarray
    gains_of_exact: np.ndarray
    subset: np.ndarray | None = None


class _Medians(NamedTuple):
    """A numeric variable's medians, the edges of all its bins, and each median's place in those."""

    values: np.ndarray
    edges: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, column: Column) -> "_Medians":
        """Find them for a complete column."""
        lower, upper, weight = column.cells.fields
        edges = np.unique(np.r_[lower[weight > 0], upper[weight > 0]])
        medians = medians_of(column)
        order, places = stable_order(medians), np.empty(len(medians), int)
        places[order] = np.searchsorted(edges, medians[order])  # in order, it stays in the cache
        return cls(medians, edges, places)


class _Categories(NamedTuple):
    """Each unit's share of each of a variable's categories, and their names."""

    shares: np.ndarray
    names: np.ndarray


def _subsets_to_try(cluster: _Cluster, shares: np.ndarray) -> np.ndarray:
    """A row of indicators for each subset of the categories that is tried, the smallest first.

    Many categories are put in order along their principal axis, and only that order is cut.
    """
    count = shares.shape[1]
    if count <= ALL_SUBSETS:
        subsets = (np.arange(1, 2**count - 1)[:, None] >> np.arange(count) & 1).astype(bool)
    else:
        sums, masses = shares.T @ cluster.deviations, (cluster.weights @ shares)[:, None]
        _, _, axes = np.linalg.svd(sums / np.sqrt(masses), full_matrices=False)
        ranks = np.argsort(np.argsort(sums / masses @ axes[0]))
        subsets = ranks < np.arange(1, count)[:, None]
        subsets = np.vstack([subsets, ~subsets])
    return subsets[np.argsort(subsets.sum(1), kind="stable")]


def _subset_gains(cluster: _Cluster, shares: np.ndarray, subsets: np.ndarray) -> np.ndarray:
    """Each subset's gain from the vectors, or −1 if all units answer it alike."""
    # Units with the same shares always answer alike, and are summed first.
    distinct, codes = np.unique(first_copies(shares), return_inverse=True)
    members = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    deviations, weights = members @ cluster.deviations, members @ cluster.weights
    gains = []
    for some in np.array_split(subsets, 1 + len(subsets) * len(distinct) // BLOCK_ANSWERS):
        yes = some @ shares[distinct].T >= HALF
        splits = yes.any(1) & ~yes.all(1)
        squares = ((yes @ deviations) ** 2).sum(1)
        gain = cluster.gains(squares, np.where(splits, yes @ weights, 1))
        gains.append(np.where(splits, gain, -1))
    return np.concatenate(gains)


def _least_to_win(best_gain: float, missed: float) -> float:
    """The gain from vectors below which a question cannot be best, if they have `missed` some."""
    return best_gain * (1 - 1e-9) - missed


class Questions:
    """The questions that a table allows. Its units all have a weight.

    A variable that is neither numeric nor categorical counts in the inertia, and is never asked.
    """

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._medians: dict[int, _Medians] = {}
        self._categories: dict[int, _Categories] = {}
        for j, column in enumerate(geometry.columns):
            if column.type.categorical:
                self._categories[j] = _Categories(*weight_matrix(column.cells))
            elif column.type.numeric:
                self._medians[j] = _Medians.of(column)

    def best(self, rows: np.ndarray) -> Split | None:
        """The best split of these units, or None if they all answer every question alike."""
        geometry, cluster = self._geometry, self._cluster(rows)
        missed = cluster.weights @ geometry.missed[rows].sum(1)
        every = self._all_candidates(cluster, missed)
        least = _least_to_win(max((each.gains.max() for each in every), default=0), missed)

        @cache
        def shapes(j: int) -> GroupedShapes:
            return GroupedShapes(geometry.columns[j].cells.take(rows), cluster.weights)

        best = None
        for candidates in every:
            could_win = candidates.gains >= least
            if not could_win.any():
                continue
            gains = candidates.gains_of_exact[could_win]
            first_yes = np.searchsorted(candidates.cuts[could_win], candidates.keys)
            yes_weights = np.bincount(first_yes, cluster.weights).cumsum()[:-1]
            for j in geometry.own:
                gains += cluster.gains(shapes(j).prefix_squares(first_yes)[:-1], yes_weights)
            if best is None or gains.max() > best.gain * (1 + 1e-11):
                yes = first_yes <= gains.argmax()
                best = Split(float(gains.max()), self._question(candidates, rows, yes), yes)
        return best

    def _cluster(self, rows: np.ndarray) -> _Cluster:
        units = self._geometry.units
        weights, deviations = units.weights[rows], np.asarray(units.values)[rows]
        deviations -= weights @ deviations / weights.sum()
        deviations *= weights[:, None]
        return _Cluster(rows, weights, deviations)

    def _all_candidates(self, cluster: _Cluster, missed: float) -> list[_Candidates]:
        """The questions that split a cluster, in the order of their variables."""

        def on_medians(j: int) -> _Candidates:
            return self._candidates(cluster, j, self._medians[j].places[cluster.rows])

        every = run_jobs(on_medians, list(self._medians))
        for j in self._categories:
            every += self._subset_candidates(cluster, j, missed)
        return sorted((each for each in every if len(each.cuts)), key=attrgetter("variable"))

    def _candidates(self, cluster: _Cluster, j: int, keys: np.ndarray) -> _Candidates:
        """A question on variable `j` for each cut between the units' distinct keys."""
        order = stable_order(keys.astype(float))
        ends = np.flatnonzero(np.diff(keys[order]))
        is_exact = self._geometry.is_exact
        all_and_exact = np.column_stack([np.ones(len(is_exact)), is_exact])
        squares = cluster.prefix_squares(order, all_and_exact)[ends]
        gains, gains_of_exact = cluster.gains(squares.T, cluster.weights[order].cumsum()[ends])
        return _Candidates(j, keys, keys[order][ends], gains, gains_of_exact)

    def _subset_candidates(self, cluster: _Cluster, j: int, missed: float) -> Iterator[_Candidates]:
        """One question for each subset of categories that could be the best of variable `j`."""
        shares = self._categories[j].shares[cluster.rows]
        present = np.flatnonzero(shares.any(0))
        shares = shares[:, present]
        subsets = _subsets_to_try(cluster, shares)
        gains = _subset_gains(cluster, shares, subsets)
        least = max(_least_to_win(gains.max(initial=0), missed), 0)
        seen = set()
        for subset in subsets[gains >= least]:
            no = shares @ subset < HALF
            halves = np.packbits(no ^ no[0]).tobytes()  # the same if yes and no are exchanged
            if halves not in seen:
                seen.add(halves)
                yield self._candidates(cluster, j, no.astype(int))._replace(subset=present[subset])

    def _question(
        self, candidates: _Candidates, rows: np.ndarray, yes: np.ndarray
    ) -> Median | Mostly:
        """The question that gets these answers. A numeric one cuts at the most central edge."""
        j = candidates.variable
        column = self._geometry.columns[j]
        if candidates.subset is not None:
            return Mostly(column.name, tuple(self._categories[j].names[candidates.subset]))
        medians = self._medians[j]
        low, high = medians.values[rows[yes]].max(), medians.values[rows[~yes]].min()
        edges = medians.edges[slice(*np.searchsorted(medians.edges, [low, high]))]
        cut = edges[np.abs(edges - (low + high) / 2).argmin()]
        digits = next(d for d in range(4, 18) if low <= float(f"{cut:.{d}g}") < high)
        return Median(
            column.name, at_most=float(cut), digits=digits, numbers=column.type.single_valued
        )
