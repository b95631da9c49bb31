"""Ranges, totals and bin weights of records by unit, in whatever order the records come."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sda_jax.aggregation.sorted_records import SortedRecords, sorted_rows
from sda_jax.runtime import in_database
from sda_jax.variables import Ragged

_RECORDS_IN_A_BATCH = 2**17


class GroupedRecords(NamedTuple):
    """Each record's unit and weight, and the number of records of each unit."""

    units: np.ndarray
    weights: np.ndarray | None
    counts: np.ndarray

    def _query(self, sql: str, columns: list[np.ndarray]) -> list[np.ndarray]:
        """Run `sql` on `records(unit, v0, v1, …)`, where NaN is NULL, and give NULL back as NaN."""
        table = pa.table(
            {"unit": self.units.astype(np.min_scalar_type(len(self.counts)))}
            | {f"v{j}": pa.array(values, from_pandas=True) for j, values in enumerate(columns)}
        )
        # In one batch, the table would be scanned by one thread.
        table = pa.Table.from_batches(table.to_batches(_RECORDS_IN_A_BATCH))
        found = in_database(lambda x: x.register("records", table).sql(sql).to_arrow_table())
        return [column.to_numpy() for column in found.columns]

    def ranges(self, columns: list[np.ndarray]) -> list[np.ndarray]:
        """For each column, every unit's minimum and maximum."""
        if not columns:
            return []
        ends = ", ".join(f"min(v{j}), max(v{j})" for j in range(len(columns)))
        found = self._query(f"SELECT {ends} FROM records GROUP BY unit ORDER BY unit", columns)
        return [np.column_stack(found[j : j + 2]) for j in range(0, len(found), 2)]

    def sorted(self, columns: list[np.ndarray]) -> Iterator[SortedRecords]:
        """Each column's records that have a value, for the units that have any.

        DuckDB brings each unit's records together. Sorting those short runs with NumPy is faster
        than DuckDB's own quantiles, and also serves weighted records.
        """
        given = columns if self.weights is None else [*columns, self.weights]
        names = ", ".join(f"v{j}" for j in range(len(given)))
        grouped = self._query(f"SELECT {names} FROM records ORDER BY unit", given)
        weights = [] if self.weights is None else [grouped.pop()]
        while grouped:
            values = grouped.pop(0)
            rows = Ragged.of_lengths(self.counts, [values, *weights]).filter(~np.isnan(values))
            del values  # so that the copy with missing values is let go before the sort
            offsets = np.append(rows.offsets[:-1][rows.lengths > 0], rows.offsets[-1])
            yield SortedRecords(sorted_rows(Ragged(offsets, rows.fields)))

    def counts_and_masses(self, known: np.ndarray) -> np.ndarray:
        """Each unit's count and mass of the records that are `known` and have a weight."""
        n = len(self.counts)
        if self.weights is not None:
            units, weights = self.units[known], self.weights[known]
            return np.column_stack([np.bincount(units, x, n) for x in (weights > 0, weights)])
        counts = self.counts - np.bincount(self.units[~known], minlength=n)
        return np.column_stack([counts, counts]).astype(float)

    def bin_weights(self, values: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """Every unit's weight in each bin. Values are within the edges, or NaN."""
        k = len(edges) - 1
        # Missing values go to an extra bin, which is dropped.
        bins = np.where(np.isnan(values), k, np.searchsorted(edges[1:-1], values, side="right"))
        totals = np.bincount(self.units * (k + 1) + bins, self.weights, len(self.counts) * (k + 1))
        return totals.reshape(-1, k + 1)[:, :k].astype(float)
