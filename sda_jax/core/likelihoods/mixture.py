"""Gaussian mixtures, and the two steps of EM (Brito, Duarte Silva and Dias, 2015).

A component's log-density is linear in the products of pairs of the entries of (1, y), and the sums
of those products are its sufficient statistics. The E-step is therefore two matrix products, which
all components, and all mixtures of a stack, share.
"""

from functools import partial
from itertools import combinations_with_replacement
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from sda_jax.core.likelihoods.gaussian import gaussian_logpdf, is_singular, masked, whiten
from sda_jax.core.numerics import (
    block_size,
    divide,
    einsum,
    factor,
    floats,
    over_blocks,
    pivot_shortfalls,
    unit_weights,
)
from sda_jax.core.solvers import Strays, worst_fitted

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
    weight, each counted once. `gaps` sums any gaps of the units, as `products` does.
    """

    products: Float[Array, "... k d+1 d+1"]
    sizes: Float[Array, "... k"]
    log_likelihood: Float[Array, "..."]
    gaps: Float[Array, "... k d"] | None = None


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

    def raised(self, covariances: Array, least: Float[Array, "... k d"]) -> Array:
        """The covariances with variances raised until each, given those before it, is `least`."""
        index = jnp.array(self.blocks)
        blocks = covariances[..., index[:, :, None], index[:, None, :]]
        extra = (
            jnp.zeros_like(least).at[..., index].set(pivot_shortfalls(blocks, least[..., index]))
        )
        return covariances + extra[..., None] * jnp.eye(least.shape[-1], dtype=least.dtype)


def _unrestricted(d: int) -> Pattern:
    return Pattern((tuple(range(d)),), False)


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


class _Forms(NamedTuple):
    """The result of `_coefficients`, and its `entries` for the products z[left]·z[right]."""

    origin: Float[Array, " d"]
    whole: Float[Array, "... k d+1 d+1"]
    singular: Bool[Array, "..."]
    left: Array
    right: Array
    entries: Float[Array, "components products"]

    def at(self, z: Float[Array, "d+1 n"]) -> tuple[Array, Float[Array, "k mixtures n"]]:
        """The products, and the part of `joint_logpdf` in which the components differ."""
        features = z[self.left] * z[self.right]
        logs = einsum("cf,fn->cn", self.entries, features)
        return features, logs.reshape(self.whole.shape[-3], -1, z.shape[1])

    def offsets(self, y: Float[Array, "n d"]) -> Float[Array, "d+1 n"]:
        """The units' vectors z."""
        return jnp.concatenate([jnp.ones((1, len(y)), y.dtype), (y - self.origin).T])


def _forms(mixture: Mixture, floor: Array | float, pattern: Pattern) -> _Forms:
    left, right = (jnp.array(side) for side in zip(*pattern.pairs(), strict=True))
    origin = _origin(mixture)
    whole, singular = _coefficients(mixture, origin, floor, pattern)
    entries = whole[..., left, right] * jnp.where(left == right, 1, 2).astype(whole.dtype)
    entries = jnp.moveaxis(entries, -2, 0).reshape(-1, len(left))
    return _Forms(origin, whole, singular, left, right, entries)


def least_likely(
    mixture: Mixture, y: Float[Array, "n d"], weights: Array, pattern: Pattern | None
) -> Strays:
    """The strays of a mixture. A misfit is minus the highest of a unit's `joint_logpdf`."""
    pattern = pattern or _unrestricted(y.shape[1])
    forms = _forms(mixture, 0.0, pattern)

    def misfit(y: Array) -> Array:
        z = forms.offsets(y)
        highest = forms.at(z)[1].max(0)[0]
        if pattern.pooled:
            highest += (einsum("ij,jn->in", forms.whole[0, 1:, 1:], z[1:]) * z[1:]).sum(0)
        return -highest

    return worst_fitted(misfit, y, weights)


