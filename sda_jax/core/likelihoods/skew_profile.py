"""The Skew-Normal likelihood, reduced to the few parameters that have no closed form.

A Skew-Normal density is the Gaussian one of the same mean and covariance, with the distribution of
one projection replaced by a univariate Skew-Normal. Whiten the residuals of the Gaussian fit under
the mask. Given the projection's direction v, the best covariance differs from the identity only
along v within each block, by a factor τ that solves τ + λτ²|v_block|² = 1; and the best mean
differs only along Σv. That leaves the point (v, angle, λ, c), where c shifts the projection for
each column of the design, and the angle maps smoothly onto α* within its bound.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import block_diag
from jax.typing import ArrayLike
from jaxtyping import Bool, Float

from sda_jax.core.likelihoods.gaussian_fit import GaussianFit, gaussian_at
from sda_jax.core.likelihoods.skew_normal import FreeParameters, penalty, standard_skew_moments
from sda_jax.core.numerics import (
    cholesky_factors,
    einsum,
    invert_lower,
    log_ndtr,
    over_blocks,
    times,
)
from sda_jax.core.solvers import Expansion

MAX_ALPHA = math.sqrt(999)
_REACH = math.asinh(MAX_ALPHA)


class Observations(NamedTuple):
    """The units' responses, and their rows of the design."""

    y: Float[Array, "n d"]
    design: Float[Array, "n m"]


class Regression(NamedTuple):
    """A least-squares fit and its `raw_sums`."""

    coefficients: Float[Array, "m d"]
    sums: Float[Array, "d+m+1 d+m+1"]


class Whitening(NamedTuple):
    """The Gaussian fit, and features in which its residuals and the design are white."""

    gaussian: GaussianFit  # its mean holds the coefficients
    mask: Float[Array, "d d"]
    white: Float[Array, "d+m+1 d+m+1"]  # takes (residual, design, 1) to the features
    gram: Float[Array, "d+m+1 d+m+1"]  # the features' mean products
    total_weight: Float[Array, ""]

    def raw(self, data: Observations) -> Float[Array, "n d+m+1"]:
        """Give each unit's (residual, design, 1)."""
        return _raw(data, self.gaussian.mean)

    def features(self, data: Observations) -> Float[Array, "n d+m+1"]:
        """Give each unit's features."""
        return einsum("ij,nj->ni", self.white, self.raw(data))


class TiltSums(NamedTuple):
    """The sum of ln Φ over the units, and its two derivatives in the slope inside Φ."""

    value: Float[Array, ""]
    gradient: Float[Array, " d+m+1"]
    hessian: Float[Array, "d+m+1 d+m+1"]


def residuals_of(data: Observations, coefficients: Array) -> Float[Array, "n d"]:
    """Give what the design leaves of each unit's response."""
    return data.y - einsum("nm,md->nd", data.design, coefficients)


def _raw(data: Observations, coefficients: Array) -> Array:
    residual = residuals_of(data, coefficients)
    return jnp.concatenate([residual, data.design, jnp.ones_like(residual[:, :1])], axis=1)


def products(a: Array, b: Array, weights: Array) -> Array:
    """Give Σᵢ weightᵢ aᵢ bᵢᵀ."""
    return einsum("ni,nj->ij", weights[:, None] * a, b)


def _design_white(products: Float[Array, "m m"]) -> Float[Array, "m m"]:
    """Give the matrix that makes white a design whose columns have these products."""
    unused = jnp.diag(jnp.diagonal(products) == 0)  # a group without units, for example
    return cholesky_factors(jnp.where(unused, 1, products)).inverse


def raw_sums(data: Observations, weights: Array, coefficients: Array) -> Array:
    """Sum the products of (residual, design, 1)."""

    def block(part: Observations, w: Array) -> Array:
        raw = _raw(part, coefficients)
        return products(raw, raw, w)

    return over_blocks(block, data, weights)


def gaussian_regression(data: Observations, weights: Array) -> Regression:
    """Fit least squares, in two passes so that residuals come before squares."""
    sums = over_blocks(lambda x, w: products(x.design, jnp.hstack(x), w), data, weights)
    d = data.y.shape[1]
    white = _design_white(sums[:, d:])
    coefficients = einsum("km,kl,ld->md", white, white, sums[:, :d])
    return Regression(coefficients, raw_sums(data, weights, coefficients))


