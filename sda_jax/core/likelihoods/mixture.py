"""Gaussian mixtures and their densities (Brito, Duarte Silva and Dias, 2015).

A component's log-density is a quadratic form in z = (1, y − origin), and so is linear in the
products of pairs of z's entries. One matrix product therefore evaluates all components, and all
mixtures of a stack, at many units.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.likelihoods.gaussian import gaussian_logpdf, is_singular, whiten
from sda_jax.core.numerics import (
    cholesky_factors,
    einsum,
    floats,
    pivot_shortfalls,
)
from sda_jax.core.solvers import Strays, worst_fitted


class Mixture(NamedTuple):
    """The parameters of a mixture of `k` Gaussians. Leading axes make a stack of mixtures.

    Attributes
    ----------
    weights
        The components' proportions, which add up to 1. A component of weight 0 is padding, whatever
        its other values.
    means, covariances
        The components' parameters, of shapes `(..., k, d)` and `(..., k, d, d)`.
    """

    weights: Float[Array, "... k"]
    means: Float[Array, "... k d"]
    covariances: Float[Array, "... k d d"]


class Pattern(NamedTuple):
    """What is known of the covariances before compiling, which saves most work on many coordinates.

    Attributes
    ----------
    blocks
        Equally long tuples of coordinates, which hold each coordinate once. Only the coordinates
        within a block covary.
    pooled
        Whether all components have the first one's covariance.
    """

    blocks: tuple[tuple[int, ...], ...]
    pooled: bool

    def pairs(self) -> list[tuple[int, int]]:
        """List the products of coordinates in which the components' log-densities can differ.

        Returns
        -------
        list of tuple
            The positions (i, j), with i ≤ j, of each product's factors in the vector (1, y).
        """
        linear = [(0, j) for j in range(1 + sum(map(len, self.blocks)))]
        if self.pooled:
            return linear
        within = (pair for block in self.blocks for pair in combinations_with_replacement(block, 2))
        return linear + [(i + 1, j + 1) for i, j in within]

    def inverse_factors(self, covariances: Float[Array, "... k d d"]) -> Float[Array, "... k d d"]:
        """Invert the Cholesky factors of the components' covariances, block by block.

        Parameters
        ----------
        covariances
            The `(..., k, d, d)` covariances, which follow this pattern.

        Returns
        -------
        Array
            Each component's L⁻¹, in the same shape.
        """
        distinct = covariances[..., :1, :, :] if self.pooled else covariances
        if len(self.blocks) == 1:
            return jnp.broadcast_to(cholesky_factors(distinct).inverse, covariances.shape)
        index = jnp.array(self.blocks)
        places = ..., index[:, :, None], index[:, None, :]
        inverse = (
            jnp.zeros_like(distinct).at[places].set(cholesky_factors(distinct[places]).inverse)
        )
        return jnp.broadcast_to(inverse, covariances.shape)

    def raised(
        self, covariances: Float[Array, "... k d d"], least: Float[Array, "... k d"]
    ) -> Float[Array, "... k d d"]:
        """Raise the variances until each, given the coordinates before it, is large enough.

        Parameters
        ----------
        covariances
            The `(..., k, d, d)` covariances, which follow this pattern.
        least
            The `(..., k, d)` smallest conditional variances to allow.

        Returns
        -------
        Array
            The covariances, with the shortfalls added to their diagonals.
        """
        index = jnp.array(self.blocks)
        blocks = covariances[..., index[:, :, None], index[:, None, :]]
        extra = jnp.zeros_like(least)
        extra = extra.at[..., index].set(pivot_shortfalls(blocks, least[..., index]))
        return covariances + extra[..., None] * jnp.eye(least.shape[-1], dtype=least.dtype)


def unrestricted(d: int) -> Pattern:
    """The pattern in which each component has its own full covariance of `d` coordinates."""
    return Pattern(blocks=(tuple(range(d)),), pooled=False)


def _regular_parameters(mixture: Mixture) -> tuple[Array, Array, Array]:
    """The log-weights, means and covariances, with a standard Gaussian in place of any padding."""
    weights, means, covariances = floats(*mixture)
    padding = weights == 0
    identity = jnp.eye(means.shape[-1], dtype=means.dtype)
    return (
        jnp.where(padding, -jnp.inf, jnp.log(jnp.where(padding, 1, weights))),
        jnp.where(padding[..., None], 0, means),
        jnp.where(padding[..., None, None], identity, covariances),
    )


def joint_logpdf(y: Float[Array, "... d"], mixture: Mixture) -> Float[Array, "... k"]:
    """The logarithm of each component's weight times its density."""
    log_weights, means, covariances = _regular_parameters(mixture)
    return log_weights + gaussian_logpdf(y[..., None, :], means, covariances)


@jax.jit
def mixture_logpdf(y: Float[Array, "... d"], mixture: Mixture) -> Float[Array, "..."]:
    """The log-density of a Gaussian mixture.

    Parameters
    ----------
    y
        Points of shape `(..., d)`.
    mixture
        The parameters. Any leading axes broadcast with those of `y`.

    Returns
    -------
    Array
        The log-density at each point.
    """
    return jax.nn.logsumexp(joint_logpdf(y, mixture), axis=-1)


