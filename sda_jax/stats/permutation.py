"""Whether groups of units differ in their barycenters."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sda_jax.runtime import check_count
from sda_jax.stats.geometry import Geometry, geometry_of
from sda_jax.stats.resampling.stacks import in_stacks, permuted, stacked_sums
from sda_jax.stats.resampling.welch import MeansTest, equal_means
from sda_jax.stats.shapes import GroupedShapes
from sda_jax.stats.validity import partition_of
from sda_jax.tables.arguments import Keys, PerUnit, RandomState, Table
from sda_jax.tables.frames import as_table
from sda_jax.tables.grouping import groups_of, keys_of, without_columns
from sda_jax.tables.sources.whole import whole_columns
from sda_jax.tables.text.screen import table_text

# The labels that are permuted at once.
STACK_LABELS = 2**18


@dataclass(frozen=True)
class PermutationTest:
    """The result of `permutation_test`.

    Attributes
    ----------
    statistic, explained : float
        The inertia between the groups, and its share of the total.
    pvalue : float
        The p-value of equal barycenters.
    by_variable : DataFrame
        Those three numbers for each variable, without adjusting for the number of variables.
    n_resamples : int
        How many resamples were drawn.
    method : str
        How the resamples of the whole table were drawn.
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


def _with_sum(by_variable: np.ndarray) -> np.ndarray:
    return np.append(by_variable, by_variable.sum())


class _Inertias:
    """The `total` inertia and that `between` the groups, for each variable and last for all."""

    def __init__(self, geometry: Geometry, groups: np.ndarray) -> None:
        units = geometry.units
        self._geometry = geometry
        self._vectors = np.asarray(units.values[: units.n_own])
        self._weights = units.weights[: units.n_own]
        # A row for each coordinate, with a 1 in the column of its variable.
        self._to_variables = np.eye(len(geometry.columns))[geometry.variable]
        self._shapes = {
            j: GroupedShapes(geometry.columns[j].cells, self._weights) for j in geometry.own
        }
        total = (geometry.spread * geometry.is_exact) @ self._to_variables
        for j, shapes in self._shapes.items():
            total[j] += shapes.inertia()
        self.total = _with_sum(total)
        self.between = self._exact(self._by_coordinate(groups[None])[0], groups, geometry.own)

    def _by_coordinate(self, labels: np.ndarray) -> np.ndarray:
        """For each row of labels, each coordinate's inertia between the groups."""
        k, weights = labels.max() + 1, self._weights[:, None]
        labels = np.ascontiguousarray(labels.T)
        sums = stacked_sums(self._vectors, labels, k, weights)
        totals = stacked_sums(weights, labels, k)
        return (sums**2 / np.where(totals > 0, totals, 1)).sum(0)

    def _exact(
        self, by_coordinate: np.ndarray, labels: np.ndarray, variables: list[int]
    ) -> np.ndarray:
        """The inertias between groups, in which these `variables` are measured by their cells."""
        between = by_coordinate @ self._to_variables
        for j in variables:
            position = by_coordinate @ (self._to_variables[:, j] * self._geometry.is_exact)
            between[j] = position + self._shapes[j].between(labels)
        return _with_sum(between)

    def count_as_large(self, labels: np.ndarray) -> np.ndarray:
        """How many rows of labels give at least the inertia `between` the true groups.

        The vectors bound each inertia from both sides, and only near cases need the cells.
        """
        limit = self.between - 1e-11 * self.total
        missed = _with_sum(self._weights @ self._geometry.missed)
        by_coordinate = self._by_coordinate(labels)
        between = np.column_stack([by_coordinate @ self._to_variables, by_coordinate.sum(1)])
        near = (between < limit) & (between + missed >= limit)
        for i in np.flatnonzero(near.any(1)):
            in_doubt = [j for j in self._shapes if near[i, j] or near[i, -1]]
            between[i] = self._exact(by_coordinate[i], labels[i], in_doubt)
        return (between >= limit).sum(0)


