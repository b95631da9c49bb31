"""The valid cell nearest to a curve: one that never decreases, and stays within bounds.

A curve's ends form a *chain*, in the order of their levels. In the nearest valid curve, runs of
neighbouring ends share a value, and each run is called a *pool*. The private functions hold the
chain on the first axis and the units on the last, so that each step of a loop serves all units.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from sda_jax.core.cells import Cells, Histograms, normalized
from sda_jax.core.numerics import Leaf, block_size, checked, standard_promotion
from sda_jax.core.regression.curves import Curves, cells_of

type Chains = Float[Array, "m ends n"]
# The lowest and the highest value. Either may be infinite.
type Limits = Float[Array, " 2"]

# On a CPU, so many units are repaired at once.
REPAIR_UNITS = 512
# Newton's steps nearly always find the pools. If they go round in a circle, gradient steps finish.
NEWTON_STEPS, MOST_STEPS = 12, 110


def is_invalid(curves: Leaf, limits: Leaf) -> Bool[Leaf, "..."]:
    """Whether each curve decreases somewhere, or leaves the limits. NumPy's arrays will do."""
    lower, upper = curves[..., 0, :], curves[..., -1, :]
    invalid = (lower[..., 0] < limits[0]) | (upper[..., -1] > limits[1])
    invalid |= (lower[..., 1:] < upper[..., :-1]).any(-1)
    return invalid if curves.shape[-2] == 1 else invalid | (upper < lower).any(-1)


class _Sweep(NamedTuple):
    """What a sweep carries from one end to the next."""

    last_read: Array
    value: Array
    pool_mean: Array
    pool_weight: Array


def _sweep(means: Array, weights: Array, is_first: Array) -> Array:
    """Go along the chain, and let each pool take in the ends that are not above its mean.

    The result is the pool's running mean at each end, so it falls within a pool and rises between
    two. Unless this sweep `is_first`, `means` is such a result from the opposite direction.
    """

    def step(state: _Sweep, end: tuple[Array, Array]) -> tuple[_Sweep, Array]:
        read, weight = end
        value = jnp.where(is_first | (read > state.last_read), read, state.value)
        joins = value <= state.pool_mean
        total = jnp.where(joins, state.pool_weight, 0) + weight
        mean = state.pool_mean + (value - state.pool_mean) * (weight / total)
        mean = jnp.where(joins, mean, value)
        return _Sweep(read, value, mean, total), mean

    lowest = jnp.full_like(means[0], -jnp.inf)
    start = _Sweep(lowest, means[0], lowest, jnp.zeros_like(lowest))
    return lax.scan(step, start, (means, weights))[1]


