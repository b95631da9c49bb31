"""The two-component regression of histograms (Irpino and Verde, 2015)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped

from sda_jax.core.cells import Cells, Histograms, Intervals, mean, normalized, shift, weighted_sum
from sda_jax.core.geometry import Moments, refine, without_constants
from sda_jax.core.numerics import checked, divide, einsum, unit_weights
from sda_jax.core.regression.moments import (
    intercept_and_slopes,
    position_error,
    position_error_of_cells,
    regression_moments,
)
from sda_jax.core.solvers import nonnegative_quadratic


class TwoComponentFit(NamedTuple):
    """A fitted two-component regression.

    Attributes
    ----------
    intercept, coef_mean
        The regression of the response's means on the `p` predictors' means.
    coef_centered
        The non-negative coefficients of the predictors' centred quantile functions.
    omega
        The goodness of fit Ω, from 0 to 1. It compares with the response's scalar mean.
    squared_error
        The mean squared Mallows distance from the response to the fit.
    converged, n_iter
        The status of the non-negative least-squares solver.
    """

    intercept: Float[Array, ""]
    coef_mean: Float[Array, " p"]
    coef_centered: Float[Array, " p"]
    omega: Float[Array, ""]
    squared_error: Float[Array, ""]
    converged: Bool[Array, ""]
    n_iter: Int[Array, ""]


class _Components(NamedTuple):
    """What the two regressions are solved from. The response is the last variable."""

    position: Float[Array, "p+1 p+1"]  # the covariances of the cells' means
    dispersion: Float[Array, "p+1 p+1"]  # the mean inner products of the centred cells
    means: Float[Array, " p+1"]


def _components(moments: Moments) -> _Components:
    """Split the moments in two, with zeros for whatever is constant but for rounding."""
    means = moments.mean[:, 0]
    parts = moments.between, moments.within[0]
    position, dispersion = (without_constants(x / moments.count, means) for x in parts)
    return _Components(position, dispersion, means)


def _shape_error(fit: TwoComponentFit, moments: Moments) -> Array:
    """The mean squared Mallows distance between the centred response and the centred fit."""
    residual = jnp.append(-fit.coef_centered, 1)
    dispersion = _components(moments).dispersion
    return jnp.maximum(einsum("i,ij,j->", residual, dispersion, residual), 0)


def two_component_errors(fit: TwoComponentFit, moments: Moments) -> tuple[Array, Array]:
    """The mean squared Mallows distances from the response to the fit, and to its scalar mean."""
    position, dispersion, _ = _components(moments)
    error = position_error(fit.intercept, fit.coef_mean, moments) + _shape_error(fit, moments)
    return error, position[-1, -1] + dispersion[-1, -1]


def solve_two_component(moments: Moments) -> TwoComponentFit:
    """Fit both components from the `regression_moments` of the predictors and response."""
    position, dispersion, means = _components(moments)
    intercept, slopes = intercept_and_slopes(position, means)
    solution = nonnegative_quadratic(dispersion[:-1, :-1], dispersion[:-1, -1])
    pending = intercept  # any scalar will do, until the errors are measured on this fit
    fit = TwoComponentFit(
        intercept,
        coef_mean=slopes,
        coef_centered=solution.x,
        omega=pending,
        squared_error=pending,
        converged=solution.converged,
        n_iter=solution.n_iter,
    )
    error, total = two_component_errors(fit, moments)
    return fit._replace(omega=1 - divide(error, total), squared_error=error)


@checked
@jax.jit
def fit_two_component(
    x: Shaped[Cells, "n p"],
    y: Shaped[Cells, " n"],
    weights: Float[Array, " n"] | None = None,
    grid: Float[Array, " levels"] | None = None,
) -> TwoComponentFit:
    """Regress means on means, and centred cells on centred cells (Irpino and Verde, 2015).

    Parameters
    ----------
    x, y
        Predictors of shape `(n, p)`, and the response of shape `(n,)`.
    weights
        The units' frequencies, equal by default.
    grid
        For cells with shared weights, all their levels, sorted. It is only faster.

    Returns
    -------
    TwoComponentFit
        The coefficients, the goodness of fit and the solver's status.
    """
    weights = unit_weights(weights, len(x.lower), normalized(x).lower.dtype)
    moments = regression_moments(x, y, weights, grid, mirrored=False)
    fit = solve_two_component(moments)
    position = position_error_of_cells(fit.intercept, fit.coef_mean, x, y, weights)
    return fit._replace(squared_error=position + _shape_error(fit, moments))


@checked
@jax.jit
def predict_two_component[SameCells: (Histograms, Intervals)](
    fit: TwoComponentFit,
    x: Shaped[SameCells, "... p"],
    grid: Float[Array, " levels"] | None = None,
    means: Float[Array, "... p"] | None = None,
) -> SameCells:
    """Predict the response of a two-component regression.

    Parameters
    ----------
    fit
        The result of `fit_two_component`.
    x
        Predictors of shape `(..., p)`.
    grid
        For cells with shared weights, all their levels, sorted.
    means
        The means of the cells of `x`, if they are known.

    Returns
    -------
    Histograms or Intervals
        Cells of shape `(...)`. Histograms have up to `p·k` bins, or those of `grid`.
    """
    means = mean(x) if means is None else means
    position = fit.intercept + einsum("...j,j->...", means, fit.coef_mean)
    terms = shift(x if grid is None else refine(x, grid), -means)
    return shift(weighted_sum(terms, fit.coef_centered, -1), position)  # type: ignore[return-value]
