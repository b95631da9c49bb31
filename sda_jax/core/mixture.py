"""Gaussian mixtures, and the two steps of EM (Brito, Duarte Silva and Dias, 2015).

A component's log-density is linear in the products of pairs of the entries of (1, y), and the sums
of those products are its sufficient statistics. The E-step is therefore two matrix products, which
all components, and all mixtures of a stack, share.
"""

from functools import partial
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from sda_jax.core.blocks import over_blocks
from sda_jax.core.gaussian import gaussian_logpdf, is_singular, masked, whiten
from sda_jax.core.layout import block_size
from sda_jax.core.linalg import factor
from sda_jax.core.numerics import divide, einsum, floats, unit_weights

# A block's products and responsibilities stay in the cache at about this many numbers.
BLOCK_NUMBERS = 2**15


class Mixture(NamedTuple):
    """The parameters of `k` components. One of weight 0 is padding, whatever its other values."""

    weights: Float[Array, "... k"]
    means: Float[Array, "... k d"]
    covariances: Float[Array, "... k d d"]


class MixtureStatistics(NamedTuple):
    """What an E-step finds. Under one mixture, those of several batches of units add up.

    `products` sums z·zᵀ by weight and responsibility, where z is 1 and then the unit's offset from
    a point that the mixture fixes. `sizes` sums the responsibilities of the units that have a
    weight, each counted once.
    """

    products: Float[Array, "... k d+1 d+1"]
    sizes: Float[Array, "... k"]
    log_likelihood: Float[Array, "..."]


class Pattern(NamedTuple):
    """What is known of the covariances before compiling, which saves most work on many coordinates.

    Only the coordinates within each of the equally long `blocks` covary. If `pooled`, all
    components have the first one's covariance.
    """

    blocks: tuple[tuple[int, ...], ...]
    pooled: bool

    def pairs(self) -> list[tuple[int, int]]:
        """The products of entries of z in which the components' densities differ."""
        linear = [(0, j) for j in range(1 + sum(map(len, self.blocks)))]
        within = (x for block in self.blocks for x in combinations_with_replacement(block, 2))
        return linear + ([] if self.pooled else [(i + 1, j + 1) for i, j in within])

    def inverse_factors(self, covariances: Float[Array, "... k d d"]) -> Array:
        """Their L⁻¹, block by block."""
        own = covariances[..., :1, :, :] if self.pooled else covariances
        if len(self.blocks) == 1:
            return jnp.broadcast_to(factor(own)[1], covariances.shape)
        index = jnp.array(self.blocks)
        places = ..., index[:, :, None], index[:, None, :]
        return jnp.broadcast_to(
            jnp.zeros_like(own).at[places].set(factor(own[places])[1]), covariances.shape
        )


def _harmless(mixture: Mixture) -> tuple[Array, Array, Array]:
    """The logarithms of the weights, the means and the covariances, with padding made regular."""
    weights, means, covariances = floats(*mixture)
    void, identity = weights == 0, jnp.eye(means.shape[-1], dtype=means.dtype)
    return (
        jnp.where(void, -jnp.inf, jnp.log(jnp.where(void, 1, weights))),
        jnp.where(void[..., None], 0, means),
        jnp.where(void[..., None, None], identity, covariances),
    )


def joint_logpdf(y: Float[Array, "... d"], mixture: Mixture) -> Float[Array, "... k"]:
    """The logarithm of each component's weight times its density."""
    logs, means, covariances = _harmless(mixture)
    return logs + gaussian_logpdf(y[..., None, :], means, covariances)


@jax.jit
def mixture_logpdf(y: Float[Array, "... d"], mixture: Mixture) -> Float[Array, "..."]:
    """The log-density of a Gaussian mixture."""
    return jax.nn.logsumexp(joint_logpdf(y, mixture), axis=-1)


def _origin(mixture: Mixture) -> Float[Array, " d"]:
    """In each coordinate, the mean of the narrowest component: it has the fewest digits to lose."""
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
    logs, means, covariances = _harmless(mixture)
    real = mixture.weights > 0
    offsets = jnp.where(real[..., None], means - origin, 0)
    inverse = pattern.inverse_factors(covariances)
    residual, constant = whiten(jnp.zeros_like(origin), offsets, inverse)
    rows = jnp.concatenate([residual[..., None], inverse], axis=-1)
    # Padding needs a finite logarithm, since the products would turn −inf into NaN.
    constant += jnp.maximum(logs, jnp.finfo(logs.dtype).min / 4)
    forms = (-einsum("...ij,...il->...jl", rows, rows) / 2).at[..., 0, 0].add(constant)
    noise = 64 * jnp.finfo(logs.dtype).eps * offsets**2 + floor**2
    return forms, (real & is_singular(covariances, inverse, means, noise)).any(-1)


