"""Whether groups of units differ in their barycenters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sda_jax.runtime import check_count
from sda_jax.stats.geometry import Geometry, geometry_of
from sda_jax.stats.resampling.stacks import in_stacks, permuted, stacked_sums
from sda_jax.stats.resampling.welch import MeansTest, equal_means
from sda_jax.stats.shapes import GroupedShapes
from sda_jax.stats.validity import partition_of
from sda_jax.tables.frames import as_table
from sda_jax.tables.grouping import groups_of, keys_of, without_columns
from sda_jax.tables.screen import table_text

# The labels that are permuted at once.
STACK_LABELS = 2**18


@dataclass(frozen=True)
class PermutationTest:
    """The inertia between groups, its share of the total, and the p-value of equal barycenters.

    `by_variable` has the same three for each variable, without adjusting for their number.
    `method` says how the resamples of the whole table were drawn.
    """

    statistic: float
    explained: float
    pvalue: float
    by_variable: pd.DataFrame
    n_resamples: int
    method: str = "permutation"

    def __repr__(self) -> str:
        return (
            f"Inertia between groups {self.statistic:.6g}, {self.explained:.1%} of the total; "
            f"p = {self.pvalue:.4g} ({self.method}, {self.n_resamples:,} resamples)\n\n"
            f"{table_text(self.by_variable)}"
        )


class _Inertias:
    """The `total` inertia, and that between the `groups`: of each variable, and last of all."""

    def __init__(self, geometry: Geometry, groups: np.ndarray) -> None:
        self._geometry, self._weights = geometry, geometry.weights[: geometry.n]
        self._owner = np.eye(len(geometry.columns))[geometry.variable]
        self._shapes = {
            j: GroupedShapes(geometry.columns[j].cells, self._weights) for j in geometry.own
        }
        total = (geometry.spread * geometry.is_exact) @ self._owner
        for j, shape in self._shapes.items():
            total[j] += shape.inertia()
        self.total = np.append(total, total.sum())
        self.between = self._exact(self._by_coordinate(groups[None])[0], groups, geometry.own)

    def _by_coordinate(self, labels: np.ndarray) -> np.ndarray:
        """For each row of labels, each coordinate's inertia between the groups."""
        n, k, weights = self._geometry.n, labels.max() + 1, self._weights[:, None]
        labels = np.ascontiguousarray(labels.T)
        sums = stacked_sums(self._geometry.vectors[:n], labels, k, weights)
        totals = stacked_sums(weights, labels, k)
        return (sums**2 / np.where(totals > 0, totals, 1)).sum(0)

    def _exact(self, coordinates: np.ndarray, labels: np.ndarray, own: list[int]) -> np.ndarray:
        """The inertias between groups, with those of the `own` variables from their cells."""
        found = coordinates @ self._owner
        for j in own:
            position = coordinates @ (self._owner[:, j] * self._geometry.is_exact)
            found[j] = position + self._shapes[j].between(labels)
        return np.append(found, found.sum())

    def reached(self, labels: np.ndarray) -> np.ndarray:
        """How many rows of labels give at least the inertia `between` the true groups.

        The vectors bound each inertia from both sides, and only near cases need the cells.
        """
        limit, missed = self.between - 1e-11 * self.total, self._weights @ self._geometry.missed
        coordinates = self._by_coordinate(labels)
        found = np.column_stack([coordinates @ self._owner, coordinates.sum(1)])
        near = (found < limit) & (found + np.append(missed, missed.sum()) >= limit)
        for i in np.flatnonzero(near.any(1)):
            own = [j for j in self._shapes if near[i, [j, -1]].any()]
            found[i] = self._exact(coordinates[i], labels[i], own)
        return (found >= limit).sum(0)


def _welch_tests(
    geometry: Geometry,
    groups: np.ndarray,
    strata: np.ndarray | None,
    n_resamples: int,
    rng: np.random.Generator,
) -> list[MeansTest]:
    """The test of each variable, and last of all. They share their seed."""
    vectors, weights = geometry.vectors[: geometry.n], geometry.weights[: geometry.n]
    if strata is not None:  # a stratum of one group says nothing of the groups' differences
        mixed = _in_mixed_strata(groups, strata)
        vectors, weights, groups, strata = (x[mixed] for x in (vectors, weights, groups, strata))
    seed = rng.integers(2**63)

    def test(coordinates: np.ndarray) -> MeansTest:
        rng = np.random.default_rng(seed)
        return equal_means(coordinates, groups, n_resamples, rng, weights=weights, strata=strata)

    variables = range(len(geometry.columns))
    tests = [test(vectors.compress(geometry.variable == j, axis=1)) for j in variables]
    return [*tests, tests[0] if len(tests) == 1 else test(vectors)]


def _in_mixed_strata(groups: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Whether each unit's stratum holds more than one group."""
    return pd.Series(groups).groupby(strata).transform("nunique").to_numpy() > 1


def permutation_test(
    table: Any,
    groups: Any,
    *,
    strata: Any = None,
    weights: Any = None,
    equal_covariances: bool = False,
    n_resamples: int = 999,
    random_state: Any = 0,
) -> PermutationTest:
    """Test whether groups have the same Mallows barycenter. Columns may be of any type.

    The p-value comes from flipping the signs of the residuals, and holds its level even if the
    groups differ in size and spread. Groups that are too small for that are permuted.

    Parameters
    ----------
    groups, strata
        Each is a key or a list of keys, as `by` in `barycenter`. With `strata`, the groups are
        compared only within each.
    weights
        They multiply the squared distances, and stay with their units.
    equal_covariances
        Whether to assume that the groups differ at most in their barycenters. The p-value is then
        the share of permutations that give as much inertia between the groups.

    Examples
    --------
    >>> import sda_jax as sda
    >>> permutation_test(sda.datasets.load_weather(), "season").pvalue
    0.001
    """
    check_count("n_resamples", n_resamples)
    table, layers = as_table(table), None
    if strata is not None:
        keys = keys_of(strata, table)
        layers, table = groups_of(table, keys).codes, without_columns(table, keys)
    sample, n, _ = partition_of(table, groups, weights)
    kept, rng = sample.weights > 0, np.random.default_rng(random_state)
    codes, layers = sample.groups.codes[kept], None if layers is None else layers[kept]
    if layers is not None and not _in_mixed_strata(codes, layers).any():
        raise ValueError(
            "Each stratum has one group, so there is nothing to permute. Drop strata=."
        )
    geometry = geometry_of([column.select(kept) for column in sample.columns], sample.weights[kept])
    inertias = _Inertias(geometry, codes)

    def reached(count: int, rng: np.random.Generator) -> np.ndarray:
        return inertias.reached(permuted(codes, layers, count, rng))

    if equal_covariances:
        counts = in_stacks(reached, n_resamples, max(1, min(64, STACK_LABELS // n)), rng)
        method, pvalues = "permutation", (1 + np.sum(counts, axis=0)) / (1 + n_resamples)
    else:
        tests = _welch_tests(geometry, codes, layers, n_resamples, rng)
        method, pvalues = tests[-1].method, np.array([test.pvalue for test in tests])
    explained = inertias.between / np.where(inertias.total > 0, inertias.total, 1)
    found = np.column_stack([inertias.between, explained, pvalues])
    by_variable = pd.DataFrame(found[:-1], sample.names, ["statistic", "explained", "pvalue"])
    statistic, share, pvalue = found[-1].tolist()
    return PermutationTest(statistic, share, pvalue, by_variable, n_resamples, method)
