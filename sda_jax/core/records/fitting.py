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
    axis_log_likelihood,
    change_of_axis,
    class_log_probabilities,
)
from sda_jax.core.records.placing import Placed, between_ends
from sda_jax.core.solvers import Expansion, NewtonState, newton_start, newton_step

MOST_STEPS = 200
# The precision of a log-likelihood whose curvature is near 1, and a gain not worth a step.
_PRECISION, _TOLERANCE = 1e-12, 1e-8


class RecordsFit(NamedTuple):
    """The `point` of a location and a log scale, and its covariance by the observed information.

    There is no fit if some records lie `outside` the family's values, or if they are `too_few`
    classes or values for the likelihood to have a maximum.
    """

    point: Float[Leaf, "... 2"]
    covariance: Float[Leaf, "... 2 2"]
    log_likelihood: Float[Leaf, "..."]
    outside: Bool[Leaf, "..."]
    too_few: Bool[Leaf, "..."]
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


class _Pieces(NamedTuple):
    """Classes and single values alike, as bounds and numbers of records."""

    lower: Array
    upper: Array
    counts: Array

    @classmethod
    def of(cls, records: Placed) -> _Pieces:
        edges, between, at = records
        parts = [] if between is None else [(edges[:-1], edges[1:], between)]
        if at is not None:
            parts.append((edges, edges, at))
        lower, upper, counts = map(jnp.concatenate, zip(*parts, strict=True))
        return cls(lower, upper, jnp.maximum(counts, 0))

    def are_enough(self) -> Array:
        """Whether the likelihood has a maximum, at a scale that is neither 0 nor infinite.

        It tends to 0 if one value is in or beside all pieces, and to infinity if all are open.
        """
        lower, upper, used = self.lower, self.upper, self.counts > 0
        are_apart = jnp.where(used, upper, jnp.inf).min() < jnp.where(used, lower, -jnp.inf).max()
        return are_apart & (used & jnp.isfinite(upper - lower)).any()

    def moments(self) -> tuple[Array, Array]:
        """The mean and deviation, if records fill a class evenly or are at an open one's edge."""
        lower, upper, counts = self
        low = jnp.where(counts > 0, jnp.where(jnp.isinf(lower), upper, lower), 0)
        high = jnp.where(counts > 0, jnp.where(jnp.isinf(upper), lower, upper), 0)
        shares, middles = counts / counts.sum(), (low + high) / 2
        mean = (shares * middles).sum()
        return mean, jnp.sqrt((shares * ((middles - mean) ** 2 + (high - low) ** 2 / 12)).sum())


def _rough_information(records: Placed) -> Array:
    """About how many known records would tell as much. A class that holds all tells nothing."""
    _, between, at = records
    known = jnp.zeros(()) if at is None else at.sum()
    if between is None:
        return known
    count = known + between.sum()
    return count - (jnp.maximum(between, 0) ** 2).sum() / count


def fit_records(family: Family, records: Placed) -> RecordsFit:
    """Maximise the likelihood of one unit's records, by damped Newton steps."""
    records = records._replace(edges=family.on_axis(records.edges))
    pieces = _Pieces.of(records)
    outside = ((pieces.counts > 0) & (pieces.upper == -jnp.inf)).any()
    too_few = ~pieces.are_enough()
    mean, deviation = pieces.moments()
    shift, log_scale = family.from_moments(jnp.zeros_like(mean), deviation)
    centred, size = records._replace(edges=records.edges - mean), _rough_information(records)
    # The steps are from this start, in units that make the curvature about 1.
    start, units = jnp.stack([shift, log_scale]), jnp.stack([jnp.exp(log_scale), 1])

    def objective(move: Array) -> Array:
        location, log_scale = start + units * move
        return axis_log_likelihood(family, location, log_scale, centred) / size

    def is_open(progress: tuple[NewtonState, Array]) -> Array:
        state, n_steps = progress
        return ~outside & ~too_few & ~state.converged & (n_steps < MOST_STEPS)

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
        outside=outside,
        too_few=too_few,
        converged=state.converged,
    )


def class_bias(family: Family, point: Float[Array, " 2"], edges: Array) -> Float[Array, " 2"]:
    """The bias of the fit to counts between these `edges`, times the number of records.

    It is Cox and Snell's (1968) first-order term, −½ I⁻¹ Σ (∇p/p)·tr(I⁻¹∇²p), over the classes'
    probabilities p, with the expected information I of one record.
    """
    edges = between_ends(family.on_axis(edges), -jnp.inf, jnp.inf)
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
