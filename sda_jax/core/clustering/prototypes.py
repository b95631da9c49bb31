"""The prototypes of clusters, the distances to them, and the memberships that those give.

See Irpino and Verde (2008), and Irpino, Verde and De Carvalho (2014).
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from sda_jax.core.geometry import Points
from sda_jax.core.numerics import Leaf, divide, einsum

# A part's spread within clusters counts as at least this share of its total, so that its adaptive
# weight stays finite.
LEAST_SPREAD = 1e-8


class Adaptive(NamedTuple):
    """The parts of a distance whose weights adapt to the clusters.

    Parameters
    ----------
    members
        A row for each coordinate and then for each shape, with a 1 at its part.
    family
        The weights of the parts of one family multiply to 1.
    total
        Each part's total inertia. A part that has none keeps the weight 1.
    per_cluster
        Whether each cluster has weights of its own.
    """

    members: Float[Leaf, "columns parts"]
    family: Int[Leaf, " parts"]
    total: Float[Leaf, " parts"]
    per_cluster: Bool[Leaf, ""]

    def weights(self, within: Float[Array, "k columns"]) -> Float[Array, "k parts"]:
        """Find the weights that minimise the criterion.

        Parameters
        ----------
        within
            Each cluster's sum of squares in each coordinate and shape.

        Returns
        -------
        Array
            Each cluster's weight for each part.
        """
        within = einsum("kc,cp->kp", within, self.members)
        within, used = jnp.where(self.per_cluster, within, within.sum(0)), self.total > 0
        logs = jnp.log(jnp.where(used, jnp.maximum(within, LEAST_SPREAD * self.total), 1))
        related = (self.family[:, None] == self.family) & used[:, None] & used
        return jnp.exp(einsum("kp,pq->kq", logs, related / jnp.maximum(related.sum(0), 1)) - logs)


class ClusterSums(NamedTuple):
    """Each cluster's weighted sums of 1, of its units' vectors, and of their squares.

    Only adaptive distances need the `squares`, and only shapes the `masses` of all units.
    """

    sizes: Float[Leaf, "... k"]
    vectors: Float[Leaf, "... k d"]
    squares: Float[Leaf, "... k d"] | None
    masses: Float[Leaf, "... k n"] | None

    @property
    def centres(self) -> Float[Array, "... k d"]:
        """The mean of each cluster's vectors, or 0 if it is empty."""
        return divide(self.vectors, self.sizes[..., None])


