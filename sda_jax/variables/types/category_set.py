"""Sets of categories, which are measured as modal cells of equal weights."""

import pandas as pd

from sda_jax.variables.arrays.modal import ModalDtype
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.arrays.sets import CategorySetArray, equal_weights
from sda_jax.variables.column import Column
from sda_jax.variables.notation.written import Written
from sda_jax.variables.types.categorical import CategoricalType


class CategorySetType(CategoricalType):
    """Finite sets of categories."""

    name = "category_set"
    array_class = CategorySetArray

    def column(self, series: pd.Series) -> Column:
        """The members of a set have equal weights."""
        rows = series.array.rows
        (labels,) = rows.fields
        cells = Ragged(rows.offsets, (labels, equal_weights(rows)))
        return Column(series.name, series.index, self, cells, ModalDtype())

    def parse(self, written: Written) -> CategorySetArray | None:
        """Lists of members that are neither weighted nor all numbers are sets of categories."""
        if not written.lists_members:
            return None
        return CategorySetArray(CategorySetArray.rows_from(written.member_lists, written.where))


CATEGORY_SET = CategorySetType()
