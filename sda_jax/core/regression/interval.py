"""The two-component regression of histograms, and the classical regressions of intervals."""

from functools import partial
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.cells import Intervals
from sda_jax.core.geometry import Moments, vector_moments, without_constants
from sda_jax.core.numerics import einsum, floats, unit_weights
from sda_jax.core.regression.moments import intercept_and_slopes
from sda_jax.core.solvers import nonnegative_quadratic

IntervalMethod = Literal["center", "minmax", "center_range", "constrained"]
# The two numbers of each interval that a method regresses.
SIDES = {
    "center": ("midpoint",),
    "minmax": ("lower", "upper"),
    "center_range": ("midpoint", "range"),
    "constrained": ("midpoint", "range"),
}


class IntervalFit(NamedTuple):
    """A row of coefficients, the intercept first, for each of a method's regressions."""

    coefficients: Float[Array, "sides p+1"]
    converged: Bool[Array, ""]
    n_iter: Int[Array, ""]


def _sides(cells: Intervals, method: IntervalMethod) -> list[Array]:
    lower, upper = floats(*cells)
    sides = {
        "lower": lower,
        "upper": upper,
        "midpoint": (lower + upper) / 2,
        "range": upper - lower,
    }
    return [sides[name] for name in SIDES[method]]


def interval_moments(
    x: Intervals,
    y: Intervals,
    weights: Array,
    method: IntervalMethod,
    dtype: DTypeLike | None = None,
) -> Moments:
    """The moments of each side's predictors and response, one side after the other."""
    both = Intervals(*(jnp.column_stack(pair) for pair in zip(x, y, strict=True)))
    return vector_moments(jnp.hstack(_sides(both, method))[..., None], weights, dtype)


def solve_interval(moments: Moments, method: IntervalMethod) -> IntervalFit:
    """The fit, from `interval_moments`. The precision of `between` tells what is redundant."""
    names, rows, status = SIDES[method], [], [jnp.array(True), jnp.array(0)]
    q = len(moments.mean) // len(names)
    for i, name in enumerate(names):
        own = slice(i * q, i * q + q)
        means = moments.mean[own, 0]
        # A range is only as precise as the bounds that it comes from.
        size = jnp.hypot(means, moments.mean[:q, 0])
        covariance = without_constants(moments.between[own, own] / moments.count, size)
        covariance = covariance.astype(moments.between.dtype)
        if method == "constrained" and name == "range":
            first = jnp.append(1, means)
            gram = jnp.pad(covariance, [(1, 0), (1, 0)]) + jnp.outer(first, first)
            row, *status = nonnegative_quadratic(gram[:-1, :-1], gram[:-1, -1])
        else:
            row = jnp.append(*intercept_and_slopes(covariance, means))
        rows.append(row)
    return IntervalFit(jnp.stack(rows), *status)


@partial(jax.jit, static_argnames="method")
def fit_interval_regression(
    x: Intervals,
    y: Intervals,
    weights: Float[Array, " n"] | None = None,
    method: IntervalMethod = "constrained",
) -> IntervalFit:
    """Least squares on midpoints, bounds or ranges (Lima Neto and De Carvalho, 2008 and 2010)."""
    weights = unit_weights(weights, len(x.lower), floats(*x)[0].dtype)
    return solve_interval(interval_moments(x, y, weights, method), method)


@partial(jax.jit, static_argnames=("method", "ordered"))
def predict_interval_regression(
    fit: IntervalFit, x: Intervals, method: IntervalMethod = "constrained", ordered: bool = True
) -> Intervals:
    """The predictions for `(..., p)` intervals. Unless `ordered`, lower may be above upper."""
    sides = _sides(x, "minmax" if method == "center" else method)
    rows = fit.coefficients[0], fit.coefficients[-1]
    a, b = (r[0] + einsum("...j,j->...", v, r[1:]) for r, v in zip(rows, sides, strict=True))
    if "range" in SIDES[method]:
        a, b = a - b / 2, a + b / 2
    return Intervals(jnp.minimum(a, b), jnp.maximum(a, b)) if ordered else Intervals(a, b)
