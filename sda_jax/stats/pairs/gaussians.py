"""The Bures distances on one variable that has several components."""

import jax
import numpy as np
from jax import Array

from sda_jax import core
from sda_jax.core.joint import JointMoments, gaussian_factors, squared_bures
from sda_jax.stats.pairs.tiles import Kernel, Tile, compute_terms, vector_tiles

# A tile has this many units over the number of components along its side, to stay in the cache.
SIDE_OF_ONE = 256


def _terms(a: core.Embedded, b: core.Embedded, *, d: int) -> Array:
    """All squared distances between two tiles, whose rows hold a mean and then a covariance."""
    first, second = (
        gaussian_factors(JointMoments(rows[:, :d], rows[:, d:].reshape(-1, d, d)))
        for rows in (a.vector, b.vector)
    )
    return squared_bures(jax.tree.map(lambda leaf: leaf[:, None], first), second)


def bures_kernel(tables: list[JointMoments]) -> Kernel[Tile]:
    """The kernel for the squared distances between each table's moments."""
    d = tables[0].mean.shape[1]

    def terms(a: Tile, b: Tile, power: float) -> np.ndarray:
        return compute_terms(_terms, a, b, power, d=d)

    rows = [np.hstack([mean, covariance.reshape(-1, d * d)]) for mean, covariance in tables]
    return Kernel(terms, vector_tiles(rows, SIDE_OF_ONE // d))
