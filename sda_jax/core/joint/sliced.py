"""Joint cells as vectors whose distances are sliced Mallows distances (Rabin and others, 2012).

A cell is projected on each direction of a frame, where each of its pieces becomes uniform with its
own mean and variance. The mixture's quantile function Ψ is then reduced to a height and a slope
between each two shared levels, as `project` does for a histogram.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from sda_jax.core.joint.pieces import JointCells, centred_means
from sda_jax.core.numerics import divide, einsum, root


def projected_edges(cells: JointCells, frame: Float[Array, "m d"]) -> Float[Array, "... m 2k"]:
    """Along each direction, where the pieces of each centred cell start, and then where they end.

    A point gets a tiny width, so that every piece has a density.
    """
    _, gaps = centred_means(cells)
    centre = einsum("md,...kd->...mk", frame, gaps)
    squares = frame[:, :, None] * frame[:, None, :]
    half = root(3 * einsum("mde,...kde->...mk", squares, cells.covariance))
    reach = jnp.where(cells.weight[..., None, :] > 0, jnp.abs(centre) + half, 0)
    least = jnp.finfo(half.dtype).eps ** 0.5 * lax.stop_gradient(reach.max(-1, keepdims=True))
    half = jnp.maximum(half, least)
    return jnp.concatenate([centre - half, centre + half], -1)


def _quantile_integrals(
    at: Float[Array, "... e"], steps: Float[Array, "... e"], grid: Float[Array, " levels"]
) -> tuple[Float[Array, "levels ..."], Float[Array, "levels ..."]]:
    """∫ Ψ and ∫ t·Ψ up to each level, of a density that changes by `steps` `at` sorted edges.

    With q = Ψ(t), they are t·q − ∫ F and (t²·q − ∫ F²)/2, where F is integrated up to q.
    """

    def advance(start: tuple[Array, ...], length: Array, rise: Array) -> tuple[Array, ...]:
        """x, F, ∫ F and ∫ F² after a stretch on which F is linear."""
        x, level, first, second = start
        middle = level + rise / 2
        squares = middle**2 + rise**2 / 12
        return x + length, level + rise, first + length * middle, second + length * squares

    def over_gap(state: tuple, gap: tuple[Array, Array]) -> tuple[tuple, tuple[Array, ...]]:
        (density, start), (step, length) = state, gap
        density += step
        return (density, advance(start, length, density * length)), start

    at, steps = jnp.moveaxis(at, -1, 0), jnp.moveaxis(steps, -1, 0)
    zero, lengths = jnp.zeros_like(at[0]), jnp.diff(at, axis=0, append=at[-1:])
    _, edges = lax.scan(over_gap, (zero, (at[0], zero, zero, zero)), (steps, lengths))
    _, reached, _, _ = edges
    t = grid.reshape(-1, *[1] * zero.ndim)

    def halve(index: Array, step: Array) -> tuple[Array, None]:
        further = jnp.minimum(index + step, len(at) - 2)
        return jnp.where(jnp.take_along_axis(reached, further, 0) < t, further, index), None

    halves = 2 ** jnp.arange(len(at).bit_length(), dtype=jnp.int32)[::-1]
    index, _ = lax.scan(halve, jnp.zeros((len(grid), *zero.shape), jnp.int32), halves)
    start = tuple(jnp.take_along_axis(each, index, 0) for each in edges)
    rise = jnp.take_along_axis(reached, index + 1, 0) - start[1]
    # The integrals are stationary in q, so their derivatives need none of it.
    part = lax.stop_gradient(jnp.clip(divide(t - start[1], rise), 0, 1))
    q, _, first, second = advance(start, part * jnp.take_along_axis(lengths, index, 0), part * rise)
    return t * q - first, (t**2 * q - second) / 2


def sliced_vectors(
    cells: JointCells,
    frame: Float[Array, "m d"],
    grid: Float[Array, " levels"],
    sorting: tuple[Float[Array, "... m 2k"], Int[Array, "... m 2k"]] | None = None,
) -> Float[Array, "... size"]:
    """Each cell's mean, and the heights and slopes of its centred projections.

    Parameters
    ----------
    cells
        The joint cells.
    frame
        Directions whose outer products add up to the identity, so that a shift is its length.
    grid
        Increasing levels from 0 to 1.
    sorting
        The `projected_edges` and the order that sorts them, if they are at hand.

    Returns
    -------
    Array
        For each cell, `d` means and then two coordinates for each direction and step of the grid.
    """
    if sorting is None:
        edges = projected_edges(cells, frame)
        sorting = edges, jnp.argsort(edges, axis=-1)
    edges, order = sorting
    starts, stops = jnp.split(edges, 2, axis=-1)
    densities = divide(cells.weight[..., None, :], stops - starts)
    at, steps = (
        jnp.take_along_axis(values, order, -1, mode="promise_in_bounds")
        for values in (edges, jnp.concatenate([densities, -densities], -1))
    )
    mass, moment = (
        jnp.moveaxis(jnp.diff(integrals, axis=0), 0, -1)
        for integrals in _quantile_integrals(at, steps, grid)
    )
    middle, width = (grid[:-1] + grid[1:]) / 2, jnp.diff(grid)
    heights, slopes = mass / jnp.sqrt(width), (moment - middle * mass) / jnp.sqrt(width**3 / 12)
    mean, _ = centred_means(cells)
    shapes = jnp.concatenate([heights, slopes], -1).reshape(*mean.shape[:-1], -1)
    return jnp.concatenate([mean, shapes], -1)
