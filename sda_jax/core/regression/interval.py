"""The classical regressions of intervals, on their midpoints, bounds or ranges."""

from functools import partial
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int, Shaped

from sda_jax.core.cells import Intervals
from sda_jax.core.geometry import Moments, vector_moments, without_constants
from sda_jax.core.numerics import checked, einsum, floats, unit_weights
from sda_jax.core.regression.moments import intercept_and_slopes
from sda_jax.core.solvers import nonnegative_quadratic

IntervalMethod = Literal["center", "minmax", "center_range", "constrained"]
# The sides of a method are the numbers of each interval that it regresses, each on its own.
SIDES = {
    "center": ("midpoint",),
    "minmax": ("lower", "upper"),
    "center_range": ("midpoint", "range"),
    "constrained": ("midpoint", "range"),
}


class IntervalFit(NamedTuple):
    """A fitted regression of intervals.

    Attributes
    ----------
    coefficients
        A row for each of the method's regressions, with the intercept first. The rows are for the
        midpoint alone, the lower and upper bound, or the midpoint and range.
    converged, n_iter
        The status of the solver of `"constrained"`. For other methods they are true and 0.
    """

    coefficients: Float[Array, "sides p+1"]
    converged: Bool[Array, ""]
    n_iter: Int[Array, ""]


def _sides(cells: Intervals, method: IntervalMethod) -> list[Array]:
    """The midpoints, bounds or ranges that `method` regresses."""
    lower, upper = floats(*cells.arrays)
    sides = {
        "lower": lower,
        "upper": upper,
        "midpoint": (lower + upper) / 2,
        "range": upper - lower,
    }
    return [sides[name] for name in SIDES[method]]


def _linear(row: Float[Array, " p+1"], values: Float[Array, "... p"]) -> Float[Array, "..."]:
    """Apply one row of coefficients, whose first is the intercept."""
    return row[0] + einsum("...j,j->...", values, row[1:])


def interval_moments(
    x: Intervals,
    y: Intervals,
    weights: Float[Array, "... n"],
    method: IntervalMethod,
    dtype: DTypeLike | None = None,
) -> Moments:
    """The moments of each side's predictors and response, one side after the other."""
    both = Intervals(*(jnp.column_stack(pair) for pair in zip(x.arrays, y.arrays, strict=True)))
    return vector_moments(jnp.hstack(_sides(both, method))[..., None], weights, dtype)


def solve_interval(moments: Moments, method: IntervalMethod) -> IntervalFit:
    """Fit each side from the `interval_moments`.

    The dtype of `moments.between` sets the precision to which a predictor counts as redundant.
    """
    names, rows = SIDES[method], []
    converged, n_iter = jnp.array(True), jnp.array(0)
    q = len(moments.mean) // len(names)
    for i, name in enumerate(names):
        side = slice(i * q, i * q + q)
        means = moments.mean[side, 0]
        # A range is only as precise as the bounds that it comes from.
        size = jnp.hypot(means, moments.mean[:q, 0])
        covariance = without_constants(moments.between[side, side] / moments.count, size)
        covariance = covariance.astype(moments.between.dtype)
        if method == "constrained" and name == "range":
            # The intercept is constrained too, so the products are not centred.
            with_constant = jnp.append(1, means)
            gram = jnp.pad(covariance, [(1, 0), (1, 0)]) + jnp.outer(with_constant, with_constant)
            row, converged, n_iter = nonnegative_quadratic(gram[:-1, :-1], gram[:-1, -1])
        else:
            row = jnp.append(*intercept_and_slopes(covariance, means))
        rows.append(row)
    return IntervalFit(jnp.stack(rows), converged, n_iter)


@checked
@partial(jax.jit, static_argnames="method")
def fit_interval_regression(
    x: Shaped[Intervals, "n p"],
    y: Shaped[Intervals, " n"],
    weights: Float[Array, " n"] | None = None,
    method: IntervalMethod = "constrained",
) -> IntervalFit:
    """Least squares on midpoints, bounds or ranges (Lima Neto and De Carvalho, 2008 and 2010).

    Parameters
    ----------
    x, y
        Predictors of shape `(n, p)`, and the response of shape `(n,)`.
    weights
        The units' frequencies, equal by default.
    method
        `"center"` fits the midpoints, `"minmax"` each bound, and `"center_range"` the midpoints and
        the ranges. `"constrained"` also keeps the coefficients of the ranges non-negative.

    Returns
    -------
    IntervalFit
        The coefficients and the solver's status.
    """
    lower, _ = floats(*x.arrays)
    weights = unit_weights(weights, len(lower), lower.dtype)
    return solve_interval(interval_moments(x, y, weights, method), method)


@checked
@partial(jax.jit, static_argnames=("method", "ordered"))
def predict_interval_regression(
    fit: IntervalFit,
    x: Shaped[Intervals, "... p"],
    method: IntervalMethod = "constrained",
    ordered: bool = True,
) -> Intervals:
    """Predict the response of a regression of intervals.

    Parameters
    ----------
    fit
        The result of `fit_interval_regression`.
    x
        Predictors of shape `(..., p)`.
    method
        The method that made `fit`.
    ordered
        Whether to swap the bounds where the model predicts a lower bound above the upper.

    Returns
    -------
    Intervals
        The predictions, of shape `(...)`.
    """
    # The center method has one row of coefficients, which it applies to both bounds.
    first_side, last_side = _sides(x, "minmax" if method == "center" else method)
    first_row, last_row = fit.coefficients[0], fit.coefficients[-1]
    first, last = _linear(first_row, first_side), _linear(last_row, last_side)
    if "range" in SIDES[method]:
        lower, upper = first - last / 2, first + last / 2
    else:
        lower, upper = first, last
    if ordered:
        return Intervals(jnp.minimum(lower, upper), jnp.maximum(lower, upper))
    return Intervals(lower, upper)
