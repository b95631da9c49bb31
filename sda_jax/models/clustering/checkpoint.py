"""Clusters in a form from which another fit can go on, also with other units."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from sda_jax.core.clustering import ClusterSums
from sda_jax.stats.geometry import Geometry
from sda_jax.variables import Basis


def _coordinates(bases: list[Basis]) -> pd.MultiIndex:
    return pd.MultiIndex.from_tuples(
        [(j, x) for j, basis in enumerate(bases) for x in basis.names()]
    )


class Checkpoint(NamedTuple):
    """Each cluster's weight, centre and, for adaptive distances, variances about it."""

    bases: list[Basis]
    origin: np.ndarray
    sizes: np.ndarray
    centres: np.ndarray
    variances: np.ndarray | None

    @classmethod
    def of(cls, geometry: Geometry, sums: ClusterSums) -> "Checkpoint":
        """Give the clusters that have these sums of the geometry's vectors."""
        sizes = np.where(sums.sizes > 0, sums.sizes, 1)[:, None]
        centres = sums.vectors / sizes
        variances = None if sums.squares is None else sums.squares / sizes - centres**2
        return cls(geometry.bases, geometry.origin, sums.sizes, centres, variances)

    def sums(self, geometry: Geometry, adaptive: bool) -> ClusterSums:
        """Give these clusters in a geometry of the same variables, whose categories may differ."""
        for j, (old, new) in enumerate(zip(self.bases, geometry.bases, strict=True)):
            if not old.matches(new):
                raise ValueError(
                    f"warm_start needs the types and bin weights of the last fit, and "
                    f"those in column {j} differ. Pass warm_start=False."
                )
        places = _coordinates(self.bases).get_indexer(_coordinates(geometry.bases))

        def moved(values: np.ndarray) -> np.ndarray:
            return np.where(places < 0, 0, values[..., places])

        sizes = self.sizes[:, None]
        centres = moved(self.centres) + (moved(self.origin) - geometry.origin)
        variances = 1 if self.variances is None else moved(self.variances)
        squares = sizes * (variances + centres**2) if adaptive else None
        return ClusterSums(self.sizes, sizes * centres, squares, None)
