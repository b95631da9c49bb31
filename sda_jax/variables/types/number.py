"""Plain numbers and durations: cells that are one point."""

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionDtype
from pandas.api.types import infer_dtype

from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.column import Column
from sda_jax.variables.constructors import interval_array, one_bin_each
from sda_jax.variables.errors import cell_namer_of
from sda_jax.variables.types.numeric import NumericType, require_finite
from sda_jax.variables.validation import holds_durations, numbers

_INFERRED = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")


class NumberType(NumericType):
    """Numbers, truth values, and durations in seconds."""

    name = "number"
    holds = "numbers"
    one_bin = True
    single_valued = True

    def recognises(self, series: pd.Series, classes: set[type]) -> bool:
        """Numbers may also be Python objects."""
        if series.dtype.kind in "fiub" or holds_durations(series):
            return True
        return series.dtype == object and infer_dtype(series) in _INFERRED

    def column(self, series: pd.Series) -> Column:
        """A number is a bin of width 0."""
        where = cell_namer_of(series)
        values = numbers(series, where)
        cells = one_bin_each(values, values)
        require_finite(cells, where)
        return Column(series.name, series.index, self, cells)

    def array_of(self, cells: Ragged, dtype: ExtensionDtype | None = None) -> np.ndarray:
        """The numbers as float64, with NaN for missing cells."""
        return interval_array(cells).left.to_numpy(copy=True)


NUMBER = NumberType()
