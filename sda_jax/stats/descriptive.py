"""Means, variances, covariances and correlations of variables.

Every divisor is n, or the sum of the weights. Missing cells are skipped, pair by pair.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import combinations
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from sda_jax import core
from sda_jax.core.cells import Pieces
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
from sda_jax.runtime import (
    Block,
    aligned,
    check_choice,
    compute,
    launch,
    pad,
    padded_size,
    run_jobs,
    stable_order,
)
from sda_jax.stats.centres import centres_of_parts
from sda_jax.stats.spaces import Samples, sample_of, samples_of
from sda_jax.tables.frames import as_table, columns_of
from sda_jax.tables.parts import parts_of
from sda_jax.variables import (
    HistogramArray,
    Ragged,
    RaggedArray,
    category_vectors,
    common_grid,
    flat_bins,
    flat_size,
    kind_of,
    label,
    one_bin_each,
    padded_batches,
    per_cell,
    weight_matrix,
)


def _usable(samples: Samples, variables: list[int]) -> Iterator[tuple[list[Ragged], np.ndarray]]:
    """Each batch's cells and weights of the units that have all these variables.

    A batch without any gives one unit of weight 0.
    """
    for columns, weights in samples.of(variables):
        keep = np.logical_and.reduce([weights > 0, *(column.present for column in columns)])
        if keep.any():
            yield [column.cells.select(keep) for column in columns], weights[keep]
        else:
            yield [one_bin_each(*np.zeros((2, 1)))] * len(columns), np.zeros(1)


def _require_units(total: Any, samples: Samples, variables: list[int]) -> None:
    if total == 0:
        names = " and ".join(map(label, samples.names[variables]))
        raise ValueError(f"No unit with a weight has a cell for {names}. Leave out such variables.")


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


def _part_centres(samples: Samples, variables: list[int]) -> tuple[list[Ragged], np.ndarray]:
    """The batches' barycenters and weights, whose barycenter is that of all units."""
    tables = (
        (pd.DataFrame(dict(enumerate(map(HistogramArray, cells)))), np.zeros(len(w), int), w)
        for cells, w in _usable(samples, variables)
    )
    centres, _, weights = centres_of_parts(tables, samples.where.processes)
    _require_units(weights.sum(), samples, variables)
    return [column.cells for column in columns_of(centres)], weights


def _covariance(samples: Samples, variables: list[int], method: CovarianceMethod) -> np.ndarray:
    """The covariances on the units that have all these variables, and then a row of variances.

    The moments of whole columns that share their weights are about their barycenters. Otherwise
    they are about the means, on which batches agree, and the barycenters' products are subtracted.
    """
    held = list(_usable(samples, variables)) if samples.whole else None
    if held:
        _require_units(held[0][1].sum(), samples, variables)
    mallows = method == "mallows"
    embedded = mallows and bool(held) and common_grid(held[0][0]) is not None  # type: ignore[index]

    def blocks() -> Iterator[Block]:
        for columns, weights in held or _usable(samples, variables):
            grid = common_grid(columns) if mallows else None
            for batch in padded_batches(columns, grid is not None, pairs=mallows and grid is None):
                yield Block(batch.cells, batch.weights(weights), (grid,))

    def moments() -> Moments:
        if mallows and not embedded:
            return samples.where.total(cell_moments, blocks(), merge=merge_moments)
        return samples.where.total(covariance_moments, blocks(), merge=merge_moments, method=method)

    def products() -> Array:
        return _centre_products(*(held[0] if held else _part_centres(samples, variables)))

    halves: list[Callable[[], Any]] = [moments, products] if mallows and not embedded else [moments]
    side_by_side = samples.where.threaded and len(variables) > 1  # they compile at once too
    found = run_jobs(lambda half: half(), halves, threaded=side_by_side)
    _require_units(found[0].count, samples, variables)
    matrix, variances = compute(covariance_from_moments, *found)
    return np.vstack([np.where(np.outer(variances > 0, variances > 0), matrix, 0), variances])


def _missing_alike(samples: Samples) -> list[list[int]]:
    """The variables, in sets that miss the same units."""
    p, patterns = len(samples.names), []
    for columns, _ in samples.of(range(p)):
        seen: dict[bytes, int] = {}
        patterns.append([seen.setdefault(x.present.tobytes(), j) for j, x in enumerate(columns)])
    alike: dict[bytes, list[int]] = {}
    for j, pattern in enumerate(samples.where.processes.joined(np.array(patterns)).T):
        alike.setdefault(pattern.tobytes(), []).append(j)
    return list(alike.values())


def _pairwise(samples: Samples, method: CovarianceMethod) -> tuple[np.ndarray, np.ndarray]:
    """The covariance of each pair, and the first one's variance on the same units."""
    alike, p = _missing_alike(samples), len(samples.names)
    covariance, variance = np.empty((2, p, p))
    # Variables that miss the same units come last, and overwrite what the mixed blocks gave them.
    for block in [*(a + b for a, b in combinations(alike, 2)), *alike]:
        found = _covariance(samples, block, method)
        covariance[np.ix_(block, block)] = found[:-1]
        variance[np.ix_(block, block)] = found[-1][:, None]
    return covariance, variance