def _permutation_pvalues(
    inertias: _Inertias,
    groups: np.ndarray,
    strata: np.ndarray | None,
    n_resamples: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The share of permutations with as much inertia between groups, by variable and in all."""

    def count_as_large(count: int, rng: np.random.Generator) -> np.ndarray:
        return inertias.count_as_large(permuted(groups, strata, count, rng))

    stack_size = max(1, min(64, STACK_LABELS // len(groups)))
    counts = in_stacks(count_as_large, n_resamples, stack_size, rng)
    return (1 + np.sum(counts, axis=0)) / (1 + n_resamples)


def _welch_tests(
    geometry: Geometry,
    groups: np.ndarray,
    strata: np.ndarray | None,
    n_resamples: int,
    rng: np.random.Generator,
) -> list[MeansTest]:
    """The test of each variable, and last the test of all. They share their seed."""
    units = geometry.units
    vectors, weights = np.asarray(units.values[: units.n_own]), units.weights[: units.n_own]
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
    table: Table,
    groups: Keys,
    *,
    strata: Keys | None = None,
    weights: PerUnit | None = None,
    equal_covariances: bool = False,
    n_resamples: int = 999,
    random_state: RandomState = 0,
) -> PermutationTest:
    """Test whether groups have the same Mallows barycenter. Columns may be of any type.

    The p-value comes from flipping the signs of the residuals, and holds its level even if the
    groups differ in size and spread. Groups that are too small for that are permuted.

    Parameters
    ----------
    table
        A table without missing cells.
    groups, strata
        Each is a key or a list of keys, as `by` in `barycenter`. With `strata`, the groups are
        compared only within each.
    weights
        Factors of the squared distances. In a resample, they stay with their units.
    equal_covariances
        Whether to assume that the groups differ at most in their barycenters. The p-value is then
        the share of permutations that give as much inertia between the groups.
    n_resamples
        How many resamples to draw. The smallest possible p-value is 1 / (1 + `n_resamples`).
    random_state
        A seed, a NumPy generator, or None for other resamples in each call.

    Returns
    -------
    PermutationTest
        The inertia between the groups and its p-value, for the table and for each variable.

    Examples
    --------
    >>> import sda_jax as sda
    >>> permutation_test(sda.datasets.load_weather(), "season").pvalue
    0.001
    """
    check_count("n_resamples", n_resamples)
    table, stratum_of = as_table(table), None
    if strata is not None:
        keys = keys_of(strata, table)
        stratum_of, table = groups_of(table, keys).codes, without_columns(table, keys)
    partition = partition_of(table, groups, weights)
    source, rng = partition.source, np.random.default_rng(random_state)
    weighted = source.weights > 0
    group_of = partition.groups[weighted]
    if stratum_of is not None:
        stratum_of = stratum_of[weighted]
        if not _in_mixed_strata(group_of, stratum_of).any():
            raise ValueError(
                "Each stratum has one group, so there is nothing to permute. Drop strata=."
            )
    columns = [column.select(weighted) for column in whole_columns(source)]
    geometry = geometry_of(columns, source.weights[weighted])
    inertias = _Inertias(geometry, group_of)

    if equal_covariances:
        method = "permutation"
        pvalues = _permutation_pvalues(inertias, group_of, stratum_of, n_resamples, rng)
    else:
        tests = _welch_tests(geometry, group_of, stratum_of, n_resamples, rng)
        method, pvalues = tests[-1].method, np.array([test.pvalue for test in tests])
    explained = inertias.between / np.where(inertias.total > 0, inertias.total, 1)
    results = np.column_stack([inertias.between, explained, pvalues])
    by_variable = pd.DataFrame(results[:-1], source.names, ["statistic", "explained", "pvalue"])
    statistic, share, pvalue = results[-1].tolist()
    return PermutationTest(statistic, share, pvalue, by_variable, n_resamples, method)
