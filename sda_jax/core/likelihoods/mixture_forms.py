"""The components of a mixture as quadratic forms.

A component's log-density is a quadratic form in z = (1, y − origin), and so is linear in the
products of pairs of z's entries. One matrix product therefore evaluates all components, and all
mixtures of a stack, at many units.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float

from sda_jax.core.likelihoods.gaussian import is_singular, whiten
from sda_jax.core.likelihoods.mixture import BlockMixture, Layout, log_weights_of
from sda_jax.core.numerics import cholesky_factors, einsum, times
from sda_jax.core.solvers import Strays, worst_fitted


def pairs_of(layout: Layout) -> list[tuple[int, int]]:
    """List the positions in z of the products in which the components' log-densities can differ.

    They are 1, the coordinates block by block, and the upper triangle of each block.
    """
    linear = [(0, 0)] + [(0, j + 1) for j in layout.order]
    if layout.pooled:
        return linear
    within = (pair for block in layout.blocks for pair in combinations_with_replacement(block, 2))
    return linear + [(i + 1, j + 1) for i, j in within]


def products_of(z: Float[Array, "entries n"], pairs: list[tuple[int, int]]) -> Float[Array, "f n"]:
    """Multiply pairs of the rows of `z`."""
    left, right = (jnp.array(side) for side in zip(*pairs, strict=True))
    z = lax.optimization_barrier(z)  # XLA would compute a row anew for each of its products
    return z[left] * z[right]


def origin_of(mixture: BlockMixture, layout: Layout) -> Float[Array, " d"]:
    """The point from which units are measured, one for a whole stack of mixtures.

    In each coordinate it is the mean of the narrowest component, which has the fewest digits to
    lose.
    """
    weights, means, covariances = lax.stop_gradient(mixture)
    variances = layout.joined(jnp.diagonal(covariances, axis1=-2, axis2=-1))
    usable = (weights[..., None] > 0) & (variances > 0)
    d = means.shape[-1]
    variances = jnp.where(usable, variances, jnp.inf).reshape(-1, d)
    return means.reshape(-1, d)[variances.argmin(0), jnp.arange(d)]


class QuadraticForms(NamedTuple):
    """The logarithm of each component's weight times its density, as a function of z.

    Attributes
    ----------
    origin
        The point from which units are measured.
    coefficients
        Those of the products that `pairs_of` lists, with the components before any stack.
    precision
        The blocks of the first component's inverse covariance. If the layout is pooled, the
        coefficients leave out its term, which all components share.
    singular
        Whether each mixture has a singular component.
    """

    origin: Float[Array, " d"]
    coefficients: Float[Array, "k ... products"]
    precision: Float[Array, "... blocks b b"]
    singular: Bool[Array, "..."]

    def at(self, products: Float[Array, "products n"]) -> Float[Array, "k mixtures n"]:
        """Evaluate the forms at the units' products. Rows after those of `pairs_of` add nothing."""
        rows = self.coefficients.reshape(-1, self.coefficients.shape[-1])
        rows = jnp.pad(rows, ((0, 0), (0, len(products) - rows.shape[1])))
        logs = einsum("cf,fn->cn", rows, products)
        return logs.reshape(len(self.coefficients), -1, products.shape[1])


def quadratic_forms(mixture: BlockMixture, floor: ArrayLike, layout: Layout) -> QuadraticForms:
    """Write the components of a mixture, or of a stack of them, as quadratic forms.

    A component counts as singular also if a coordinate's standard deviation, given the others, is
    below `floor`.
    """
    (weights, means, covariances), log_weights = mixture, log_weights_of(mixture.weights)
    real, origin, info = weights > 0, origin_of(mixture, layout), jnp.finfo(means.dtype)
    offsets = jnp.where(real[..., None], means - origin, 0)
    if not layout.pooled:
        identity = jnp.eye(layout.shape[1], dtype=means.dtype)
        covariances = jnp.where(real[..., None, None, None], covariances, identity)
    inverse = cholesky_factors(covariances).inverse
    precisions = einsum("...ij,...il->...jl", inverse, inverse)
    residual, peak = whiten(layout.split(offsets), jnp.zeros((), means.dtype), inverse)
    # Padding needs a finite logarithm, since the products would turn −inf into NaN.
    constant = jnp.maximum(log_weights, info.min / 4) + (peak - (residual**2).sum(-1) / 2).sum(-1)
    terms = [constant, times(inverse.mT, residual)]
    if not layout.pooled:
        triangle = list(combinations_with_replacement(range(layout.shape[1]), 2))
        rows, columns = (jnp.array(side) for side in zip(*triangle, strict=True))
        terms.append(precisions[..., rows, columns] * jnp.where(rows == columns, -0.5, -1))
    coefficients = jnp.concatenate([term.reshape(*real.shape, -1) for term in terms], axis=-1)
    noise = layout.split(64 * info.eps * offsets**2 + floor**2)
    sizes = layout.split(jnp.where(real[..., None], jnp.abs(means), 0))
    if layout.pooled:  # the one covariance must serve the farthest component
        noise, sizes = noise.max(-3, keepdims=True), sizes.max(-3, keepdims=True)
    singular = is_singular(covariances, inverse, sizes, noise).any(-1)
    return QuadraticForms(
        origin,
        jnp.moveaxis(coefficients, -2, 0),
        precisions[..., 0, :, :, :],
        (real & singular).any(-1),
    )


def differing_logs(
    forms: QuadraticForms, y: Float[Array, "n d"], layout: Layout
) -> Float[Array, "k n"]:
    """Evaluate one mixture's forms, without any term that its components share."""
    z = jnp.concatenate([jnp.ones((1, len(y)), y.dtype), (y - forms.origin).T])
    return forms.at(products_of(z, pairs_of(layout)))[:, 0]


def least_likely(
    mixture: BlockMixture, y: Float[Array, "n d"], weights: Float[Array, " n"], layout: Layout
) -> Strays:
    """Find the units that one mixture explains worst.

    A unit's misfit is minus the highest of its `joint_logpdf` over the components.
    """
    forms = quadratic_forms(mixture, 0.0, layout)

    def misfit(y: Array) -> Array:
        highest = differing_logs(forms, y, layout).max(0)
        if layout.pooled:
            offsets = layout.split(y - forms.origin)
            highest -= (times(forms.precision, offsets) * offsets).sum((1, 2)) / 2
        return -highest

    return worst_fitted(misfit, y, weights)
