"""A partition's last assignment and its inertia, from the points on which it was found.

This spares a fit two more passes over its table, which may be in files.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from sda_jax import core
from sda_jax.core.clustering import ClusterModel, ClusterSums, memberships
from sda_jax.core.numerics import Leaf, block_size, einsum, over_blocks
from sda_jax.models.clustering.prototypes import Assignment
from sda_jax.runtime import UnitRows
from sda_jax.stats.geometry import Geometry

# A unit is tied if two squared distances differ by less than this share of the vectors' squares.
TIE = 1e-12


class Nearest(NamedTuple):
    """The units' assignment, and whether another prototype is as near to each as its own."""

    assignment: Assignment
    tied: Bool[Leaf, " n"]


def nearest(
    points: core.Points, model: ClusterModel, sums: ClusterSums, origin: Float[Array, " d"]
) -> Nearest:
    """Assign points that were moved from an `origin`, whose size tells how they were rounded."""
    prototypes, vectors = model.prototypes(points, sums), points.vectors
    squares = prototypes.squared_distances(vectors)
    labels = squares.argmin(0)
    scales = jnp.broadcast_to(prototypes.scales, prototypes.centres.shape)[labels]
    # Subtracting before squaring keeps the digits of a unit that is close to its prototype.
    costs = (scales * (vectors - prototypes.centres[labels]) ** 2).sum(1)
    costs += jnp.broadcast_to(prototypes.constant, squares.shape)[labels, jnp.arange(len(labels))]
    sizes = (scales * vectors**2).sum(1) + costs + jnp.sqrt(costs * (scales * origin**2).sum(1))
    if points.shapes is not None:
        sizes += points.shapes.norms.sum(0)
    tied = (squares <= squares.min(0) + TIE * sizes).sum(0) > 1
    if model.fuzziness is None:
        return Nearest(Assignment(labels, costs, None), tied)
    squares = jnp.where(labels == jnp.arange(len(squares))[:, None], costs, squares)
    shares = memberships(squares, model.fuzziness)
    costs = jnp.where(shares > 0, shares**model.fuzziness * squares, 0).sum(0)
    return Nearest(Assignment(labels, costs, shares.T), tied)


class Gaps(NamedTuple):
    """Each cluster's weight, and the sums of its units' gaps from a centre and of their squares."""

    sizes: Float[Leaf, " k"]
    sums: Float[Leaf, "k d"]
    squares: Float[Leaf, "k d"]


def _gaps(rows: UnitRows, weights: Array, centres: Float[Array, "k d"]) -> Gaps:
    def block(some: UnitRows, weights: Array) -> Gaps:
        masses = weights * (some.groups == jnp.arange(len(centres))[:, None])
        gaps = some.values - centres[some.groups]
        return Gaps(masses.sum(1), *(einsum("kn,nd->kd", masses, x) for x in (gaps, gaps**2)))

    return over_blocks(block, rows, weights, block_size(1024))


def between_and_within(
    geometry: Geometry, labels: np.ndarray, centres: Float[np.ndarray, "k d"]
) -> tuple[Float[np.ndarray, "k p"], Float[np.ndarray, "k p"]]:
    """Give each cluster's inertia in each variable, from `centres` near the clusters' means."""
    gaps = geometry.units.in_float64().grouped(labels, len(centres)).total(_gaps, centres)
    sizes = gaps.sizes[:, None]
    shifts = gaps.sums / np.where(sizes > 0, sizes, 1)
    by_variable = np.eye(len(geometry.bases))[geometry.variable]
    within = np.maximum(gaps.squares - gaps.sums * shifts, 0)
    return sizes * (centres + shifts) ** 2 @ by_variable, within @ by_variable
