"""Selection of covariates in Fréchet regression (Tucker, Wu and Müller, 2023).

Each covariate has an allowance λ, the inverse of its ridge penalty. The allowances add up to τ, and
minimise the error of the repaired fit. With S the scaled covariates, G = SᵀS/n and C = SᵀY/n, the
slopes are B = (ΛG + I)⁻¹ΛC.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from sda_jax.core.numerics import Leaf, block_size, cholesky_factors, einsum, tree_where
from sda_jax.core.regression.curves import Curves, combined, products, squared_norms
from sda_jax.core.regression.frechet import FrechetFit, frechet_moments, whitening
from sda_jax.core.regression.repair import along_pools, is_invalid, repaired

# On a CPU, at most so many invalid fits are repaired at once.
BLOCK_UNITS = 256
MODEL_STEPS, MOST_STEPS = 30, 200
# A step is the last if no λ moves by more than this share of 1 + λ, or of τ.
TOLERANCE = 1e-3


class SelectionData(NamedTuple):
    """The units to select on. `membership` marks the columns that belong to each covariate."""

    x: Float[Leaf, "n columns"]
    response: Float[Leaf, "n ends m"]
    membership: Float[Leaf, "columns p"]
    grid: Float[Leaf, " m+1"]
    limits: Float[Leaf, " 2"]


class Scaled(NamedTuple):
    """Weighted units whose covariates are centred, and whitened within each one's columns."""

    data: SelectionData
    shares: Float[Array, " n"]
    center: Float[Array, " columns"]
    whitening: Float[Array, "columns columns"]
    x: Float[Array, "n columns"]
    mean: Float[Array, "ends m"]
    gram: Float[Array, "columns columns"]
    cross: Float[Array, "columns ends m"]


def _product(a: Array, b: Array) -> Array:
    return einsum("ij,jk->ik", a, b)


def scaled(data: SelectionData, weights: Float[Array, " n"]) -> Scaled:
    """Scale the covariates. For a category, the result does not depend on its first level."""
    shares = weights / weights.sum()
    moments = frechet_moments((data.x, data.response[:, None]), shares, jnp.diff(data.grid))
    covariance = moments.between_covariates
    within = covariance * _product(data.membership, data.membership.T)
    white = whitening(within, jnp.diag(covariance))
    return Scaled(
        data=data,
        shares=shares,
        center=moments.center,
        whitening=white,
        x=_product(data.x - moments.center, white.T),
        mean=moments.mean_terms[0],
        gram=_product(_product(white, covariance), white.T),
        cross=combined(white, moments.cross[:, 0]),
    )


def _smoother(units: Scaled, allowances: Float[Array, " p"]) -> Array:
    """(ΛG + I)⁻¹Λ, in a symmetric form that allows λ = 0."""
    scale = jnp.sqrt(einsum("cp,p->c", units.data.membership, allowances))
    matrix = scale[:, None] * units.gram * scale + jnp.eye(len(scale))
    half = cholesky_factors(matrix).inverse * scale
    return _product(half.T, half)


def shrunken_fit(units: Scaled, allowances: Float[Array, " p"]) -> FrechetFit:
    """The fit with these allowances, on the covariates' own scales."""
    slopes = combined(_product(units.whitening.T, _smoother(units, allowances)), units.cross)
    none = jnp.zeros(0, slopes.dtype)
    return FrechetFit(units.mean, slopes, none, none, units.center, units.data.grid)


