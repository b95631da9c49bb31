"""Intervals: cells that are one bin. pandas' own `IntervalArray` holds them."""

import math
from collections.abc import Callable

import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionDtype
from pandas.arrays import IntervalArray

from sda_jax.variables.arrays.histogram import Histogram, bins_of_scalars
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.column import Column
from sda_jax.variables.constructors import checked_bins, interval_array, intervals, one_bin_each
from sda_jax.variables.errors import cell_namer_of
from sda_jax.variables.notation.writing import exactly, rounder
from sda_jax.variables.notation.written import Written
from sda_jax.variables.types.base import Entry
from sda_jax.variables.types.numeric import NumericType, ends, require_finite
from sda_jax.variables.validation import as_floats


def _rounded(cell: pd.Interval) -> str:
    bound = rounder(max(abs(cell.left), abs(cell.right)), cell.length, 4)
    return f"[{bound(cell.left)}, {bound(cell.right)}]"


class IntervalType(NumericType):
    """Intervals of numbers or of durations."""

    name = "interval"
    holds = "intervals"
    one_bin = True

    def recognises(self, series: pd.Series, classes: set[type]) -> bool:
        """pandas falls back on objects when it joins intervals closed on different sides."""
        if isinstance(series.dtype, pd.IntervalDtype):
            return series.dtype.subtype.kind in "fium"
        return pd.Interval in classes and classes.isdisjoint({str, Histogram})

    def column(self, series: pd.Series) -> Column:
        """An interval is one bin, on whichever sides it is closed."""
        array, where = series.array, cell_namer_of(series)
        if isinstance(array, IntervalArray):
            cells = one_bin_each(as_floats(array.left), as_floats(array.right))
        else:
            cells = bins_of_scalars(array, where)
        require_finite(cells, where)
        return Column(series.name, series.index, self, cells)

    def array_of(self, cells: Ragged, dtype: ExtensionDtype | None = None) -> IntervalArray:
        """The intervals are closed on both sides."""
        return interval_array(cells)

    def parse(self, written: Written) -> IntervalArray:
        """Whatever no other type has taken is read as intervals."""
        return interval_array(checked_bins(written.cells, written.on_invalid, written.bounds))

    def write(self, series: pd.Series) -> pd.Series:
        """An interval is written as `[1, 2.5]`."""
        lower, upper = (bound.tolist() for bound in ends(self.column(series).cells))
        texts = [
            None if math.isnan(low) else f"[{exactly(low)}, {exactly(high)}]"
            for low, high in zip(lower, upper, strict=True)
        ]
        return pd.Series(texts, series.index, "str")

    def in_brief(self, series: pd.Series) -> Callable[[pd.Interval], str] | None:
        """The bounds show four digits of the interval's length."""
        return _rounded if isinstance(series.dtype, pd.IntervalDtype) else None

    def restore(self, entry: Entry, stored: pa.ChunkedArray, read: pd.Series) -> IntervalArray:
        """Check the bounds of intervals that have lost pandas' metadata."""
        lower, upper = (bound.to_numpy() for bound in stored.flatten())
        return intervals(pd.Series(lower, read.index, name=read.name), upper)

    def is_evident(self, arrow_type: pa.DataType) -> bool:
        """pandas stores intervals as structs of `left` and `right`."""
        return (
            pa.types.is_struct(arrow_type)
            and arrow_type.names == ["left", "right"]
            and pa.types.is_floating(arrow_type.field("left").type)
        )


INTERVAL = IntervalType()
