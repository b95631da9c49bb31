"""Modal variables: cells of weighted categories."""

import pandas as pd
import pyarrow as pa

from sda_jax.variables.arrays.arrow import lists_have_fields
from sda_jax.variables.arrays.modal import Modal, ModalArray, ModalDtype, modal_array
from sda_jax.variables.column import Column
from sda_jax.variables.errors import cell_namer_of
from sda_jax.variables.notation.reading import is_lone_category
from sda_jax.variables.notation.written import Written
from sda_jax.variables.types.base import Entry, StoredColumn
from sda_jax.variables.types.categorical import CategoricalType


def _as_modal_array(series: pd.Series) -> ModalArray:
    if isinstance(series.array, ModalArray):
        return series.array
    return modal_array(series, cell_namer_of(series))


class ModalType(CategoricalType):
    """Weighted categories, which may have an order and a scale."""

    name = "modal"
    array_class = ModalArray
    weighted = True

    def recognises(self, series: pd.Series, classes: set[type]) -> bool:
        """pandas leaves modal cells as objects when text is pooled by groups."""
        return super().recognises(series, classes) or classes == {Modal}

    def column(self, series: pd.Series) -> Column:
        """The column keeps the order and the scale of the cells."""
        array = _as_modal_array(series)
        return Column(series.name, series.index, self, array.rows, array.dtype)

    def parse(self, written: Written) -> ModalArray | None:
        """One modal cell makes a modal column, also of any sets in it.

        So do cells that all look like `{oak, 1}`, though each alone could be a set.
        """
        if not written.lists_members:
            return None
        lone_categories = written.notations == {"category_set"} and all(
            is_lone_category(text) for text in written.texts if "{" in text
        )
        if "modal" not in written.notations and not lone_categories:
            return None
        return modal_array(written.member_lists, written.where)

    def store(self, series: pd.Series) -> StoredColumn:
        """The entry keeps the order and the scale."""
        array = _as_modal_array(series)
        entry = {"type": self.name, "order": array.dtype.order, "scale": array.dtype.scale}
        return StoredColumn(array, entry)

    def restore(self, entry: Entry, stored: pa.ChunkedArray, read: pd.Series) -> ModalArray:
        """Every category must have a place in the entry's order, if it has one."""
        array = super().restore(entry, stored, read)
        dtype = ModalDtype(entry.get("order"), entry.get("scale", 1))
        return modal_array(array, cell_namer_of(read), dtype)

    def is_evident(self, arrow_type: pa.DataType) -> bool:
        """Lists of `category` and `weight` are modal cells."""
        return lists_have_fields(arrow_type, ModalArray.field_names)


MODAL = ModalType()
