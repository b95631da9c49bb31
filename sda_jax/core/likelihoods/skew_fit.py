"""Maximum likelihood for the Skew-Normal, whose mean is a design matrix times coefficients."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from sda_jax.core.likelihoods.skew_profile import (
    MAX_ALPHA,
    Observations,
    Whitening,
    expansion,
    gaussian_regression,
    handicap,
    objective,
    parameters_at,
    point_at,
    whitening_of,
)
from sda_jax.core.likelihoods.skew_search import (
    Point,
    Skewness,
    SkewNewton,
    SkewStrategy,
    preferring_converged,
    third_moments,
)
from sda_jax.core.numerics import checked, floats, solve, standard_promotion, unit_weights
from sda_jax.core.solvers import CompiledLoop, Runs, search


class SkewNormalFit(NamedTuple):
    """`FreeParameters`, and the fit's status.

    Attributes
    ----------
    mean, cholesky, a
        The parameters. With a design, `mean` holds `(m, d)` coefficients.
    log_likelihood
        It never includes the penalty, and is NaN if the covariance is `singular`.
    singular, at_boundary, converged, n_iter
        The status of the best start.
    """

    mean: Float[Array, "... d"]
    cholesky: Float[Array, "d d"]
    a: Float[Array, " d"]
    log_likelihood: Float[Array, ""]
    singular: Bool[Array, ""]
    at_boundary: Bool[Array, ""]
    converged: Bool[Array, ""]
    n_iter: Int[Array, ""]


def skew_newton(
    whitening: Whitening, strength: ArrayLike, tol: ArrayLike, eps: float
) -> SkewNewton:
    """Give the algorithm for a penalty and a tolerance that are for all units together."""
    total = whitening.total_weight
    strength, tol = jnp.asarray(strength, total.dtype), jnp.asarray(tol, total.dtype)
    return SkewNewton(whitening, strength / total, jnp.maximum(tol / total, 8 * eps), eps)


def best_maximum(runs: Runs[Point], algorithm: SkewNewton) -> Runs[Point]:
    """Give the best of several runs, or the Gaussian fit if none is better."""
    best = preferring_converged(runs, algorithm).winner()
    whitening, gained = algorithm.whitening, best.score > 0
    gaussian = point_at(whitening, jnp.ones_like(whitening.mask[0]), jnp.zeros_like(best.score))
    return best._replace(
        parameters=jnp.where(gained, best.parameters, gaussian),
        score=jnp.where(gained, best.score, 0),
    )


def skew_fit_of(run: Runs[Point], algorithm: SkewNewton) -> SkewNormalFit:
    """Give the fit that one run has reached."""
    whitening = algorithm.whitening
    mean, cholesky, a = parameters_at(run.parameters, whitening)
    gain = run.score + handicap(run.parameters, len(a), algorithm.strength)
    return SkewNormalFit(
        mean,
        cholesky,
        a,
        log_likelihood=whitening.gaussian.log_likelihood + whitening.total_weight * gain,
        singular=whitening.gaussian.singular,
        at_boundary=(a**2).sum() > 0.999 * MAX_ALPHA**2,
        converged=run.converged,
        n_iter=run.n_iter,
    )


class _Objective(NamedTuple):
    """The arguments of `objective` other than the point."""

    whitening: Whitening
    units: Observations
    weights: Array
    strength: ArrayLike


@jax.custom_jvp
def _at_maximum(point: Point, value: Array, of: _Objective) -> tuple[Point, Array]:
    """Give a point and its value the derivatives of a maximum, from its zero gradient."""
    return point, value


@_at_maximum.defjvp
@standard_promotion()
def _at_maximum_jvp(primals: tuple, tangents: tuple) -> tuple[tuple, tuple]:
    (point, value), of, change = _at_maximum(*primals), primals[-1], tangents[-1]
    at_point = partial(jax.value_and_grad(objective), point)
    _, (rise, pull) = jax.jvp(at_point, tuple(of), tuple(change))
    # Without skewness the direction has no effect, and `solve` leaves it where it is.
    curvature = -expansion(point, *of).hessian
    return (point, value), (solve(curvature, pull, float(jnp.finfo(point.dtype).eps) ** 0.75), rise)


@checked
@partial(jax.jit, static_argnames="n_init")
def fit_skew_normal(
    y: Float[Array, "n d"],
    weights: Float[Array, " n"] | None = None,
    mask: Bool[Array, "d d"] | None = None,
    design: Float[Array, "n m"] | None = None,
    *,
    key: Array | None = None,
    n_init: int | None = None,
    penalized: Array | bool = False,
    max_iter: Array | int = 200,
    tol: Array | float = 1e-8,
    start: tuple[Array, ...] | None = None,
) -> SkewNormalFit:
    """Fit a Skew-Normal by maximum likelihood, from several starts, with α* at most √999.

    It is never worse than the Gaussian fit. Derivatives are implicit, at the maximum.

    Parameters
    ----------
    y, weights
        The units' coordinates and frequencies.
    mask
        A `configuration_mask`, or any other that splits the coordinates into independent blocks.
    design
        The mean of unit i is `design[i] @ fit.mean`. By default all units have one mean.
    key, n_init
        The seed, which is a fixed one by default, and the number of starts. By default, rounds of
        starts run until enough agree.
    penalized
        Whether to subtract the penalty of Azzalini and Arellano-Valle (2013) on α*.
    max_iter, tol
        A start stops after this many Newton steps, or when one promises less log-likelihood.
    start
        The `(cholesky, a)` of another fit, such as a nested model's, to take as one more start,
        or as the only one if `n_init` is 1. With its `mean` as a third entry, that start is the fit
        itself and not only its skewness.

    Returns
    -------
    SkewNormalFit
        The parameters in the free chart, their likelihood and the status.
    """
    (y,) = floats(y)
    n, d = y.shape
    weights = unit_weights(weights, n, y.dtype)
    units = Observations(
        y, jnp.ones((n, 1), y.dtype) if design is None else jnp.asarray(design, y.dtype)
    )
    regression = gaussian_regression(units, weights)
    whitening = whitening_of(regression, jnp.ones((d, d), bool) if mask is None else mask != 0)
    algorithm = skew_newton(whitening, penalized, tol, float(jnp.finfo(y.dtype).eps))
    strategy = SkewStrategy(
        algorithm,
        max_iter=jnp.where(whitening.gaussian.singular, 0, max_iter),
        third_moments=third_moments(
            units, weights, regression.coefficients, whitening.white[:d, :d]
        ),
        rival=None if start is None else Skewness(*start),
        n_init=n_init,
    )
    fixed, loop = lax.stop_gradient(strategy), CompiledLoop(*lax.stop_gradient((units, weights)))
    best = best_maximum(search(fixed, loop, 0 if key is None else key), fixed.algorithm)
    maximised = _Objective(whitening, units, weights, algorithm.strength)
    point, score = _at_maximum(best.parameters, best.score, maximised)
    fit = skew_fit_of(best._replace(parameters=point, score=score), algorithm)
    return fit._replace(mean=fit.mean[0]) if design is None else fit