@contextmanager
def _samples(table: Any, method: CovarianceMethod, weights: Any) -> Iterator[Samples]:
    check_choice("method", method, COVARIANCE_METHODS)
    with (parts := parts_of(table)).processes.together():
        yield samples_of(parts, weights)


def _sum_of_means(cells: core.Histograms, weights: Array) -> tuple[Array, Array]:
    return (weights * core.mean(cells)[:, 0]).sum(), weights.sum()


def _mean(samples: Samples, j: int) -> float:
    blocks = (
        Block(batch.cells, batch.weights(weights))
        for columns, weights in _usable(samples, [j])
        for batch in padded_batches(columns)
    )
    total, count = samples.where.total(_sum_of_means, blocks)
    _require_units(count, samples, [j])
    return float(total / count)


def mean(table: Any, method: CovarianceMethod = "mallows", *, weights: Any = None) -> pd.Series:
    """The symbolic mean of each variable: the mean of its cells' means, by every method.

    `weights` is a column's name, a Series, or an array with a weight for each unit.
    """
    with _samples(table, method, weights) as samples:
        return pd.Series([_mean(samples, j) for j in range(len(samples.names))], samples.names)


def var(table: Any, method: CovarianceMethod = "mallows", *, weights: Any = None) -> pd.Series:
    """The variance of each variable.

    With `"mallows"` it is the mean squared distance to the barycenter: how much the units differ.
    With `"billard_diday"` and `"billard"` it is the variance of the pooled records, which includes
    the spread within cells: equation (16) of Brito (2018).
    """
    with _samples(table, method, weights) as samples:
        variances = [_covariance(samples, [j], method)[-1, 0] for j in range(len(samples.names))]
    return pd.Series(variances, samples.names)


def cov(table: Any, method: CovarianceMethod = "mallows", *, weights: Any = None) -> pd.DataFrame:
    """The covariance matrix.

    `"mallows"` is the mean of ∫ (Ψᵢⱼ − Ψ̄ⱼ)(Ψᵢₗ − Ψ̄ₗ) dt, with `var` on its diagonal.
    `"billard_diday"` and `"billard"` are equations (17) and (18) of Brito (2018), whose diagonals
    are not `var`.
    """
    with _samples(table, method, weights) as samples:
        return pd.DataFrame(_pairwise(samples, method)[0], samples.names, samples.names)


def corr(table: Any, method: CovarianceMethod = "mallows", *, weights: Any = None) -> pd.DataFrame:
    """The correlation matrix: `cov` over the roots of `var`.

    Only with `"mallows"` is the diagonal always 1. A constant variable is an error.
    """
    with _samples(table, method, weights) as samples:
        (covariance, variance), names = _pairwise(samples, method), samples.names
    if (constant := variance == 0).any():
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


def _cell_summary(cells: core.Histograms) -> Array:
    return jnp.stack([core.mean(cells), core.std(cells), *core.support(cells)], axis=-1)


def describe(
    table: Any, method: CovarianceMethod = "mallows", *, weights: Any = None
) -> pd.DataFrame:
    """A summary of each numeric or symbolic variable. As in pandas, other columns are left out.

    The rows are `count`, the cells that are not missing; `mean`; `std`, the root of `var`;
    `cell_std`, the mean standard deviation within cells; and the overall `min` and `max`. Modal
    variables and sets of categories have `count` and `std`, and add the number of `categories`,
    the `top` one and its `top_share`.
    """
    check_choice("method", method, COVARIANCE_METHODS)
    table = as_table(table)
    symbolic = [
        kind_of(x) is not None or isinstance(x.array, RaggedArray) for _, x in table.items()
    ]
    sample, extra = sample_of(table.loc[:, symbolic], weights, categorical=True), {}
    samples = Samples(sample.names, sample.weights, sample.columns)
    rows = ["count", "mean", "std", "cell_std", "min", "max"]
    summary = np.full((len(rows), len(sample.columns)), np.nan)
    for j, column in enumerate(sample.columns):
        keep = sample.usable(column)
        cells, shares = column.cells.select(keep), sample.weights[keep]
        summary[0, j] = count = len(cells)
        if count and column.kind == "modal":
            matrix, names = weight_matrix(cells)
            centre = np.average(matrix, 0, shares)
            vectors = category_vectors(cells, column.modal_dtype)
            squares = (vectors - np.average(vectors, 0, shares)) ** 2
            summary[2, j] = np.sqrt(np.average(squares, 0, shares).sum())
            extra[j] = {
                "categories": len(names),
                "top": names[centre.argmax()],
                "top_share": centre.max(),
            }
        elif count:
            within = per_cell(_cell_summary, cells)
            centre, spread = np.average(within[:, :2], 0, shares)
            std = np.sqrt(_covariance(samples, [j], method)[-1, 0])
            summary[1:, j] = centre, std, spread, within[:, 2].min(), within[:, 3].max()
    if not extra:
        return pd.DataFrame(summary, rows, sample.names)
    return pd.concat([pd.DataFrame(summary, rows), pd.DataFrame(extra)]).set_axis(
        sample.names, axis=1
    )