def _effect_of_repairs(units: Scaled, slopes: Curves) -> tuple[Array, Curves]:
    """What the repairs add to the mean squared error, and to half its gradient in the slopes."""
    data, n = units.data, len(units.x)
    widths, size = jnp.diff(data.grid), min(block_size(BLOCK_UNITS), -(-n // 4))
    invalid = is_invalid(units.mean + combined(units.x, slopes), data.limits) & (units.shares > 0)
    (positions,), count = jnp.nonzero(invalid, size=n + -n % size), invalid.sum()

    def add_block(block: Array, sums: tuple[Array, Curves]) -> tuple[Array, Curves]:
        rows = lax.dynamic_slice_in_dim(positions, block * size, size)
        shares = jnp.where(block * size + jnp.arange(size) < count, units.shares[rows], 0)
        x, response = units.x[rows], data.response[rows]
        fitted = units.mean + combined(x, slopes)
        valid = repaired(fitted, widths, data.limits)
        before, after = fitted - response, valid - response
        gain = squared_norms(after, widths) - squared_norms(before, widths)
        pull = along_pools(after, valid, widths, data.limits) - before
        return sums[0] + (shares * gain).sum(), sums[1] + combined(shares * x.T, pull)

    nothing = jnp.zeros((), slopes.dtype), jnp.zeros_like(slopes)
    return lax.fori_loop(0, -(-count // size), add_block, nothing)


class _Point(NamedTuple):
    """Allowances, with the error less a constant, its gradient, and its Hessian.

    The Hessian takes every fit to bend as an unrepaired one does.
    """

    allowances: Float[Array, " p"]
    error: Float[Array, ""]
    gradient: Float[Array, " p"]
    hessian: Float[Array, "p p"]


def _evaluate(units: Scaled, allowances: Array) -> _Point:
    widths, membership = jnp.diff(units.data.grid), units.data.membership
    smoother = _smoother(units, allowances)
    slopes = combined(smoother, units.cross)
    # Raising λⱼ moves the slopes by row j of `kept` times row j of `left`.
    kept = jnp.eye(len(smoother)) - _product(units.gram, smoother)
    left = combined(kept, units.cross)
    added_error, added_pull = _effect_of_repairs(units, slopes)
    error = added_error - jnp.trace(products(slopes, units.cross + left, widths))
    pulls = products(combined(kept, added_pull - left), left, widths)
    coupling = _product(kept, units.gram)
    hessian = _product(coupling, kept.T) * products(left, left, widths)
    hessian -= coupling * (pulls + pulls.T)
    gradient = einsum("c,cp->p", jnp.diag(pulls), membership)
    hessian = _product(_product(membership.T, hessian), membership)
    return _Point(allowances, error, 2 * gradient, 2 * hessian)


def _on_simplex(point: Array, metric: Array, tau: Array) -> Array:
    """The nearest λ ≥ 0 that add up to τ, where `metric` weighs each squared difference."""
    height = metric * point
    is_above = height[:, None] >= height
    excess = jnp.where(is_above, point[:, None], 0).sum(0) - tau
    level = (excess / jnp.where(is_above, 1 / metric[:, None], 0).sum(0)).max()
    return jnp.maximum(point - level / metric, 0)


def _newton_step(point: _Point, damping: Array, tau: Array) -> Array:
    """Minimise the damped quadratic model on the simplex, by accelerated projected gradient."""
    curvature = jnp.maximum(
        jnp.abs(jnp.diag(point.hessian)), jnp.abs(point.gradient) / (1 + point.allowances)
    )
    curvature += 1e-12 * curvature.max() + jnp.finfo(curvature.dtype).tiny ** 0.5
    hessian = point.hessian + damping * jnp.diag(curvature)
    scale = jnp.sqrt(curvature)
    # By Gershgorin's theorem, this diagonal matrix is at least the Hessian.
    metric = jnp.maximum(scale * (jnp.abs(hessian) / scale).sum(1), curvature)

    def step(i: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
        latest, ahead = pair
        gradient = point.gradient + (hessian * (ahead - point.allowances)).sum(1)
        new = _on_simplex(ahead - gradient / metric, metric, tau)
        return new, new + i / (i + 4) * (new - latest)

    found, _ = lax.fori_loop(0, MODEL_STEPS, step, (point.allowances, point.allowances))
    return found * (tau / found.sum())


class _Descent(NamedTuple):
    best: _Point
    trial: Array
    damping: Array
    n_steps: Array


def _minimise(units: Scaled, start: Array, tau: Array) -> Array:
    """The best allowances that add up to τ, from a `start` that does."""

    def goes_on(state: _Descent) -> Array:
        moved = jnp.abs(state.trial - state.best.allowances)
        is_far = (moved > TOLERANCE * jnp.minimum(1 + state.trial, tau)).any()
        return (state.n_steps == 0) | (is_far & (state.n_steps < MOST_STEPS))

    def step(state: _Descent) -> _Descent:
        point = _evaluate(units, state.trial)
        gains = point.error < state.best.error
        best = tree_where(gains, point, state.best)
        damping = jnp.where(gains, state.damping / 4, 1 + 4 * state.damping)
        return _Descent(best, _newton_step(best, damping, tau), damping, state.n_steps + 1)

    zero = jnp.zeros((), start.dtype)
    nowhere = _Point(start, zero + jnp.inf, 0 * start, jnp.outer(0 * start, start))
    return lax.while_loop(goes_on, step, _Descent(nowhere, start, zero, jnp.int32(0))).trial


def allowance_path(units: Scaled, taus: Float[Array, " taus"]) -> Float[Array, "taus p"]:
    """The best allowances for each positive τ. Each search starts from the one before."""

    def at_tau(before: Array, tau: Array) -> tuple[Array, Array]:
        found = _minimise(units, before * (tau / before.sum()), tau)
        return found, found

    return lax.scan(at_tau, jnp.ones(units.data.membership.shape[1], taus.dtype), taus)[1]
