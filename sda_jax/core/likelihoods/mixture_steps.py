"""The two steps of EM for Gaussian mixtures (Brito, Duarte Silva and Dias, 2015).

A component's log-density is linear in the products of pairs of the entries of z = (1, y − origin),
and the sums of those products are its sufficient statistics. The E-step is therefore two matrix
products, which all components, and all mixtures of a stack, share.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from sda_jax.core.likelihoods.gaussian import masked
from sda_jax.core.likelihoods.mixture import (
    Mixture,
    Pattern,
    QuadraticForms,
    origin_of,
    quadratic_forms,
    unrestricted,
)
from sda_jax.core.numerics import (
    block_size,
    divide,
    einsum,
    floats,
    over_blocks,
    unit_weights,
)

# A block's products and responsibilities stay in the cache at about this many numbers.
BLOCK_NUMBERS = 2**15


class MixtureStatistics(NamedTuple):
    """The sums of an E-step. Under one mixture, those of several batches of units add up.

    Attributes
    ----------
    products
        For each component, the sum of z·zᵀ by weight and responsibility, where z is 1 and then the
        unit's offset from a point that the mixture fixes.
    sizes
        For each component, the sum of the responsibilities of the units that have a weight, each
        counted once.
    log_likelihood
        The weighted log-likelihood of the mixture, or NaN if it is singular.
    gaps
        For each component, the sum of the units' gaps by weight and responsibility, if they have
        any.
    """

    products: Float[Array, "... k d+1 d+1"]
    sizes: Float[Array, "... k"]
    log_likelihood: Float[Array, "..."]
    gaps: Float[Array, "... k d"] | None = None


class _BlockSums(NamedTuple):
    """An E-step's sums in the layout of its matrix products, with the components first."""

    products: Float[Array, "components products"]
    sizes: Float[Array, "k mixtures"]
    log_likelihood: Float[Array, " mixtures"]
    pooled_products: Float[Array, "d d"] | None  # of all units, if the covariances are pooled
    gaps: Float[Array, "components d"] | None


def _block_sums(
    forms: QuadraticForms,
    pooled: bool,
    data: tuple[Float[Array, "n d"], Float[Array, "n d"] | None],
    weights: Float[Array, " n"],
) -> _BlockSums:
    """Sum over one block of units, whose `data` are their coordinates and any gaps."""
    y, gaps = data
    z = forms.offsets(y)
    # A unit of weight 0 keeps its values, which give the derivative in that weight, unless they
    # are padding that could overflow.
    z = jnp.where((weights != 0) | (jnp.abs(z) < jnp.finfo(y.dtype).max ** 0.25), z, 0)
    features, logs = forms.at(z)
    highest = lax.stop_gradient(logs.max(0))
    densities = jnp.exp(logs - highest)
    total = densities.sum(0)  # the responsibilities are densities / total
    masses = (densities * (weights / total)).reshape(-1, len(y))
    products = einsum("cn,fn->cf", masses, features)
    sizes = (densities * jnp.where(weights > 0, 1 / total, 0)).sum(-1)
    pooled_products = einsum("in,jn->ij", z[1:] * weights, z[1:]) if pooled else None
    gap_sums = None if gaps is None else einsum("cn,nd->cd", masses, gaps.astype(y.dtype))
    log_likelihood = ((highest + jnp.log(total)) * weights).sum(-1)
    return _BlockSums(products, sizes, log_likelihood, pooled_products, gap_sums)