class Prototypes(NamedTuple):
    """The clusters' `centres`, and the `scales` of their squared gaps under any `relevance`.

    `constant` holds the distances between any shapes, and is infinite for an empty cluster. If
    `direct`, distances subtract before they square.
    """

    centres: Float[Array, "k d"]
    scales: Float[Array, "#k d"]
    constant: Float[Array, "k n"]
    relevance: Float[Array, "k parts"] | None
    direct: bool

    def squared_distances(
        self, vectors: Float[Array, "n d"], norms: Float[Array, " n"] | None = None
    ) -> Float[Array, "k n"]:
        """Give the squared distances to units, whose squared `norms` may be known."""
        if self.direct:
            gaps = vectors - self.centres[:, None]
            return (self.scales[:, None] * gaps**2).sum(-1) + self.constant
        if self.relevance is not None:
            norms = einsum("kd,nd->kn", self.scales, vectors**2)
        elif norms is None:
            norms = (vectors**2).sum(1)
        products = einsum("kd,nd->kn", self.scales * self.centres, vectors)
        own_norms = (self.scales * self.centres**2).sum(1)[:, None]
        return jnp.maximum(norms - 2 * products + (own_norms + self.constant), 0)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ClusterModel:
    """Which clusters are `real` and not padding, and the options of `fit_kmeans` on distances."""

    real: Bool[Leaf, " k"]
    fuzziness: Array | float | None
    adaptive: Adaptive | None
    direct: bool = field(metadata={"static": True})

    def sums(self, points: Points, masses: Float[Array, "k n"]) -> ClusterSums:
        """Sum units that have these masses in the clusters."""
        vectors = points.vectors
        return ClusterSums(
            sizes=masses.sum(1),
            vectors=einsum("kn,nd->kd", masses, vectors),
            squares=None if self.adaptive is None else einsum("kn,nd->kd", masses, vectors**2),
            masses=masses if points.n_shapes else None,
        )

    def singletons(self, points: Points, rows: Int[Array, " k"]) -> ClusterSums:
        """Give clusters that each hold only the unit at one of the `rows`."""
        n, dtype, vectors = len(points.vectors), points.vectors.dtype, points.vectors[rows]
        return ClusterSums(
            sizes=jnp.ones(len(rows), dtype),
            vectors=vectors,
            squares=None if self.adaptive is None else vectors**2,
            masses=jax.nn.one_hot(rows, n, dtype=dtype) if points.n_shapes else None,
        )

    def prototypes(self, points: Points, sums: ClusterSums) -> Prototypes:
        """Give the prototypes of clusters. An empty cluster is infinitely far from every unit."""
        sizes, d = sums.sizes[:, None], points.vectors.shape[1]
        centres, relevance, shape_distances = sums.centres, None, None
        scales = jnp.ones((1, d + points.n_shapes), centres.dtype)
        if sums.masses is not None:
            shape_distances = points.shape_distances(divide(sums.masses, sizes), self.real.sum())
        if self.adaptive is not None:
            within = sums.squares - sums.vectors * centres
            if shape_distances is not None and sums.masses is not None:
                within = jnp.hstack([within, (shape_distances * sums.masses).sum(-1).T])
            relevance = self.adaptive.weights(within)
            scales = einsum("kp,cp->kc", relevance, self.adaptive.members)
        constant = jnp.where(sizes > 0, jnp.zeros_like(sizes), jnp.inf)
        if shape_distances is not None:
            constant += (scales[:, d:].T[..., None] * shape_distances).sum(0)
        return Prototypes(centres, scales[:, :d], constant, relevance, self.direct)

    def assigned(self, points: Points, sums: ClusterSums) -> Float[Array, "n k"]:
        """Give each unit's `memberships` in the clusters."""
        squares = self.prototypes(points, sums).squared_distances(points.vectors)
        return memberships(squares, self.fuzziness).T


def _nearest(squares: Float[Array, "k n"]) -> Bool[Array, "k n"]:
    """Mark each unit's nearest cluster, far quicker than `argmin` does.

    Squares sort as their bits do, of which the last few make way for the cluster's number. A test
    for equality with the minimum would not do: XLA may compute a square twice, and round it apart.
    """
    bits = lax.bitcast_convert_type(squares, jnp.dtype(f"int{8 * squares.dtype.itemsize}"))
    number, last = (
        jnp.arange(len(bits), dtype=bits.dtype)[:, None],
        (1 << len(bits).bit_length()) - 1,
    )
    return number == ((bits & ~last) | number).min(0) & last


def memberships(
    squares: Float[Array, "k n"], fuzziness: ArrayLike | None = None, raised: bool = False
) -> Float[Array, "k n"]:
    """Give the memberships that minimise the criterion at these squared distances.

    The first cluster wins a tie. With `raised`, they come as their powers in the criterion, without
    the cost of a power for each.
    """
    if fuzziness is None:
        return _nearest(squares).astype(squares.dtype)
    squares = jnp.maximum(squares, jnp.finfo(squares.dtype).tiny)
    ratios = lax.stop_gradient(squares.min(0)) / squares  # the minimum cancels
    # An empty cluster is infinitely far, and must not make the derivatives NaN.
    logs = jnp.log(jnp.where(ratios > 0, ratios, 1))
    parts = jnp.where(ratios > 0, jnp.exp(logs / (fuzziness - 1)), 0)
    if raised:
        return parts * ratios * parts.sum(0) ** jnp.negative(fuzziness)
    return parts / parts.sum(0)