@partial(jax.jit, static_argnames="pattern")
def e_step(
    mixture: Mixture,
    y: Float[Array, "n d"],
    weights: Float[Array, " n"] | None = None,
    floor: Float[Array, " d"] | float = 0.0,
    pattern: Pattern | None = None,
    gaps: Float[Array, "n d"] | None = None,
) -> MixtureStatistics:
    """The expected sufficient statistics of a mixture, or of a stack of them, block by block.

    The likelihood is NaN if a covariance is singular, or if a coordinate's standard deviation,
    given the others, is below `floor`. With a `pattern`, the statistics are only those that its
    `m_step` reads. For rounded units, `gaps` are the spacings of the possible values around theirs.
    """
    y, *parameters = floats(y, *mixture)
    mixture, weights = Mixture(*parameters), unit_weights(weights, len(y), y.dtype)
    *stack, k, d = mixture.means.shape
    pattern = pattern or _unrestricted(d)
    pairs, forms = pattern.pairs(), _forms(mixture, floor, pattern)

    def block(data: tuple[Array, Array | None], weights: Array) -> tuple:
        y, gaps = data
        z = forms.offsets(y)
        # A unit of weight 0 keeps its values, which give the derivative in that weight, unless
        # they are padding that could overflow.
        z = jnp.where((weights != 0) | (jnp.abs(z) < jnp.finfo(y.dtype).max ** 0.25), z, 0)
        features, logs = forms.at(z)
        top = lax.stop_gradient(logs.max(0))
        shares = jnp.exp(logs - top)
        total = shares.sum(0)
        masses = (shares * (weights / total)).reshape(-1, len(y))
        sums = einsum("cn,fn->cf", masses, features)
        sizes = (shares * jnp.where(weights > 0, 1 / total, 0)).sum(-1)
        common = einsum("in,jn->ij", z[1:] * weights, z[1:]) if pattern.pooled else None
        gaps = None if gaps is None else einsum("cn,nd->cd", masses, gaps.astype(y.dtype))
        return sums, sizes, ((top + jnp.log(total)) * weights).sum(-1), common, gaps

    size = 1 << max(BLOCK_NUMBERS // len(pairs), 128).bit_length() - 1
    found = over_blocks(block, (y, gaps), weights, block_size(min(size, 512)))
    sums, sizes, likelihood, common, gaps = found
    place = {pair: i for i, pair in enumerate(pairs)}
    square = [[place.get((min(i, j), max(i, j)), 0) for j in range(d + 1)] for i in range(d + 1)]
    products = jnp.moveaxis(sums.reshape(k, *stack, -1), 0, -2)[..., jnp.array(square)]
    likelihood = likelihood.reshape(stack)
    if len(pairs) < (d + 1) * (d + 2) // 2:
        products = jnp.where((jnp.array(square) == 0).at[0, 0].set(False), 0, products)
    if pattern.pooled:  # the quadratic terms are those of one component that has all units
        products = products.at[..., 0, 1:, 1:].set(common)
        likelihood += (forms.whole[..., 0, 1:, 1:] * common).sum((-2, -1))
    sizes = jnp.moveaxis(sizes.reshape(k, *stack), 0, -1)
    if gaps is not None:
        gaps = jnp.moveaxis(gaps.reshape(k, *stack, d), 0, -2)
    return MixtureStatistics(products, sizes, jnp.where(forms.singular, jnp.nan, likelihood), gaps)


@partial(jax.jit, static_argnames="pattern")
def m_step(
    mixture: Mixture,
    statistics: MixtureStatistics,
    mask: Bool[Array, "d d"] | None = None,
    pooled: Bool[Array, "..."] | bool = False,
    pattern: Pattern | None = None,
) -> Mixture:
    """The parameters that maximise the expected likelihood, from the `e_step` of `mixture`.

    If that had gaps, no standard deviation falls below a component's mean gap over √(2π): a
    narrower one would give a rounded value a probability above 1. A `pattern` only saves time.
    """
    products = statistics.products
    counts, total = products[..., 0, 0], products[..., :1, :1].sum(-3, keepdims=True)
    offsets = divide(products[..., 0, 1:], counts[..., None])
    scatter = products[..., 1:, 1:] - products[..., 1:, :1] * offsets[..., None, :]
    covariances = jnp.where(
        jnp.asarray(pooled)[..., None, None, None],
        scatter.sum(-3, keepdims=True) / total,
        divide(scatter, counts[..., None, None]),
    )
    covariances = masked(covariances, mask)
    if statistics.gaps is not None:
        gaps = jnp.where(
            jnp.asarray(pooled)[..., None, None],
            statistics.gaps.sum(-2, keepdims=True) / total[..., 0],
            divide(statistics.gaps, counts[..., None]),
        )
        pattern = pattern or _unrestricted(gaps.shape[-1])
        covariances = pattern.raised(covariances, gaps**2 / (2 * jnp.pi))
    return Mixture(counts / total[..., 0, 0], _origin(mixture) + offsets, covariances)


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