def _units_in_block(n_products: int) -> int:
    """The size of an E-step's blocks, a power of two that is from 128 to 512 on a CPU."""
    fitting = max(BLOCK_NUMBERS // n_products, 128)
    return block_size(min(2 ** (fitting.bit_length() - 1), 512))


@partial(jax.jit, static_argnames="pattern")
def e_step(
    mixture: Mixture,
    y: Float[Array, "n d"],
    weights: Float[Array, " n"] | None = None,
    floor: Float[Array, " d"] | float = 0.0,
    pattern: Pattern | None = None,
    gaps: Float[Array, "n d"] | None = None,
) -> MixtureStatistics:
    """Sum the expected sufficient statistics of a mixture, block by block.

    Parameters
    ----------
    mixture
        One mixture, or a stack of them.
    y
        The `(n, d)` coordinates of the units.
    weights
        The units' frequencies, equal by default.
    floor
        A component counts as singular if a coordinate's standard deviation, given the others, is
        below this.
    pattern
        The structure of the covariances. With it, the statistics are only those that an `m_step` of
        that structure reads.
    gaps
        For rounded units, the spacing of the possible values around each of their coordinates.

    Returns
    -------
    MixtureStatistics
        The sums, and the log-likelihood, which is NaN if a component is singular.
    """
    y, *parameters = floats(y, *mixture)
    mixture, weights = Mixture(*parameters), unit_weights(weights, len(y), y.dtype)
    *stack, k, d = mixture.means.shape
    pattern = pattern or unrestricted(d)
    pairs, forms = pattern.pairs(), quadratic_forms(mixture, floor, pattern)

    sum_block = partial(_block_sums, forms, pattern.pooled)
    sums = over_blocks(sum_block, (y, gaps), weights, _units_in_block(len(pairs)))

    # Each component's list of products becomes a symmetric matrix, after the axes of the stack.
    place = {pair: i for i, pair in enumerate(pairs)}
    square = [[place.get((min(i, j), max(i, j)), 0) for j in range(d + 1)] for i in range(d + 1)]
    products = jnp.moveaxis(sums.products.reshape(k, *stack, -1), 0, -2)[..., jnp.array(square)]
    likelihood = sums.log_likelihood.reshape(stack)
    if len(pairs) < (d + 1) * (d + 2) // 2:
        left_out = (jnp.array(square) == 0).at[0, 0].set(False)
        products = jnp.where(left_out, 0, products)
    if sums.pooled_products is not None:
        # The quadratic terms are those of one component that has all units.
        products = products.at[..., 0, 1:, 1:].set(sums.pooled_products)
        likelihood += (forms.matrices[..., 0, 1:, 1:] * sums.pooled_products).sum((-2, -1))
    sizes = jnp.moveaxis(sums.sizes.reshape(k, *stack), 0, -1)
    gap_sums = None if sums.gaps is None else jnp.moveaxis(sums.gaps.reshape(k, *stack, d), 0, -2)
    likelihood = jnp.where(forms.singular, jnp.nan, likelihood)
    return MixtureStatistics(products, sizes, likelihood, gap_sums)


@partial(jax.jit, static_argnames="pattern")
def m_step(
    mixture: Mixture,
    statistics: MixtureStatistics,
    mask: Bool[Array, "d d"] | None = None,
    pooled: Bool[Array, "..."] | bool = False,
    pattern: Pattern | None = None,
) -> Mixture:
    """Find the parameters that maximise the expected likelihood.

    If the statistics have gaps, no standard deviation falls below a component's mean gap over
    √(2π): a narrower one would give a rounded value a probability above 1.

    Parameters
    ----------
    mixture
        The mixture, or the stack of them, that `e_step` was given.
    statistics
        The result of that `e_step`, or its sum over batches of units.
    mask
        A `configuration_mask`. By default all entries of the covariances are free.
    pooled
        Whether the components have one covariance. Like `mask`, it is data.
    pattern
        The same structure as `mask`, known before compiling. It only saves time.

    Returns
    -------
    Mixture
        The next parameters.
    """
    products = statistics.products
    # Since z begins with 1, the corner holds each component's weight, and the first row its sum.
    counts = products[..., 0, 0]
    total = products[..., :1, :1].sum(-3, keepdims=True)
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
        pattern = pattern or unrestricted(gaps.shape[-1])
        covariances = pattern.raised(covariances, gaps**2 / (2 * jnp.pi))
    return Mixture(counts / total[..., 0, 0], origin_of(mixture) + offsets, covariances)


@jax.jit
def em_step(
    mixture: Mixture,
    y: Float[Array, "n d"],
    weights: Float[Array, " n"] | None = None,
    mask: Bool[Array, "d d"] | None = None,
    pooled: Bool[Array, ""] | bool = False,
) -> tuple[Mixture, Float[Array, "..."]]:
    """Take one step of EM.

    Parameters
    ----------
    mixture
        One mixture, or a stack of them.
    y
        The `(n, d)` coordinates of the units.
    weights
        The units' frequencies, equal by default.
    mask
        A `configuration_mask`. By default all entries of the covariances are free.
    pooled
        Whether the components have one covariance. Like `mask`, it is data.

    Returns
    -------
    mixture : Mixture
        The next parameters.
    log_likelihood : Array
        The log-likelihood of the given mixture, not of the next.
    """
    statistics = e_step(mixture, y, weights)
    return m_step(mixture, statistics, mask, pooled), statistics.log_likelihood
