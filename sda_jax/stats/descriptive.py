"""Means, variances, covariances and correlations of variables.

Every divisor is n, or the sum of the weights. Missing cells are skipped, pair by pair.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from sda_jax import core
from sda_jax.core.dispersion import (
    METHODS,
    Method,
    barycenter_shape,
    covariance_from_moments,
    covariance_moments,
    shape_products,
)
from sda_jax.core.integrals import Pieces
from sda_jax.stats.spaces import Sample, sample_of
from sda_jax.tables.backend import aligned, compute, launch, pad, padded_size
from sda_jax.tables.categories import weight_matrix
from sda_jax.tables.columns import Column, as_table, kind_of
from sda_jax.tables.convert import batches, common_grid, flat_bins, flat_size, merged, per_cell
from sda_jax.tables.extension import RaggedArray
from sda_jax.tables.ragged import Ragged
from sda_jax.tables.sorting import stable_order
from sda_jax.tables.validation import check_choice, label


def _usable(sample: Sample, columns: list[Column]) -> tuple[list[Ragged], np.ndarray]:
    """The cells and weights of the units that have all these variables."""
    keep = sample.usable(*columns)
    if not keep.any():
        names = " and ".join(label(column.name) for column in columns)
        raise ValueError(f"No unit with a weight has a cell for {names}. Leave out such variables.")
    return [column.cells.select(keep) for column in columns], sample.weights[keep]


def _centre_products(columns: list[Ragged], weights: np.ndarray) -> Array:
    """The inner products of the columns' barycenters, each less its mean."""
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


def _covariance(columns: list[Ragged], weights: np.ndarray, method: Method) -> np.ndarray:
    """The covariances of complete columns, followed by a row of their variances."""
    grid = common_grid(columns) if method == "mallows" else None
    own = method == "mallows" and grid is None
    parts = (
        launch(covariance_moments, batch.cells, batch.weights(weights), grid, method=method)
        for batch in batches(columns, shared=grid is not None, pairs=own)
    )
    products: Array | None
    if own and len(columns) > 1:
        with ThreadPoolExecutor(1) as thread:  # the two halves compile and run side by side
            pending = thread.submit(merged, parts)
            products = _centre_products(columns, weights)
        moments = pending.result()
    else:
        moments, products = merged(parts), _centre_products(columns, weights) if own else None
    matrix, variances = compute(covariance_from_moments, moments, products)
    return np.vstack([np.where(np.outer(variances > 0, variances > 0), matrix, 0), variances])


def _pairwise(sample: Sample, method: Method) -> tuple[np.ndarray, np.ndarray]:
    """The covariance of each pair, and the first one's variance on the same units."""
    check_choice("method", method, METHODS)
    patterns: dict[bytes, list[int]] = {}
    for j, column in enumerate(sample.columns):
        patterns.setdefault(column.present.tobytes(), []).append(j)
    alike = list(patterns.values())
    covariance, variance = np.empty((2, len(sample.columns), len(sample.columns)))
    # Variables that miss the same units come last, and overwrite what the mixed blocks gave them.
    for block in [*(a + b for a, b in combinations(alike, 2)), *alike]:
        found = _covariance(*_usable(sample, [sample.columns[j] for j in block]), method)
        covariance[np.ix_(block, block)] = found[:-1]
        variance[np.ix_(block, block)] = found[-1][:, None]
    return covariance, variance


def _variances(sample: Sample, method: Method) -> np.ndarray:
    check_choice("method", method, METHODS)
    return np.array([_covariance(*_usable(sample, [c]), method)[-1, 0] for c in sample.columns])


def mean(table: Any, method: Method = "mallows", *, weights: Any = None) -> pd.Series:
    """The symbolic mean of each variable: the mean of its cells' means, by every method.

    `weights` is a column's name, a Series, or an array with a weight for each unit.
    """
    check_choice("method", method, METHODS)
    sample, means = sample_of(table, weights), []
    for column in sample.columns:
        (cells,), shares = _usable(sample, [column])
        means.append(np.average(per_cell(core.mean, cells)[:, 0], weights=shares))
    return pd.Series(means, sample.names)


