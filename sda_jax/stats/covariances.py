"""Covariances and correlations of variables.

Every divisor is n, or the sum of the weights. Missing cells are skipped, pair by pair.
"""

from contextlib import AbstractContextManager
from functools import partial
from itertools import combinations
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from jaxtyping import Float

from sda_jax.core.cells import Pieces, pieces_between
from sda_jax.core.geometry import (
    COVARIANCE_METHODS,
    CovarianceMethod,
    Moments,
    cell_moments,
    covariance_from_moments,
    covariance_moments,
    merge_moments,
    shape_products,
)
from sda_jax.core.numerics import level_tolerance
from sda_jax.runtime import aligned, check_choice, compute
from sda_jax.stats.centres import barycenters_by_group
from sda_jax.stats.core_cells import products_of_barycenters
from sda_jax.stats.incomplete import pair_covariances
from sda_jax.tables.arguments import PerUnit, Table
from sda_jax.tables.pytrees import labelled
from sda_jax.tables.sources.batch import Batch
from sda_jax.tables.sources.opening import open_source
from sda_jax.tables.sources.source import Source
from sda_jax.variables import Ragged, label, quantile_sums, run_size

# If the variables miss more sets of units than this, one pass serves all pairs.
FEW_PATTERNS = 3


class Covariances(NamedTuple):
    """A covariance matrix, and the variances on the same units."""

    matrix: np.ndarray
    variances: np.ndarray


def opened(
    table: Table, method: CovarianceMethod, weights: PerUnit | None
) -> AbstractContextManager[Source]:
    """Check the arguments that the descriptive statistics share."""
    check_choice("method", method, COVARIANCE_METHODS)
    return open_source(table, weights, weights_name="weights")


def require_units(total_weight: float | Array, source: Source) -> None:
    """Refuse variables for which no unit counts."""
    if total_weight == 0:
        names = " and ".join(map(label, source.names))
        raise ValueError(f"No unit with a weight has a cell for {names}. Leave out such variables.")


def _products_between(bins: Float[Array, "3 p k"], low: Array, high: Array) -> Float[Array, "p p"]:
    """The inner products of `p` functions from the level `low` to `high`.

    `bins` has the lower bounds, upper bounds and ends of each function's bins, after that of one
    more bin, at whose end they start.
    """
    lower, upper, end = bins[..., 1:]
    whole = pieces_between(bins[2, :, :-1], end, lower, upper, level_tolerance(end.dtype))
    start, end = (jnp.clip(level, low, high) for level in (whole.start, whole.end))
    return shape_products(Pieces(start, end, whole.at(start), whole.slope))


def _with_ends(cell: Ragged) -> Ragged:
    """One cell with the levels at which its bins end, in place of their weights."""
    lower, upper, weight = cell.fields
    ends = np.minimum(weight.cumsum(), 1)
    ends[-1] = 1
    return cell.with_fields(lower, upper, ends)


def _centre_products(source: Source) -> np.ndarray:
    """The inner products of the variables' barycenters, each less its mean.

    They are summed over stretches of levels, in which each barycenter has at most a run of bins.
    """
    if source.is_pytree and (batch := next(source.batches())).on_accelerator:
        return products_of_barycenters(batch)
    parts = source.condensed(barycenters_by_group, Batch.usable_columns)
    weights, p = parts[0].weights, len(parts)
    require_units(weights.sum(), source)
    shares, groups = weights / weights.sum(), np.zeros(len(weights), np.int64)
    centres = [_with_ends(quantile_sums(x.column.cells, shares, groups, True).bins) for x in parts]
    size = run_size(max(int(centre.offsets[-1]) for centre in centres))
    total, low = np.zeros((p, p)), 0.0
    while low < 1:
        bins = aligned((3, p, size + 1))
        bins[:2], bins[2] = 0, 1
        for j, centre in enumerate(centres):
            *_, ends = centre.fields
            first = int(np.searchsorted(ends, low, "right"))
            bins[2, j, 0] = ends[first - 1] if first else 0
            for row, field in zip(bins[:, j, 1:], centre.fields, strict=True):
                row[: len(field) - first] = field[first : first + size]
        high = float(bins[2, :, -1].min())
        total += compute(_products_between, bins, low, high)
        low = high
    return total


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
    require_units(moments.count, source)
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
    if len(alike) > FEW_PATTERNS:
        matrix, variances = pair_covariances(source, method)
    else:
        matrix, variances = np.full((2, p, p), np.nan)
    # Variables that miss the same units come last, and overwrite what the mixed blocks gave them.
    unknown = np.isnan(matrix)
    for block in [*(a + b for a, b in combinations(alike, 2)), *alike]:
        pairs = np.ix_(block, block)
        if not unknown[pairs].any():
            continue
        found = _covariances(source.select(block), method)
        matrix[pairs] = np.where(unknown[pairs], found.matrix, matrix[pairs])
        variances[pairs] = np.where(unknown[pairs], found.variances[:, None], variances[pairs])
    return Covariances(matrix, variances)


def variance_of(variable: Source, method: CovarianceMethod = "mallows") -> float:
    """The variance of a source that has one numeric variable."""
    return _covariances(variable, method).variances.item()


def cov(
    table: Table, method: CovarianceMethod = "mallows", *, weights: PerUnit | None = None
) -> pd.DataFrame | Array:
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
    DataFrame, or a JAX array for core cells
        The covariance of each pair of variables, on the units that have both.
    """
    with opened(table, method, weights) as source:
        return labelled(_pairwise(source, method).matrix, table, source.names, source.names)


def corr(
    table: Table, method: CovarianceMethod = "mallows", *, weights: PerUnit | None = None
) -> pd.DataFrame | Array:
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
    DataFrame, or a JAX array for core cells
        The correlation of each pair of variables, on the units that have both.
    """
    with opened(table, method, weights) as source:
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
    return labelled(matrix, table, names, names)
