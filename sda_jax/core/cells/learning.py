"""Parts for models that predict cells: an output layer, a score, and random draws."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from sda_jax.core.cells.distribution import mean, quantile
from sda_jax.core.cells.integrals import product
from sda_jax.core.cells.pytrees import Cells, Histograms, levels, normalized, shift
from sda_jax.core.numerics import checked, divide, floats


@checked
@jax.jit
def from_unconstrained(
    outputs: Float[Array, "... k+1"], weight: Float[Array, "... k"] | None = None
) -> Histograms:
    """Turn any `k + 1` numbers, such as a network's outputs, into a valid cell of `k` bins.

    Parameters
    ----------
    outputs
        On the last axis, the cell's mean, and then a number whose softplus is each bin's width.
    weight
        The bins' relative weights, which are equal by default. To learn them too, pass the softmax
        of `k` more outputs.

    Returns
    -------
    Histograms
        Cells without gaps, whose gradients are finite everywhere.

    Examples
    --------
    >>> from sda_jax import core
    >>> cell = core.from_unconstrained(jnp.array([10.0, 20.0, 40.0]))
    >>> print(cell.lower, cell.upper, core.mean(cell))
    [-15.   5.] [ 5. 45.] 10.0
    """
    (outputs,) = floats(outputs)
    k = outputs.shape[-1] - 1
    if k < 1:
        raise ValueError(f"outputs has the shape {outputs.shape}, but one bin needs (..., 2).")
    edges = jnp.cumsum(jax.nn.softplus(outputs).at[..., 0].set(0), axis=-1)
    # Sums that are taken in parallel can fall by rounding.
    reached = lax.cummax(lax.stop_gradient(edges), axis=edges.ndim - 1)
    edges += reached - lax.stop_gradient(edges)
    weight = jnp.full(k, 1 / k, edges.dtype) if weight is None else weight
    cells = Histograms(edges[..., :-1], edges[..., 1:], weight)
    return shift(cells, outputs[..., 0] - mean(cells))


@checked
@jax.jit
def crps(cells: Cells, y: ArrayLike) -> Float[Array, "..."]:
    """The continuous ranked probability score ∫ (F(x) − [x ≥ y])² dx, in closed form.

    It is twice the mean pinball loss over all levels (Gneiting and Ranjan, 2011), and |x − y| for a
    single point x.

    Parameters
    ----------
    cells
        Forecasts, as histograms or intervals with the CDFs F.
    y
        The observed values, which broadcast against the cells.

    Returns
    -------
    Array
        The score of each forecast. Lower is better.

    Examples
    --------
    >>> from sda_jax import core
    >>> print(f"{core.crps(core.Intervals(0.0, 6.0), 3.0):.2f}")
    0.50
    """
    lower, upper, weight, y = floats(*normalized(cells).arrays, jnp.expand_dims(y, -1))
    (start, end), width = levels(weight), upper - lower
    # Each bin is measured from 0 to 1, of which a `part` lies below y.
    part = jnp.where(
        y >= upper, 1, divide(jnp.where((lower < y) & (y < upper), y - lower, 0), width)
    )
    below = product(start, weight, y - lower, -width, part)
    above = product(1 - end, weight, upper - y, -width, 1 - part)
    return 2 * (weight * (below + above)).sum(-1)


@checked
@partial(jax.jit, static_argnames="shape")
def sample(key: Array, cells: Cells, shape: tuple[int, ...] = ()) -> Float[Array, "..."]:
    """Draw independent values from each cell, as its quantiles at random levels.

    The draws are differentiable in the bounds and the weights. They do not feel the mass that a
    change of weights moves across a gap between bins.

    Parameters
    ----------
    key
        A JAX random key.
    cells
        Histograms or intervals.
    shape
        The shape of the draws from each cell.

    Returns
    -------
    Array
        The draws, of shape `shape + cells.shape`.
    """
    dtype = jnp.result_type(float, *cells.arrays)
    return quantile(cells, jax.random.uniform(key, (*shape, *cells.shape), dtype))
