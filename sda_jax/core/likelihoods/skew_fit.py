"""Maximum likelihood for the Skew-Normal, whose mean is a design matrix times coefficients."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.likelihoods.skew_profile import (
    MAX_ALPHA,
    Observations,
    Whitening,
    expansion,
    handicap,
    objective,
    parameters,
    point_at,
    point_of,
    products,
    whitening_of,
)
from sda_jax.core.numerics import einsum, floats, on_cpu, over_blocks, screened, solve, unit_weights
from sda_jax.core.solvers import Ascent, newton_ascent

# Above the first number of units, the starts run on a sample of the second, and only the best few
# distinct results are finished on all the data.
SEARCHED_UNITS = 16384
SCREENED_UNITS = 2048
FINISHED_STARTS = 4
# From this many products in a step, starts run in turn, so that none waits for the slowest.
LARGE_STEP = 2**16
# A start that is near its maximum needs this little damping.
FINAL_DAMPING = 1e-3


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


def _starts(key: Array, frame: Whitening, data: Observations, weights: Array, n_init: int) -> Array:
    """Random white directions, half of them near the axes, each signed by the data's skewness."""
    d = len(frame.mask)
    z = frame.features(data)[:, :d]
    noise = jax.random.uniform(key, (n_init, d), weights.dtype) - 0.5
    start = jnp.arange(n_init)[:, None]
    directions = noise + jnp.where((start % 2 == 1) & (start // 2 % d == jnp.arange(d)), 2, 0)
    skewness = (weights * einsum("sd,nd->sn", directions, z) ** 3).sum(1, keepdims=True)
    return jnp.where(skewness < 0, -directions, directions)


def third_moments(data: Observations, weights: Array, frame: Whitening) -> Array:
    """Σ z|z|², which estimates the direction of the skewness without a search."""

    def block(part: Observations, w: Array) -> Array:
        z = frame.features(part)[:, : len(frame.mask)]
        return einsum("n,nd->d", w * (z**2).sum(1), z)

    return over_blocks(block, data, weights)


def _promising(found: Ascent, d: int) -> Array:
    """Which ends of the screening are distinct, and near enough to the best that chance decides."""
    v = found.x[:, :d] * jnp.sign(jnp.sin(found.x[:, d : d + 1]))
    rank = jnp.argsort(jnp.argsort(-found.value))
    repeated = ((einsum("sd,td->st", v, v) > 0.999) & (rank[None, :] < rank[:, None])).any(1)
    return ~repeated & (SCREENED_UNITS * (found.value.max() - found.value) < 10 + d)


class Plan(NamedTuple):
    """The penalty's `strength` and the tolerance, both for each unit, and the most steps."""

    strength: Array
    tol: Array
    max_iter: Array | int


def _ascend(
    frame: Whitening, data: Observations, weights: Array, plan: Plan, x: Array, *more: Any
) -> Ascent:
    expand = partial(expansion, frame=frame, data=data, weights=weights, strength=plan.strength)
    return newton_ascent(expand, x, plan.tol, plan.max_iter, *more)


def _from_all_starts(
    frame: Whitening,
    data: Observations,
    weights: Array,
    third: Array,
    plan: Plan,
    key: Array,
    start: Any,
    n: int,
) -> tuple[Ascent, Array]:
    """The ends of `n` ascents, and the direction in which the first one set out."""
    directions = _starts(key, frame, data, weights, n)
    directions = directions.at[0].set(jnp.where((third != 0).any(), third, directions[0]))
    points = jax.vmap(point_at, (None, 0, None))(frame, directions, jnp.array(3, weights.dtype))
    if start is not None:
        given = point_of(frame, *(x.astype(weights.dtype) for x in start))
        points = points.at[-1].set(jnp.where(jnp.isnan(given).any(), points[-1], given))
    ascend = partial(_ascend, frame, data, weights, plan)
    if on_cpu() and len(weights) * len(frame.gram) ** 2 >= LARGE_STEP:
        return lax.map(ascend, points), directions[0]
    return jax.vmap(ascend)(points), directions[0]


def screen(
    frame: Whitening,
    sample: Observations,
    third: Array,
    plan: Plan,
    key: Array,
    start: Any,
    n_init: int,
) -> tuple[Array, Array, Array]:
    """Search on a sample: some points, which of them to finish on all units, and the best value.

    `frame` and the `third_moments` are those of all units.
    """
    d, ones, features = len(frame.mask), jnp.ones_like(sample.y[:, 0]), frame.features(sample)
    own = frame._replace(gram=products(features, features, ones / len(ones)))
    found, first = _from_all_starts(own, sample, ones, third, plan, key, start, n_init)
    promising = _promising(found, d)
    ranks = jnp.where(promising, found.value, -jnp.inf)
    best = lax.top_k(ranks, min(n_init, FINISHED_STARTS))[1]
    # If the sample cannot tell, the skewness is weak, and all the data's third moments can.
    weak = SCREENED_UNITS * found.value.max() < 30 + 3 * d
    points = jnp.vstack([found.x[best], point_at(frame, first, ones[0])])
    return points, jnp.append(promising[best], weak), found.value.max()


def highest(found: Ascent, frame: Whitening, plan: Plan) -> Ascent:
    """The best of several ascents, or the Gaussian fit if none is better."""
    # Starts that reach the same maximum tie but for rounding, which must not pick a worse status.
    margin = plan.tol + 64 * jnp.finfo(found.x.dtype).eps
    i = jnp.argmax(found.value + jnp.where(found.converged, margin, 0))
    best = jax.tree.map(lambda leaf: leaf[i], found)
    gaussian = point_at(frame, jnp.ones_like(frame.mask[0]), jnp.zeros_like(best.value))
    gained = best.value > 0
    return best._replace(
        x=jnp.where(gained, best.x, gaussian), value=jnp.where(gained, best.value, 0)
    )


def _search(
    frame: Whitening,
    data: Observations,
    weights: Array,
    plan: Plan,
    key: Array,
    start: Any,
    n_init: int,
) -> Ascent:
    third = third_moments(data, weights, frame)
    if len(weights) <= SEARCHED_UNITS:
        found = _from_all_starts(frame, data, weights, third, plan, key, start, n_init)[0]
        return highest(found, frame, plan)

    def finish(each: tuple[Array, Array]) -> Ascent:
        own = plan._replace(max_iter=jnp.where(each[1], plan.max_iter, 0))
        return _ascend(frame, data, weights, own, each[0], FINAL_DAMPING)

    sample = screened(data, weights, SCREENED_UNITS)[0]
    points, wanted, _ = screen(frame, sample, third, plan, key, start, n_init)
    return highest(lax.map(finish, (points, wanted)), frame, plan)


def fit_at(found: Ascent, frame: Whitening, count: Array, strength: Array) -> SkewNormalFit:
    """The fit at the end of an ascent, for units whose weights add up to `count`."""
    mean, cholesky, a = parameters(found.x, frame)
    gain = found.value + handicap(found.x, len(a), strength)
    return SkewNormalFit(
        mean,
        cholesky,
        a,
        frame.gaussian.log_likelihood + count * gain,
        frame.gaussian.singular,
        (a**2).sum() > 0.999 * MAX_ALPHA**2,
        found.converged,
        found.n_iter,
    )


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
    start: tuple[Array, ...] | None = None,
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
        With its `mean` as a third entry, that start is the fit itself and not only its skewness.
    """
    (y,) = floats(y)
    if y.ndim != 2:
        raise ValueError(f"y must have the shape (n, d), not {y.shape}.")
    (n, d), key = y.shape, jax.random.key(0) if key is None else key
    weights = unit_weights(weights, n, y.dtype)
    data = Observations(
        y, jnp.ones((n, 1), y.dtype) if design is None else jnp.asarray(design, y.dtype)
    )
    frame = whitening_of(data, weights, jnp.ones((d, d), bool) if mask is None else mask != 0)
    count = weights.sum()
    plan = Plan(
        jnp.asarray(penalized, y.dtype) / count,
        jnp.maximum(tol / count, 8 * jnp.finfo(y.dtype).eps),
        jnp.where(frame.gaussian.singular, 0, max_iter),
    )
    found = _search(*lax.stop_gradient((frame, data, weights, plan, key, start)), n_init)
    point, value = _at_maximum(found.x, found.value, frame, data, weights, plan.strength)
    fit = fit_at(found._replace(x=point, value=value), frame, count, plan.strength)
    return fit._replace(mean=fit.mean[0]) if design is None else fit