def _isotonic(chains: Chains, widths: Array) -> Chains:
    """Weighted isotonic regression, by pooling adjacent violators in sweeps to and fro."""
    values = chains.reshape(-1, chains.shape[-1])
    weights = jnp.repeat(widths[:, 0], chains.shape[1], axis=0)

    def falls(state: tuple[Array, Array, Array]) -> Array:
        means, _, count = state
        return (means[1:] < means[:-1]).any() & (count < 2 * len(values))

    # Turning the chain round and negating it lets the next sweep run forwards too.
    def sweep_and_turn(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        means, weights, count = state
        return -_sweep(means, weights, count == 0)[::-1], weights[::-1], count + 1

    means, _, count = lax.while_loop(falls, sweep_and_turn, (values, weights, jnp.int32(0)))
    return jnp.where(count % 2 == 1, -means[::-1], means).reshape(chains.shape)


def _along_pools(change: Chains, valid: Chains, widths: Array, limits: Limits) -> Chains:
    """The nearest to `change` that keeps the pools of `valid`, and leaves those at a limit alone.

    The two ends of a bin interact, so this is a tridiagonal system with an unknown for each pool.
    """
    m, n_ends, n = change.shape
    if n_ends == 1:
        diagonal, coupling, right = widths, jnp.zeros_like(widths), widths * change
    else:  # a bin's products are its width times [[2, 1], [1, 2]] / 6
        diagonal = jnp.concatenate([2 * widths, 2 * widths], axis=1)
        coupling = jnp.concatenate([widths, jnp.zeros_like(widths)], axis=1)
        right = widths * (change + change.sum(1, keepdims=True))
    diagonal, coupling, right, value = (
        x.reshape(m * n_ends, x.shape[-1]) for x in (diagonal, coupling, right, valid)
    )
    following = jnp.concatenate([value[1:], jnp.full((1, n), jnp.nan, value.dtype)])

    # Each end's change is `constant + factor * the next end's change`.
    def eliminate(carried: tuple[Array, Array], end: tuple[Array, ...]) -> tuple[tuple, tuple]:
        diagonal, coupling, right, value, following = end
        pivot, right = carried[0] + diagonal, carried[1] + right
        is_tied = value == following
        inverse = jnp.where((value <= limits[0]) | (value >= limits[1]), 0, 1 / pivot)
        constant = jnp.where(is_tied, 0, right * inverse)
        factor = jnp.where(is_tied, 1, -coupling * inverse)
        next_pivot = jnp.where(is_tied, pivot + 2 * coupling, coupling * factor)
        return (next_pivot, jnp.where(is_tied, right, -coupling * constant)), (constant, factor)

    def substitute(following: Array, rule: tuple[Array, Array]) -> tuple[Array, Array]:
        constant, factor = rule
        return constant + factor * following, constant + factor * following

    zeros = jnp.zeros(n, change.dtype)
    _, rules = lax.scan(eliminate, (zeros, zeros), (diagonal, coupling, right, value, following))
    return lax.scan(substitute, zeros, rules, reverse=True)[1].reshape(change.shape)


def _nearest_chains(target: Chains, widths: Array, limits: Limits) -> Chains:
    """Solve the quadratic program of each unit.

    With one end to a stretch, that is isotonic regression and clipping. With two, these are the
    projection in a gradient step, which shrinks the error to 2/3 at most and proposes the pools.
    """
    if target.shape[1] == 1:
        return jnp.clip(_isotonic(target, widths), *limits)
    tolerance = 32 * jnp.finfo(target.dtype).eps * jnp.abs(target).max((0, 1))

    def step(state: tuple[Chains, Chains, Array, Array]) -> tuple[Chains, Chains, Array, Array]:
        guess, _, _, count = state
        gap = guess - target
        moved = guess - (gap + gap.sum(1, keepdims=True)) / 3
        valid = jnp.clip(_isotonic(moved, widths), *limits)
        goes_on = ((widths * jnp.abs(valid - guess)).sum((0, 1)) > tolerance).any()
        guess = lax.cond(
            goes_on & (count < NEWTON_STEPS),
            lambda: valid + _along_pools(target - valid, valid, widths, limits),
            lambda: valid,
        )
        return guess, valid, goes_on & (count < MOST_STEPS), count + 1

    start = target, target, jnp.bool_(True), jnp.int32(0)
    return lax.while_loop(lambda state: state[2], step, start)[1]


def _as_chains(curves: Curves, widths: Array) -> tuple[Chains, Array]:
    """Curves of shape `(n, ends, m)` and their widths, with the axes reversed.

    An empty stretch gets a width too small to matter, so that it has a value.
    """
    least = float(jnp.finfo(curves.dtype).eps) ** 3
    return curves.T, jnp.maximum(widths.reshape(-1, 1, curves.shape[-1]), least).T


def along_pools(change: Curves, valid: Curves, widths: Array, limits: Limits) -> Curves:
    """How repaired curves move when those that they came from `change` a little."""
    chains, widths = _as_chains(change, widths)
    return _along_pools(chains, valid.T, widths, limits).T


@jax.custom_jvp
def repaired(
    curves: Float[Array, "n ends m"], widths: Float[Array, "... m"], limits: Limits
) -> Float[Array, "n ends m"]:
    """The nearest valid curves. The `widths` of the stretches are for all units, or for each."""
    n, size = len(curves), block_size(REPAIR_UNITS, 2**11)
    if n <= size:
        return _nearest_chains(*_as_chains(curves, widths), limits).T

    def repair_block(block: Array, result: Array) -> Array:
        first = jnp.minimum(block * size, n - size)
        own = lax.dynamic_slice_in_dim(widths, first, size) if widths.ndim == 2 else widths
        found = repaired(lax.dynamic_slice_in_dim(curves, first, size), own, limits)
        return lax.dynamic_update_slice_in_dim(result, found, first, 0)

    return lax.fori_loop(0, -(-n // size), repair_block, curves)


@repaired.defjvp
@standard_promotion()
def _repaired_jvp(primals: tuple, tangents: tuple) -> tuple[Curves, Curves]:
    """The pools stay as they are, so the repair moves as the least squares on them do."""
    valid = repaired(*primals)
    fixed = lax.stop_gradient(valid)

    def on_pools(curves: Curves, widths: Array, limits: Limits) -> Curves:
        lowest, highest = limits
        base = jnp.where(fixed <= lowest, lowest, jnp.where(fixed >= highest, highest, fixed))
        return base + along_pools(curves - base, fixed, widths, lax.stop_gradient(limits))

    return valid, jax.jvp(on_pools, primals, tangents)[1]


def valid_cells(
    curves: Curves, widths: Float[Array, "... m"], lowest: Array | float, highest: Array | float
) -> Histograms:
    """The valid histograms nearest to curves that have any leading axes."""
    limits = jnp.stack([jnp.asarray(limit, curves.dtype) for limit in (lowest, highest)])
    *leading, n_ends, m = curves.shape
    if widths.size == m:
        own_widths = widths.reshape(m)
    else:
        own_widths = jnp.broadcast_to(widths, (*leading, m)).reshape(-1, m)
    found = repaired(curves.reshape(-1, n_ends, m), own_widths, limits).reshape(curves.shape)
    # A valid curve keeps the derivative 1, also where its ends are tied.
    return cells_of(jnp.where(is_invalid(curves, limits)[..., None, None], found, curves), widths)


@checked
@jax.jit
def nearest_valid(
    cells: Cells,
    lowest: Float[Array, ""] | float = -jnp.inf,
    highest: Float[Array, ""] | float = jnp.inf,
) -> Histograms:
    """Project cells whose bounds are out of order on the valid cells that have the same weights.

    Parameters
    ----------
    cells
        Histograms or intervals. Their bins may be reversed, overlap, or be in any order.
    lowest, highest
        The limits within which the result must lie.

    Returns
    -------
    Histograms
        The valid cells that are nearest in the Mallows distance. Valid cells stay as they are.

    Examples
    --------
    >>> from sda_jax import core
    >>> cell = core.nearest_valid(core.Intervals(-1.0, 3.0), lowest=0.0)
    >>> print(f"{cell.lower.item():.3f} {cell.upper.item():.3f}")
    0.000 2.500
    """
    lower, upper, weight = normalized(cells).arrays
    lower, upper, _ = jnp.broadcast_arrays(lower, upper, weight)
    return valid_cells(jnp.stack([lower, upper], axis=-2), weight, lowest, highest)
