"""How unequally each cell's total is shared: the Lorenz curve and the Gini coefficient."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from sda_jax.core.cells.distribution import centered, mean
from sda_jax.core.cells.pytrees import Cells, levels, normalized
from sda_jax.core.numerics import checked, divide, floats


def _over_mean(values: Array, cells: Cells) -> Array:
    """`values` as shares of the cells' means, or NaN where those are not above 0."""
    means = mean(cells)
    return jnp.where(means > 0, divide(values, means), jnp.nan)


@checked
@jax.jit
def lorenz(cells: Cells, t: ArrayLike) -> Float[Array, "..."]:
    """The Lorenz curve: the share of each cell's total that its lowest values hold.

    Parameters
    ----------
    cells
        Histograms or intervals.
    t
        Shares of the records from 0 to 1, which broadcast against the cells' leading axes.

    Returns
    -------
    Array
        ∫₀ᵗ Ψ over the mean. It is NaN where the mean is not above 0, or `t` is outside [0, 1].
    """
    lower, upper, weight, t = floats(*normalized(cells).arrays, jnp.expand_dims(t, -1))
    start, _ = levels(weight)
    part = jnp.clip(divide(t - start, weight), 0, 1)
    held = (weight * part * (lower + part * (upper - lower) / 2)).sum(-1)
    return jnp.where(((t >= 0) & (t <= 1))[..., 0], _over_mean(held, cells), jnp.nan)


@checked
@jax.jit
def gini(cells: Cells) -> Float[Array, "..."]:
    """The Gini coefficient: half the mean gap between two of a cell's values, over their mean.

    Parameters
    ----------
    cells
        Histograms or intervals.

    Returns
    -------
    Array
        ∫ (2t − 1) Ψ(t) dt over the mean, or NaN where the mean is not above 0.

    Examples
    --------
    >>> from sda_jax import core
    >>> print(f"{core.gini(core.Intervals(0.0, 6.0)):.4f}")
    0.3333
    """
    lower, upper, weight = centered(cells).arrays
    start, end = levels(weight)
    within_bins = weight * (upper - lower) / 6
    between_bins = (start + end - 1) * (lower + upper) / 2
    return _over_mean((weight * (within_bins + between_bins)).sum(-1), cells)