@partial(jax.jit, static_argnames="pattern")
def e_step(
    mixture: Mixture,
    y: Float[Array, "n d"],
    weights: Float[Array, " n"] | None = None,
    floor: Float[Array, " d"] | float = 0.0,
    pattern: Pattern | None = None,
) -> MixtureStatistics:
    """The expected sufficient statistics of a mixture, or of a stack of them, block by block.

    The likelihood is NaN if a covariance is singular, or if a coordinate's standard deviation,
    given the others, is below `floor`. With a `pattern`, the statistics are only those that its
    `m_step` reads.
    """
    y, *parameters = floats(y, *mixture)
    mixture, weights = Mixture(*parameters), unit_weights(weights, len(y), y.dtype)
    *stack, k, d = mixture.means.shape
    pattern = pattern or Pattern((tuple(range(d)),), False)
    pairs = pattern.pairs()
    left, right = (jnp.array(side) for side in zip(*pairs, strict=True))
    origin = _origin(mixture)
    whole, singular = _coefficients(mixture, origin, floor, pattern)
    forms = whole[..., left, right] * jnp.where(left == right, 1, 2).astype(y.dtype)
    forms = jnp.moveaxis(forms, -2, 0).reshape(-1, len(pairs))

    def block(y: Array, weights: Array) -> tuple[Any, ...]:
        z = jnp.concatenate([jnp.ones_like(weights)[None], (y - origin).T])
        # A unit of weight 0 keeps its values, which give the derivative in that weight, unless
        # they are padding that could overflow.
        z = jnp.where((weights != 0) | (jnp.abs(z) < jnp.finfo(y.dtype).max ** 0.25), z, 0)
        features = z[left] * z[right]
        logs = einsum("cf,fn->cn", forms, features).reshape(k, -1, len(y))
        top = lax.stop_gradient(logs.max(0))
        shares = jnp.exp(logs - top)
        total = shares.sum(0)
        sums = einsum("cn,fn->cf", (shares * (weights / total)).reshape(-1, len(y)), features)
        sizes = (shares * jnp.where(weights > 0, 1 / total, 0)).sum(-1)
        common = einsum("in,jn->ij", z[1:] * weights, z[1:]) if pattern.pooled else None
        return sums, sizes, ((top + jnp.log(total)) * weights).sum(-1), common

    size = 1 << max(BLOCK_NUMBERS // len(pairs), 128).bit_length() - 1
    sums, sizes, likelihood, common = over_blocks(block, y, weights, block_size(min(size, 512)))
    place = {pair: i for i, pair in enumerate(pairs)}
    square = [[place.get((min(i, j), max(i, j)), 0) for j in range(d + 1)] for i in range(d + 1)]
    products = jnp.moveaxis(sums.reshape(k, *stack, -1), 0, -2)[..., jnp.array(square)]
    likelihood = likelihood.reshape(stack)
    if len(pairs) < (d + 1) * (d + 2) // 2:
        products = jnp.where((jnp.array(square) == 0).at[0, 0].set(False), 0, products)
    if pattern.pooled:  # the quadratic terms are those of one component that has all units
        products = products.at[..., 0, 1:, 1:].set(common)
        likelihood += (whole[..., 0, 1:, 1:] * common).sum((-2, -1))
    sizes = jnp.moveaxis(sizes.reshape(k, *stack), 0, -1)
    return MixtureStatistics(products, sizes, jnp.where(singular, jnp.nan, likelihood))


@jax.jit
def m_step(
    mixture: Mixture,
    statistics: MixtureStatistics,
    mask: Bool[Array, "d d"] | None = None,
    pooled: Bool[Array, "..."] | bool = False,
) -> Mixture:
    """The parameters that maximise the expected likelihood, from the `e_step` of `mixture`."""
    products = statistics.products
    counts, total = products[..., 0, 0], products[..., :1, :1].sum(-3, keepdims=True)
    offsets = divide(products[..., 0, 1:], counts[..., None])
    scatter = products[..., 1:, 1:] - products[..., 1:, :1] * offsets[..., None, :]
    covariances = jnp.where(
        jnp.asarray(pooled)[..., None, None, None],
        scatter.sum(-3, keepdims=True) / total,
        divide(scatter, counts[..., None, None]),
    )
    return Mixture(counts / total[..., 0, 0], _origin(mixture) + offsets, masked(covariances, mask))


@jax.jit
def em_step(
    mixture: Mixture,
    y: Float[Array, "n d"],
    weights: Float[Array, " n"] | None = None,
    mask: Bool[Array, "d d"] | None = None,
    pooled: Bool[Array, ""] | bool = False,
) -> tuple[Mixture, Float[Array, "..."]]:
    """One step of EM: the next mixture, and the log-likelihood of the given one.

    Parameters
    ----------
    weights
        The units' frequencies.
    mask
        A `configuration_mask`.
    pooled
        Whether the components have one covariance. Like `mask`, it is data.
    """
    statistics = e_step(mixture, y, weights)
    return m_step(mixture, statistics, mask, pooled), statistics.log_likelihood
