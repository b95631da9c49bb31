"""Pictures of symbolic tables and of fitted models. Each takes `ax=`, and returns the axes.

They need matplotlib, which the extra `plot` installs.
"""

from sda_jax.plot.cells import predictions, prototypes, table
from sda_jax.plot.frechet import effects, selection
from sda_jax.plot.joint_cells import joint
from sda_jax.plot.models import bic, dendrogram, distances, tree
from sda_jax.plot.series import fan
from sda_jax.plot.units import quantiles, rectangles

__all__ = [
    "bic",
    "dendrogram",
    "distances",
    "effects",
    "fan",
    "joint",
    "predictions",
    "prototypes",
    "quantiles",
    "rectangles",
    "selection",
    "table",
    "tree",
]
