"""Ranges, totals and bin weights of records by unit, in whatever order the records come."""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from sda_jax.aggregation.regrouping import RECORDS_IN_CACHE, in_order_of_units
from sda_jax.aggregation.sorted_records import SortedRecords, sort_rows
from sda_jax.runtime import n_threads, run_jobs
from sda_jax.variables import Ragged


def are_complete(components: list[np.ndarray]) -> np.ndarray:
    """Whether each record has a value in every component."""
    lacks_one = np.zeros(len(components[0]), bool)
    for values in components:
        lacks_one |= np.isnan(values)
    return ~lacks_one


class GroupedRecords(NamedTuple):
    """Each record's unit and weight, and the number of records of each unit."""

    units: np.ndarray
    weights: np.ndarray | None
    counts: np.ndarray

    @classmethod
    def of(cls, units: np.ndarray, weights: np.ndarray | None, n_units: int) -> "GroupedRecords":
        """Count the units' records, on all cores if they are many."""
        slices = np.array_split(units, n_threads() if len(units) > RECORDS_IN_CACHE else 1)
        counts = run_jobs(partial(np.bincount, minlength=n_units), slices)
        return cls(units, weights, reduce(np.add, counts))

    def ranges(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every unit's minimum and maximum, or NaN if it has no value."""

        def extremes(function: np.ufunc) -> np.ndarray:
            found = np.full(len(self.counts), np.nan)
            function.at(found, self.units, values)
            return found

        lowest, highest = run_jobs(
            extremes, [np.fmin, np.fmax], threaded=len(values) > RECORDS_IN_CACHE
        )
        return lowest, highest

    def complete_rows(self, components: list[np.ndarray], n_known: int) -> Ragged:
        """A row for each unit of the `n_known` records with all components, and any weights."""
        columns = components if self.weights is None else [*components, self.weights]
        columns = in_order_of_units(self.units, len(self.counts), columns)
        rows = Ragged.of_lengths(self.counts, columns)
        if n_known == len(self.units):
            return rows
        return rows.filter(are_complete(columns[: len(components)]))

    def sorted(self, values: np.ndarray, n_known: int) -> SortedRecords:
        """The `n_known` records that have a value, for the units that have any."""
        rows = self.complete_rows([values], n_known)
        sort_rows(rows)
        offsets = np.append(rows.offsets[:-1][rows.lengths > 0], rows.offsets[-1])
        return SortedRecords(Ragged(offsets, rows.fields))

    def counts_and_masses(self, known: np.ndarray) -> np.ndarray:
        """Each unit's count and mass of the records that are `known` and have a weight."""
        n = len(self.counts)
        if self.weights is not None:
            units, weights = self.units[known], self.weights[known]
            return np.column_stack([np.bincount(units, x, n) for x in (weights > 0, weights)])
        counts = self.counts
        if not known.all():
            counts = counts - np.bincount(self.units[~known], minlength=n)
        return np.column_stack([counts, counts]).astype(float)

    def bin_weights(self, values: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """Every unit's weight in each bin. Values are within the edges, or NaN."""
        k = len(edges) - 1
        # Missing values go to an extra bin, which is dropped.
        bins = np.where(np.isnan(values), k, np.searchsorted(edges[1:-1], values, side="right"))
        totals = np.bincount(self.units * (k + 1) + bins, self.weights, len(self.counts) * (k + 1))
        return totals.reshape(-1, k + 1)[:, :k].astype(float)
