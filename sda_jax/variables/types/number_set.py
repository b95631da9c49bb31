"""Sets of numbers, which are measured as histograms of equal point masses."""

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionDtype

from sda_jax.variables.arrays.histogram import HistogramArray
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.arrays.sets import NumberSetArray, equal_weights
from sda_jax.variables.column import Column
from sda_jax.variables.constructors import has_only_numbers
from sda_jax.variables.notation.written import Written
from sda_jax.variables.types.numeric import NumericType


class NumberSetType(NumericType):
    """Finite sets of numbers."""

    name = "number_set"
    holds = "histograms"
    array_class = NumberSetArray

    def in_words(self, dtype: ExtensionDtype | np.dtype | None) -> str:
        """One part of a table may have sets where another has histograms."""
        return "histogram"

    def column(self, series: pd.Series) -> Column:
        """Each member is a bin of width 0."""
        rows = series.array.rows
        (members,) = rows.fields
        cells = Ragged(rows.offsets, (members, members, equal_weights(rows)))
        return Column(series.name, series.index, self, cells)

    def array_of(self, cells: Ragged, dtype: ExtensionDtype | None = None) -> HistogramArray:
        """An average of sets of numbers is a histogram."""
        return HistogramArray(cells)

    def parse(self, written: Written) -> NumberSetArray | None:
        """Sets are of numbers if every member is one."""
        if not written.lists_members or not all(map(has_only_numbers, written.member_lists)):
            return None
        return NumberSetArray(NumberSetArray.rows_from(written.member_lists, written.where))


NUMBER_SET = NumberSetType()
