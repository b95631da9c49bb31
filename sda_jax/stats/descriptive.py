"""Means, variances and summaries of variables.

Every divisor is n, or the sum of the weights. Missing cells are skipped.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from jax import Array
from jaxtyping import Float

from sda_jax import core
from sda_jax.core.cells import Cells
from sda_jax.core.geometry import (
    CovarianceMethod,
)
from sda_jax.stats.covariances import opened, require_units, variance_of
from sda_jax.tables.arguments import PerUnit, Table
from sda_jax.tables.frames import check_not_empty
from sda_jax.tables.pytrees import labelled
from sda_jax.tables.sources.batch import Batch
from sda_jax.tables.sources.source import Source
from sda_jax.variables import EPS, Column, Description, type_of

_DESCRIBED = ["count", "mean", "std", "cell_std", "min", "max"]


def _sum_of_means(cells: Cells, weights: Float[Array, " n"], _grid: None) -> tuple[Array, Array]:
    return (weights * core.mean(cells)[:, 0]).sum(), weights.sum()


def mean_of(variable: Source) -> float:
    """The mean of a source that has one numeric variable."""
    total, weight = variable.total(_sum_of_means)
    require_units(weight, variable)
    return float(total / weight)


def mean(
    table: Table, method: CovarianceMethod = "mallows", *, weights: PerUnit | None = None
) -> pd.Series | Array:
    """The symbolic mean of each variable: the mean of its cells' means, by every method.

    Parameters
    ----------
    table : DataFrame, Series, core cells or TableParts
    method : {"mallows", "billard_diday", "billard"}
    weights : optional
        A column's name, a Series, or an array with a weight for each unit.

    Returns
    -------
    Series, or a JAX array for core cells
        The mean of each variable.

    Examples
    --------
    >>> import sda_jax as sda
    >>> mean(pd.DataFrame({"x": sda.intervals([0, 10], [2, 14])})).item()
    6.5
    """
    with opened(table, method, weights) as source:
        means = [mean_of(variable) for variable in source.variables()]
    return labelled(np.array(means), table, source.names)


def component_moments(variable: Source) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the deviation of each component, over all cells of a source's only variable.

    A deviation that is only rounding is 0.
    """

    def sums_about(origin: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        def of_batch(batch: Batch) -> tuple[np.ndarray, np.ndarray, float]:
            column = batch.column(0, categorical=True)
            (moments,) = column.type.moments([column])
            weights, gaps = batch.weights[column.present], moments.mean[column.present] - origin
            squares = gaps**2 + moments.variances()[column.present]
            return weights @ gaps, weights @ squares, weights.sum()

        first, second, weight = variable.host_total(of_batch)
        require_units(weight, variable)
        return first / weight, second / weight

    means, _ = sums_about(0.0)
    shifts, squares = sums_about(means)
    variances: np.ndarray = squares - shifts**2
    deviations = np.sqrt(variances.clip(min=0))
    rounding: np.ndarray = 16 * EPS * np.abs(means)
    deviations[deviations <= rounding] = 0
    return means + shifts, deviations


def var(
    table: Table, method: CovarianceMethod = "mallows", *, weights: PerUnit | None = None
) -> pd.Series | Array:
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
    Series, or a JAX array for core cells
        The variance of each variable, with the divisor n.
    """
    with opened(table, method, weights) as source:
        variances = [variance_of(variable, method) for variable in source.variables()]
    return labelled(np.array(variances), table, source.names)


def description_of(
    variable: Source, change: Callable[[Column], Column] = lambda column: column
) -> Description:
    """What the type of a source's only variable says of all its cells, after any `change`."""

    def of_batch(batch: Batch) -> Description:
        column = change(batch.column(0, categorical=True))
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
        `categories`, the `top` one and its `top_share`. Joint variables have `count` and `std`.
    """
    positions, summaries = [], []
    with opened(table, method, weights) as source:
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
