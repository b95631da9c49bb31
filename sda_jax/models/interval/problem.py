"""The coordinates and weights to which an interval model is fitted."""

from dataclasses import dataclass, fields

import numpy as np

from sda_jax.runtime import Units
from sda_jax.tables.sources.chart import Chart
from sda_jax.tables.sources.coordinates import MinRange, coordinates_of
from sda_jax.tables.sources.source import Source


@dataclass(frozen=True, kw_only=True)
class Problem(Units):
    """The coordinates of a `chart`'s variables, with a mean for each group and one covariance.

    `values` or `groups` may have a leading axis more, which stacks resamples. Below its
    `resolution`, a coordinate's standard deviation is only rounding.
    """

    chart: Chart
    resolution: np.ndarray

    @property
    def stacked(self) -> bool:
        """Whether it is a stack of resamples."""
        return self.values.ndim == 3 or (self.groups is not None and self.groups.ndim == 2)

    @property
    def own_values(self) -> np.ndarray:
        """The coordinates on the host and without their padding, if they are in memory."""
        return np.asarray(self.values)[: self.n_own]

    def mask(self, configuration: str) -> np.ndarray:
        """Give the free entries of the covariance matrix."""
        return self.chart.mask(configuration)

    def block(self, configuration: str) -> int:
        """Give the most coordinates that covary."""
        return int(self.mask(configuration).sum(1).max())

    def n_parameters(self, distribution: str, configuration: str) -> int:
        """Count the means, covariances and skewness coefficients."""
        covariances = (int(self.mask(configuration).sum()) + self.width) // 2
        skewness = self.width if distribution == "skew_normal" else 0
        return self.width * self.n_groups + covariances + skewness


def problem_of(source: Source, min_range: MinRange) -> Problem:
    """Give the units that have a weight, with weights that add up to their number."""
    units, chart, resolution = coordinates_of(source, min_range)
    given = {field.name: getattr(units, field.name) for field in fields(units)}
    given["weights"] = units.weights / (units.total_weight / units.n_units)
    return Problem(**given, chart=chart, resolution=resolution)
