"""The Distribution and Symmetric Distribution regression (Dias and Brito, 2015 and 2017).

Ψ̂ = γ + Σⱼ αⱼ Ψⱼ + βⱼ Ψ̃ⱼ, with αⱼ, βⱼ ≥ 0, where Ψ̃ⱼ(t) = −Ψⱼ(1 − t).
"""

from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped

from sda_jax.core.cells import (
    Cells,
    Histograms,
    Intervals,
    concatenate,
    shift,
    symmetric,
    weighted_sum,
)
from sda_jax.core.geometry import Moments, refine, without_constants
from sda_jax.core.numerics import checked, divide, einsum, unit_weights
from sda_jax.core.regression.moments import (
    position_error,
    position_error_of_cells,
    regression_moments,
)
from sda_jax.core.solvers import nonnegative_quadratic

WithinDistribution = Literal["uniform", "triangular"]
# The variance within an interval, relative to that of the uniform distribution.
RELATIVE_VARIANCE = {"uniform": 1.0, "triangular": 0.5}


class DSDFit(NamedTuple):
    """A fitted DSD regression.

    Attributes
    ----------
    intercept
        The constant γ.
    alpha, beta
        The non-negative coefficients of the `p` predictors, and of their symmetric distributions.
    omega
        The goodness of fit Ω, from 0 to 1. It compares with the response's scalar mean.
    squared_error
        The mean squared Mallows distance from the response to the fit.
    converged, n_iter
        The status of the non-negative least-squares solver.
    """

    intercept: Float[Array, ""]
    alpha: Float[Array, " p"]
    beta: Float[Array, " p"]
    omega: Float[Array, ""]
    squared_error: Float[Array, ""]
    converged: Bool[Array, ""]
    n_iter: Int[Array, ""]


class _NormalEquations(NamedTuple):
    """Mean inner products of the model's centred terms and the centred response."""

    gram: Float[Array, "3p 3p"]  # among the terms
    moment: Float[Array, " 3p"]  # of the terms with the response
    total: Float[Array, ""]  # of the response with itself


def _normal_equations(moments: Moments, within: WithinDistribution) -> _NormalEquations:
    """The normal equations for the 3p terms Ψⱼ + Ψ̃ⱼ, Ψⱼ and Ψ̃ⱼ, in that order.

    The first terms are redundant, but the cells' means cancel in them. So they fit the spread
    even where it is lost to rounding in the others, beside units that are very far apart.
    """
    plain, mirrored = RELATIVE_VARIANCE[within] * moments.within / moments.count
    between, means = moments.between / moments.count, moments.mean[:, 0]
    # `same` holds ⟨Ψⱼ, Ψₗ⟩, `opposite` holds ⟨Ψⱼ, Ψ̃ₗ⟩, and `spread` is their sum.
    same, opposite = (
        without_constants(products, means, jnp.diagonal(plain + between))
        for products in (plain + between, mirrored - between)
    )
    spread = without_constants(plain + mirrored, means)
    a, b, c = same[:-1, :-1], opposite[:-1, :-1], spread[:-1, :-1]
    moment = jnp.concatenate([spread[:-1, -1], same[:-1, -1], opposite[:-1, -1]])
    gram = jnp.block([[2 * c, c, c], [c, a, b], [c, b, a]])
    return _NormalEquations(gram, moment, total=same[-1, -1])


def _shape_error(fit: DSDFit, moments: Moments, within: WithinDistribution) -> Array:
    """The mean squared Mallows distance between the centred response and the centred fit."""
    products, means = RELATIVE_VARIANCE[within] * moments.within / moments.count, moments.mean[:, 0]
    plain, mirrored = (without_constants(x, means, jnp.diagonal(products[0])) for x in products)
    # The residual has the coefficients a on the cells and b on the symmetric ones.
    a, b = jnp.append(fit.alpha, -1), jnp.append(fit.beta, 0)
    error = einsum("si,ij,sj->", jnp.stack([a, b]), plain, jnp.stack([a, b]))
    return jnp.maximum(error + 2 * einsum("i,ij,j->", a, mirrored, b), 0)


def dsd_errors(
    fit: DSDFit, moments: Moments, within: WithinDistribution = "uniform"
) -> tuple[Array, Array]:
    """The mean squared Mallows distances from the response to the fit, and to its scalar mean."""
    position = position_error(fit.intercept, fit.alpha - fit.beta, moments)
    return position + _shape_error(fit, moments, within), _normal_equations(moments, within).total


