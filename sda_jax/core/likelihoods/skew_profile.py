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

from sda_jax.core.likelihoods.gaussian_fit import GaussianFit, gaussian_at
from sda_jax.core.likelihoods.skew_normal import FreeParameters, penalty, unit_moments
from sda_jax.core.numerics import einsum, factor, invert_lower, log_ndtr, over_blocks, times

MAX_ALPHA = math.sqrt(999)
_REACH = math.asinh(MAX_ALPHA)


class Observations(NamedTuple):
    """The units' responses and rows of the design."""

    y: Array
    design: Array


class Whitening(NamedTuple):
    """The Gaussian fit, and the coordinates in which its residuals and the design are white."""

    gaussian: GaussianFit  # its mean holds the coefficients
    mask: Array
    white: Array  # takes (residual, design, 1) to the features
    gram: Array  # the features' mean products

    def raw(self, data: Observations) -> Array:
        """Each unit's (residual, design, 1)."""
        return _raw(data, self.gaussian.mean)

    def features(self, data: Observations) -> Array:
        """Each unit's features."""
        return einsum("ij,nj->ni", self.white, self.raw(data))


def _raw(data: Observations, coefficients: Array) -> Array:
    residual = data.y - einsum("nm,md->nd", data.design, coefficients)
    return jnp.concatenate([residual, data.design, jnp.ones_like(residual[:, :1])], axis=1)


def products(a: Array, b: Array, weights: Array) -> Array:
    """Σᵢ weightᵢ aᵢ bᵢᵀ."""
    return einsum("ni,nj->ij", weights[:, None] * a, b)


def design_sums(data: Observations, weights: Array) -> Array:
    """The sums of the design's products with (y, design)."""
    return over_blocks(lambda x, w: products(x.design, jnp.hstack(x), w), data, weights)


def least_squares(cross: Array) -> tuple[Array, Array]:
    """From the mean `design_sums`: the coefficients, and the matrix that makes the design white."""
    d = cross.shape[1] - len(cross)
    unused = jnp.diag(jnp.diagonal(cross[:, d:]) == 0)  # a group without units, for example
    white = factor(jnp.where(unused, 1, cross[:, d:]))[1]
    return einsum("km,kl,ld->md", white, white, cross[:, :d]), white


def raw_sums(data: Observations, weights: Array, coefficients: Array) -> Array:
    """The sums of products of (residual, design, 1)."""

    def block(part: Observations, w: Array) -> Array:
        return products(raw := _raw(part, coefficients), raw, w)

    return over_blocks(block, data, weights)


def whitening_from(coefficients: Array, design_white: Array, sums: Array, mask: Array) -> Whitening:
    """The frame of a `least_squares` fit, from its `raw_sums`."""
    d, count = coefficients.shape[1], sums[-1, -1]
    gram = sums / count
    # What the design still explains is the coefficients' rounding, which would hide a constant.
    left = einsum("km,md->kd", design_white, gram[d:-1, :d])
    scatter = gram[:d, :d] - einsum("ki,kj->ij", left, left)
    gaussian = gaussian_at(coefficients, scatter, count, mask)
    white = block_diag(invert_lower(gaussian.cholesky), design_white, jnp.ones_like(gram[:1, :1]))
    gram = einsum("ij,jk,lk->il", white, gram, white)
    return Whitening(gaussian, mask.astype(gram.dtype), white, gram)


def whitening_of(data: Observations, weights: Array, mask: Array) -> Whitening:
    """Fit the Gaussian regression, in two passes so that residuals are formed before squares."""
    coefficients, white = least_squares(design_sums(data, weights) / weights.sum())
    return whitening_from(coefficients, white, raw_sums(data, weights, coefficients), mask)


def point_at(frame: Whitening, direction: Array, alpha: Array) -> Array:
    """The point with the Gaussian fit's moments, and skewness along a white `direction`."""
    angle = jnp.arcsin(jnp.minimum(jnp.arcsinh(alpha) / _REACH, 0.98))
    rest = jnp.zeros(len(frame.gram) - len(direction), direction.dtype)
    return jnp.concatenate([direction / jnp.linalg.norm(direction), angle[None], rest])


class _Model(NamedTuple):
    v: Array
    alpha: Array
    multiplier: Array  # λ
    tau: Array
    spread: Array  # the standard deviation of the projection
    shift: Array  # of the standardised projection, for each white column of the design
    standard: Array  # takes the features to the standard univariate Skew-Normal


def _alpha(angle: Array) -> Array:
    return jnp.sinh(_REACH * jnp.sin(angle))


def _model(point: Array, frame: Whitening) -> _Model:
    d = len(frame.mask)
    v, multiplier = point[:d], point[d + 1]
    alpha = _alpha(point[d])
    tau = 2 / (1 + jnp.sqrt(1 + 4 * multiplier * times(frame.mask, v**2)))
    spread = jnp.sqrt((tau * v**2).sum())
    ratio, q = unit_moments(alpha**2)
    # Defined so, the plane where the density falls off does not move with λ.
    offset = ratio * alpha * lax.rsqrt(q) * (1 - spread) * frame.gram[-1, d:-1]
    shift = (point[d + 2 :] + offset) / spread
    standard = jnp.concatenate(
        [jnp.sqrt(q) * v / spread, jnp.sqrt(q) * shift, (ratio * alpha)[None]]
    )
    return _Model(v, alpha, multiplier, tau, spread, shift, standard)


def handicap(point: Array, d: int, strength: Array) -> Array:
    """What the objective subtracts: any penalty, and a term that only fixes the length of v."""
    return ((point[:d] ** 2).sum() - 1) ** 2 / 8 + penalty(_alpha(point[d]) ** 2, strength)


