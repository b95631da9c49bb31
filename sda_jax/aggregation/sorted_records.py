"""Each unit's records in increasing order, and their quantiles and point masses."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sda_jax.runtime import run_jobs
from sda_jax.variables import EPS, HistogramArray, Ragged, with_normalized_weights

# The records that are sorted at once, and the units that are summarised at once.
_SORTED_AT_ONCE, _UNITS_AT_ONCE = 2**18, 2**12


@dataclass(frozen=True, eq=False)
class SortedRecords:
    """The values of each unit that has any, in increasing order, and their weights if given."""

    rows: Ragged

    @property
    def values(self) -> np.ndarray:
        """The values of one unit after another."""
        return self.rows.fields[0]

    @property
    def weights(self) -> np.ndarray | None:
        """The weight of each value, which is positive, or None if all are 1."""
        return self.rows.fields[1] if len(self.rows.fields) > 1 else None

    @property
    def starts(self) -> np.ndarray:
        """The position of each unit's first record."""
        return self.rows.offsets[:-1]

    @property
    def stops(self) -> np.ndarray:
        """The position after each unit's last record."""
        return self.rows.offsets[1:]

    @cached_property
    def _cumulative_mass(self) -> np.ndarray:
        """The mass of its unit's records up to and including each weighted record."""
        assert self.weights is not None
        return self.rows.accumulate(np.add, self.weights)

    @cached_property
    def masses(self) -> np.ndarray:
        """The sum of each unit's weights."""
        if self.weights is None:
            return self.rows.lengths.astype(float)
        return self._cumulative_mass[self.stops - 1]

    def n_distinct(self) -> np.ndarray:
        """Each unit's number of distinct values."""
        is_new = self.values != np.roll(self.values, 1)
        is_new[self.starts] = True
        return np.add.reduceat(is_new, self.starts, dtype=np.int64)

    def mass_at(self, value: float, ends: np.ndarray) -> float:
        """The mass of the records that have a value, which only units with it at `ends` have."""
        some = SortedRecords(self.rows.select(self.values[ends] == value))
        tied = some.values == value
        return float(np.count_nonzero(tied) if some.weights is None else some.weights[tied].sum())

    def mass_of_first(self, chosen: np.ndarray) -> np.ndarray:
        """Each unit's mass of the `chosen` records, which come before its others."""
        counts = np.add.reduceat(chosen, self.starts, dtype=np.int64)
        if self.weights is None:
            return counts.astype(float)
        return np.where(counts > 0, self._cumulative_mass[self.starts + counts - 1], 0)

    def mass_before(self, positions: np.ndarray) -> np.ndarray:
        """The mass of each unit's records before those at its row of `positions`."""
        if self.weights is None:
            return positions - self.starts[:, None]
        return self._cumulative_mass[positions] - self.weights[positions]

    def at_mass(self, masses: np.ndarray) -> np.ndarray:
        """The positions of the records at which each unit passes its row of `masses`."""
        if self.weights is None:
            positions = self.starts[:, None] + masses.astype(np.int64)
        else:  # complex numbers sort by unit and then by mass
            wanted = np.arange(len(masses))[:, None] + 1j * masses
            positions = np.searchsorted(
                self.rows.owners() + 1j * self._cumulative_mass, wanted, "right"
            )
        return np.minimum(positions, self.stops[:, None] - 1, out=positions)

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """A row for each unit of NumPy's `linear` quantiles, or with weights its `inverted_cdf`."""
        last = self.rows.lengths[:, None] - 1
        if self.weights is not None:
            # A level counts as reached when only the rounding of the sum falls short of it.
            short = np.where(levels < 1, 4 * EPS * np.sqrt(last + 1), 0)
            return self.values[self.at_mass(levels * (1 - short) * self.masses[:, None])]
        rank, starts = levels * last, self.starts[:, None]
        below = rank.astype(np.int64)
        low, high = self.values[starts + below], self.values[starts + np.minimum(below + 1, last)]
        return np.minimum(low + (rank - below) * (high - low), high)

    def summarised(self, cells_of: Callable[["SortedRecords"], Ragged], width: int = 0) -> Ragged:
        """The cells that a function gives for these units, a few at a time and on all cores.

        If all are known to have `width` bins, they are written in place, which halves the memory.
        """

        def cells_from(first: int) -> Ragged:
            return cells_of(SortedRecords(self.rows.between(first, first + _UNITS_AT_ONCE)))

        firsts = range(0, max(len(self.rows), 1), _UNITS_AT_ONCE)
        if not width or len(firsts) == 1:
            return Ragged.concatenate(run_jobs(cells_from, firsts))
        blocks = [np.empty((len(self.rows), width)) for _ in HistogramArray.field_names]

        def fill(first: int) -> None:
            cells_from(first).fill([block[first : first + _UNITS_AT_ONCE] for block in blocks])

        run_jobs(fill, firsts)
        return Ragged.of_blocks(*blocks)


def point_masses(records: SortedRecords) -> Ragged:
    """For each unit, a bin of zero width at each distinct value."""
    weights = np.ones(len(records.values)) if records.weights is None else records.weights
    runs = records.rows.with_fields(records.values, weights).merge_repeats()
    values, masses = runs.fields
    return with_normalized_weights(runs.with_fields(values, values, masses))


def sort_rows(rows: Ragged) -> None:
    """Sort each row by its first field, in place. Rows of one length are sorted as a matrix."""

    def sort(starts_and_length: tuple[np.ndarray, int]) -> None:
        starts, length = starts_and_length
        windows = [sliding_window_view(field, length, writeable=True) for field in rows.fields]
        if len(starts) == len(windows) == 1:  # a row alone needs no copy
            windows[0][starts[0]].sort()
            return
        block = windows[0][starts]
        if len(windows) == 1:
            block.sort(axis=1)
            windows[0][starts] = block
            return
        order = np.argsort(block, axis=1) + starts[:, None]
        for field, window in zip(rows.fields, windows, strict=True):
            window[starts] = field.take(order)

    jobs = [
        (rows.offsets[same[first : first + step]], length)
        for same, length in rows.length_classes()
        for step in [max(_SORTED_AT_ONCE // length, 1)]
        for first in range(0, len(same), step)
    ]
    run_jobs(sort, jobs, threaded=rows.offsets[-1] > _SORTED_AT_ONCE)
