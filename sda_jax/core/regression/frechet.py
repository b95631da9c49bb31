"""Global Fréchet regression (Petersen and Müller, 2019): least squares at every level.

The *terms* of a unit are curves: the quantile functions of any predictors that are distributions,
then those of their symmetric distributions, and last the response.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from sda_jax.core.cells import Cells, Histograms, levels, normalized, symmetric
from sda_jax.core.numerics import (
    Leaf,
    block_size,
    checked,
    cholesky_factors,
    divide,
    einsum,
    floats,
    level_tolerance,
    means_over_blocks,
    root,
    unit_weights,
)
from sda_jax.core.regression.curves import (
    Curves,
    combined,
    curves_of,
    products,
    squared_norms,
    weighted,
)
from sda_jax.core.regression.repair import valid_cells

# On a CPU, the curves of a block of units hold about this many numbers.
BLOCK_NUMBERS = 2**18


class FrechetFit(NamedTuple):
    """The coefficients of a Fréchet regression, which are linear between the levels of `grid`.

    Along `ends`, index 0 holds a function's value at the start of each of the `m` stretches between
    the levels, and index −1 its value at the end.

    Attributes
    ----------
    intercept
        The function of the level that is predicted at `center`, apart from the predictors' terms.
    slopes
        A function of the level for each of the `p` covariates.
    alpha, beta
        For each predictor that is a distribution, the factors of Ψ(t) and of −Ψ(1 − t).
    center
        The covariates' means.
    grid
        The levels, from 0 to 1.
    """

    intercept: Float[Leaf, "ends m"]
    slopes: Float[Leaf, "p ends m"]
    alpha: Float[Leaf, " q"]
    beta: Float[Leaf, " q"]
    center: Float[Leaf, " p"]
    grid: Float[Leaf, " m+1"]


class FrechetMoments(NamedTuple):
    """The weighted means of covariates and terms, and their centred sums of products.

    `between_terms` has no row for the response, whose own square no coefficient depends on.
    """

    weight: Float[Leaf, ""]
    center: Float[Leaf, " p"]
    mean_terms: Float[Leaf, "terms ends m"]
    between_covariates: Float[Leaf, "p p"]
    cross: Float[Leaf, "p terms ends m"]
    between_terms: Float[Leaf, "terms-1 terms"]
    widths: Float[Leaf, " m"]


def frechet_moments(
    data: tuple[Float[Array, "n p"], Float[Array, "n terms ends m"]],
    weights: Float[Array, " n"],
    widths: Float[Array, " m"],
) -> FrechetMoments:
    """The moments of some units' covariates and terms."""
    x, terms = data
    total = weights.sum()
    shares = divide(weights, total)
    origin = x[jnp.argmax(weights)]  # so that a constant covariate has no variance at all
    offset = einsum("n,np->p", shares, x - origin)
    centred = x - origin - offset
    sums = combined(jnp.vstack([shares, weights * centred.T]), terms)
    means, cross = sums[0], sums[1:]
    between_terms = jnp.zeros((0, 1), terms.dtype)
    if terms.shape[1] > 1:
        gaps = terms - means
        factors = weights[:, None, None, None] * weighted(gaps[:, :-1], widths)
        between_terms = einsum("nsem,ntem->st", factors, gaps)
    between_covariates = einsum("ni,nj->ij", weights[:, None] * centred, centred)
    return FrechetMoments(
        total, origin + offset, means, between_covariates, cross, between_terms, widths
    )


def merge_frechet_moments(a: FrechetMoments, b: FrechetMoments) -> FrechetMoments:
    """The moments of two sets of units together."""
    total, widths = a.weight + b.weight, jnp.maximum(a.widths, b.widths)
    share = divide(b.weight, total)
    both = a.weight * share
    x_gap, gaps = b.center - a.center, b.mean_terms - a.mean_terms
    return FrechetMoments(
        total,
        a.center + share * x_gap,
        a.mean_terms + share * gaps,
        a.between_covariates + b.between_covariates + both * jnp.outer(x_gap, x_gap),
        a.cross + b.cross + both * x_gap[:, None, None, None] * gaps,
        a.between_terms + b.between_terms + both * products(gaps, gaps, widths)[:-1],
        widths,
    )


def whitening(gram: Float[Array, "d d"], variances: Float[Array, " d"]) -> Float[Array, "d d"]:
    """The lower triangular W for which W·gram·Wᵀ is the identity.

    A variable gets zeros if those before it explain all but a rounding error of its variance.
    """
    if not len(gram):
        return gram
    scale = divide(1.0, root(variances))
    cutoff = float(jnp.finfo(gram.dtype).eps) ** 0.7
    return cholesky_factors(scale[:, None] * gram * scale, cutoff).inverse * scale


class FrechetSolution(NamedTuple):
    """A fit, and whether each covariate and each predictor's term adds to those before it."""

    fit: FrechetFit
    independent_covariates: Leaf
    independent_terms: Leaf


