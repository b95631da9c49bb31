"""Gaussian mixtures and their densities (Brito, Duarte Silva and Dias, 2015).

EM holds a mixture in a packed form, with only the blocks of the covariances that a `Pattern` frees.
A diagonal model then costs in proportion to its coordinates, and not to their square.
"""

from itertools import chain
from math import ceil, prod
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from sda_jax.core.likelihoods.gaussian import gaussian_logpdf
from sda_jax.core.numerics import Leaf, checked, floats

# A row for each component: its weight, its mean, and its share of the covariances' blocks.
PackedMixture = Float[Leaf, "... k width"]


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


class BlockMixture(NamedTuple):
    """A `Mixture` with only the blocks of its covariances, or of the one that is pooled."""

    weights: Float[Array, "... k"]
    means: Float[Array, "... k d"]
    covariances: Float[Array, "... #k blocks b b"]

    def packed(self) -> PackedMixture:
        """Join the parameters in one array, which takes less code to move than three."""
        *stack, k = self.weights.shape
        flat = self.covariances.reshape(*stack, -1)
        flat = jnp.pad(flat, [(0, 0)] * len(stack) + [(0, -flat.shape[-1] % k)])
        rows = [self.weights[..., None], self.means, flat.reshape(*stack, k, -1)]
        return jnp.concatenate(rows, axis=-1)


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


class Layout(NamedTuple):
    """The arrangement of a mixture's numbers under a `Pattern`, whose fields it has.

    All methods but `in_blocks` also take NumPy arrays, and then need no device.
    """

    blocks: tuple[tuple[int, ...], ...]
    pooled: bool

    @property
    def order(self) -> list[int]:
        """The coordinates, block by block."""
        return list(chain(*self.blocks))

    @property
    def shape(self) -> tuple[int, int]:
        """The number of blocks, and that of the coordinates in each."""
        return len(self.blocks), len(self.blocks[0])

    def n_covariances(self, k: int) -> int:
        """Count the covariances that a mixture of `k` components keeps."""
        return 1 if self.pooled else k

    def width(self, k: int) -> int:
        """Count the numbers in each row of a packed mixture of `k` components."""
        d = len(self.order)
        return 1 + d + ceil(self.n_covariances(k) * d * self.shape[1] / k)

    def split(self, vectors: Float[Leaf, "... d"]) -> Float[Leaf, "... blocks b"]:
        """Divide vectors of coordinates into the blocks."""
        return _reordered(vectors, self.order).reshape(*vectors.shape[:-1], *self.shape)

    def joined(self, parts: Float[Leaf, "... blocks b"]) -> Float[Leaf, "... d"]:
        """Undo `split`."""
        places = sorted(range(len(self.order)), key=self.order.__getitem__)
        return _reordered(parts.reshape(*parts.shape[:-2], -1), places)

    def blocks_of(self, matrices: Float[Leaf, "... d d"]) -> Float[Leaf, "... blocks b b"]:
        """Take the blocks out of matrices."""
        d, (n_blocks, b) = len(self.order), self.shape
        places = [i * d + j for block in self.blocks for i in block for j in block]
        flat = matrices.reshape(*matrices.shape[:-2], -1)
        return _reordered(flat, places).reshape(*matrices.shape[:-2], n_blocks, b, b)

    def matrices_of(self, blocks: Float[Leaf, "... blocks b b"]) -> Float[Leaf, "... d d"]:
        """Undo `blocks_of`, with zeros outside the blocks."""
        xp, d = blocks.__array_namespace__(), len(self.order)
        same_block = xp.eye(len(self.blocks), dtype=bool)[:, None, :, None]
        flat = blocks.reshape(-1, *self.shape, 1, self.shape[1])
        columns = self.joined(xp.where(same_block[None], flat, 0))
        rows = self.joined(xp.moveaxis(columns, -1, 1))
        return rows.mT.reshape(*blocks.shape[:-3], d, d)

    def parts(self, mixture: PackedMixture) -> BlockMixture:
        """Name the parameters of a packed mixture."""
        d, (*stack, k, _) = len(self.order), mixture.shape
        shape = self.n_covariances(k), *self.shape, self.shape[1]
        flat = mixture[..., 1 + d :].reshape(*stack, -1)
        covariances = flat[..., : prod(shape)].reshape(*stack, *shape)
        return BlockMixture(mixture[..., 0], mixture[..., 1 : 1 + d], covariances)

    def in_blocks(self, mixture: Mixture) -> BlockMixture:
        """Keep the blocks of a mixture whose covariances follow the pattern."""
        weights, means, covariances = floats(*mixture)
        kept = covariances[..., : self.n_covariances(weights.shape[-1]), :, :]
        return BlockMixture(weights, means, self.blocks_of(kept))

    def whole(self, mixture: BlockMixture) -> Mixture:
        """Undo `in_blocks`."""
        weights, means, blocks = mixture
        xp, shape = blocks.__array_namespace__(), (*means.shape, means.shape[-1])
        return Mixture(weights, means, xp.broadcast_to(self.matrices_of(blocks), shape))

    def unpacked(self, mixture: PackedMixture) -> Mixture:
        """Give a packed mixture its whole covariances."""
        return self.whole(self.parts(mixture))


def _reordered(values: Leaf, places: list[int]) -> Leaf:
    """Take the `places` on the last axis. If those are all in order, that needs no code."""
    if places == list(range(values.shape[-1])):
        return values
    return values[..., values.__array_namespace__().asarray(places)]


def layout_of(pattern: Pattern | None, d: int) -> Layout:
    """Give a pattern's layout, or that of separate, full covariances of `d` coordinates."""
    return Layout(*pattern) if pattern else Layout((tuple(range(d)),), pooled=False)


def log_weights_of(weights: Float[Array, "... k"]) -> Float[Array, "... k"]:
    """Give the logarithms of weights, with a finite gradient for any padding."""
    return jnp.where(weights == 0, -jnp.inf, jnp.log(jnp.where(weights == 0, 1, weights)))


def joint_logpdf(y: Float[Array, "... d"], mixture: Mixture) -> Float[Array, "... k"]:
    """The logarithm of each component's weight times its density."""
    weights, means, covariances = floats(*mixture)
    padding, identity = weights[..., None] == 0, jnp.eye(means.shape[-1], dtype=means.dtype)
    means, covariances = (
        jnp.where(padding, 0, means),
        jnp.where(padding[..., None], identity, covariances),
    )
    return log_weights_of(weights) + gaussian_logpdf(y[..., None, :], means, covariances)


@checked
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
