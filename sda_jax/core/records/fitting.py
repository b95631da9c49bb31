"""The most likely distribution of one unit's records, and the bias of that fit to classes."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from sda_jax.core.numerics import Leaf, einsum
from sda_jax.core.records.families import Family
from sda_jax.core.records.likelihoods import (
    Placed,
    axis_log_likelihood,
    change_of_axis,
    class_log_probabilities,
)
from sda_jax.core.solvers import Expansion, NewtonState, newton_start, newton_step

MOST_STEPS = 200
# The precision of a log-likelihood whose curvature is near 1, and a gain not worth a step.
_PRECISION, _TOLERANCE = 1e-12, 1e-10


class RecordsFit(NamedTuple):
    """The `point` of a location and a log scale, and its covariance by the observed information."""

    point: Float[Leaf, "... 2"]
    covariance: Float[Leaf, "... 2 2"]
    log_likelihood: Float[Leaf, "..."]
    converged: Bool[Leaf, "..."]


def _expansion(function: Callable[[Array], Array], point: Array) -> Expansion:
    """A function's value and two derivatives, whose axes come after those of the value."""

    def twice(point: Array) -> tuple[Array, Array]:
        return (function(point),) * 2

    def slopes(point: Array) -> tuple[Array, tuple[Array, Array]]:
        gradient, value = jax.jacfwd(twice, has_aux=True)(point)
        return gradient, (value, gradient)

    hessian, (value, gradient) = jax.jacfwd(slopes, has_aux=True)(point)
    return Expansion(value, gradient, hessian)


def _inverse(matrix: Float[Array, "2 2"]) -> Float[Array, "2 2"]:
    (a, b), (c, d) = matrix
    return jnp.array([[d, -b], [-c, a]]) / (a * d - b * c)


def _rough_moments(records: Placed) -> tuple[Array, Array]:
    """The mean and deviation of records spread evenly in each class, or at an open one's edge."""
    edges, between, at = records
    lower, upper, counts = [], [], []
    if between is not None:
        start, end = edges[:-1], edges[1:]
        lower.append(jnp.where(jnp.isinf(start), end, start))
        upper.append(jnp.where(jnp.isinf(end), start, end))
        counts.append(between)
    if at is not None:
        lower, upper, counts = [*lower, edges], [*upper, edges], [*counts, at]
    weights = jnp.maximum(jnp.concatenate(counts), 0)
    low, high = (jnp.where(weights > 0, jnp.concatenate(x), 0) for x in (lower, upper))
    shares, middles = weights / weights.sum(), (low + high) / 2
    mean = (shares * middles).sum()
    return mean, jnp.sqrt((shares * ((middles - mean) ** 2 + (high - low) ** 2 / 12)).sum())


def _rough_information(records: Placed) -> Array:
    """About how many known records would tell as much. A class that holds all tells nothing."""
    _, between, at = records
    known = jnp.zeros(()) if at is None else at.sum()
    if between is None:
        return known
    return known + (between * (1 - between / (known + between.sum()))).sum()


def fit_records(family: Family, records: Placed, possible: Bool[Array, ""]) -> RecordsFit:
    """Maximise the likelihood of one unit's records, which are placed on the family's axis.

    It takes no step unless a maximum is `possible`, so that such a unit delays no other in a stack.
    """
    mean, deviation = _rough_moments(records)
    shift, log_scale = family.from_moments(jnp.zeros_like(mean), deviation)
    centred, size = records._replace(edges=records.edges - mean), _rough_information(records)
    # The steps are from this start, in units that make the curvature about 1.
    start, units = jnp.stack([shift, log_scale]), jnp.stack([jnp.exp(log_scale), 1])

    def objective(move: Array) -> Array:
        location, log_scale = start + units * move
        return axis_log_likelihood(family, location, log_scale, centred) / size

    def is_open(progress: tuple[NewtonState, Array]) -> Array:
        state, n_steps = progress
        return possible & ~state.converged & (n_steps < MOST_STEPS)

    def step(progress: tuple[NewtonState, Array]) -> tuple[NewtonState, Array]:
        state, n_steps = progress
        found = _expansion(objective, state.trial)
        return newton_step(state, found, _TOLERANCE, _PRECISION), n_steps + 1

    state, _ = lax.while_loop(is_open, step, (newton_start(jnp.zeros(2), 1e-3), jnp.array(0)))
    value, _, hessian = state.expansion
    return RecordsFit(
        point=(start + units * state.result).at[0].add(mean),
        covariance=_inverse(-size * hessian) * jnp.outer(units, units),
        log_likelihood=size * (value + state.promise) + change_of_axis(family, records),
        converged=state.converged,
    )


def class_bias(family: Family, point: Float[Array, " 2"], edges: Array) -> Float[Array, " 2"]:
    """The bias of the fit to counts between these `edges`, times the number of records.

    It is Cox and Snell's (1968) first-order term, −½ I⁻¹ Σ (∇p/p)·tr(I⁻¹∇²p), over the classes'
    probabilities p, with the expected information I of one record. The edges must span the axis.
    """
    is_class = edges[:-1] < edges[1:]

    def log_probabilities(point: Array) -> Array:
        return class_log_probabilities(family, point[0], point[1], edges, is_class)

    logs, slopes, curvatures = _expansion(log_probabilities, point)
    is_likely = is_class & (logs > -100)
    shares = jnp.where(is_likely, jnp.exp(logs), 0)
    slopes = jnp.where(is_likely[:, None], slopes, 0)
    squares = slopes[:, :, None] * slopes[:, None, :]
    covariance = _inverse(einsum("k,kij->ij", shares, squares))
    traces = jnp.where(is_likely, ((curvatures + squares) * covariance).sum((1, 2)), 0)
    return -einsum("ij,j->i", covariance, einsum("k,kj->j", shares * traces, slopes)) / 2
