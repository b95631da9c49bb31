"""The two steps of EM for Gaussian mixtures (Brito, Duarte Silva and Dias, 2015).

A component's log-density is linear in the products of pairs of the entries of z = (1, y − origin),
and the sums of those products are its sufficient statistics. The E-step is therefore two matrix
products, which all components, and all mixtures of a stack, share.
"""

from functools import partial
from itertools import combinations_with_replacement
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float

from sda_jax.core.likelihoods.gaussian import masked
from sda_jax.core.likelihoods.mixture import BlockMixture, Layout, Mixture, Pattern, layout_of
from sda_jax.core.likelihoods.mixture_forms import (
    QuadraticForms,
    origin_of,
    pairs_of,
    products_of,
    quadratic_forms,
)
from sda_jax.core.numerics import (
    block_size,
    checked,
    divide,
    einsum,
    floats,
    over_blocks,
    pivot_shortfalls,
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


class BlockStatistics(NamedTuple):
    """`MixtureStatistics` with their products in parts, and only within a layout's blocks.

    The `counts`, `sums` and `squares` are those of 1, of the offsets, and of their products. A
    pooled layout has one set of `squares` for all components.
    """

    counts: Float[Array, "... k"]
    sums: Float[Array, "... k blocks b"]
    squares: Float[Array, "... #k blocks b b"]
    sizes: Float[Array, "... k"]
    log_likelihood: Float[Array, "..."]
    gaps: Float[Array, "... k d"] | None


class _Sums(NamedTuple):
    """An E-step's sums as its matrix products give them."""

    products: Float[Array, "products components"]
    log_likelihood: Float[Array, " mixtures"]
    pooled_squares: Float[Array, "blocks b b"] | None  # of all units, if the layout is pooled


def _sums_of_units(
    forms: QuadraticForms,
    layout: Layout,
    data: tuple[Float[Array, "n d"], Float[Array, "n d"] | None],
    weights: Float[Array, " n"],
) -> _Sums:
    """Sum over some units, whose `data` are their coordinates and any gaps.

    After the products that `pairs_of` lists come the sizes and any gaps, as further rows of z.
    """
    (y, gaps), info = data, jnp.finfo(weights.dtype)
    offsets = y - forms.origin
    # A unit of weight 0 keeps its values, which give the derivative in that weight, unless they
    # are padding that could overflow.
    kept = (weights[:, None] != 0) | (jnp.abs(offsets) < info.max**0.25)
    offsets = jnp.where(kept, offsets, 0).T
    inverse_weights = divide(1, weights, float(info.tiny) ** 0.5)
    rows = [jnp.ones_like(weights)[None], offsets, inverse_weights[None]]
    z = jnp.concatenate(rows if gaps is None else [*rows, gaps.T.astype(y.dtype)])
    products = products_of(z, pairs_of(layout) + [(0, j) for j in range(1 + len(offsets), len(z))])
    logs = forms.at(products)
    highest = lax.stop_gradient(logs.max(0))
    densities = jnp.exp(logs - highest)
    total = densities.sum(0)  # the responsibilities are densities / total
    masses = (densities * (weights / total)).reshape(-1, len(y))
    pooled_squares = None
    if layout.pooled:
        blocks = products[1 : 1 + len(offsets)].reshape(*layout.shape, -1)
        pooled_squares = einsum("gin,gjn->gij", blocks * weights, blocks)
    # The smaller factor goes second, since that is the one which gets transposed.
    sums = jnp.inner(products, masses, precision=lax.Precision.HIGHEST)
    return _Sums(sums, ((highest + jnp.log(total)) * weights).sum(-1), pooled_squares)


def _units_at_once(numbers_of_each: int) -> int:
    """The units that an E-step takes at once, a power of two that is from 128 to 512 on a CPU."""
    fitting = max(BLOCK_NUMBERS // numbers_of_each, 128)
    return block_size(min(2 ** (fitting.bit_length() - 1), 512))


def _symmetric(triangles: Float[Array, "... entries"], b: int) -> Float[Array, "... b b"]:
    """Give the symmetric matrices that have these upper triangles."""
    place = {pair: i for i, pair in enumerate(combinations_with_replacement(range(b), 2))}
    square = [[place[min(i, j), max(i, j)] for j in range(b)] for i in range(b)]
    return triangles[..., jnp.array(square)]


def expected_statistics(
    mixture: BlockMixture,
    y: Float[Array, "n d"],
    weights: Float[Array, " n"],
    floor: ArrayLike,
    layout: Layout,
    gaps: Float[Array, "n d"] | None,
) -> BlockStatistics:
    """Take the E-step. The arguments are those of `e_step`."""
    *stack, k, d = mixture.means.shape
    (n_blocks, b), n_products = layout.shape, len(pairs_of(layout))
    forms = quadratic_forms(mixture, floor, layout)
    size = _units_at_once(n_products + mixture.weights.size)
    found = over_blocks(partial(_sums_of_units, forms, layout), (y, gaps), weights, size)
    sums = jnp.moveaxis(found.products.T.reshape(k, *stack, -1), 0, -2)
    likelihood = found.log_likelihood.reshape(stack)
    if found.pooled_squares is None:
        squares = _symmetric(sums[..., 1 + d : n_products].reshape(*stack, k, n_blocks, -1), b)
    else:
        squares = jnp.broadcast_to(found.pooled_squares, mixture.covariances.shape)
        likelihood -= (forms.precision * found.pooled_squares).sum((-3, -2, -1)) / 2
    return BlockStatistics(
        counts=sums[..., 0],
        sums=sums[..., 1 : 1 + d].reshape(*stack, k, n_blocks, b),
        squares=squares,
        sizes=sums[..., n_products],
        log_likelihood=jnp.where(forms.singular, jnp.nan, likelihood),
        gaps=None if gaps is None else sums[..., n_products + 1 :],
    )


def most_likely(
    mixture: BlockMixture,
    statistics: BlockStatistics,
    mask: Bool[Array, "d d"] | None,
    pooled: Bool[Array, "..."] | bool,
    layout: Layout,
) -> BlockMixture:
    """Take the M-step. The arguments are those of `m_step`."""
    counts, sums = statistics.counts, statistics.sums
    total = counts.sum(-1, keepdims=True)

    def mean(values: Array) -> Array:
        """Divide each component's values by its count, or pool those of all components."""
        new_axes = (..., *[None] * (values.ndim - counts.ndim))
        together = values.sum(counts.ndim - 1, keepdims=True) / total[new_axes]
        if layout.pooled:
            return together
        is_pooled = jnp.asarray(pooled)[..., None][new_axes]
        return jnp.where(is_pooled, together, divide(values, counts[new_axes]))

    offsets = divide(sums, counts[..., None, None])
    if layout.pooled:
        between = einsum("...kgi,...kgj->...gij", sums, offsets)[..., None, :, :, :]
    else:
        between = sums[..., None] * offsets[..., None, :]
    scatter = statistics.squares - between
    covariances = masked(mean(scatter), None if mask is None else layout.blocks_of(mask))
    if statistics.gaps is not None:
        least = layout.split(mean(statistics.gaps)) ** 2 / (2 * jnp.pi)
        identity = jnp.eye(layout.shape[1], dtype=least.dtype)
        covariances += pivot_shortfalls(covariances, least)[..., None] * identity
    means = origin_of(mixture, layout) + layout.joined(offsets)
    return BlockMixture(counts / total, means, covariances)


@checked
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
    layout, weights = layout_of(pattern, y.shape[1]), unit_weights(weights, len(y), y.dtype)
    in_blocks = layout.in_blocks(Mixture(*parameters))
    found = expected_statistics(in_blocks, y, weights, floor, layout, gaps)
    sums = layout.joined(found.sums)[..., None, :]
    squares = layout.matrices_of(found.squares)
    if layout.pooled:  # they count as those of the first component
        squares = jnp.where(jnp.arange(sums.shape[-3])[:, None, None] == 0, squares, 0)
    products = jnp.block([[found.counts[..., None, None], sums], [sums.mT, squares]])
    return MixtureStatistics(products, found.sizes, found.log_likelihood, found.gaps)


@checked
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
    products, sizes, likelihood, gaps = statistics
    layout = layout_of(pattern, mixture.means.shape[-1])
    # Since z begins with 1, the corner holds each component's weight, and the first row its sum.
    sums, squares = layout.split(products[..., 0, 1:]), layout.blocks_of(products[..., 1:, 1:])
    if layout.pooled:
        squares = squares.sum(-4, keepdims=True)
    found = BlockStatistics(products[..., 0, 0], sums, squares, sizes, likelihood, gaps)
    return layout.whole(most_likely(layout.in_blocks(mixture), found, mask, pooled, layout))


@checked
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
