"""Ranges, quantiles and bin weights of records, by unit."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sda_jax.tables.database import connect
from sda_jax.tables.ragged import Ragged

_BLOCK = 2**17


class Records(NamedTuple):
    """Each record's unit and weight, and the number of records of each unit."""

    unit: np.ndarray
    weight: np.ndarray | None
    counts: np.ndarray

    def _query(self, sql: str, columns: list[np.ndarray]) -> list[np.ndarray]:
        """Run `sql` on `records(unit, v0, v1, …)`, where NaN is NULL, and give NULL back as NaN."""
        table = pa.table(
            {"unit": self.unit.astype(np.min_scalar_type(len(self.counts)))}
            | {f"v{j}": pa.array(values, from_pandas=True) for j, values in enumerate(columns)}
        )
        with connect() as database:
            # In one batch, the table would be scanned by one thread.
            database.register("records", pa.Table.from_batches(table.to_batches(_BLOCK)))
            return [column.to_numpy() for column in database.sql(sql).to_arrow_table().columns]

    def ranges(self, columns: list[np.ndarray]) -> list[np.ndarray]:
        """For each column, every unit's minimum and maximum."""
        if not columns:
            return []
        ends = ", ".join(f"min(v{j}), max(v{j})" for j in range(len(columns)))
        found = self._query(f"SELECT {ends} FROM records GROUP BY unit ORDER BY unit", columns)
        return [np.column_stack(found[j : j + 2]) for j in range(0, len(found), 2)]

    def quantiles(self, columns: list[np.ndarray], levels: list[np.ndarray]) -> list[np.ndarray]:
        """For each column, every unit's quantiles at that column's levels.

        DuckDB brings each unit's records together. Sorting those short runs with NumPy is faster
        than DuckDB's own quantiles, and also serves weighted records.
        """
        if not columns:
            return []
        columns = columns if self.weight is None else [*columns, self.weight]
        names = ", ".join(f"v{j}" for j in range(len(columns)))
        columns = self._query(f"SELECT {names} FROM records ORDER BY unit", columns)
        results = [np.empty((len(self.counts), len(each))) for each in levels]
        for units, index in Ragged.of_lengths(self.counts, []).by_length():
            for values, each, result in zip(columns, levels, results, strict=False):
                result[units] = (
                    _linear(values[index], each)
                    if self.weight is None
                    else _inverted_cdf(values[index], columns[-1][index], each)
                )
        return results

    def bin_weights(self, values: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """Every unit's weight in each bin. Values are within the edges, or NaN."""
        k = len(edges) - 1
        bins = np.where(np.isnan(values), k, np.searchsorted(edges[1:-1], values, side="right"))
        totals = np.bincount(self.unit * (k + 1) + bins, self.weight, len(self.counts) * (k + 1))
        return totals.reshape(-1, k + 1)[:, :k].astype(float)


def _linear(block: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """NumPy's default quantiles of each row, without its NaN."""
    block.sort(axis=1)
    last = np.maximum(block.shape[1] - 1 - np.isnan(block).sum(1, keepdims=True), 0)
    rank = levels * last
    below = rank.astype(np.int64)
    low, high = (np.take_along_axis(block, i, 1) for i in (below, np.minimum(below + 1, last)))
    return np.minimum(low + (rank - below) * (high - low), high)


def _inverted_cdf(block: np.ndarray, weights: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The smallest value of each row whose cumulative weight reaches each level."""
    order = np.argsort(block, axis=1)
    block = np.take_along_axis(block, order, 1)
    reached = np.where(np.isnan(block), 0, np.take_along_axis(weights, order, 1)).cumsum(1)
    reached /= np.where(reached[:, -1:] > 0, reached[:, -1:], np.nan)
    # The slack counts a level as reached when only the rounding of the sum falls short of it.
    slack = 4 * np.finfo(float).eps * np.sqrt(block.shape[1])
    passed = np.searchsorted(levels * (1 - slack), reached, side="right")
    rows, m = np.arange(len(block))[:, None], len(levels) + 1
    short = np.bincount((rows * m + passed).ravel(), minlength=len(block) * m).reshape(-1, m)
    result = np.take_along_axis(block, short.cumsum(1)[:, :-1], 1)
    result[:, levels == 1] = np.fmax.reduce(block, axis=1, keepdims=True)
    return result
