"""The compiled programs with which a partition is found.

A unit's `shares` are its cluster or, if the clusters are fuzzy, its memberships.
"""

from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from sda_jax import core
from sda_jax.core.clustering import (
    ClusterModel,
    ClusterSums,
    KMeansStrategy,
    fit_partition,
)
from sda_jax.core.numerics import divide, einsum, over_blocks, stack_of_one
from sda_jax.core.solvers import Runs, new_runs
from sda_jax.models.clustering.assignment import Nearest, nearest
from sda_jax.runtime import (
    UnitRows,
)


class Partition(NamedTuple):
    """Each unit's cluster or its fuzzy memberships, any adaptive weights, and the status.

    `nearest` assigns the units to the barycenters of those clusters, if the search can do so.
    Exact vectors also give the clusters' `centres`.
    """

    shares: np.ndarray
    relevance: np.ndarray | None
    criterion: float
    converged: bool
    n_iter: int
    centres: np.ndarray | None = None
    nearest: Nearest | None = None


def points_of(rows: UnitRows, n_groups: int) -> core.Points:
    """Give rows of vectors the form that `Lloyd` takes."""
    return core.Points(rows.values)


def _as_shares(memberships: Array, model: ClusterModel) -> Array:
    return jnp.argmax(memberships, 1) if model.fuzziness is None else memberships


def _masses(shares: Array, weights: Array, model: ClusterModel) -> Array:
    if model.fuzziness is None:
        return weights * (shares == jnp.arange(len(model.real))[:, None])
    return weights * shares.T**model.fuzziness


def search_at_once(
    strategy: KMeansStrategy,
    vectors: Array,
    weights: Array,
    origin: Array | None,
    axes: Array | None,
    seed: Array,
) -> tuple[Partition, ClusterSums]:
    """Give a partition of padded vectors, and its clusters' sums. Starts run on any `axes`.

    Vectors that are exact come with their `origin`.
    """
    points, model = core.Points(vectors), strategy.algorithm.model
    if axes is None and model.fuzziness is None:
        fit = fit_partition(strategy, points, weights, seed)
    else:
        projected = points if axes is None else core.Points(einsum("nd,da->na", vectors, axes))
        rough = fit_partition(replace(strategy, algorithm=strategy.rough), projected, weights, seed)
        fit = fit_partition(strategy, points, weights, None, rough.memberships)
        fit = fit._replace(n_iter=jnp.maximum(fit.n_iter, rough.n_iter))
    shares = _as_shares(fit.memberships, model)
    sums = model.sums(points, _masses(shares, weights, model))
    closest = None if origin is None else nearest(points, model, sums, origin)
    relevance, centres = relevance_and_centres(model, sums)
    status = fit.criterion, fit.converged, fit.n_iter
    return Partition(shares, relevance, *status, centres, closest), sums  # type: ignore[arg-type]


def relevance_and_centres(model: ClusterModel, sums: ClusterSums) -> tuple[Array | None, Array]:
    """Give any adaptive weights of clusters of vectors, and their centres."""
    return model.prototypes(core.Points(sums.vectors), sums).relevance, sums.centres


def sums_of_groups(rows: UnitRows, weights: Array, model: ClusterModel) -> ClusterSums:
    """Sum the clusters that the rows' groups form."""

    def block(some: UnitRows, weights: Array) -> ClusterSums:
        return model.sums(
            core.Points(some.values), _masses(jnp.asarray(some.groups), weights, model)
        )

    return over_blocks(block, rows, weights)


def start_at(sums: ClusterSums) -> Runs[ClusterSums]:
    """Give one run that starts at these clusters."""
    return new_runs(stack_of_one(sums))


def start_from(points: core.Points, weights: Array, model: ClusterModel, shares: Array) -> Runs:
    """Give one run that starts at the clusters which the `shares` form."""
    return start_at(model.sums(points, _masses(shares, weights, model)))


def settled(
    points: core.Points, weights: Array, model: ClusterModel, sums: ClusterSums, origin: Array
) -> tuple[Array, Array | None, Nearest]:
    """Give the `shares`, `relevance` and `nearest` of clusters that know their units' masses."""
    assert sums.masses is not None
    shares = divide(sums.masses, weights).T
    if model.fuzziness is not None:
        shares **= 1 / model.fuzziness
    relevance = model.prototypes(points, sums).relevance
    return _as_shares(shares, model), relevance, nearest(points, model, sums, origin)


def nearest_to_vectors(
    vectors: Array, model: ClusterModel, sums: ClusterSums, origin: Array
) -> Nearest:
    """Assign exact vectors to the nearest centres."""
    return nearest(core.Points(vectors), model, sums, origin)


def shares_of(vectors: Array, model: ClusterModel, sums: ClusterSums) -> Array:
    """Give each vector's cluster or its fuzzy memberships."""
    return _as_shares(model.assigned(core.Points(vectors), sums), model)
