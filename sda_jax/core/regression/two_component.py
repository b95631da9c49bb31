"""The two-component regression of histograms (Irpino and Verde, 2015)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.cells import Cells, SameCells, mean, normalized, shift, weighted_sum
from sda_jax.core.geometry import Moments, refine, without_constants
from sda_jax.core.numerics import divide, einsum, unit_weights
from sda_jax.core.regression.moments import (
    intercept_and_slopes,
    position_error,
    position_error_of_cells,
    regression_moments,
)
from sda_jax.core.solvers import nonnegative_quadratic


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
    intercept, slopes = intercept_and_slopes(position, means)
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