def _without_data(point: Array, frame: Whitening, strength: Array) -> Array:
    """The terms of the objective that need only the moments, and then the slope inside Φ."""
    model, d = _model(point, frame), len(frame.mask)
    residuals = frame.gram[:d, :d]
    whole = times(residuals, model.v) / model.spread**2
    by_block = model.multiplier * times(frame.mask * residuals, model.tau * model.v)
    gaussian = (model.v * (whole - by_block) - jnp.log(model.tau) / frame.mask.sum(1)).sum() - (
        model.standard * times(frame.gram, model.standard)
    ).sum()
    gain = math.log(2) + (gaussian + jnp.log(unit_moments(model.alpha**2)[1])) / 2
    value = gain - handicap(point, d, strength)
    return jnp.concatenate([value[None], model.alpha * model.standard])


def slope_at(point: Array, frame: Whitening) -> Array:
    """The coefficients of (residual, design, 1) inside Φ."""
    model = _model(point, frame)
    return einsum("i,ij->j", model.alpha * model.standard, frame.white)


def objective(
    point: Array, frame: Whitening, data: Observations, weights: Array, strength: Array
) -> Array:
    """The gain in log-likelihood over the Gaussian fit, for each unit, less the `handicap`."""
    slope = slope_at(point, frame)

    def block(part: Observations, w: Array) -> Array:
        return (w * log_ndtr(einsum("nj,j->n", frame.raw(part), slope))).sum()

    tilt = over_blocks(block, data, weights) / weights.sum()
    return _without_data(point, frame, strength)[0] + tilt


def tilt_sums(
    data: Observations, weights: Array, coefficients: Array, slope: Array
) -> tuple[Array, ...]:
    """Σ ln Φ and its two derivatives in the `slope`, at the cost of one weighted Gram matrix."""

    def block(part: Observations, w: Array) -> tuple[Array, Array, Array]:
        raw = _raw(part, coefficients)
        x = einsum("nj,j->n", raw, slope)
        ones = (jnp.ones_like(x),)
        (value, first), (_, second) = jax.jvp(lambda x: jax.jvp(log_ndtr, (x,), ones), (x,), ones)
        return (w * value).sum(), einsum("n,nj->j", w * first, raw), products(raw, raw, w * second)

    return over_blocks(block, data, weights)


def expansion(
    point: Array, frame: Whitening, data: Observations, weights: Array, strength: Array
) -> tuple[Array, Array, Array]:
    """The `objective`, its gradient and its Hessian."""
    sums = tilt_sums(data, weights, frame.gaussian.mean, slope_at(point, frame))
    return expansion_from(point, frame, sums, weights.sum(), strength)


def expansion_from(
    point: Array, frame: Whitening, sums: tuple[Array, ...], count: Array, strength: Array
) -> tuple[Array, Array, Array]:
    """The `expansion`, from the `tilt_sums` of units whose weights add up to `count`."""
    value, first, second = (x / count for x in sums)
    outer = jnp.concatenate([jnp.ones_like(value)[None], einsum("ij,j->i", frame.white, first)])

    def gradient(point: Array) -> tuple[Array, Array]:
        terms, pull = jax.vjp(lambda x: _without_data(x, frame, strength), point)
        return pull(outer)[0], terms

    (slopes, terms), push = jax.linearize(gradient, point)
    hessian, jacobian = jax.vmap(push)(jnp.eye(len(point), dtype=point.dtype))
    chain = einsum("pi,ij->pj", jacobian[:, 1:], frame.white)
    return terms[0] + value, slopes, hessian + einsum("pi,ij,qj->pq", chain, second, chain)


def parameters(point: Array, frame: Whitening) -> FreeParameters:
    """The free parameters at a point, with the coefficients in place of the mean."""
    model, d = _model(point, frame), len(frame.mask)
    moved = model.tau * model.v
    change = model.multiplier * frame.mask * jnp.outer(moved, moved)
    root = factor(jnp.eye(d, dtype=point.dtype) - change)[0]
    shift = einsum("m,mk->k", model.shift, frame.white[d:-1, d:-1])
    along = einsum("ij,j->i", frame.gaussian.cholesky, moved) / model.spread
    return FreeParameters(
        frame.gaussian.mean - jnp.outer(shift, along),
        einsum("ij,jk->ik", frame.gaussian.cholesky, root),
        model.alpha * einsum("ij,i->j", root, model.v) / model.spread,
    )


def point_of(frame: Whitening, cholesky: Array, a: Array, mean: Array | None = None) -> Array:
    """The inverse of `parameters`. Without a `mean`, only the skewness is theirs.

    It is NaN if `a` is 0.
    """
    d, inverse = len(a), frame.white[: len(a), : len(a)]
    slope = times(frame.gaussian.cholesky.T, times(invert_lower(cholesky).T, a))
    point = point_at(frame, slope, jnp.linalg.norm(a))
    if mean is None:
        return point
    v, root = point[:d], einsum("ij,jk->ik", inverse, cholesky)
    parts = v * times(root, times(root.T, v))
    multiplier = (1 - parts.sum()) / (parts * times(frame.mask, parts)).sum()
    point = point.at[d + 1].set(jnp.maximum(multiplier, -0.24))
    model, gaps = _model(point, frame), frame.gaussian.mean - mean
    shift = times(invert_lower(frame.white[d:-1, d:-1]).T, times(gaps, times(inverse.T, v)))
    return point.at[d + 2 :].set(shift - model.spread * model.shift)
