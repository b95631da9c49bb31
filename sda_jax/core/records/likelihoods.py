"""The likelihood of records that are known by a summary (Beranger, Lin and Sisson, 2023).

Every summary says how many records lie between some edges, and how many lie at them. Factors that
do not depend on the distribution are left out.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from sda_jax.core.numerics import checked, floats
from sda_jax.core.records.families import Family, FamilyName, family_of
from sda_jax.core.records.placing import Placed, of_order_statistics


def class_log_probabilities(
    family: Family, location: Array, log_scale: Array, edges: Array, wanted: Array
) -> Float[Array, "... k"]:
    """The log-probability between edges on the family's axis, or 0 where it is not `wanted`."""
    is_open = jnp.isinf(edges)
    deviations = jnp.where(is_open, 0, edges) - location
    logs, is_upper = family.log_tail(jnp.where(is_open, 0, deviations), log_scale)
    logs = lax.optimization_barrier(logs)  # XLA would compute each tail anew for each use
    logs, is_upper = jnp.where(is_open, -jnp.inf, logs), jnp.where(is_open, edges > 0, is_upper)
    is_empty = edges[..., :-1] == edges[..., 1:]
    start, end = (
        jnp.where(wanted & ~is_empty, x, -jnp.inf) for x in (logs[..., :-1], logs[..., 1:])
    )
    # A class is one tail less another, or everything less both. No difference is then of two
    # numbers near 1, and the larger term can be taken out before it underflows.
    is_above = is_upper[..., :-1] & wanted & ~is_empty
    is_below = ~is_upper[..., 1:] & wanted & ~is_empty
    larger = jnp.where(is_above, start, jnp.where(is_below, end, 0))
    less = jnp.exp(jnp.where(is_above, -jnp.inf, start - larger))
    less += jnp.exp(jnp.where(is_below, -jnp.inf, end - larger))
    return jnp.where(wanted & is_empty, -jnp.inf, larger + jnp.log1p(-less))


def axis_log_likelihood(
    family: Family, location: Array, log_scale: Array, records: Placed
) -> Float[Array, "..."]:
    """The log-likelihood of records that are placed on the family's axis."""
    edges, between, at = records
    location, log_scale = location[..., None], log_scale[..., None]

    def in_classes(counts: Array) -> Array:
        logs = class_log_probabilities(family, location, log_scale, edges, counts != 0)
        return (counts * logs).sum(-1)

    if at is None:
        assert between is not None
        return in_classes(between)
    is_seen = (at != 0) & ~jnp.isinf(edges)
    densities = family.log_density(jnp.where(is_seen, edges - location, 0), log_scale)
    total = jnp.where(is_seen, at * densities, jnp.where(at == 0, 0, -jnp.inf)).sum(-1)
    if between is None:
        return total
    # Between two values that all but coincide, the tails cancel. The density is then constant.
    widths, slack = jnp.diff(jnp.where(is_seen, edges, 0)), jnp.finfo(edges.dtype).eps ** (1 / 3)
    is_narrow = is_seen[..., :-1] & is_seen[..., 1:] & (widths > 0)
    is_narrow &= (widths < slack * jnp.exp(log_scale)) & (jnp.abs(jnp.diff(densities)) < slack)
    logs = (densities[..., :-1] + densities[..., 1:]) / 2 + jnp.log(jnp.where(is_narrow, widths, 1))
    total += jnp.where(is_narrow, between * logs, 0).sum(-1)
    return total + in_classes(jnp.where(is_narrow, 0, between))


def change_of_axis(family: Family, records: Placed) -> Array | float:
    """What the log-likelihood of the records adds to that of their places on the axis."""
    if records.at is None or not family.positive:
        return 0.0
    return -(records.at * jnp.where(jnp.isinf(records.edges), 0, records.edges)).sum(-1)


@partial(jax.jit, static_argnames="name")
def _log_likelihood(name: str, first: Array, second: Array, records: Placed) -> Array:
    family = family_of(name)
    records = records._replace(edges=family.on_axis(records.edges))
    location, log_scale = family.from_parameters(first, second)
    found = axis_log_likelihood(family, location, log_scale, records)
    return found + change_of_axis(family, records)


@checked
def class_log_likelihood(
    family: FamilyName,
    parameters: tuple[ArrayLike, ArrayLike],
    edges: Float[Array, "... k+1"],
    counts: Float[Array, "... k"],
) -> Float[Array, "..."]:
    """The log-likelihood Σ nⱼ ln(F(bⱼ) − F(aⱼ)) of counts in fixed classes.

    Parameters
    ----------
    family
        `"normal"`, `"lognormal"`, `"gamma"` or `"weibull"`.
    parameters
        `(mu, sigma)` for the first two, and `(shape, scale)` for the others. They broadcast with
        the leading axes of the other arguments.
    edges
        The increasing edges of the classes. An open end is infinite.
    counts
        The number of records in each class. A class without any adds nothing, and can be padding.

    Returns
    -------
    Array
        The log-likelihood of each summary.

    Examples
    --------
    >>> edges, counts = jnp.array([-jnp.inf, 0, jnp.inf]), jnp.array([3.0, 1.0])
    >>> print(f"{class_log_likelihood('normal', (0.0, 1.0), edges, counts):.4f}")
    -2.7726
    """
    first, second, edges, counts = floats(*parameters, edges, counts)
    return _log_likelihood(family, first, second, Placed(edges, counts, None))


@checked
def quantile_log_likelihood(
    family: FamilyName,
    parameters: tuple[ArrayLike, ArrayLike],
    values: Float[Array, "... m"],
    ranks: Float[Array, "... m"],
    count: ArrayLike,
) -> Float[Array, "..."]:
    """The log-likelihood of some order statistics: their densities, and the counts between them.

    Parameters
    ----------
    family, parameters
        The records' distribution, as in `class_log_likelihood`.
    values
        The order statistics, in increasing order. Records between two that are tied have their
        value. An infinite one adds nothing, and can be padding.
    ranks
        Their ranks, from 1 to `count`. NumPy's default quantile at the level t has the rank
        1 + t·(count − 1), which need not be whole.
    count
        The number of records.

    Returns
    -------
    Array
        The log-likelihood of each summary.
    """
    first, second, values, ranks, count = floats(*parameters, values, ranks, count)
    return _log_likelihood(family, first, second, of_order_statistics(values, ranks, count))


@checked
def range_log_likelihood(
    family: FamilyName,
    parameters: tuple[ArrayLike, ArrayLike],
    minimum: ArrayLike,
    maximum: ArrayLike,
    count: ArrayLike,
) -> Float[Array, "..."]:
    """The logarithm of f(a)·f(b)·(F(b) − F(a))ⁿ⁻², for the minimum a and maximum b of n records.

    Parameters
    ----------
    family, parameters
        The records' distribution, as in `class_log_likelihood`.
    minimum, maximum, count
        The extremes and the number of the records. They broadcast together.

    Returns
    -------
    Array
        The log-likelihood of each summary.
    """
    minimum, maximum, count = jnp.broadcast_arrays(*floats(minimum, maximum, count))
    values, ranks = jnp.stack([minimum, maximum], -1), jnp.stack([jnp.ones_like(count), count], -1)
    return quantile_log_likelihood(family, parameters, values, ranks, count)
