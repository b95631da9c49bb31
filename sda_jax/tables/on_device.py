"""What the analyst's layer needs to know of core cells, found on the device that holds them."""

import jax
import jax.numpy as jnp
import numpy as np

from sda_jax import core
from sda_jax.core import Histograms
from sda_jax.core.cells import (
    Bins,
    Cells,
    Normalized,
    bins_of,
    expanded,
    group_shares,
    normalized,
    sum_quantiles,
)
from sda_jax.core.numerics import level_tolerance
from sda_jax.runtime import compute, padded_size
from sda_jax.tables.pytrees import bins_of_blocks
from sda_jax.variables import (
    Ragged,
    in_order,
    tidy,
)


def widened(cells: Cells) -> Normalized:
    """Core cells as normalised histograms in JAX's widest precision, within a compiled function."""
    return normalized(jax.tree.map(lambda leaf: jnp.asarray(leaf, float), cells))


def _first_unit(cells: Cells) -> tuple[Cells, jax.Array]:
    weight = widened(cells).weight
    shared = jnp.abs(weight - weight[0]).max((0, 2)) <= level_tolerance(weight.dtype) / 4
    return cells[:1], jnp.broadcast_to(shared, cells.shape[1:])


def first_unit(cells: Cells) -> tuple[Cells, np.ndarray]:
    """The first unit of `(n, p)` cells on the host, and in which variables all have its weights."""
    return compute(_first_unit, cells)


def shared_means(cells: Cells, weights: jax.Array, groups: jax.Array, n_groups: int) -> Histograms:
    """Each group's barycenters of `(n, p)` cells that share their weights."""
    lower, upper, weight = widened(cells).arrays
    shares = group_shares(weights, groups, n_groups)[0][:, None, None]
    return Histograms(
        jax.ops.segment_sum(shares * lower, groups, n_groups),
        jax.ops.segment_sum(shares * upper, groups, n_groups),
        weight[:1],
    )


def _group_means(
    cells: Cells, weights: jax.Array, groups: jax.Array, n_groups: int
) -> tuple[Histograms, jax.Array]:
    (lower, upper, _), means = widened(cells).arrays, shared_means(cells, weights, groups, n_groups)
    gaps = Normalized(lower - means.lower[groups], upper - means.upper[groups], means.weight)
    squares = weights[:, None] * core.embed(gaps).norms()
    return means, jax.ops.segment_sum(squares, groups, n_groups)


def group_means(
    cells: Cells, weights: np.ndarray, groups: np.ndarray, wanted: np.ndarray
) -> tuple[list[Ragged], np.ndarray]:
    """Each variable's barycenters of the `wanted` groups, and the inertia about them.

    The `(n, p)` cells must share their weights. The inertia has a column for each variable.
    """
    n_groups = padded_size(int(groups.max()) + 1)
    means, scatter = compute(_group_means, cells, weights, groups, n_groups=n_groups)
    leaves = [leaf[wanted].swapaxes(0, 1) for leaf in np.broadcast_arrays(*means.arrays)]
    return [in_order(bins_of_blocks(*fields)) for fields in zip(*leaves, strict=True)], scatter[
        wanted
    ]


def _own_means(
    cells: Cells, weights: jax.Array, groups: jax.Array, n_groups: int
) -> tuple[Bins, jax.Array]:
    shares = group_shares(weights, groups, n_groups)[0]

    def of_variable(column: Cells) -> tuple[Bins, jax.Array]:
        scatter = core.huygens(core.as_knots(column), weights, groups, n_groups=n_groups).within
        return sum_quantiles(bins_of(column), shares, groups), scatter

    return jax.vmap(of_variable, 1)(expanded(widened(cells)))


def own_group_means(
    cells: Cells, weights: np.ndarray, groups: np.ndarray, wanted: np.ndarray
) -> tuple[list[Ragged], np.ndarray]:
    """The same as `group_means`, for cells that have their own weights."""
    n_groups = padded_size(int(groups.max()) + 1)
    means, scatter = compute(_own_means, cells, weights, groups, n_groups=n_groups)
    columns = [
        Ragged.of_lengths(np.bincount(group, minlength=n_groups), (lower, upper, end - start))
        for start, end, lower, upper, group in zip(*means, strict=True)
    ]
    return [tidy(column.take(wanted)) for column in columns], scatter.T[wanted]


def _count_distinct_units(cells: Cells, weights: jax.Array, enough: jax.Array) -> jax.Array:
    lower, upper, weight = expanded(cells).arrays
    leaves = [jnp.where(weight > 0, leaf, 0) for leaf in (lower, upper, weight)]

    def unfinished(state: tuple[jax.Array, jax.Array]) -> jax.Array:
        count, left = state
        return (count < enough) & left.any()

    def drop_copies_of_first(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        count, left = state
        differences = [(leaf != leaf[left.argmax()]).any((1, 2)) for leaf in leaves]
        return count + 1, left & jnp.stack(differences).any(0)

    return jax.lax.while_loop(unfinished, drop_copies_of_first, (jnp.array(0), weights > 0))[0]


def count_distinct_units(cells: Cells, weights: np.ndarray, enough: int) -> int:
    """The distinct units of `(n, p)` cells that have a weight, counted until they are `enough`."""
    return int(compute(_count_distinct_units, cells, weights, enough))
