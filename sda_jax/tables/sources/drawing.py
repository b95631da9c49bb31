"""From coordinates back to tables of intervals and histograms, and random draws of those."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, Self

import jax
import numpy as np
import pandas as pd
from jax import Array

from sda_jax import core
from sda_jax.core.records import PROFILE_LEVELS, edges_at, profiles
from sda_jax.runtime import by_rows, compute, pad, padded_size
from sda_jax.tables.sources.batch import Batch
from sda_jax.tables.sources.chart import Chart
from sda_jax.tables.sources.coordinates import MinRange, least_range_of, table_at
from sda_jax.tables.sources.source import Source
from sda_jax.variables import from_quantiles, per_cell

# The typical profile comes from at most about this many units of each batch.
_PROFILED_UNITS = 4096


def _profiles(cells: core.Histograms, least_gap: Array) -> Array:
    return profiles(cells[:, 0], least_gap)


def _typical_profile(source: Source, variable: int, least_gap: float) -> np.ndarray:
    """Give the weighted mean of the profiles of a variable's histograms."""

    def sums(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        rows, total = np.flatnonzero(batch.weights), batch.weights.sum()
        if not len(rows):
            return np.zeros(len(PROFILE_LEVELS)), total
        rows = rows[:: -(-len(rows) // _PROFILED_UNITS)]
        found = per_cell(_profiles, batch.column(variable).cells.take(rows), least_gap)
        return total * np.average(found, 0, batch.weights[rows]), total

    weighted, total = source.host_total(sums)
    return weighted / total


class TableMaker(NamedTuple):
    """A `chart`, and by position the typical profile of each variable of histograms.

    A profile gives a cell what its coordinates leave open, such as its tails.
    """

    chart: Chart
    profiles: dict[int, np.ndarray]

    @classmethod
    def of(cls, source: Source, chart: Chart, min_range: MinRange) -> Self:
        """Learn to make cells like those of a table, whose coordinates have been checked."""
        typical = {
            j: _typical_profile(source, j, least_range_of(min_range, name))
            for j, name in enumerate(chart.variables)
            if chart.histograms[j]
        }
        return cls(chart, typical)

    def at(self, y: np.ndarray) -> pd.DataFrame:
        """Give the cells that have the coordinates `y`."""
        columns = {}
        for j, is_histogram in enumerate(self.chart.histograms):
            own = y[:, self.chart.places(j)]
            if is_histogram:
                edges = by_rows(edges_at, own, len(y), self.profiles[j])
                columns[j] = from_quantiles(np.maximum.accumulate(edges, axis=1), PROFILE_LEVELS)
            else:
                columns[j] = table_at(own, [j])[j].array
        return pd.DataFrame(columns).set_axis(pd.Index(list(self.chart.variables)), axis=1)

    def drawn(self, parameters: core.FreeParameters, n: int, seed: int) -> pd.DataFrame:
        """Draw `n` units whose coordinates are Skew-Normal. Each may have its own mean."""
        size = padded_size(n)
        if parameters.mean.ndim == 2:
            parameters = parameters._replace(mean=pad(np.asarray(parameters.mean), size))
        return self.at(compute(draw, seed, parameters, shape=(size,))[:n])


def interval_maker(variables: Sequence[Hashable]) -> TableMaker:
    """Give the maker of tables whose variables all hold intervals."""
    return TableMaker(Chart(tuple(variables), (False,) * len(variables)), {})


def draw(seed: Array, parameters: core.FreeParameters, shape: tuple[int, ...]) -> Array:
    """Draw Skew-Normal coordinates of the leading `shape`. It is for use under `compute`."""
    return core.sample_skew_normal(jax.random.key(seed), *parameters, shape)