def var(table: Any, method: Method = "mallows", *, weights: Any = None) -> pd.Series:
    """The variance of each variable.

    With `"mallows"` it is the mean squared distance to the barycenter: how much the units differ.
    With `"billard_diday"` and `"billard"` it is the variance of the pooled records, which includes
    the spread within cells: equation (16) of Brito (2018).
    """
    sample = sample_of(table, weights)
    return pd.Series(_variances(sample, method), sample.names)


def cov(table: Any, method: Method = "mallows", *, weights: Any = None) -> pd.DataFrame:
    """The covariance matrix.

    `"mallows"` is the mean of ∫ (Ψᵢⱼ − Ψ̄ⱼ)(Ψᵢₗ − Ψ̄ₗ) dt, with `var` on its diagonal.
    `"billard_diday"` and `"billard"` are equations (17) and (18) of Brito (2018), whose diagonals
    are not `var`.
    """
    sample = sample_of(table, weights)
    return pd.DataFrame(_pairwise(sample, method)[0], sample.names, sample.names)


def corr(table: Any, method: Method = "mallows", *, weights: Any = None) -> pd.DataFrame:
    """The correlation matrix: `cov` over the roots of `var`.

    Only with `"mallows"` is the diagonal always 1. A constant variable is an error.
    """
    sample = sample_of(table, weights)
    covariance, variance = _pairwise(sample, method)
    if (constant := variance == 0).any():
        j, k = np.argwhere(constant)[0]
        units = "" if constant[j, j] else f" on the units that have {label(sample.names[k])}"
        raise ValueError(
            f"Variable {label(sample.names[j])} is constant{units}, so it has no correlation. "
            "Leave it out, or add units that differ."
        )
    spread = np.sqrt(variance)
    matrix = np.clip(covariance / (spread * spread.T), -1, 1)
    np.fill_diagonal(matrix, np.diag(covariance) / np.diag(variance))
    return pd.DataFrame(matrix, sample.names, sample.names)


def _cell_summary(cells: core.Histograms) -> Array:
    return jnp.stack([core.mean(cells), core.std(cells), *core.support(cells)], axis=-1)


def describe(table: Any, method: Method = "mallows", *, weights: Any = None) -> pd.DataFrame:
    """A summary of each numeric or symbolic variable. As in pandas, other columns are left out.

    The rows are `count`, the cells that are not missing; `mean`; `std`, the root of `var`;
    `cell_std`, the mean standard deviation within cells; and the overall `min` and `max`. Modal
    variables and sets of categories have `count` and `std`, and add the number of `categories`,
    the `top` one and its `top_share`.
    """
    table = as_table(table)
    symbolic = [
        kind_of(x) is not None or isinstance(x.array, RaggedArray) for _, x in table.items()
    ]
    sample, extra = sample_of(table.loc[:, symbolic], weights, categorical=True), {}
    rows = ["count", "mean", "std", "cell_std", "min", "max"]
    summary = np.full((len(rows), len(sample.columns)), np.nan)
    for j, column in enumerate(sample.columns):
        summary[0, j] = count = sample.usable(column).sum()
        if count and column.kind == "modal":
            (cells,), shares = _usable(sample, [column])
            matrix, names = weight_matrix(cells)
            centre = np.average(matrix, 0, shares)
            summary[2, j] = np.sqrt(np.average((matrix - centre) ** 2, 0, shares).sum())
            extra[j] = {
                "categories": len(names),
                "top": names[centre.argmax()],
                "top_share": centre.max(),
            }
        elif count:
            (cells,), shares = _usable(sample, [column])
            within = per_cell(_cell_summary, cells)
            centre, spread = np.average(within[:, :2], 0, shares)
            std = np.sqrt(_variances(sample._replace(columns=[column]), method)[0])
            summary[1:, j] = centre, std, spread, within[:, 2].min(), within[:, 3].max()
    if not extra:
        return pd.DataFrame(summary, rows, sample.names)
    return pd.concat([pd.DataFrame(summary, rows), pd.DataFrame(extra)]).set_axis(
        sample.names, axis=1
    )
