"""The coordinates by which Gaussian models describe a histogram: a median and four log-gaps."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from sda_jax.core.cells import Histograms, quantile

# The gaps lie between the quantiles at these levels. The middle one is the median.
COORDINATE_LEVELS = 0.05, 0.25, 0.5, 0.75, 0.95
N_GAPS = len(COORDINATE_LEVELS) - 1
_LOWER_HALF = 0, 0.0001, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.175, 0.25, 0.375
# The levels at which a cell that is made from coordinates has its edges.
PROFILE_LEVELS = (*_LOWER_HALF, 0.5, *(round(1 - level, 4) for level in reversed(_LOWER_HALF)))


def _quantiles(cells: Histograms, levels: tuple[float, ...]) -> Float[Array, "n levels"]:
    return quantile(cells[:, None], jnp.array(levels, cells.lower.dtype))


def coordinate_quantiles(cells: Histograms) -> Float[Array, "n 5"]:
    """The quantiles from which the coordinates of `n` cells come."""
    return _quantiles(cells, COORDINATE_LEVELS)


def median_and_log_gaps(
    quantiles: Float[Array, "n 5"], least_gap: Array | float
) -> Float[Array, "n 5"]:
    """The coordinates of cells that have these quantiles. Smaller gaps rise to `least_gap`."""
    gaps = jnp.maximum(jnp.diff(quantiles), least_gap)
    return jnp.column_stack([quantiles[:, N_GAPS // 2], jnp.log(gaps)])


def _own_gaps() -> Array:
    """For each of the profile's levels, the gap that holds it, or else the nearest."""
    inner = COORDINATE_LEVELS[1:-1]
    return jnp.array([sum(level >= each for each in inner) for level in PROFILE_LEVELS])


def profiles(cells: Histograms, least_gap: Array | float) -> Float[Array, "n levels"]:
    """What the coordinates leave open: where each other quantile lies, relative to its gap.

    Inside a gap, it is the share of the gap below the quantile. A tail of the length t beside the
    gap g has the share t/(t + g), which is at most 1, so that no outlier sways an average. That is
    negative in the lower tail, and 1 is added in the upper.
    """
    found, gap = _quantiles(cells, PROFILE_LEVELS), _own_gaps()
    anchors = found[:, jnp.array([PROFILE_LEVELS.index(level) for level in COORDINATE_LEVELS])]
    start, end = anchors[:, gap], anchors[:, gap + 1]
    inside, width = jnp.clip(found, start, end), jnp.maximum(end - start, least_gap)
    levels = jnp.array(COORDINATE_LEVELS)
    evenly = jnp.clip((jnp.array(PROFILE_LEVELS) - levels[gap]) / jnp.diff(levels)[gap], 0, 1)
    share = jnp.where(end > start, (inside - start) / (end - start), evenly)
    return share + (found - inside) / (jnp.abs(found - inside) + width)


def edges_at(y: Float[Array, "n 5"], profile: Float[Array, " levels"]) -> Float[Array, "n levels"]:
    """The quantiles of the cells that have the coordinates `y`, and one profile."""
    gaps, gap = jnp.exp(y[:, 1:]), _own_gaps()
    starts = jnp.cumsum(gaps, axis=1) - gaps
    inside = jnp.clip(profile, 0, 1)
    tail = profile - inside
    offsets = inside + tail / jnp.maximum(1 - jnp.abs(tail), jnp.finfo(y.dtype).eps)
    return y[:, :1] + (starts[:, gap] - starts[:, N_GAPS // 2, None] + offsets * gaps[:, gap])
