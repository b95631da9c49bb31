"""The Distribution and Symmetric Distribution regression (Dias and Brito, 2015 and 2017).

Ψ̂ = γ + Σⱼ αⱼ Ψⱼ + βⱼ Ψ̃ⱼ, with αⱼ, βⱼ ≥ 0, where Ψ̃ⱼ(t) = −Ψⱼ(1 − t).
"""

from functools import partial
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.cells import (
    Cells,
    Histograms,
    Intervals,
    SameCells,
    concatenate,
    normalized,
    shift,
    symmetric,
    weighted_sum,
)
from sda_jax.core.geometry import Moments, refine, without_constants
from sda_jax.core.numerics import divide, einsum, unit_weights
from sda_jax.core.regression.moments import (
    position_error,
    position_error_of_cells,
    regression_moments,
)
from sda_jax.core.solvers import nonnegative_quadratic

Within = Literal["uniform", "triangular"]
# The variance within an interval, beside that of the uniform distribution.
SPREAD = {"uniform": 1.0, "triangular": 0.5}


class DSDFit(NamedTuple):
    """The coefficients, Ω, the mean squared Mallows error, and the solver's status."""

    intercept: Float[Array, ""]
    alpha: Float[Array, " p"]
    beta: Float[Array, " p"]
    omega: Float[Array, ""]
    squared_error: Float[Array, ""]
    converged: Bool[Array, ""]
    n_iter: Int[Array, ""]


def _normal_equations(moments: Moments, within: Within) -> tuple[Array, Array, Array]:
    """Mean inner products of the centred terms Ψⱼ + Ψ̃ⱼ, Ψⱼ and Ψ̃ⱼ: together, with the response,
    and the response's with itself. The response is the last variable of `moments`.

    The first terms are redundant, but the cells' means cancel in them. So they fit the spread
    even where it is lost to rounding in the others, beside units that are very far apart.
    """
    plain, mirrored = SPREAD[within] * moments.within / moments.count
    between, means = moments.between / moments.count, moments.mean[:, 0]
    same, opposite = (
        without_constants(products, means, jnp.diagonal(plain + between))
        for products in (plain + between, mirrored - between)
    )
    spread = without_constants(plain + mirrored, means)
    a, b, c = same[:-1, :-1], opposite[:-1, :-1], spread[:-1, :-1]
    moment = jnp.concatenate([spread[:-1, -1], same[:-1, -1], opposite[:-1, -1]])
    return jnp.block([[2 * c, c, c], [c, a, b], [c, b, a]]), moment, same[-1, -1]


def _shape_error(fit: DSDFit, moments: Moments, within: Within) -> Array:
    """The mean squared Mallows distance between the centred response and the centred fit."""
    products, means = SPREAD[within] * moments.within / moments.count, moments.mean[:, 0]
    plain, mirrored = (without_constants(x, means, jnp.diagonal(products[0])) for x in products)
    a, b = jnp.append(fit.alpha, -1), jnp.append(fit.beta, 0)
    error = einsum("si,ij,sj->", jnp.stack([a, b]), plain, jnp.stack([a, b]))
    return jnp.maximum(error + 2 * einsum("i,ij,j->", a, mirrored, b), 0)


def dsd_errors(fit: DSDFit, moments: Moments, within: Within = "uniform") -> tuple[Array, Array]:
    """Mean squared Mallows distances from the response to the fit, and to its own scalar mean."""
    position = position_error(fit.intercept, fit.alpha - fit.beta, moments)
    return position + _shape_error(fit, moments, within), _normal_equations(moments, within)[2]


def solve_dsd(moments: Moments, within: Within = "uniform") -> DSDFit:
    """The fit, from the mirrored `cell_moments` of the predictors and then the response."""
    gram, moment, total = _normal_equations(moments, within)
    x, converged, n_iter = nonnegative_quadratic(gram, moment)
    (both, alpha, beta), means = x.reshape(3, -1), moments.mean[:, 0]
    alpha, beta = alpha + both, beta + both
    intercept = means[-1] - einsum("j,j->", alpha - beta, means[:-1])
    explained = einsum("i,ij,j->", x, gram, x)
    omega = jnp.where(total == 0, 1, divide(explained, total))
    fit = DSDFit(intercept, alpha, beta, omega, total, converged, n_iter)
    return fit._replace(squared_error=dsd_errors(fit, moments, within)[0])


@partial(jax.jit, static_argnames="within")
def fit_dsd(
    x: Cells,
    y: Cells,
    weights: Float[Array, " n"] | None = None,
    within: Within = "uniform",
    grid: Float[Array, " levels"] | None = None,
) -> DSDFit:
    """Fit the DSD model by least squares in the Mallows distance.

    Parameters
    ----------
    x, y
        Predictors of shape `(n, p)`, and the response of shape `(n,)`.
    weights
        The units' frequencies.
    within
        The distribution within intervals. `"triangular"` needs `Intervals`.
    grid
        For cells with shared weights, all their levels t and 1 − t, sorted. It is only faster.
    """
    if within not in SPREAD:
        raise ValueError(f"within must be one of {list(SPREAD)}, not {within!r}.")
    if within == "triangular" and not (isinstance(x, Intervals) and isinstance(y, Intervals)):
        raise TypeError("within='triangular' needs Intervals for both x and y.")
    xs, ys = normalized(x).lower, normalized(y).lower
    if xs.ndim != 3 or ys.shape[:-1] != xs.shape[:1]:
        raise ValueError(
            f"x and y must hold (n, p) and (n,) cells, not {xs.shape[:-1]} and {ys.shape[:-1]}."
        )
    weights = unit_weights(weights, len(xs), jnp.result_type(xs, ys))
    moments = regression_moments(x, y, weights, grid)
    fit = solve_dsd(moments, within)
    position = position_error_of_cells(fit.intercept, fit.alpha - fit.beta, x, y, weights)
    return fit._replace(squared_error=position + _shape_error(fit, moments, within))


@partial(jax.jit, static_argnames="prune")
def predict_dsd(
    fit: DSDFit, x: SameCells, grid: Float[Array, " levels"] | None = None, prune: bool = False
) -> SameCells:
    """The predictions for predictors of shape `(..., p)`, in `2·p·k` bins or those of `grid`.

    With `prune`, a term whose coefficient is 0 cuts no bins. The distributions are the same, but
    that coefficient gets no gradient.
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
        terms = terms._replace(weight=jnp.where(factors[:, None] == 0, one_bin, terms.weight))
    return shift(weighted_sum(terms, factors, -1), fit.intercept)
