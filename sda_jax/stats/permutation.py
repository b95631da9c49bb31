"""Whether groups of units differ, by permuting them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sda_jax.stats.geometry import Geometry, geometry_of
from sda_jax.stats.shapes import GroupedShapes
from sda_jax.stats.validity import partition_of
from sda_jax.tables.columns import as_table
from sda_jax.tables.grouping import groups_of, keys_of, without_columns
from sda_jax.tables.jobs import run_jobs
from sda_jax.tables.validation import check_count

# The labels that are permuted at once.
STACK_LABELS = 2**18


@dataclass(frozen=True)
class PermutationTest:
    """The inertia between groups, its share of the total, and how often chance gives as much.

    `by_variable` has the same three for each variable, without adjusting for their number.
    """

    statistic: float
    explained: float
    pvalue: float
    by_variable: pd.DataFrame
    n_resamples: int

    def __repr__(self) -> str:
        return (
            f"Inertia between groups {self.statistic:.6g}, {self.explained:.1%} of the total; "
            f"p = {self.pvalue:.4g} from {self.n_resamples:,} permutations\n\n{self.by_variable}"
        )


def _between(geometry: Geometry, labels: np.ndarray) -> np.ndarray:
    """For each row of labels, each coordinate's inertia between the groups."""
    (count, n), k = labels.shape, labels.max() + 1
    groups = (labels + k * np.arange(count)[:, None]).T.ravel()
    weights = np.repeat(geometry.weights[:n], count)
    members = sparse.csc_array((weights, groups, np.arange(n + 1) * count), (count * k, n))
    totals = np.bincount(groups, weights, count * k)
    squares = (members @ geometry.vectors[:n]) ** 2 / np.where(totals > 0, totals, 1)[:, None]
    return squares.reshape(count, k, -1).sum(1)


def permutation_test(
    table: Any,
    groups: Any,
    *,
    strata: Any = None,
    weights: Any = None,
    n_resamples: int = 999,
    random_state: Any = 0,
) -> PermutationTest:
    """Test whether groups differ, on the Mallows inertia between them. Columns may be of any type.

    Parameters
    ----------
    groups, strata
        Each is a key or a list of keys, as `by` in `barycenter`. With `strata`, the groups are
        permuted only within each.
    weights
        They multiply the squared distances, and stay with their units.

    Examples
    --------
    >>> import sda_jax as sda
    >>> permutation_test(sda.datasets.load_weather(), "season").pvalue
    0.001
    """
    check_count("n_resamples", n_resamples)
    table, layers = as_table(table), np.zeros(len(table), np.int64)
    if strata is not None:
        keys = keys_of(strata, table)
        layers, table = groups_of(table, keys).codes, without_columns(table, keys)
    sample, n, _ = partition_of(table, groups, weights)
    kept = sample.weights > 0
    codes, layers = sample.groups.codes[kept], layers[kept]
    if (pd.Series(codes).groupby(layers).nunique() == 1).all():
        raise ValueError(
            "Each stratum has one group, so there is nothing to permute. Drop strata=."
        )
    geometry = geometry_of([column.select(kept) for column in sample.columns], sample.weights[kept])
    owner = np.eye(len(sample.columns))[geometry.variable]
    shapes = {
        j: GroupedShapes(geometry.columns[j].cells, sample.weights[kept]) for j in geometry.own
    }

    def exact(coordinates: np.ndarray, labels: np.ndarray, variables: Any) -> np.ndarray:
        found = coordinates @ owner
        for j in variables:
            found[j] = coordinates @ (owner[:, j] * geometry.is_exact) + shapes[j].between(labels)
        return np.append(found, found.sum())

    observed = exact(_between(geometry, codes[None])[0], codes, shapes)
    total = geometry.spread @ owner
    for j, shape in shapes.items():
        total[j] = geometry.spread @ (owner[:, j] * geometry.is_exact) + shape.inertia()
    total, slack = np.append(total, total.sum()), sample.weights[kept] @ geometry.missed
    limit, slack = observed - 1e-11 * total, np.append(slack, slack.sum())
    by_layer = np.argsort(layers, kind="stable")

    def count(job: tuple[int, np.random.Generator]) -> np.ndarray:
        """The vectors bound each statistic from both sides, and only near cases need the cells."""
        size, rng = job
        labels = np.tile(codes, (size, 1))
        if strata is None:
            rng.permuted(labels, axis=1, out=labels)
        else:
            labels[:, by_layer] = codes[np.argsort(layers + rng.random((size, n)) / 2, axis=1)]
        coordinates = _between(geometry, labels)
        found = np.column_stack([coordinates @ owner, coordinates.sum(1)])
        near = (found < limit) & (found + slack >= limit)
        for i in np.flatnonzero(near.any(1)):
            found[i] = exact(
                coordinates[i], labels[i], [j for j in shapes if near[i, [j, -1]].any()]
            )
        return (found >= limit).sum(0)

    step = max(1, min(64, STACK_LABELS // n))
    sizes = [min(step, n_resamples - first) for first in range(0, n_resamples, step)]
    jobs = list(zip(sizes, np.random.default_rng(random_state).spawn(len(sizes)), strict=True))
    pvalues = (1 + sum(run_jobs(count, jobs, "Permutations"))) / (1 + n_resamples)
    explained = observed / np.where(total > 0, total, 1)
    found = np.column_stack([observed, explained, pvalues])
    by_variable = pd.DataFrame(found[:-1], sample.names, ["statistic", "explained", "pvalue"])
    statistic, share, pvalue = found[-1].tolist()
    return PermutationTest(statistic, share, pvalue, by_variable, n_resamples)