def solve_frechet(moments: FrechetMoments, grid: Float[Array, " m+1"]) -> FrechetSolution:
    """Find the coefficients. One whose variable is collinear with those before it gets 0."""
    of_x = whitening(moments.between_covariates, jnp.diag(moments.between_covariates))
    explained = combined(of_x, moments.cross)
    # The predictors' factors come from what the covariates leave of the terms.
    left = moments.between_terms - einsum(
        "psem,ptem->st", weighted(explained[:, :-1], moments.widths), explained
    )
    variances = jnp.diag(moments.between_terms)
    rounding = moments.weight * squared_norms(moments.mean_terms[:-1], moments.widths)
    is_constant = variances <= (64 * jnp.finfo(variances.dtype).eps) ** 2 * rounding
    of_terms = whitening(left[:, :-1], jnp.where(is_constant, 0, variances))
    factors = einsum("ij,i->j", of_terms, einsum("ij,j->i", of_terms, left[:, -1]))
    response_less_terms = jnp.append(-factors, 1)
    alpha, beta = jnp.split(factors, 2)
    fit = FrechetFit(
        intercept=einsum("t,tem->em", response_less_terms, moments.mean_terms),
        slopes=combined(of_x.T, einsum("t,ptem->pem", response_less_terms, explained)),
        alpha=alpha,
        beta=beta,
        center=moments.center,
        grid=grid,
    )
    return FrechetSolution(fit, jnp.diag(of_x) > 0, jnp.diag(of_terms) > 0)


def linear_prediction(
    fit: FrechetFit, x: Float[Array, "n p"], terms: Float[Array, "n 2q ends m"] | None
) -> Curves:
    """The curves that the coefficients give, which need not be valid."""
    curves = fit.intercept + combined(x - fit.center, fit.slopes)
    if terms is None:
        return curves
    return curves + (jnp.append(fit.alpha, fit.beta)[:, None, None] * terms).sum(1)


def _predictor_terms(predictors: Cells, grid: Array, n_ends: int) -> Curves:
    cells = normalized(predictors)
    both = [curves_of(each, grid, n_ends) for each in (cells, symmetric(cells))]
    return jnp.concatenate(both, axis=1)


def _shared_grid(y: Cells) -> Array:
    """The levels of cells that share their weights, or NaN if they do not."""
    _, ends = levels(normalized(y).weight)
    differ = jnp.abs(ends - ends[0]).max() > level_tolerance(ends.dtype)
    return jnp.where(differ, jnp.nan, jnp.append(0, ends[0]))


@checked
@jax.jit
def fit_frechet(
    x: Float[Array, "n p"],
    y: Shaped[Cells, " n"],
    weights: Float[Array, " n"] | None = None,
    grid: Float[Array, " levels"] | None = None,
    predictors: Shaped[Cells, "n q"] | None = None,
) -> FrechetFit:
    """Regress quantile functions on covariates (Petersen and Müller, 2019).

    Parameters
    ----------
    x
        The covariates, without a constant. One that is collinear with those before it gets the
        slope 0.
    y
        The response.
    weights
        The units' relative weights.
    grid
        Increasing levels from 0 to 1, between which the coefficients are linear. The fit is exact
        if they include the cells' levels. By default they are the levels that the responses share,
        and the result is NaN if each has its own.
    predictors
        Distributions that add αΨ(t) − βΨ(1 − t) to the model. Histograms need a `grid`.

    Returns
    -------
    FrechetFit
        The coefficients, for `predict_frechet`.

    Examples
    --------
    >>> from sda_jax import core
    >>> x = jnp.array([[0.0], [1.0], [2.0]])
    >>> fit = core.fit_frechet(x, core.Intervals(-x[:, 0], 1 + 2 * x[:, 0]))
    >>> cell = core.predict_frechet(fit, jnp.array([[3.0]]))
    >>> print(f"{cell.lower.item():.3f} {cell.upper.item():.3f}")
    -3.000 7.000
    """
    if grid is None and isinstance(predictors, Histograms):
        raise TypeError("core.fit_frechet needs grid= for predictors that are histograms.")
    y = normalized(y)
    own_levels = grid is None
    x, grid, _ = floats(x, _shared_grid(y) if grid is None else grid, y.lower)

    def block(
        data: tuple[Array, Cells, Cells | None], weights: Array, grid: Array
    ) -> FrechetMoments:
        x, y, predictors = data
        response = jnp.stack([y.lower, y.upper], axis=1) if own_levels else curves_of(y, grid)
        terms = (response + 0 * grid[0])[:, None]
        if predictors is not None:
            terms = jnp.concatenate([_predictor_terms(predictors, grid, 2), terms], axis=1)
        return frechet_moments((x, terms), weights, jnp.diff(grid))

    n_terms = 1 if predictors is None else 1 + 2 * predictors.shape[1]
    size = max(1, block_size(BLOCK_NUMBERS) // (2 * n_terms * len(grid)))
    data = x, y, None if predictors is None else normalized(predictors)
    weights = unit_weights(weights, len(x), x.dtype)
    moments = means_over_blocks(block, merge_frechet_moments, size, data, weights, grid)
    return solve_frechet(moments, grid).fit


@checked
@jax.jit
def predict_frechet(
    fit: FrechetFit,
    x: Float[Array, "n p"],
    predictors: Shaped[Cells, "n q"] | None = None,
    lowest: Float[Array, ""] | float = -jnp.inf,
    highest: Float[Array, ""] | float = jnp.inf,
) -> Histograms:
    """Predict the valid cell that is nearest to a Fréchet regression's linear prediction.

    Parameters
    ----------
    fit
        The result of `fit_frechet`.
    x, predictors
        The new units' covariates, and their distributions if the fit had any.
    lowest, highest
        The limits within which the cells must lie.

    Returns
    -------
    Histograms
        `n` cells, with a bin for each stretch of the fit's grid.
    """
    if predictors is None and len(fit.alpha):
        raise TypeError("core.predict_frechet needs predictors=, since the fit had some.")
    n_ends = len(fit.intercept)
    terms = None if predictors is None else _predictor_terms(predictors, fit.grid, n_ends)
    return valid_cells(linear_prediction(fit, x, terms), jnp.diff(fit.grid), lowest, highest)
