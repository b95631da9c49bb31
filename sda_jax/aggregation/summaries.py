"""Ranges, quantiles, point masses and bin weights of records, by unit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view

from sda_jax.runtime import in_database, run_jobs
from sda_jax.variables import EPS, Ragged, with_normalized_weights

_BLOCK = 2**17
# The records that are sorted at once, and the units that are summarised at once.
_SORTED_AT_ONCE, _UNITS_AT_ONCE = 2**19, 2**11


@dataclass(frozen=True, eq=False)
class SortedRecords:
    """For each unit that has any, its values in increasing order, and their weights if given."""

    rows: Ragged

    @property
    def values(self) -> np.ndarray:
        """The values of one unit after another."""
        return self.rows.fields[0]

    @property
    def weights(self) -> np.ndarray | None:
        """The weight of each value, which is positive, or None if all are 1."""
        return self.rows.fields[1] if len(self.rows.fields) > 1 else None

    @cached_property
    def _reached(self) -> np.ndarray:
        """The mass of its unit's records up to and including each weighted record."""
        return self.rows.accumulate(np.add, self.rows.fields[1])

    @cached_property
    def masses(self) -> np.ndarray:
        """The sum of each unit's weights."""
        if self.weights is None:
            return self.rows.lengths.astype(float)
        return self._reached[self.rows.offsets[1:] - 1]

    def n_distinct(self) -> np.ndarray:
        """Each unit's number of distinct values."""
        opens = self.values != np.roll(self.values, 1)
        opens[self.rows.offsets[:-1]] = True
        return np.add.reduceat(opens, self.rows.offsets[:-1], dtype=np.int64)

    def mass_at(self, value: float) -> float:
        """The mass of all units' records that have this value."""
        tied = self.values == value
        return float(np.count_nonzero(tied) if self.weights is None else self.weights[tied].sum())

    def mass_of_first(self, chosen: np.ndarray) -> np.ndarray:
        """Each unit's mass of the `chosen` records, which come before its others."""
        counts = np.add.reduceat(chosen, self.rows.offsets[:-1], dtype=np.int64)
        if self.weights is None:
            return counts.astype(float)
        return np.where(counts > 0, self._reached[self.rows.offsets[:-1] + counts - 1], 0)

    def mass_before(self, positions: np.ndarray) -> np.ndarray:
        """The mass of each unit's records before those at its row of `positions`."""
        if self.weights is None:
            return positions - self.rows.offsets[:-1, None]
        return self._reached[positions] - self.weights[positions]

    def at_mass(self, masses: np.ndarray) -> np.ndarray:
        """The positions of the records at which each unit passes its row of `masses`."""
        starts, stops = self.rows.offsets[:-1, None], self.rows.offsets[1:, None]
        if self.weights is None:
            positions = starts + masses.astype(np.int64)
        else:  # complex numbers sort by unit and then by mass
            wanted = np.arange(len(masses))[:, None] + 1j * masses
            positions = np.searchsorted(self.rows.owners() + 1j * self._reached, wanted, "right")
        return np.minimum(positions, stops - 1, out=positions)

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """A row for each unit of NumPy's `linear` quantiles, or with weights its `inverted_cdf`."""
        last = self.rows.lengths[:, None] - 1
        if self.weights is not None:
            # A level counts as reached when only the rounding of the sum falls short of it.
            short = np.where(levels < 1, 4 * EPS * np.sqrt(last + 1), 0)
            return self.values[self.at_mass(levels * (1 - short) * self.masses[:, None])]
        rank, starts = levels * last, self.rows.offsets[:-1, None]
        below = rank.astype(np.int64)
        low, high = self.values[starts + below], self.values[starts + np.minimum(below + 1, last)]
        return np.minimum(low + (rank - below) * (high - low), high)

    def summarised(self, cells_of: Callable[["SortedRecords"], Ragged]) -> Ragged:
        """The cells that a function gives for these units, a few at a time and on all cores."""

        def job(first: int) -> Ragged:
            return cells_of(SortedRecords(self.rows.between(first, first + _UNITS_AT_ONCE)))

        return Ragged.concatenate(run_jobs(job, range(0, max(len(self.rows), 1), _UNITS_AT_ONCE)))


def point_masses(records: SortedRecords) -> Ragged:
    """For each unit, a bin of zero width at each distinct value."""
    weights = np.ones(len(records.values)) if records.weights is None else records.weights
    runs = records.rows.with_fields(records.values, weights).merge_repeats()
    return with_normalized_weights(runs.with_fields(runs.fields[0], *runs.fields))


def _sorted_rows(rows: Ragged) -> Ragged:
    """Each row in the order of its first field. Rows of one length are sorted as a matrix."""
    result = rows.with_fields(*map(np.empty_like, rows.fields))

    def sort(starts_and_length: tuple[np.ndarray, int]) -> None:
        starts, length = starts_and_length
        blocks = [sliding_window_view(field, length)[starts] for field in rows.fields]
        if len(blocks) == 1:
            blocks[0].sort(axis=1)
        else:
            order = np.argsort(blocks[0], axis=1)
            blocks = [np.take_along_axis(block, order, 1) for block in blocks]
        for field, block in zip(result.fields, blocks, strict=True):
            sliding_window_view(field, length, writeable=True)[starts] = block

    jobs = [
        (starts, length)
        for same, length in rows.length_classes()
        for starts in np.array_split(rows.offsets[same], -(-len(same) * length // _SORTED_AT_ONCE))
    ]
    run_jobs(sort, jobs, threaded=rows.offsets[-1] > _SORTED_AT_ONCE)
    return result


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
        # In one batch, the table would be scanned by one thread.
        table = pa.Table.from_batches(table.to_batches(_BLOCK))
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
        weights = [] if self.weight is None else [self.weight]
        names = ", ".join(f"v{j}" for j in range(len(columns) + len(weights)))
        grouped = self._query(f"SELECT {names} FROM records ORDER BY unit", [*columns, *weights])
        for _ in columns:
            fields = [grouped.pop(0), *grouped[len(grouped) - len(weights) :]]
            rows = Ragged.of_lengths(self.counts, fields).filter(~np.isnan(fields.pop(0)))
            offsets = np.append(rows.offsets[:-1][rows.lengths > 0], rows.offsets[-1])
            yield SortedRecords(_sorted_rows(Ragged(offsets, rows.fields)))

    def totals(self, known: np.ndarray) -> np.ndarray:
        """Each unit's count and mass of the records that are `known` and have a weight."""
        n = len(self.counts)
        if self.weight is not None:
            unit, weight = self.unit[known], self.weight[known]
            return np.column_stack([np.bincount(unit, x, n) for x in (weight > 0, weight)])
        counts = self.counts - np.bincount(self.unit[~known], minlength=n)
        return np.column_stack([counts, counts]).astype(float)

    def bin_weights(self, values: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """Every unit's weight in each bin. Values are within the edges, or NaN."""
        k = len(edges) - 1
        bins = np.where(np.isnan(values), k, np.searchsorted(edges[1:-1], values, side="right"))
        totals = np.bincount(self.unit * (k + 1) + bins, self.weight, len(self.counts) * (k + 1))
        return totals.reshape(-1, k + 1)[:, :k].astype(float)
