"""Means, variances, covariances and correlations of variables.

Every divisor is n, or the sum of the weights. Missing cells are skipped, pair by pair.
"""

from contextlib import AbstractContextManager
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from jax import Array
from jaxtyping import Float

from sda_jax import core
from sda_jax.core.cells import Cells, Pieces
from sda_jax.core.geometry import (
    COVARIANCE_METHODS,
    CovarianceMethod,
    Moments,
    barycenter_shape,
    cell_moments,
    covariance_from_moments,
    covariance_moments,
    merge_moments,
    shape_products,
)
from sda_jax.runtime import aligned, check_choice, compute, launch, pad, padded_size, stable_order
from sda_jax.stats.centres import barycenters_by_group
from sda_jax.tables.arguments import PerUnit, Table
from sda_jax.tables.frames import check_not_empty
from sda_jax.tables.sources.batch import Batch
from sda_jax.tables.sources.opening import open_source
from sda_jax.tables.sources.source import Source
from sda_jax.variables import Description, flat_bins, flat_size, label, type_of

_DESCRIBED = ["count", "mean", "std", "cell_std", "min", "max"]


class Covariances(NamedTuple):
    """A covariance matrix, and the variances on the same units."""

    matrix: np.ndarray
    variances: np.ndarray


def _opened(
    table: Table, method: CovarianceMethod, weights: PerUnit | None
) -> AbstractContextManager[Source]:
    """Check the arguments that the descriptive statistics share."""
    check_choice("method", method, COVARIANCE_METHODS)
    return open_source(table, weights, weights_name="weights")


def _require_units(total_weight: float | Array, source: Source) -> None:
    if total_weight == 0:
        names = " and ".join(map(label, source.names))
        raise ValueError(f"No unit with a weight has a cell for {names}. Leave out such variables.")


def _centre_products(source: Source) -> Array:
    """The inner products of the variables' barycenters, each less its mean."""
    parts = source.condensed(barycenters_by_group, Batch.usable_columns)
    columns, weights = [part.column.cells for part in parts], parts[0].weights
    _require_units(weights.sum(), source)
    size = max(map(flat_size, columns))
    shares = pad(weights / weights.sum(), padded_size(len(weights)))
    shapes = [aligned((len(columns), size)) for _ in Pieces._fields]

    def fill(j: int) -> None:  # a scope of its own frees each column's bins before the next
        bins = flat_bins(columns[j], size)
        shape = launch(barycenter_shape, bins, shares, stable_order(bins.start))
        for stacked, leaf in zip(shapes, shape, strict=True):
            stacked[j] = leaf

    for j in range(len(columns)):
        fill(j)
    return launch(shape_products, Pieces._make(shapes))


def _covariances(source: Source, method: CovarianceMethod) -> Covariances:
    """The covariances on the units that have a cell for every variable.

    Mallows moments on a common grid are about the barycenters. Without one they are about the
    means, on which batches agree, and the barycenters' products are subtracted.
    """
    blocks = partial(Batch.blocks, products=method == "mallows")
    total = partial(source.total, blocks=blocks, merge=merge_moments)
    moments: Moments
    if method != "mallows" or source.common_grid() is not None:
        moments, products = total(covariance_moments, method=method), None
    elif len(source.names) == 1:
        moments, products = total(cell_moments), _centre_products(source)
    else:  # they also compile at the same time
        moments, products = source.side_by_side(
            partial(total, cell_moments), partial(_centre_products, source)
        )
    _require_units(moments.count, source)
    matrix, variances = compute(covariance_from_moments, moments, products)
    return Covariances(np.where(np.outer(variances > 0, variances > 0), matrix, 0), variances)


def _missing_alike(source: Source) -> list[list[int]]:
    """The variables, in sets that miss the same units."""

    def first_alike(batch: Batch) -> np.ndarray:
        """A row with, for each variable, the first that misses the same units of the batch."""
        if batch.is_pytree:  # core cells are never missing
            return np.zeros((1, len(batch.names)), int)
        seen: dict[bytes, int] = {}
        columns = enumerate(batch.columns())
        return np.array([[seen.setdefault(x.present.tobytes(), j) for j, x in columns]])

    alike: dict[bytes, list[int]] = {}
    for j, pattern in enumerate(source.joined(source.per_unit(first_alike)).T):
        alike.setdefault(pattern.tobytes(), []).append(j)
    return list(alike.values())


def _pairwise(source: Source, method: CovarianceMethod) -> Covariances:
    """The covariance of each pair, and the first one's variance on the units that have both."""
    alike, p = _missing_alike(source), len(source.names)
    matrix, variances = np.empty((2, p, p))
    # Variables that miss the same units come last, and overwrite what the mixed blocks gave them.
    for block in [*(a + b for a, b in combinations(alike, 2)), *alike]:
        found = _covariances(source.select(block), method)
        matrix[np.ix_(block, block)] = found.matrix
        variances[np.ix_(block, block)] = found.variances[:, None]
    return Covariances(matrix, variances)


def _sum_of_means(cells: Cells, weights: Float[Array, " n"], _grid: None) -> tuple[Array, Array]:
    return (weights * core.mean(cells)[:, 0]).sum(), weights.sum()


def mean_of(variable: Source) -> float:
    """The mean of a source that has one numeric variable."""
    total, weight = variable.total(_sum_of_means)
    _require_units(weight, variable)
    return float(total / weight)


def variance_of(variable: Source, method: CovarianceMethod = "mallows") -> float:
    """The variance of a source that has one numeric variable."""
    return _covariances(variable, method).variances.item()


