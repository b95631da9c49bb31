"""The question that best splits a cluster.

A table's vectors give every question's gain from prefix sums. Where they only approximate cells,
that gain is a lower bound, and the few questions that could still win are measured exactly.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sda_jax.runtime import first_copies, run_jobs, stable_order
from sda_jax.stats.events import HALF, Median, Mostly, medians_of
from sda_jax.stats.geometry import Geometry
from sda_jax.stats.shapes import GroupedShapes
from sda_jax.variables import weight_matrix

# Up to this many categories, every subset is tried.
ALL_SUBSETS = 12
BLOCK_NUMBERS = 2**15


class Split(NamedTuple):
    """A question, the inertia that it explains, and the units' answers."""

    gain: float
    question: Median | Mostly
    yes: np.ndarray


class _Cluster(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray
    # Weights times the vectors about the cluster's mean.
    moments: np.ndarray

    def gains(self, squares: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The inertia between a part and the rest, from its weight and its sum's squared norm."""
        total = self.weights.sum()
        return squares * total / (weight * np.maximum(total - weight, self.weights.min()))

    def prefix_squares(self, order: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """The squares of the moments' running sums in this order, times the matrix `sides`."""
        step, total, squares = max(1, BLOCK_NUMBERS // len(sides)), 0, []
        for first in range(0, len(order), step):
            sums = self.moments.take(order[first : first + step], axis=0)
            sums[0] += total
            total = np.cumsum(sums, axis=0, out=sums)[-1].copy()
            squares.append(np.square(sums, out=sums) @ sides)
        return np.concatenate(squares)


class _Chain(NamedTuple):
    """Questions on one variable: a unit answers yes to those whose `cuts` reach its key.

    `gains` come from the vectors, and `plain` from those coordinates that are exact.
    """

    variable: int
    keys: np.ndarray
    cuts: np.ndarray
    gains: np.ndarray
    plain: np.ndarray
    subset: np.ndarray | None = None


class Questions:
    """The questions that a table allows. Its units all have a weight."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry, self._numeric, self._categorical = geometry, {}, {}
        for j, column in enumerate(geometry.columns):
            if column.kind == "modal":
                self._categorical[j] = weight_matrix(column.cells)
                continue
            lower, upper, weight = column.cells.fields
            edges = np.unique(np.r_[lower[weight > 0], upper[weight > 0]])
            order, keys = stable_order(medians := medians_of(column)), np.empty(geometry.n, int)
            keys[order] = np.searchsorted(edges, medians[order])  # in order, it stays in the cache
            self._numeric[j] = medians, edges, keys

    def _chain(self, cluster: _Cluster, j: int, keys: np.ndarray) -> _Chain:
        order = stable_order(keys.astype(float))
        ends = np.flatnonzero(np.diff(keys[order]))
        sides = np.column_stack([np.ones(cluster.moments.shape[1]), self._geometry.is_exact])
        squares = cluster.prefix_squares(order, sides)[ends]
        gains, plain = cluster.gains(squares.T, cluster.weights[order].cumsum()[ends])
        return _Chain(j, keys, keys[order][ends], gains, plain)

    def _subset_chains(self, cluster: _Cluster, j: int, slack: float) -> Iterator[_Chain]:
        """One question each, for the subsets that could be the best of this variable."""
        shares = self._categorical[j][0][cluster.rows]
        present, n = np.flatnonzero(shares.any(0)), len(shares)
        shares, count = shares[:, present], len(present)
        if count <= ALL_SUBSETS:
            subsets = (np.arange(1, 2**count - 1)[:, None] >> np.arange(count) & 1).astype(bool)
        else:
            sums, masses = shares.T @ cluster.moments, (cluster.weights @ shares)[:, None]
            axis = np.linalg.svd(sums / np.sqrt(masses), full_matrices=False)[2][0]
            subsets = np.argsort(np.argsort(sums / masses @ axis)) < np.arange(1, count)[:, None]
            subsets = np.vstack([subsets, ~subsets])
        subsets = subsets[np.argsort(subsets.sum(1), kind="stable")]
        kinds, codes = np.unique(first_copies(shares), return_inverse=True)
        alike = sparse.csr_array((np.ones(n), (codes, np.arange(n))))
        moments, weights, gains = alike @ cluster.moments, alike @ cluster.weights, []
        for some in np.array_split(subsets, 1 + len(subsets) * len(kinds) // 2**22):
            yes = some @ shares[kinds].T >= HALF
            both = yes.any(1) & ~yes.all(1)
            squares = ((yes @ moments) ** 2).sum(1)
            gains += list(
                np.where(both, cluster.gains(squares, np.where(both, yes @ weights, 1)), -1)
            )
        seen, least = set(), max(max(gains, default=0) * (1 - 1e-9) - slack, 0)
        for subset in subsets[np.greater_equal(gains, least)]:
            no = shares @ subset < HALF
            if (key := np.packbits(no ^ no[0]).tobytes()) not in seen:
                seen.add(key)
                yield self._chain(cluster, j, no.astype(int))._replace(subset=present[subset])

    def _question(self, chain: _Chain, rows: np.ndarray, yes: np.ndarray) -> Median | Mostly:
        column = self._geometry.columns[chain.variable]
        if chain.subset is not None:
            return Mostly(column.name, tuple(self._categorical[chain.variable][1][chain.subset]))
        medians, edges, _ = self._numeric[chain.variable]
        low, high = medians[rows[yes]].max(), medians[rows[~yes]].min()
        options = edges[slice(*np.searchsorted(edges, [low, high]))]
        cut = options[np.abs(options - (low + high) / 2).argmin()]
        digits = next(d for d in range(4, 18) if low <= float(f"{cut:.{d}g}") < high)
        return Median(
            column.name, at_most=float(cut), digits=digits, numbers=column.kind == "number"
        )

    def best(self, rows: np.ndarray) -> Split | None:
        """The best split of these units, or None if they all answer every question alike."""
        geometry = self._geometry
        weights, moments = geometry.weights[rows], geometry.vectors[rows]
        moments -= weights @ moments / weights.sum()
        moments *= weights[:, None]
        cluster, slack = _Cluster(rows, weights, moments), weights @ geometry.missed[rows].sum(1)
        numeric = [*self._numeric]
        chains = run_jobs(lambda j: self._chain(cluster, j, self._numeric[j][2][rows]), numeric)
        chains += [x for j in self._categorical for x in self._subset_chains(cluster, j, slack)]
        chains = sorted((x for x in chains if len(x.cuts)), key=lambda x: x.variable)
        shapes = cache(lambda j: GroupedShapes(geometry.columns[j].cells.take(rows), weights))
        least, found = max((x.gains.max() for x in chains), default=0) * (1 - 1e-9) - slack, None
        for chain in chains:
            if not (near := chain.gains >= least).any():
                continue
            gains, groups = chain.plain[near], np.searchsorted(chain.cuts[near], chain.keys)
            for j in geometry.own:
                squares = shapes(j).prefix_squares(groups)[:-1]
                gains += cluster.gains(squares, np.bincount(groups, weights).cumsum()[:-1])
            if found is None or gains.max() > found.gain * (1 + 1e-11):
                yes = groups <= gains.argmax()
                found = Split(float(gains.max()), self._question(chain, rows, yes), yes)
        return found