def whitening_of(regression: Regression, mask: Bool[Array, "d d"]) -> Whitening:
    """Fit the Gaussian under a mask, and find the coordinates in which it is white."""
    d, total = len(mask), regression.sums[-1, -1]
    gram = regression.sums / total
    design_white = _design_white(gram[d:-1, d:-1])
    # What the design still explains is the coefficients' rounding, which would hide a constant.
    left = einsum("km,md->kd", design_white, gram[d:-1, :d])
    scatter = gram[:d, :d] - einsum("ki,kj->ij", left, left)
    gaussian = gaussian_at(regression.coefficients, scatter, total, mask)
    white = block_diag(invert_lower(gaussian.cholesky), design_white, jnp.ones_like(gram[:1, :1]))
    gram = einsum("ij,jk,lk->il", white, gram, white)
    return Whitening(gaussian, mask.astype(gram.dtype), white, gram, total)


def angle_of(alpha: Array, nearest: float = 0.98) -> Array:
    """Give the angle of an α*, with a sine of at most `nearest`: no slope leads off the bound."""
    return jnp.arcsin(jnp.minimum(jnp.arcsinh(alpha) / _REACH, nearest))


def point_at(whitening: Whitening, direction: Array, alpha: Array) -> Array:
    """Give the point with the Gaussian fit's moments, and skewness along a white `direction`."""
    angle = angle_of(alpha)
    rest = jnp.zeros(len(whitening.gram) - len(direction), direction.dtype)
    return jnp.concatenate([direction / jnp.linalg.norm(direction), angle[None], rest])


class Profile(NamedTuple):
    """The quantities that a point stands for, in the notation of this module's heading.

    Those of several points have one more axis, which comes last.
    """

    v: Array
    alpha: Array
    multiplier: Array  # λ
    tau: Array
    spread: Array  # the standard deviation of the projection
    shift: Array  # of the standardised projection, for each white column of the design
    standard: Array  # takes the features to the standard univariate Skew-Normal

    @property
    def slope(self) -> Array:
        """The coefficients of the features inside Φ."""
        return self.alpha * self.standard

    def gain(self, whitening: Whitening) -> Array:
        """Give the terms of the gain over the Gaussian fit that need only the moments."""
        v, d = self.v, len(self.v)
        residuals = whitening.gram[:d, :d]
        whole = _times(residuals, v) / self.spread**2
        by_block = self.multiplier * _times(whitening.mask * residuals, self.tau * v)
        shrinking = jnp.log(self.tau) / _like(whitening.mask.sum(1), v)
        square = (self.standard * _times(whitening.gram, self.standard)).sum(0)
        gaussian = (v * (whole - by_block) - shrinking).sum(0) - square
        return math.log(2) + (gaussian + jnp.log(standard_skew_moments(self.alpha**2)[1])) / 2


def _times(matrix: Array, v: Array) -> Array:
    return einsum("ij,j...->i...", matrix, v)


def _like(vector: Array, v: Array) -> Array:
    """Let a vector broadcast with each of the directions in `v`."""
    return vector if v.ndim == 1 else vector[:, None]


def _alpha(angle: Array) -> Array:
    return jnp.sinh(_REACH * jnp.sin(angle))


def profile_of(
    v: Array, alpha: Array, multiplier: Array, c: Array, whitening: Whitening
) -> Profile:
    """Give the profile at one point's parts, or at those of several on a last axis."""
    tau = 2 / (1 + jnp.sqrt(1 + 4 * multiplier * _times(whitening.mask, v**2)))
    spread = jnp.sqrt((tau * v**2).sum(0))
    ratio, q = standard_skew_moments(alpha**2)
    # Defined so, the plane where the density falls off does not move with λ.
    constant = _like(whitening.gram[-1, len(v) : -1], v)
    shift = (c + ratio * alpha * lax.rsqrt(q) * (1 - spread) * constant) / spread
    parts = [jnp.sqrt(q) / spread * v, jnp.sqrt(q) * shift, (ratio * alpha)[None]]
    return Profile(v, alpha, multiplier, tau, spread, shift, jnp.concatenate(parts))


@jax.jit
def _profile(point: Array, whitening: Whitening) -> Profile:
    d = len(whitening.mask)
    return profile_of(point[:d], _alpha(point[d]), point[d + 1], point[d + 2 :], whitening)


def handicap(point: Array, d: int, strength: ArrayLike) -> Array:
    """Give what the objective subtracts: any penalty, and a term that fixes the length of v."""
    return ((point[:d] ** 2).sum() - 1) ** 2 / 8 + penalty(
        _alpha(point[d]) ** 2, jnp.asarray(strength)
    )


def _without_data(point: Array, whitening: Whitening, strength: ArrayLike) -> Array:
    """Give the objective's terms that need only the moments, and then the slope inside Φ."""
    profile = _profile(point, whitening)
    value = profile.gain(whitening) - handicap(point, len(whitening.mask), strength)
    return jnp.concatenate([value[None], profile.slope])