def origin_of(mixture: Mixture) -> Float[Array, " d"]:
    """The point from which units are measured, one for a whole stack of mixtures.

    In each coordinate it is the mean of the narrowest component, which has the fewest digits to
    lose.
    """
    weights, means, covariances = lax.stop_gradient(floats(*mixture))
    variances = jnp.diagonal(covariances, axis1=-2, axis2=-1)
    usable = (weights[..., None] > 0) & (variances > 0)
    d = means.shape[-1]
    variances = jnp.where(usable, variances, jnp.inf).reshape(-1, d)
    return means.reshape(-1, d)[variances.argmin(0), jnp.arange(d)]


def _coefficients(
    mixture: Mixture, origin: Array, floor: Array | float, pattern: Pattern
) -> tuple[Array, Array]:
    """Matrices A for which `joint_logpdf` is zᵀ·A·z, and whether each mixture is singular."""
    log_weights, means, covariances = _regular_parameters(mixture)
    real = mixture.weights > 0
    offsets = jnp.where(real[..., None], means - origin, 0)
    inverse = pattern.inverse_factors(covariances)
    residual, constant = whiten(jnp.zeros_like(origin), offsets, inverse)
    # rows·z is a unit's whitened residual.
    rows = jnp.concatenate([residual[..., None], inverse], axis=-1)
    # Padding needs a finite logarithm, since the products would turn −inf into NaN.
    constant += jnp.maximum(log_weights, jnp.finfo(log_weights.dtype).min / 4)
    forms = (-einsum("...ij,...il->...jl", rows, rows) / 2).at[..., 0, 0].add(constant)
    noise = 64 * jnp.finfo(log_weights.dtype).eps * offsets**2 + floor**2
    return forms, (real & is_singular(covariances, inverse, means, noise)).any(-1)


class QuadraticForms(NamedTuple):
    """The components' `joint_logpdf` as quadratic forms zᵀ·A·z in z = (1, y − origin).

    Attributes
    ----------
    origin
        The point from which units are measured.
    matrices
        Each component's matrix A.
    singular
        Whether each mixture has a singular component.
    left, right
        The products z[left]·z[right] in which the components differ.
    entries
        The coefficients of those products, in a row for each component of each mixture.
    """

    origin: Float[Array, " d"]
    matrices: Float[Array, "... k d+1 d+1"]
    singular: Bool[Array, "..."]
    left: Int[Array, " products"]
    right: Int[Array, " products"]
    entries: Float[Array, "components products"]

    def at(
        self, z: Float[Array, "d+1 n"]
    ) -> tuple[Float[Array, "products n"], Float[Array, "k mixtures n"]]:
        """The units' products, and the part of `joint_logpdf` in which the components differ."""
        features = z[self.left] * z[self.right]
        logs = einsum("cf,fn->cn", self.entries, features)
        return features, logs.reshape(self.matrices.shape[-3], -1, z.shape[1])

    def offsets(self, y: Float[Array, "n d"]) -> Float[Array, "d+1 n"]:
        """The vectors z = (1, y − origin), with a column for each unit."""
        return jnp.concatenate([jnp.ones((1, len(y)), y.dtype), (y - self.origin).T])


def quadratic_forms(mixture: Mixture, floor: Array | float, pattern: Pattern) -> QuadraticForms:
    """Write the components of a mixture, or of a stack of them, as quadratic forms.

    A component counts as singular also if a coordinate's standard deviation, given the others, is
    below `floor`.
    """
    left, right = (jnp.array(side) for side in zip(*pattern.pairs(), strict=True))
    origin = origin_of(mixture)
    matrices, singular = _coefficients(mixture, origin, floor, pattern)
    entries = matrices[..., left, right] * jnp.where(left == right, 1, 2).astype(matrices.dtype)
    entries = jnp.moveaxis(entries, -2, 0).reshape(-1, len(left))
    return QuadraticForms(origin, matrices, singular, left, right, entries)


def least_likely(
    mixture: Mixture, y: Float[Array, "n d"], weights: Float[Array, " n"], pattern: Pattern | None
) -> Strays:
    """Find the units that one mixture explains worst.

    A unit's misfit is minus the highest of its `joint_logpdf` over the components.
    """
    pattern = pattern or unrestricted(y.shape[1])
    forms = quadratic_forms(mixture, 0.0, pattern)

    def misfit(y: Array) -> Array:
        z = forms.offsets(y)
        _, logs = forms.at(z)
        highest = logs.max(0)[0]  # over the components of the only mixture
        if pattern.pooled:  # `logs` lacks the quadratic term that the components share
            highest += (einsum("ij,jn->in", forms.matrices[0, 1:, 1:], z[1:]) * z[1:]).sum(0)
        return -highest

    return worst_fitted(misfit, y, weights)
