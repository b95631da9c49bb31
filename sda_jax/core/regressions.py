"""The two-component regression of histograms, and the classical regressions of intervals."""

from functools import partial
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.barycenters import weighted_sum
from sda_jax.core.cells import Cells, Intervals, SameCells, normalized, shift
from sda_jax.core.distribution import mean
from sda_jax.core.dsd import position_error, position_error_of_cells, regression_moments
from sda_jax.core.embedded import refine
from sda_jax.core.moments import Moments, vector_moments, without_constants
from sda_jax.core.nnls import nonnegative_quadratic, quadratic
from sda_jax.core.numerics import divide, einsum, floats, unit_weights

IntervalMethod = Literal["center", "minmax", "center_range", "constrained"]
# The two numbers of each interval that a method regresses.
SIDES = {
    "center": ("midpoint",),
    "minmax": ("lower", "upper"),
    "center_range": ("midpoint", "range"),
    "constrained": ("midpoint", "range"),
}


def _least_squares(covariance: Array, means: Array) -> tuple[Array, Array]:
    """The intercept and slopes of the last variable on the others."""
    slopes = quadratic(covariance[:-1, :-1], covariance[:-1, -1])
    return means[-1] - einsum("j,j->", slopes, means[:-1]), slopes


class TwoComponentFit(NamedTuple):
    """The coefficients, Ω, the mean squared Mallows error, and the solver's status."""

    intercept: Float[Array, ""]
    coef_mean: Float[Array, " p"]
    coef_centered: Float[Array, " p"]
    omega: Float[Array, ""]
    squared_error: Float[Array, ""]
    converged: Bool[Array, ""]
    n_iter: Int[Array, ""]


def _components(moments: Moments) -> tuple[Array, Array, Array]:
    """The covariances of the cells' means and of their centred cells, and the overall means."""
    means = moments.mean[:, 0]
    parts = moments.between, moments.within[0]
    position, dispersion = (without_constants(x / moments.count, means) for x in parts)
    return position, dispersion, means


def _shape_error(fit: TwoComponentFit, moments: Moments) -> Array:
    """The mean squared Mallows distance between the centred response and the centred fit."""
    residual = jnp.append(-fit.coef_centered, 1)
    return jnp.maximum(einsum("i,ij,j->", residual, _components(moments)[1], residual), 0)


def two_component_errors(fit: TwoComponentFit, moments: Moments) -> tuple[Array, Array]:
    """Mean squared Mallows distances from the response to the fit, and to its own scalar mean."""
    position, dispersion, _ = _components(moments)
    error = position_error(fit.intercept, fit.coef_mean, moments) + _shape_error(fit, moments)
    return error, position[-1, -1] + dispersion[-1, -1]


def solve_two_component(moments: Moments) -> TwoComponentFit:
    """The fit, from the `cell_moments` of the predictors and then the response."""
    position, dispersion, means = _components(moments)
    intercept, slopes = _least_squares(position, means)
    x, *status = nonnegative_quadratic(dispersion[:-1, :-1], dispersion[:-1, -1])
    fit = TwoComponentFit(intercept, slopes, x, intercept, intercept, *status)
    error, total = two_component_errors(fit, moments)
    return fit._replace(omega=1 - divide(error, total), squared_error=error)


@jax.jit
def fit_two_component(
    x: Cells,
    y: Cells,
    weights: Float[Array, " n"] | None = None,
    grid: Float[Array, " levels"] | None = None,
) -> TwoComponentFit:
    """Regress means on means, and centred cells on centred cells (Irpino and Verde, 2015).

    The arguments are those of `fit_dsd`.
    """
    weights = unit_weights(weights, len(x.lower), normalized(x).lower.dtype)
    moments = regression_moments(x, y, weights, grid, mirrored=False)
    fit = solve_two_component(moments)
    position = position_error_of_cells(fit.intercept, fit.coef_mean, x, y, weights)
    return fit._replace(squared_error=position + _shape_error(fit, moments))


@jax.jit
def predict_two_component(
    fit: TwoComponentFit,
    x: SameCells,
    grid: Float[Array, " levels"] | None = None,
    means: Float[Array, "... p"] | None = None,
) -> SameCells:
    """The predictions for predictors of shape `(..., p)`, whose `means` may be known."""
    means = mean(x) if means is None else means
    position = fit.intercept + einsum("...j,j->...", means, fit.coef_mean)
    terms = shift(x if grid is None else refine(x, grid), -means)
    return shift(weighted_sum(terms, fit.coef_centered, -1), position)  # type: ignore[return-value]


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
            row = jnp.append(*_least_squares(covariance, means))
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
