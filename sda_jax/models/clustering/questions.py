"""The question that best splits a cluster.

A table's vectors give every question's gain from prefix sums. Those at a few cuts bound the gains
between them, which rules out most questions. Where the vectors only approximate cells, their gain
is a lower bound, and the few questions that could still win are measured exactly.
"""

from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sda_jax.runtime import first_copies, run_jobs, stable_order
from sda_jax.stats.events import HALF, Median, Moment, Mostly, medians_of, statistics_of
from sda_jax.stats.geometry import Geometry
from sda_jax.stats.shapes import GroupedShapes
from sda_jax.variables import Column, weight_matrix

# Up to this many categories, every subset is tried.
ALL_SUBSETS = 12
# The numbers in a block of vectors, and the answers in a block of subsets.
BLOCK_NUMBERS, BLOCK_ANSWERS = 2**18, 2**22
# About this many of a variable's cuts are measured first, to bound the others.
FIRST_CUTS = 1024
# Gains that differ by less than this share may differ only by rounding.
_SLACK = 1e-9
# So may moments that differ by less than this share.
_ROUNDING = 1e-13


class Split(NamedTuple):
    """A question, the inertia that it explains, and the units' answers."""

    gain: float
    question: Median | Mostly
    yes: np.ndarray


def _sums_by(numbers: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each number from 0, the sum of the rows of `values` that have it."""
    n = len(numbers)
    return sparse.csc_array((np.ones(n), numbers, np.arange(n + 1))) @ values


class _Cuts(NamedTuple):
    """Nested questions on one variable. The units of `order` up to one of `ends` answer yes.

    A question on categories has one end, and names its `subset` of them. One on components names
    their `moment`.
    """

    variable: int
    order: np.ndarray
    ends: np.ndarray
    subset: np.ndarray | None = None
    moment: str | None = None

    @classmethod
    def between(cls, variable: int, keys: np.ndarray, subset: np.ndarray | None = None) -> "_Cuts":
        """A cut between each two of the units' distinct keys."""
        order = stable_order(keys.astype(float))
        return cls(variable, order, np.flatnonzero(np.diff(keys.take(order))), subset)

    def only(self, chosen: np.ndarray | slice) -> "_Cuts":
        """Some of the cuts."""
        return self._replace(ends=self.ends[chosen])

    def first_yes(self) -> np.ndarray:
        """For each unit, the number of the first cut that it answers with yes."""
        sizes = np.diff(self.ends, prepend=-1, append=len(self.order) - 1)
        numbers = np.empty_like(self.order)
        numbers[self.order] = np.repeat(np.arange(len(sizes)), sizes)
        return numbers

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For each cut, the sum of the values of the units that answer yes."""
        return values.take(self.order).cumsum()[self.ends]


def _gains(squares: np.ndarray, part: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The inertia between a part and the rest, from its weight and its sum's squared norm."""
    total = weights.sum()
    return squares * total / (part * np.maximum(total - part, weights.min()))


class _Cluster(NamedTuple):
    """The units at `rows`, with their weights."""

    rows: np.ndarray
    weights: np.ndarray
    # Each unit's vector less the cluster's mean, times its weight, and the length of that.
    deviations: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, geometry: Geometry, rows: np.ndarray, room: np.ndarray) -> "_Cluster":
        """Centre the vectors of these units a block at a time, in the first rows of `room`."""
        weights, vectors = geometry.units.weights[rows], np.asarray(geometry.units.values)
        deviations, step = room[: len(rows)], max(BLOCK_NUMBERS // room.shape[1], 1)
        spans = [slice(first, first + step) for first in range(0, len(rows), step)]

        def copy_and_add(span: slice) -> np.ndarray:
            block = vectors.take(rows[span], axis=0, out=deviations[span], mode="clip")
            return np.einsum("i,ij->j", weights[span], block)

        mean = np.sum(run_jobs(copy_and_add, spans), axis=0) / weights.sum()

        def centre(span: slice) -> np.ndarray:
            block = deviations[span]
            block -= mean
            block *= weights[span, None]
            return np.sqrt(np.einsum("ij,ij->i", block, block))

        return cls(rows, weights, deviations, np.concatenate(run_jobs(centre, spans)))

    def squared_sums(self, cuts: _Cuts) -> np.ndarray:
        """For each cut and coordinate, the square of the deviations' sum over those who say yes."""
        sums = _sums_by(cuts.first_yes(), self.deviations)[:-1]
        return np.square(np.cumsum(sums, axis=0, out=sums), out=sums)

    def bounds(self, cuts: _Cuts) -> tuple[float, np.ndarray]:
        """A gain from the vectors that one of the cuts reaches, and the most that each can have.

        From a cut that is measured, a sum moves by no more than the lengths of its further terms.
        """
        step = -(-len(cuts.ends) // FIRST_CUTS)
        measured = slice(None, None, step)
        squares = self.squared_sums(cuts.only(measured)).sum(1)
        part, path, whole = cuts.totals(self.weights), cuts.totals(self.lengths), self.lengths.sum()
        norms = np.repeat(np.sqrt(squares) - path[measured], step)[: len(path)] + path
        norms = np.minimum(norms, whole - path) + _SLACK * whole  # all deviations add up to 0
        reached = _gains(squares, part[measured], self.weights).max()
        return reached, _gains(norms**2, part, self.weights)


class _Finalists(NamedTuple):
    """Cuts that could be the best, with their gains from only the coordinates that are exact."""

    cuts: _Cuts
    gains_of_exact: np.ndarray


class Shortlist(NamedTuple):
    """The questions that could be the best for the units at `rows`. None gains over `most`."""

    rows: np.ndarray
    finalists: list[_Finalists]
    most: float


class _Scale(NamedTuple):
    """A number for each unit, the sorted edges at which to cut, and each number's place there."""

    values: np.ndarray
    edges: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, edges: np.ndarray) -> "_Scale":
        """Place the values among edges, which are sorted in place."""
        edges.sort()
        order, places = stable_order(values), np.empty(len(values), int)
        places[order] = np.searchsorted(edges, values[order])  # in order, it stays in the cache
        return cls(values, edges, places)

    @classmethod
    def of_medians(cls, column: Column) -> "_Scale":
        """The medians of a complete numeric column, among the edges of its bins."""
        lower, upper, _ = column.cells.filter(column.cells.weights > 0).fields
        before_gap = np.append(upper[:-1] != lower[1:], True)
        return cls.of(medians_of(column), np.concatenate([lower, upper[before_gap]]))

    @classmethod
    def of_moments(cls, values: np.ndarray) -> "_Scale":
        """Moments, with an edge midway between each two that differ by more than rounding."""
        ordered = np.sort(values)
        is_gap = np.diff(ordered) > _ROUNDING * np.abs(ordered[1:])
        return cls.of(values, ((ordered[:-1] + ordered[1:]) / 2)[is_gap])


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
    deviations, weights = _sums_by(codes, cluster.deviations), _sums_by(codes, cluster.weights)
    gains = []
    for some in np.array_split(subsets, 1 + len(subsets) * len(distinct) // BLOCK_ANSWERS):
        yes = some @ shares[distinct].T >= HALF
        splits = yes.any(1) & ~yes.all(1)
        squares = ((yes @ deviations) ** 2).sum(1)
        gain = _gains(squares, np.where(splits, yes @ weights, 1), cluster.weights)
        gains.append(np.where(splits, gain, -1))
    return np.concatenate(gains)


def _least_to_win(best_gain: float, missed: float) -> float:
    """The gain from vectors below which a question cannot be best, if they have `missed` some."""
    return best_gain * (1 - _SLACK) - missed


class Questions:
    """The questions that a table allows. Its units all have a weight.

    A variable that has neither numbers, categories nor components counts in the inertia, and is
    never asked.
    """

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        columns = dict(enumerate(geometry.columns))
        self._categories = {
            j: _Categories(*weight_matrix(column.cells))
            for j, column in columns.items()
            if column.type.categorical
        }
        numeric = {j: column for j, column in columns.items() if column.type.numeric}
        # One cluster after another uses this memory, since new memory is slow to touch.
        self._room = np.empty((geometry.units.n_own, geometry.units.width))
        threaded = self._room.size > BLOCK_NUMBERS
        medians = run_jobs(_Scale.of_medians, list(numeric.values()), threaded=threaded)
        # By variable and moment. A median has no such name.
        self._scales: dict[tuple[int, str | None], _Scale] = {
            (j, None): scale for j, scale in zip(numeric, medians, strict=True)
        }
        for j, column in columns.items():
            if column.components:
                moments = statistics_of(column).items()
                self._scales |= {(j, name): _Scale.of_moments(values) for name, values in moments}

    def shortlist(self, rows: np.ndarray) -> Shortlist:
        """Screen the questions on these units. None is left if they answer every one alike."""
        geometry, cluster = self._geometry, _Cluster.of(self._geometry, rows, self._room)
        missed = cluster.weights @ geometry.missed[rows].sum(1)
        threaded = cluster.deviations.size > BLOCK_NUMBERS
        every = self._all_cuts(cluster, missed, threaded)
        bounds = run_jobs(cluster.bounds, every, threaded=threaded)
        least = _least_to_win(max((reached for reached, _ in bounds), default=0), missed)
        every = [cuts.only(most >= least) for cuts, (_, most) in zip(every, bounds, strict=True)]
        every = [cuts for cuts in every if len(cuts.ends)]

        def measure(cuts: _Cuts) -> np.ndarray:
            """A row of gains from the whole vectors, and one from their exact coordinates."""
            coordinates = np.stack([np.ones(len(geometry.is_exact)), geometry.is_exact])
            squares = coordinates @ cluster.squared_sums(cuts).T
            return _gains(squares, cuts.totals(cluster.weights), cluster.weights)

        measured = run_jobs(measure, every, threaded=threaded)
        best = max((gains.max() for gains, _ in measured), default=0)
        finalists = [
            _Finalists(cuts.only(could_win), gains_of_exact[could_win])
            for cuts, (gains, gains_of_exact) in zip(every, measured, strict=True)
            if (could_win := gains >= _least_to_win(best, missed)).any()
        ]
        return Shortlist(rows, finalists, best * (1 + _SLACK) + missed)

    def best(self, shortlist: Shortlist) -> Split:
        """The best question of a shortlist that is not empty, with its exact gain."""
        geometry, (rows, finalists, _) = self._geometry, shortlist
        weights = geometry.units.weights[rows]
        gains = [each.gains_of_exact.copy() for each in finalists]
        for j in geometry.own:
            shapes = GroupedShapes(geometry.columns[j].cells.take(rows), weights)
            for (cuts, _), total in zip(finalists, gains, strict=True):
                squares = shapes.prefix_squares(cuts.first_yes())
                total += _gains(squares, cuts.totals(weights), weights)
        # Of questions that tie, the first variable's is asked.
        highest = np.array([each.max() for each in gains])
        winner = int(np.argmax(highest >= highest.max() - 1e-11 * abs(highest.max())))
        cuts = finalists[winner].cuts
        yes = cuts.first_yes() <= gains[winner].argmax()
        return Split(float(highest[winner]), self._question(cuts, rows, yes), yes)

    def inertia(self, rows: np.ndarray) -> float:
        """The inertia of these units' vectors."""
        cluster = _Cluster.of(self._geometry, rows, self._room)
        return cluster.lengths @ (cluster.lengths / cluster.weights)

    def _all_cuts(self, cluster: _Cluster, missed: float, threaded: bool) -> list[_Cuts]:
        """The questions that split a cluster, in the order of their variables."""

        def on_scale(key: tuple[int, str | None]) -> _Cuts:
            j, moment = key
            return _Cuts.between(j, self._scales[key].places[cluster.rows])._replace(moment=moment)

        every = run_jobs(on_scale, list(self._scales), threaded=threaded)
        for j in self._categories:
            every += self._subset_cuts(cluster, j, missed)
        return sorted((each for each in every if len(each.ends)), key=attrgetter("variable"))

    def _subset_cuts(self, cluster: _Cluster, j: int, missed: float) -> Iterator[_Cuts]:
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
                yield _Cuts.between(j, no.astype(int), present[subset])

    def _question(self, cuts: _Cuts, rows: np.ndarray, yes: np.ndarray) -> Median | Mostly:
        """The question that gets these answers. A numeric one cuts at the most central edge."""
        j = cuts.variable
        column = self._geometry.columns[j]
        if cuts.subset is not None:
            return Mostly(column.name, tuple(self._categories[j].names[cuts.subset]))
        scale = self._scales[j, cuts.moment]
        values = scale.values[rows]
        low, high = values[yes].max(), values[~yes].min()
        edges = scale.edges[slice(*np.searchsorted(scale.edges, [low, high]))]
        cut = edges[np.abs(edges - (low + high) / 2).argmin()]
        digits = next(d for d in range(4, 18) if low <= float(f"{cut:.{d}g}") < high)
        if cuts.moment is not None:
            return Moment(column.name, at_most=float(cut), digits=digits, name=cuts.moment)
        return Median(
            column.name, at_most=float(cut), digits=digits, numbers=column.type.single_valued
        )
