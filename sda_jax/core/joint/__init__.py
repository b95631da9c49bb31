"""Joint distributions of several numbers: their pieces, and the sliced and Bures geometries."""

from sda_jax.core.joint.bures import (
    GaussianFactors,
    bures_maps,
    gaussian_factors,
    squared_bures,
)
from sda_jax.core.joint.pieces import (
    JointCells,
    JointMoments,
    grid_weights,
    joint_moments,
    joint_probability,
    mapped,
    piece_bins,
)
from sda_jax.core.joint.sliced import projected_edges, sliced_vectors

__all__ = [
    "GaussianFactors",
    "JointCells",
    "JointMoments",
    "bures_maps",
    "gaussian_factors",
    "grid_weights",
    "joint_moments",
    "joint_probability",
    "mapped",
    "piece_bins",
    "projected_edges",
    "sliced_vectors",
    "squared_bures",
]
