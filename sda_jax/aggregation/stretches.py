"""Histograms that keep the mean of their records.

The sorted records are cut into stretches of levels, and a record that straddles a cut is split.
Each stretch becomes one bin, centred on its mean, that reaches to the nearer of its first and last
record. So ties become point masses, and bins may leave gaps.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sda_jax.aggregation.summaries import SortedRecords, point_masses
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


class Survey(NamedTuple):
    """What decides the `CellForm` of a column, from all of its groups or from some."""

    few_values: bool
    low: float
    high: float
    mass_at_low: float
    mass_at_high: float
    mass: float

    @classmethod
    def of(cls, records: SortedRecords, n_bins: int) -> "Survey":
        """Groups have few values if none has more distinct ones than there are bins."""
        rows = records.rows
        if not len(rows):
            return cls(True, np.inf, -np.inf, 0, 0, 0)
        values, longest = records.values, rows.row(int(rows.lengths.argmax()))[0]
        few = np.count_nonzero(np.diff(longest)) < n_bins and records.n_distinct().max() <= n_bins
        low, high = values[rows.offsets[:-1]].min(), values[rows.offsets[1:] - 1].max()
        masses = records.mass_at(low), records.mass_at(high), records.masses.sum()
        return cls(bool(few), low, high, *masses)

    @classmethod
    def joined(cls, parts: Sequence["Survey"]) -> "Survey":
        """The survey of the groups of all parts."""
        low, high = min(part.low for part in parts), max(part.high for part in parts)
        return cls(
            all(part.few_values for part in parts),
            low,
            high,
            sum(part.mass_at_low for part in parts if part.low == low),
            sum(part.mass_at_high for part in parts if part.high == high),
            sum(part.mass for part in parts),
        )

    @property
    def shape(self) -> CellForm:
        """The form in which the column's cells are right."""
        if self.few_values:
            return CellForm(True)
        heavy = (HEAVY_TIE + _SLACK) * self.mass
        return CellForm(
            False,
            self.low if self.mass_at_low > heavy else None,
            self.high if self.mass_at_high > heavy else None,
        )


def _bins_between(records: SortedRecords, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bounds of each group's bins. Its row of `cuts` runs from 0 to its mass."""
    values, offsets, slack = records.values, records.rows.offsets, _SLACK * cuts[:, -1:]
    first, last = records.at_mass(cuts[:, :-1] + slack), records.at_mass(cuts[:, 1:] - slack)
    first[:, 0], last[:, -1] = offsets[:-1], offsets[1:] - 1
    lowest, highest = values.take(first), values.take(np.maximum(last, first))

    split = cuts[:, :-1] - records.mass_before(first)

    def sums(terms: np.ndarray, before_the_cut: np.ndarray) -> np.ndarray:
        """Sum from each stretch's first record up to the next one's, and move the split parts."""
        found = np.add.reduceat(terms, first.ravel()).reshape(first.shape)
        found[:, :-1][first[:, :-1] == first[:, 1:]] = 0
        found -= before_the_cut
        found[:, :-1] += before_the_cut[:, 1:]
        return found

    if (weights := records.weights) is None:
        totals, masses = sums(values, split * lowest), np.diff(cuts)
    else:  # summed alike, so that their rounding cancels
        totals, masses = sums(values * weights, split * lowest), sums(weights, split)
    return centred_bins(totals / np.maximum(masses, slack), lowest, highest)


def mean_keeping_cells(records: SortedRecords, levels: np.ndarray, shape: CellForm) -> Ragged:
    """A cell for each group. Without a heavy tie, they share their weights."""
    if shape.exact:
        return point_masses(records)
    levels, masses = with_ends(levels), records.masses[:, None]
    cuts = [levels * masses]
    if shape.low_tie is not None:
        cuts.append(records.mass_of_first(records.values == shape.low_tie))
    if shape.high_tie is not None:
        cuts.append(records.mass_of_first(records.values != shape.high_tie))
    if len(cuts) == 1:
        lower, upper = _bins_between(records, cuts[0])
        return Ragged.of_blocks(lower, upper, np.broadcast_to(level_weights(levels), lower.shape))
    own = np.sort(np.column_stack(cuts), axis=1)
    bins = Ragged.of_blocks(*_bins_between(records, own), np.diff(own) / masses)
    return with_normalized_weights(bins.filter(bins.fields[2] > 2 * _SLACK).merge_repeats())
