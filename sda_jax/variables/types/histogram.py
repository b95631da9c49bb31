"""Histograms: cells of any number of weighted bins."""

import pandas as pd
import pyarrow as pa

from sda_jax.variables.arrays.arrow import lists_have_fields
from sda_jax.variables.arrays.histogram import Histogram, HistogramArray, bins_of_scalars
from sda_jax.variables.column import Column
from sda_jax.variables.constructors import checked_bins
from sda_jax.variables.errors import cell_namer_of
from sda_jax.variables.notation.written import Written
from sda_jax.variables.types.base import StoredColumn
from sda_jax.variables.types.numeric import NumericType, require_finite
from sda_jax.variables.validation import clean


class HistogramType(NumericType):
    """Histograms, each with its own bins and weights."""

    name = "histogram"
    holds = "histograms"
    array_class = HistogramArray
    weighted = True

    def recognises(self, series: pd.Series, classes: set[type]) -> bool:
        """Among objects, intervals and numbers beside a histogram count as histograms."""
        return super().recognises(series, classes) or (Histogram in classes and str not in classes)

    def column(self, series: pd.Series) -> Column:
        """Only histograms that pandas holds as objects still need a check."""
        if isinstance(series.array, HistogramArray):
            return super().column(series)
        where = cell_namer_of(series)
        bins = bins_of_scalars(series.array, where)
        require_finite(bins, where)
        return Column(series.name, series.index, self, clean(bins, where))

    def parse(self, written: Written) -> HistogramArray | None:
        """One histogram makes a column of histograms, also of any intervals in it."""
        in_braces = any("{" in text for text in written.texts)
        if not in_braces and not any(isinstance(cell, Histogram) for cell in written.cells):
            return None
        return HistogramArray(checked_bins(written.cells, written.on_invalid, written.bounds))

    def write(self, series: pd.Series) -> pd.Series:
        """Intervals and numbers among objects are written as histograms too."""
        return pd.Series(HistogramArray(self.column(series).cells), series.index).astype("str")

    def store(self, series: pd.Series) -> StoredColumn:
        """Histograms that pandas holds as objects are stored like any others."""
        return StoredColumn(HistogramArray(self.column(series).cells), {"type": self.name})

    def is_evident(self, arrow_type: pa.DataType) -> bool:
        """Lists of `lower`, `upper` and `weight` are histograms."""
        return lists_have_fields(arrow_type, HistogramArray.field_names)


HISTOGRAM = HistogramType()
