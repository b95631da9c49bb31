"""Distances, barycenters and their products for core cells, on the device that holds them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from sda_jax import core
from sda_jax.core.cells import Cells, Normalized
from sda_jax.core.geometry import centre_products
from sda_jax.core.numerics import raised
from sda_jax.runtime import cast, compute, launch
from sda_jax.stats.pairs.set_metrics import set_terms
from sda_jax.tables.on_device import shared_means, widened
from sda_jax.tables.sources.batch import Batch
from sda_jax.tables.sources.source import Source


def _centre_products(cells: Cells, weights: Float[Array, " n"]) -> Float[Array, "p p"]:
    return centre_products(widened(cells), weights / weights.sum())


def products_of_barycenters(batch: Batch) -> np.ndarray:
    """The inner products of the variables' barycenters, each less its mean."""
    return compute(_centre_products, batch.data, batch.weights)


def _barycenters(
    cells: Cells,
    weights: Float[Array, " n"],
    groups: Int[Array, " n"],
    n_groups: int,
    most_units: int | None,
) -> Cells:
    """`most_units` is the size of the largest group, or None if the cells share their weights."""
    if most_units is None:
        means = shared_means(cells, weights, groups, n_groups)
    else:
        means = core.group_barycenters(widened(cells), groups, n_groups, weights, most_units)
    is_empty = (jax.ops.segment_sum(weights, groups, n_groups) == 0)[:, None, None]
    lower, upper, weight = (jnp.where(is_empty, jnp.nan, leaf) for leaf in means.arrays)
    if isinstance(cells, core.Intervals):
        return core.Intervals(lower[..., 0], upper[..., 0])
    return core.Histograms(lower, upper, weight)


def barycenters_of_cells(source: Source) -> Cells:
    """A row of barycenters for each group of a source, or one for all its units.

    A group that has no weight gets NaN.
    """
    (batch,), n_groups = source.batches(), len(source.group_names("barycenter"))
    groups = batch.group_numbers
    most_units = None if batch.template else int(np.bincount(groups).max())
    return launch(
        _barycenters, batch.data, batch.weights, groups, n_groups=n_groups, most_units=most_units
    )


def _matrix(a: Cells, b: Cells, grid: Array | None, metric: str) -> Float[Array, "n m"]:
    a, b = widened(a), widened(b)
    if grid is None:
        return core.distance_matrix(a, b, metric)
    return core.distance_matrix(core.embed(a, grid), core.embed(b, grid))


def matrix_of_cells(a: Cells, b: Cells, metric: str, grid: np.ndarray | None) -> Array:
    """The Mallows or Wasserstein distances. For the first, any `grid` holds all cells' levels."""
    return launch(_matrix, a, b, grid, metric=metric)


def _euclidean_matrix(
    tables: tuple[Cells, Cells], edges: list[Array | None]
) -> tuple[Float[Array, "n m"], Array]:
    """The distances, and whether all cells are within their edges or else share their bins."""
    rows: list[list[Array]] = [[], []]
    first, valid = widened(tables[0])[0], jnp.array(True)
    for own_rows, table in zip(rows, tables, strict=True):
        for j, own in enumerate(edges):
            column: Normalized = widened(table)[:, j]
            if own is None:
                own_rows.append(jnp.broadcast_to(column.weight, column.lower.shape))
                valid &= ((column.lower == first.lower[j]) & (column.upper == first.upper[j])).all()
            else:
                own_rows.append(core.bin_weights(column, own))
                lowest, highest = core.support(column).arrays
                valid &= (lowest.min() >= own[0]) & (highest.max() <= own[-1])
    return core.distance_matrix(*(core.Embedded(jnp.hstack(each)) for each in rows)), valid


def euclidean_of_cells(a: Cells, b: Cells, edges: list[np.ndarray | None]) -> Array | None:
    """The distances between weights, on each variable's `edges` or else on the bins of all cells.

    It is None unless the cells plainly allow that.
    """
    kinds = {x.lower.shape[-1] if isinstance(x, core.Histograms) else 1 for x in (a, b)}
    if any(own is None for own in edges) and (len(kinds) > 1 or kinds == {1}):
        return None
    matrix, valid = launch(_euclidean_matrix, (a, b), edges)
    return matrix if valid else None


def _set_matrix(
    a: core.Intervals, b: core.Intervals, gamma: float, metric: str, power: float
) -> Float[Array, "n m"]:
    def of_variable(x: Array, y: Array) -> Array:
        domain = jnp.ptp(jnp.concatenate([x, y]))
        sides = core.Embedded(x), core.Embedded(y)
        return set_terms(*sides, gamma, domain, metric=metric, form="bounds", exponent=power)

    x, y = (jnp.stack(jnp.broadcast_arrays(*cast(cells, float).arrays), -1) for cells in (a, b))
    return raised(jax.vmap(of_variable, 1)(x, y).sum(0), 1 / power)


def set_matrix_of_intervals(
    a: core.Intervals, b: core.Intervals, metric: str, gamma: float, power: float
) -> Array:
    """The Hausdorff, Ichino–Yaguchi or Gowda–Diday distances."""
    return launch(_set_matrix, a, b, float(gamma), metric=metric, power=power)
