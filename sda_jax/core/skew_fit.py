"""Maximum likelihood for the Skew-Normal, whose mean is a design matrix times coefficients."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.blocks import over_blocks
from sda_jax.core.linalg import invert_lower, solve, times
from sda_jax.core.newton import Ascent, newton_ascent
from sda_jax.core.numerics import einsum, floats, unit_weights
from sda_jax.core.sampling import even_sample
from sda_jax.core.skew_profile import (
    MAX_ALPHA,
    Data,
    Frame,
    expansion,
    frame_of,
    handicap,
    objective,
    parameters,
    point_at,
    products,
)

# Above the first number of units, the starts run on a sample of the second, and only the best few
# distinct results are finished on all the data.
SEARCHED_UNITS = 16384
SCREENED_UNITS = 2048
FINISHED_STARTS = 4


class SkewNormalFit(NamedTuple):
    """`FreeParameters`, and the fit's status. With a design, `mean` holds `(m, d)` coefficients.

    `log_likelihood` never includes the penalty. It is NaN if the covariance is `singular`.
    """

    mean: Float[Array, "... d"]
    cholesky: Float[Array, "d d"]
    a: Float[Array, " d"]
    log_likelihood: Float[Array, ""]
    singular: Bool[Array, ""]
    at_boundary: Bool[Array, ""]
    converged: Bool[Array, ""]
    n_iter: Int[Array, ""]


def _starts(key: Array, frame: Frame, data: Data, weights: Array, n_init: int) -> Array:
    """Random white directions, half of them near the axes, each signed by the data's skewness."""
    d = len(frame.mask)
    z, noise = (
        frame.features(data)[:, :d],
        jax.random.uniform(key, (n_init, d), weights.dtype) - 0.5,
    )
    start = jnp.arange(n_init)[:, None]
    directions = noise + jnp.where((start % 2 == 1) & (start // 2 % d == jnp.arange(d)), 2, 0)
    skewness = (weights * einsum("sd,nd->sn", directions, z) ** 3).sum(1, keepdims=True)
    return jnp.where(skewness < 0, -directions, directions)


def _third_moments(frame: Frame, data: Data, weights: Array) -> Array:
    """Σ z|z|², which estimates the direction of the skewness without a search."""

    def block(part: Data, w: Array) -> Array:
        z = frame.features(part)[:, : len(frame.mask)]
        return einsum("n,nd->d", w * (z**2).sum(1), z)

    return over_blocks(block, data, weights)


def _promising(found: Ascent, d: int) -> Array:
    """Which ends of the screening are distinct, and near enough to the best that chance decides."""
    v = found.x[:, :d] * jnp.sign(jnp.sin(found.x[:, d : d + 1]))
    rank = jnp.argsort(jnp.argsort(-found.value))
    repeated = ((einsum("sd,td->st", v, v) > 0.999) & (rank[None, :] < rank[:, None])).any(1)
    return ~repeated & (SCREENED_UNITS * (found.value.max() - found.value) < 10 + d)


def _search(
    frame: Frame,
    data: Data,
    weights: Array,
    strength: Array,
    key: Array,
    start: Any,
    n_init: int,
    max_iter: Array | int,
    tol: Array | float,
) -> Ascent:
    eps, d = jnp.finfo(weights.dtype).eps, len(frame.mask)
    max_iter = jnp.where(frame.gaussian.singular, 0, max_iter)

    def ascend(frame: Frame, data: Data, weights: Array, x: Array, steps: Array, *more: Any) -> Any:
        expand = partial(expansion, frame=frame, data=data, weights=weights, strength=strength)
        return newton_ascent(expand, x, jnp.maximum(tol / weights.sum(), 8 * eps), steps, *more)

    screening, few = len(weights) > SEARCHED_UNITS, (frame, data, weights)
    if screening:
        rows = even_sample(weights, SCREENED_UNITS)
        sample, ones = jax.tree.map(lambda x: x[rows], data), jnp.ones_like(weights[rows])
        features = frame.features(sample)
        few = frame._replace(gram=products(features, features, ones / len(ones))), sample, ones

    directions = _starts(key, *few, n_init)
    third = _third_moments(frame, data, weights)
    directions = directions.at[0].set(jnp.where((third != 0).any(), third, directions[0]))
    alphas = jnp.full(n_init, 3, weights.dtype)
    if start is not None:
        cholesky, a = (x.astype(weights.dtype) for x in start)
        slope = times(frame.gaussian.cholesky.T, times(invert_lower(cholesky).T, a))
        given = (slope**2).sum() > 0
        directions = directions.at[-1].set(jnp.where(given, slope, directions[-1]))
        alphas = alphas.at[-1].set(jnp.where(given, jnp.linalg.norm(a), alphas[-1]))
    points = jax.vmap(partial(point_at, frame))(directions, alphas)
    found = jax.vmap(lambda x: ascend(*few, x, max_iter))(points)

    if screening:
        promising = _promising(found, d)
        best = lax.top_k(jnp.where(promising, found.value, -jnp.inf), min(n_init, FINISHED_STARTS))[
            1
        ]
        # If the sample cannot tell, the skewness is weak, and all the data's third moments can.
        weak = SCREENED_UNITS * found.value.max() < 30 + 3 * d
        points = jnp.vstack([found.x[best], point_at(frame, directions[0], alphas[0] / 3)])
        steps = jnp.where(jnp.append(promising[best], weak), max_iter, 0)
        found = lax.map(lambda x: ascend(frame, data, weights, *x, 1e-3), (points, steps))
    # Starts that reach the same maximum tie but for rounding, which must not pick a worse status.
    best = jnp.argmax(found.value + jnp.where(found.converged, tol / weights.sum() + 64 * eps, 0))
    return jax.tree.map(lambda leaf: leaf[best], found)


@jax.custom_jvp
def _at_maximum(point: Array, value: Array, *problem: Any) -> tuple[Array, Array]:
    """The point and the value, with the derivatives of a maximum: from its zero gradient."""
    return point, value


@_at_maximum.defjvp
def _at_maximum_jvp(primals: Any, tangents: Any) -> Any:
    (point, value), problem = _at_maximum(*primals), primals[2:]
    rise, pull = jax.jvp(partial(jax.value_and_grad(objective), point), problem, tangents[2:])[1]
    # Without skewness the direction has no effect, and `solve` leaves it where it is.
    curvature = -expansion(point, *problem)[2]
    return (point, value), (solve(curvature, pull, float(jnp.finfo(point.dtype).eps) ** 0.75), rise)


@partial(jax.jit, static_argnames="n_init")
def fit_skew_normal(
    y: Float[Array, "n d"],
    weights: Float[Array, " n"] | None = None,
    mask: Bool[Array, "d d"] | None = None,
    design: Float[Array, "n m"] | None = None,
    *,
    key: Array | None = None,
    n_init: int = 64,
    penalized: Array | bool = False,
    max_iter: Array | int = 200,
    tol: Array | float = 1e-8,
    start: tuple[Array, Array] | None = None,
) -> SkewNormalFit:
    """Fit a Skew-Normal by maximum likelihood, from several starts, with α* at most √999.

    It is never worse than the Gaussian fit. Derivatives are implicit, at the maximum.

    Parameters
    ----------
    weights
        The units' frequencies.
    mask
        A `configuration_mask`, or any other that splits the coordinates into independent blocks.
    design
        The mean of unit i is `design[i] @ fit.mean`. By default all units have one mean.
    key
        It draws the starts. The default is a fixed one.
    penalized
        Whether to subtract the penalty of Azzalini and Arellano-Valle (2013) on α*.
    tol
        A start has converged when a Newton step promises less log-likelihood than this.
    start
        The `(cholesky, a)` of another fit, such as a nested model's, to take as the last start.
    """
    (y,) = floats(y)
    if y.ndim != 2:
        raise ValueError(f"y must have the shape (n, d), not {y.shape}.")
    (n, d), key = y.shape, jax.random.key(0) if key is None else key
    weights = unit_weights(weights, n, y.dtype)
    data = Data(y, jnp.ones((n, 1), y.dtype) if design is None else jnp.asarray(design, y.dtype))
    frame = frame_of(data, weights, jnp.ones((d, d), bool) if mask is None else mask != 0)
    strength = jnp.asarray(penalized, y.dtype) / weights.sum()
    problem = frame, data, weights, strength

    found = _search(*lax.stop_gradient((*problem, key, start)), n_init, max_iter, tol)
    gaussian = point_at(frame, jnp.ones(d, y.dtype), jnp.zeros((), y.dtype))
    best = jnp.where(found.value > 0, found.x, gaussian), jnp.where(found.value > 0, found.value, 0)
    point, value = _at_maximum(*lax.stop_gradient(best), *problem)
    mean, cholesky, a = parameters(point, frame)
    return SkewNormalFit(
        mean[0] if design is None else mean,
        cholesky,
        a,
        frame.gaussian.log_likelihood + weights.sum() * (value + handicap(point, d, strength)),
        frame.gaussian.singular,
        (a**2).sum() > 0.999 * MAX_ALPHA**2,
        found.converged,
        found.n_iter,
    )