def mean(
    table: Table, method: CovarianceMethod = "mallows", *, weights: PerUnit | None = None
) -> pd.Series:
    """The symbolic mean of each variable: the mean of its cells' means, by every method.

    Parameters
    ----------
    table : DataFrame, Series, core cells or TableParts
    method : {"mallows", "billard_diday", "billard"}
    weights : optional
        A column's name, a Series, or an array with a weight for each unit.

    Returns
    -------
    Series
        The mean of each variable.

    Examples
    --------
    >>> import sda_jax as sda
    >>> mean(pd.DataFrame({"x": sda.intervals([0, 10], [2, 14])})).item()
    6.5
    """
    with _opened(table, method, weights) as source:
        return pd.Series([mean_of(variable) for variable in source.variables()], source.names)


def var(
    table: Table, method: CovarianceMethod = "mallows", *, weights: PerUnit | None = None
) -> pd.Series:
    """The variance of each variable.

    With `"mallows"` it is the mean squared distance to the barycenter: how much the units differ.
    With `"billard_diday"` and `"billard"` it is the variance of the pooled records, which includes
    the spread within cells: equation (16) of Brito (2018).

    Parameters
    ----------
    table : DataFrame, Series, core cells or TableParts
    method : {"mallows", "billard_diday", "billard"}
    weights : optional
        A column's name, a Series, or an array with a weight for each unit.

    Returns
    -------
    Series
        The variance of each variable, with the divisor n.
    """
    with _opened(table, method, weights) as source:
        variances = [variance_of(variable, method) for variable in source.variables()]
    return pd.Series(variances, source.names)


def cov(
    table: Table, method: CovarianceMethod = "mallows", *, weights: PerUnit | None = None
) -> pd.DataFrame:
    """The covariance matrix.

    `"mallows"` is the mean of ∫ (Ψᵢⱼ − Ψ̄ⱼ)(Ψᵢₗ − Ψ̄ₗ) dt, with `var` on its diagonal.
    `"billard_diday"` and `"billard"` are equations (17) and (18) of Brito (2018), whose diagonals
    are not `var`.

    Parameters
    ----------
    table : DataFrame, Series, core cells or TableParts
    method : {"mallows", "billard_diday", "billard"}
    weights : optional
        A column's name, a Series, or an array with a weight for each unit.

    Returns
    -------
    DataFrame
        The covariance of each pair of variables, on the units that have both.
    """
    with _opened(table, method, weights) as source:
        return pd.DataFrame(_pairwise(source, method).matrix, source.names, source.names)


def corr(
    table: Table, method: CovarianceMethod = "mallows", *, weights: PerUnit | None = None
) -> pd.DataFrame:
    """The correlation matrix: `cov` over the roots of `var`.

    Only with `"mallows"` is the diagonal always 1. A constant variable is an error.

    Parameters
    ----------
    table : DataFrame, Series, core cells or TableParts
    method : {"mallows", "billard_diday", "billard"}
    weights : optional
        A column's name, a Series, or an array with a weight for each unit.

    Returns
    -------
    DataFrame
        The correlation of each pair of variables, on the units that have both.
    """
    with _opened(table, method, weights) as source:
        covariance, variance = _pairwise(source, method)
    names, constant = source.names, variance == 0
    if constant.any():
        j, k = np.argwhere(constant)[0]
        units = "" if constant[j, j] else f" on the units that have {label(names[k])}"
        raise ValueError(
            f"Variable {label(names[j])} is constant{units}, so it has no correlation. "
            "Leave it out, or add units that differ."
        )
    spread = np.sqrt(variance)
    matrix = np.clip(covariance / (spread * spread.T), -1, 1)
    np.fill_diagonal(matrix, np.diag(covariance) / np.diag(variance))
    return pd.DataFrame(matrix, names, names)


def description_of(variable: Source) -> Description:
    """What the type of a source's only variable says of all its cells."""

    def of_batch(batch: Batch) -> Description:
        [column] = batch.columns(categorical=True)
        return column.type.describe(column, batch.weights)

    return variable.host_total(of_batch, Description.merge)


def describe(
    table: Table, method: CovarianceMethod = "mallows", *, weights: PerUnit | None = None
) -> pd.DataFrame:
    """A summary of each numeric or symbolic variable. As in pandas, other columns are left out.

    Parameters
    ----------
    table : DataFrame, Series, core cells or TableParts
    method : {"mallows", "billard_diday", "billard"}
    weights : optional
        A column's name, a Series, or an array with a weight for each unit.

    Returns
    -------
    DataFrame
        The rows are `count`, the cells that are not missing; `mean`; `std`, the root of `var`;
        `cell_std`, the mean standard deviation within cells; and the overall `min` and `max`. Modal
        variables and sets of categories have `count` and `std`, and add the number of
        `categories`, the `top` one and its `top_share`.
    """
    positions, summaries = [], []
    with _opened(table, method, weights) as source:
        for j, (_, series) in enumerate(source.head().items()):
            found = type_of(series)
            if found is None or (found.single_valued and not found.numeric):
                continue
            variable = source.select([j])
            rows = description_of(variable).rows()
            if found.numeric and rows["count"]:
                rows["std"] = np.sqrt(variance_of(variable, method))
            positions.append(j)
            summaries.append(rows)
        check_not_empty(source.n_own, len(positions))
    numbers = [[rows.pop(name, np.nan) for rows in summaries] for name in _DESCRIBED]
    result = pd.DataFrame(np.array(numbers, float), _DESCRIBED)
    if other_rows := {j: rows for j, rows in enumerate(summaries) if rows}:
        result = pd.concat([result, pd.DataFrame(other_rows)])
    return result.set_axis(source.names[positions], axis=1)