def slope_at(point: Array, whitening: Whitening) -> Array:
    """Give the coefficients of (residual, design, 1) inside Φ."""
    return einsum("i,ij->j", _profile(point, whitening).slope, whitening.white)


def objective(
    point: Array, whitening: Whitening, data: Observations, weights: Array, strength: ArrayLike
) -> Array:
    """Give each unit's mean gain in log-likelihood over the Gaussian fit, less the `handicap`."""
    slope = slope_at(point, whitening)

    def block(part: Observations, w: Array) -> Array:
        return (w * log_ndtr(einsum("nj,j->n", whitening.raw(part), slope))).sum()

    tilt = over_blocks(block, data, weights) / weights.sum()
    return _without_data(point, whitening, strength)[0] + tilt


def tilt_sums(data: Observations, weights: Array, coefficients: Array, slope: Array) -> TiltSums:
    """Sum ln Φ and its derivatives in the `slope`, at the cost of one weighted Gram matrix."""

    def block(part: Observations, w: Array) -> TiltSums:
        raw = _raw(part, coefficients)
        x = einsum("nj,j->n", raw, slope)
        ones = (jnp.ones_like(x),)
        (value, first), (_, second) = jax.jvp(lambda x: jax.jvp(log_ndtr, (x,), ones), (x,), ones)
        gradient = einsum("n,nj->j", w * first, raw)
        return TiltSums((w * value).sum(), gradient, products(raw, raw, w * second))

    return over_blocks(block, data, weights)


def expansion(
    point: Array, whitening: Whitening, data: Observations, weights: Array, strength: ArrayLike
) -> Expansion:
    """Give the `objective`, its gradient and its Hessian."""
    sums = tilt_sums(data, weights, whitening.gaussian.mean, slope_at(point, whitening))
    return expansion_from(point, whitening, sums, strength)


def expansion_from(
    point: Array, whitening: Whitening, sums: TiltSums, strength: ArrayLike
) -> Expansion:
    """Give the `expansion` at a point, from all units' `tilt_sums` there."""
    value, first, second = (x / whitening.total_weight for x in sums)
    outer = jnp.concatenate([jnp.ones_like(value)[None], einsum("ij,j->i", whitening.white, first)])

    def gradient(point: Array) -> tuple[Array, Array]:
        terms, pull = jax.vjp(lambda x: _without_data(x, whitening, strength), point)
        return pull(outer)[0], terms

    (slopes, terms), push = jax.linearize(gradient, point)
    hessian, jacobian = jax.vmap(push)(jnp.eye(len(point), dtype=point.dtype))
    chain = einsum("pi,ij->pj", jacobian[:, 1:], whitening.white)
    hessian += einsum("pi,ij,qj->pq", chain, second, chain)
    return Expansion(terms[0] + value, slopes, hessian)


def parameters_at(point: Array, whitening: Whitening) -> FreeParameters:
    """Give the free parameters at a point, with the coefficients in place of the mean."""
    profile, d = _profile(point, whitening), len(whitening.mask)
    moved = profile.tau * profile.v
    change = profile.multiplier * whitening.mask * jnp.outer(moved, moved)
    root = cholesky_factors(jnp.eye(d, dtype=point.dtype) - change)[0]
    shift = einsum("m,mk->k", profile.shift, whitening.white[d:-1, d:-1])
    along = einsum("ij,j->i", whitening.gaussian.cholesky, moved) / profile.spread
    return FreeParameters(
        whitening.gaussian.mean - jnp.outer(shift, along),
        einsum("ij,jk->ik", whitening.gaussian.cholesky, root),
        profile.alpha * einsum("ij,i->j", root, profile.v) / profile.spread,
    )


def point_of(whitening: Whitening, cholesky: Array, a: Array, mean: Array | None = None) -> Array:
    """Give the point that has these parameters or, without a `mean`, only their skewness.

    It is NaN if `a` is 0.
    """
    d, inverse = len(a), whitening.white[: len(a), : len(a)]
    slope = times(whitening.gaussian.cholesky.T, times(invert_lower(cholesky).T, a))
    point = point_at(whitening, slope, jnp.linalg.norm(a))
    if mean is None:
        return point
    v, root = point[:d], einsum("ij,jk->ik", inverse, cholesky)
    parts = v * times(root, times(root.T, v))
    multiplier = (1 - parts.sum()) / (parts * times(whitening.mask, parts)).sum()
    point = point.at[d + 1].set(jnp.maximum(multiplier, -0.24))
    profile, gaps = _profile(point, whitening), whitening.gaussian.mean - mean
    shift = times(invert_lower(whitening.white[d:-1, d:-1]).T, times(gaps, times(inverse.T, v)))
    return point.at[d + 2 :].set(shift - profile.spread * profile.shift)