def solve_dsd(moments: Moments, within: WithinDistribution = "uniform") -> DSDFit:
    """Fit the DSD model from the mirrored `regression_moments` of its predictors and response."""
    gram, moment, total = _normal_equations(moments, within)
    x, converged, n_iter = nonnegative_quadratic(gram, moment)
    coefficients, means = x.reshape(3, -1), moments.mean[:, 0]
    both, alpha, beta = coefficients
    alpha, beta = alpha + both, beta + both
    intercept = means[-1] - einsum("j,j->", alpha - beta, means[:-1])
    explained = einsum("i,ij,j->", x, gram, x)
    omega = jnp.where(total == 0, 1, divide(explained, total))
    # The error is measured on a fit, so `total` stands in for it at first.
    fit = DSDFit(intercept, alpha, beta, omega, total, converged, n_iter)
    error, _ = dsd_errors(fit, moments, within)
    return fit._replace(squared_error=error)


@checked
@partial(jax.jit, static_argnames="within")
def fit_dsd(
    x: Shaped[Cells, "n p"],
    y: Shaped[Cells, " n"],
    weights: Float[Array, " n"] | None = None,
    within: WithinDistribution = "uniform",
    grid: Float[Array, " levels"] | None = None,
) -> DSDFit:
    """Fit the DSD model by least squares in the Mallows distance (Dias and Brito, 2015 and 2017).

    Parameters
    ----------
    x, y
        Predictors of shape `(n, p)`, and the response of shape `(n,)`.
    weights
        The units' frequencies, equal by default.
    within
        The distribution within intervals: `"uniform"`, or `"triangular"`, which needs `Intervals`.
    grid
        For cells with shared weights, all their levels t and 1 − t, sorted. It is only faster.

    Returns
    -------
    DSDFit
        The coefficients, the goodness of fit and the solver's status.

    Examples
    --------
    >>> from sda_jax import core
    >>> lower, upper = jnp.array([0.0, 2.0, 5.0]), jnp.array([2.0, 10.0, 6.0])
    >>> x = core.Intervals(lower[:, None], upper[:, None])
    >>> fit = core.fit_dsd(x, core.Intervals(1 + 2 * lower, 1 + 2 * upper))
    >>> print(f"{fit.intercept:.2f} {fit.alpha[0]:.2f} {fit.beta[0]:.2f}")
    1.00 2.00 0.00
    """
    if within not in RELATIVE_VARIANCE:
        raise ValueError(f"within must be one of {list(RELATIVE_VARIANCE)}, not {within!r}.")
    if within == "triangular" and not (isinstance(x, Intervals) and isinstance(y, Intervals)):
        raise TypeError("within='triangular' needs Intervals for both x and y.")
    weights = unit_weights(weights, len(x), jnp.result_type(float, *x.arrays, *y.arrays))
    moments = regression_moments(x, y, weights, grid)
    fit = solve_dsd(moments, within)
    position = position_error_of_cells(fit.intercept, fit.alpha - fit.beta, x, y, weights)
    return fit._replace(squared_error=position + _shape_error(fit, moments, within))


@checked
@partial(jax.jit, static_argnames="prune")
def predict_dsd[SameCells: (Histograms, Intervals)](
    fit: DSDFit,
    x: Shaped[SameCells, "... p"],
    grid: Float[Array, " levels"] | None = None,
    prune: bool = False,
) -> SameCells:
    """Predict the response of a DSD regression.

    Parameters
    ----------
    fit
        The result of `fit_dsd`.
    x
        Predictors of shape `(..., p)`.
    grid
        For cells with shared weights, all their levels t and 1 − t, sorted.
    prune
        Whether a term whose coefficient is 0 should cut no bins. The distributions are the same,
        but that coefficient gets no gradient.

    Returns
    -------
    Histograms or Intervals
        Cells of shape `(...)`. Histograms have `2·p·k` bins, or those of `grid`.
    """
    factors = jnp.concatenate([fit.alpha, fit.beta])
    if isinstance(x, Intervals):
        both = jax.tree.map(lambda *leaves: jnp.concatenate(leaves, -1), x, symmetric(x))
        return shift(weighted_sum(both, factors, -1), fit.intercept)
    terms: Histograms = concatenate([x, symmetric(x)], axis=x.lower.ndim - 2)
    if grid is not None:
        terms = refine(terms, grid)
    elif prune:
        one_bin = jnp.zeros_like(terms.weight).at[..., 0].set(1)
        terms = replace(terms, weight=jnp.where(factors[:, None] == 0, one_bin, terms.weight))
    return shift(weighted_sum(terms, factors, -1), fit.intercept)
