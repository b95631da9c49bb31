"""Arithmetic that keeps values accurate and gradients finite."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array, Float, Int

from sda_jax.core.numerics.layout import on_cpu

# Only for the fields of pytrees that hold NumPy arrays outside compiled code and JAX arrays inside
# it. A union of the two would need a cast wherever either side reads such a field.
type Leaf = Any

PREFIX_ROW = 32
# By default, accelerators round the factors of a float32 product to fewer digits.
einsum = partial(jnp.einsum, precision=lax.Precision.HIGHEST)


def floats(*values: ArrayLike) -> list[Array]:
    """Convert the values to arrays of one floating-point type, in the caller's precision."""
    widest = jax.dtypes.canonicalize_dtype(float)
    # JAX would warn of an array that was made while float64 was enabled, if it no longer is.
    too_wide = widest != jnp.float64 and any(
        getattr(x, "dtype", None) == jnp.float64 for x in values
    )
    dtype = widest if too_wide else jnp.result_type(float, *values)
    return [jnp.asarray(value, dtype) for value in values]


def unit_weights(weights: ArrayLike | None, n: int, dtype: DTypeLike) -> Float[Array, " n"]:
    """The weights of `n` units, which are equal by default."""
    if weights is None:  # XLA would work out their sums while compiling, one unit at a time
        return lax.optimization_barrier(jnp.ones(n, dtype))
    return jnp.asarray(weights, dtype)


def count_of_groups(groups: Array | None, n_groups: int | None) -> int:
    """The number of groups, which sets a result's shape and so cannot be read from the labels."""
    if groups is not None and n_groups is None:
        raise TypeError("groups= needs n_groups=, the number of groups. Pass both.")
    return n_groups or 1


def within_groups(
    weights: Float[Array, " n"], groups: Int[Array, " n"], n_groups: int
) -> Float[Array, " n"]:
    """Turn all weights into NaN if a unit that has weight is labelled outside the groups.

    The labels run from 0 to `n_groups` − 1. A sum by group would drop any other unit without a
    trace.
    """
    outside = (weights != 0) & ((groups < 0) | (groups >= n_groups))
    return jnp.where(outside.any(), jnp.nan, weights)


def level_tolerance(dtype: DTypeLike, n_bins: int = 1) -> float:
    """The distance within which two cumulative weights are one level.

    The cap keeps it far below the typical weight of a very long float32 cell.
    """
    return min(8 * float(jnp.finfo(dtype).eps), 1e-3 / n_bins)


def divide(numerator: ArrayLike, denominator: Array, tolerance: Array | float = 0.0) -> Array:
    """The quotient, or 0 with a zero gradient where `denominator` is at most `tolerance`."""
    undefined = denominator <= tolerance
    return jnp.where(undefined, 0, numerator / jnp.where(undefined, 1, denominator))


def root(square: Array) -> Array:
    """The square root, or 0 with a zero gradient where `square` is not positive."""
    zero = square <= 0
    return jnp.where(zero, 0, jnp.sqrt(jnp.where(zero, 1, square)))


def raised(values: Array, power: float) -> Array:
    """`values ** power`. XLA's general power takes ten times as long as a root or a product."""
    if power == 0.5:
        return jnp.sqrt(values)
    return values ** (int(power) if power == int(power) else power)


def nonnegative(values: Array) -> Array:
    """Replace negative values by 0. Unlike `maximum`, this keeps the whole gradient at 0."""
    return jnp.where(values < 0, 0, values)


def coarse_and_fine(values: Float[Array, "... n"]) -> Float[Array, "2 ... n"]:
    """Coarse and fine parts of `values`, stacked on a new first axis.

    The coarse parts are multiples of one power of two, and add up along the last axis without
    rounding. Sums of the two parts therefore have twice the working precision: a huge term that is
    added and later removed leaves no trace, and a difference of two prefix sums is accurate
    however close they are (Rump, Ogita and Oishi's error-free extraction).
    """
    info = jnp.finfo(values.dtype)
    bound = jnp.abs(lax.stop_gradient(values)).sum(-1, keepdims=True)
    quantum = lax.reduce_precision(jnp.maximum(4 * info.eps * bound, info.tiny), info.nexp, 0)
    coarse = jnp.round(lax.stop_gradient(values) / quantum) * quantum
    return jnp.stack([coarse, values - coarse])


def prefix_sums(values: Float[Array, "... n"]) -> Float[Array, "... n"]:
    """The cumulative sums along the last axis, of finite values.

    On a CPU, products of short rows with a triangle of ones are several times quicker than XLA's.
    """
    *leading, n = values.shape
    if n < 32 * PREFIX_ROW or not on_cpu():
        return jnp.cumsum(values, axis=-1)
    padded = jnp.pad(values, [(0, 0)] * len(leading) + [(0, -n % PREFIX_ROW)])
    triangle = jnp.tri(PREFIX_ROW, dtype=values.dtype).T
    rows = einsum("ri,ij->rj", padded.reshape(-1, PREFIX_ROW), triangle)
    rows = rows.reshape(*leading, -1, PREFIX_ROW)
    before = prefix_sums(jnp.pad(rows[..., :-1, -1], [(0, 0)] * len(leading) + [(1, 0)]))
    return (rows + before[..., None]).reshape(*leading, -1)[..., :n]


def gather(values: Array, index: Int[Array, "..."]) -> Array:
    """Take `values[index]` for indices known to be in range, which spares the bounds checks."""
    return jnp.asarray(values).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
