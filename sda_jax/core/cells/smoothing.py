"""Smooth distribution functions: a monotone cubic through a cell's levels, blurred by a Gaussian.

The cells' bins must touch and have a width. Only the padding after them has none.
"""

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtr
from jax.scipy.stats.norm import pdf
from jaxtyping import Array, Float

from sda_jax.core.cells.pytrees import Histograms
from sda_jax.core.numerics import divide, fold

# A Gaussian is taken to end so many deviations from its centre.
_REACH = 9.0
# Where the blur is this many times a bin's width, the closed form loses digits and three nodes of
# Gauss's rule take its place.
_NARROW = 2.0
_NODES = ((0.5 - 0.15**0.5, 5 / 18), (0.5, 8 / 18), (0.5 + 0.15**0.5, 5 / 18))


def _end_slopes(cells: Histograms) -> tuple[Array, Array]:
    """The density at the start and at the end of each bin, over the bin's mean density.

    These are the slopes of Fritsch and Butland (1984), with a parabola's at the cell's two ends.
    """
    widths = cells.upper - cells.lower
    heights = divide(cells.weight, widths)

    def beside(values: Array, step: int) -> Array:
        padded = jnp.pad(values, [(0, 0)] * (values.ndim - 1) + [(1, 1)])
        return padded[..., 1 + step : 1 + step + values.shape[-1]]

    def slope_towards(step: int) -> Array:
        width, height = beside(widths, step), beside(heights, step)
        own, other = widths + 2 * width, 2 * widths + width
        inner = divide((own + other) * height, own * height + other * heights)
        width, height = beside(widths, -step), beside(heights, -step)
        outer = 1 + divide(widths * (1 - divide(height, heights)), widths + width)
        outer = jnp.where(width > 0, jnp.maximum(outer, 0), 1)
        return jnp.where(beside(widths, step) > 0, inner, outer)

    return slope_towards(-1), slope_towards(1)


def _blurred_cubic(v: Array, blur: Array, a: Array, b: Array, c: Array) -> Array:
    """The mean of av + bv² + cv³, which is 0 below 0 and 1 above 1, if v has Gaussian noise."""
    nodes = sum(
        weight * (a + u * (2 * b + 3 * c * u)) * ndtr((v - u) / blur) for u, weight in _NODES
    )
    v = jnp.clip(v, -_REACH * blur, 1 + _REACH * blur)
    low, high = -v / blur, (1 - v) / blur
    # The moments of the Gaussian between 0 and 1.
    above, at_end = ndtr(-high), blur * pdf(high)
    m0 = ndtr(-low) - above
    m1 = v * m0 + blur * pdf(low) - at_end
    m2 = v * m1 + blur**2 * m0 - at_end
    m3 = v * m2 + 2 * blur**2 * m1 - at_end
    return jnp.where(blur > _NARROW, nodes, above + a * m1 + b * m2 + c * m3)


def smooth_cdf(
    cells: Histograms, x: Float[Array, " points"], bandwidths: Float[Array, "..."] | None
) -> Float[Array, "... points"]:
    """Each cell's smooth share at or below each `x`. A bandwidth of 0, or None, does not blur."""
    first, last = _end_slopes(cells)
    widths = cells.upper - cells.lower

    def of_bin(fields: tuple[Array, ...]) -> Array:
        lower, width, weight, first, last = fields
        a, b, c = first, 3 - 2 * first - last, first + last - 2
        v = divide(x - lower, width)
        # The cell's last bin is closed, so that it has a density at its end.
        inside = (v >= 0) & ((v < 1) | ((v == 1) & (x >= cells.upper.max(-1)[..., None])))
        share = jnp.where(inside, v * (a + v * (b + v * c)), v > 0)
        if bandwidths is not None:
            blur = divide(bandwidths[..., None], width)
            blurred = _blurred_cubic(v, jnp.where(blur > 0, blur, 1), a, b, c)
            share = jnp.where(blur > 0, blurred, share)
        return weight * share

    fields = jnp.broadcast_arrays(cells.lower, widths, cells.weight, first, last)
    bins = tuple(jnp.moveaxis(field, -1, 0)[..., None] for field in fields)
    return fold(of_bin, bins, jnp.zeros((*widths.shape[:-1], len(x)), widths.dtype))


def smooth_density(
    cells: Histograms, x: Float[Array, " points"], bandwidths: Float[Array, "..."] | None
) -> Float[Array, "... points"]:
    """The derivative of `smooth_cdf`."""
    _, slopes = jax.jvp(lambda x: smooth_cdf(cells, x, bandwidths), (x,), (jnp.ones_like(x),))
    return jnp.maximum(slopes, 0)
