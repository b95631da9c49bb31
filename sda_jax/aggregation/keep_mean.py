"""Histograms that keep the mean of their records.

The sorted records are cut into stretches of levels, and a record that straddles a cut is split.
Each stretch becomes one bin, centred on its mean, that reaches to the nearer of its first and last
record. So ties become point masses, and bins may leave gaps.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sda_jax.aggregation.sorted_records import SortedRecords, point_masses
from sda_jax.tables.columns.levels import centred_bins, level_weights, with_ends
from sda_jax.variables import Ragged, with_normalized_weights

# A tie at either end of a column that holds more than this share of it keeps its exact share.
HEAVY_TIE = 0.05
# Levels that are this near are one level.
_SLACK = 1e-13


class CellForm(NamedTuple):
    """Whether a column's cells are exact point masses, and else its heavy ties at either end."""

    exact: bool
    low_tie: float | None = None
    high_tie: float | None = None

    def width(self, levels: np.ndarray) -> int:
        """The number of bins of every cell that is cut at these levels, or 0 if it varies."""
        return len(with_ends(levels)) - 1 if self == CellForm(exact=False) else 0


class ColumnStatistics(NamedTuple):
    """The statistics that decide the `CellForm` of a column, from all of its groups or from some.

    The groups have `few_values` if none has more distinct values than there are bins.
    """

    few_values: bool
    low: float
    high: float
    mass_at_low: float = 0
    mass_at_high: float = 0
    mass: float = 0

    @classmethod
    def of(cls, records: SortedRecords, n_bins: int) -> "ColumnStatistics":
        """The statistics of these groups' records."""
        rows, values = records.rows, records.values
        if not len(rows):
            return cls(few_values=True, low=np.inf, high=-np.inf)
        # The largest group usually has too many values, which saves counting those of the others.
        largest, *_ = rows.row(int(rows.lengths.argmax()))
        few = np.count_nonzero(np.diff(largest)) < n_bins and records.n_distinct().max() <= n_bins
        low, high = values[records.starts].min(), values[records.stops - 1].max()
        return cls(
            few_values=bool(few),
            low=low,
            high=high,
            mass_at_low=records.mass_at(low, records.starts),
            mass_at_high=records.mass_at(high, records.stops - 1),
            mass=records.masses.sum(),
        )

    @classmethod
    def merged(cls, parts: Sequence["ColumnStatistics"]) -> "ColumnStatistics":
        """The statistics of the groups of all parts together."""
        low, high = min(part.low for part in parts), max(part.high for part in parts)
        return cls(
            few_values=all(part.few_values for part in parts),
            low=low,
            high=high,
            mass_at_low=sum(part.mass_at_low for part in parts if part.low == low),
            mass_at_high=sum(part.mass_at_high for part in parts if part.high == high),
            mass=sum(part.mass for part in parts),
        )

    @property
    def form(self) -> CellForm:
        """The form that the column's cells need."""
        if self.few_values:
            return CellForm(exact=True)
        heavy = (HEAVY_TIE + _SLACK) * self.mass
        return CellForm(
            exact=False,
            low_tie=self.low if self.mass_at_low > heavy else None,
            high_tie=self.high if self.mass_at_high > heavy else None,
        )


def _bins_between(records: SortedRecords, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bounds of each group's bins, between its row of `cuts`, from 0 to its mass."""
    values, weights, slack = records.values, records.weights, _SLACK * cuts[:, -1:]
    # The positions of each stretch's first and last record.
    first, last = records.at_mass(cuts[:, :-1] + slack), records.at_mass(cuts[:, 1:] - slack)
    first[:, 0], last[:, -1] = records.starts, records.stops - 1
    lowest, highest = values.take(first), values.take(np.maximum(last, first))

    # The mass of each stretch's first record that belongs to the stretches before it.
    split = cuts[:, :-1] - records.mass_before(first)

    def sums(terms: np.ndarray, before_the_cut: np.ndarray) -> np.ndarray:
        """Sum from each stretch's first record up to the next one's, and move the split parts."""
        found = np.add.reduceat(terms, first.ravel()).reshape(first.shape)
        found[:, :-1][first[:, :-1] == first[:, 1:]] = 0
        found -= before_the_cut
        found[:, :-1] += before_the_cut[:, 1:]
        return found

    if weights is None:
        totals, masses = sums(values, split * lowest), np.diff(cuts)
    else:  # summed alike, so that their rounding cancels
        totals, masses = sums(values * weights, split * lowest), sums(weights, split)
    return centred_bins(totals / np.maximum(masses, slack), lowest, highest)


def mean_keeping_cells(records: SortedRecords, levels: np.ndarray, form: CellForm) -> Ragged:
    """A histogram for each group that keeps its mean. Without a heavy tie, all share weights."""
    if form.exact:
        return point_masses(records)
    levels, masses = with_ends(levels), records.masses[:, None]
    tie_cuts = []
    if form.low_tie is not None:
        tie_cuts.append(records.mass_of_first(records.values == form.low_tie))
    if form.high_tie is not None:
        tie_cuts.append(records.mass_of_first(records.values != form.high_tie))
    if not tie_cuts:
        lower, upper = _bins_between(records, levels * masses)
        return Ragged.of_blocks(lower, upper, np.broadcast_to(level_weights(levels), lower.shape))
    cuts = np.sort(np.column_stack([levels * masses, *tie_cuts]), axis=1)
    lower, upper = _bins_between(records, cuts)
    weights = np.diff(cuts) / masses
    bins = Ragged.of_blocks(lower, upper, weights).filter(weights.ravel() > 2 * _SLACK)
    return with_normalized_weights(bins.merge_repeats())
