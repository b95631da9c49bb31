"""Modal variables: cells of weighted categories."""

import pandas as pd
import pyarrow as pa

from sda_jax.variables.arrays.categories import Modal, ModalArray, ModalDtype
from sda_jax.variables.errors import cell_namer_of
from sda_jax.variables.notation import is_lone_category
from sda_jax.variables.types.base import Entry, StoredColumn
from sda_jax.variables.types.categorical import CategoricalType
from sda_jax.variables.types.column import Column
from sda_jax.variables.written import Written


def holds_modal(series: pd.Series) -> bool:
    """Superseded by `type_of`."""
    return series.dtype == object and set(map(type, series.dropna())) == {Modal}


def _modal_array(series: pd.Series) -> ModalArray:
    if isinstance(series.array, ModalArray):
        return series.array
    return ModalArray.of_cells(series, cell_namer_of(series))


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
        array = _modal_array(series)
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
        return ModalArray.of_cells(written.member_lists, written.where)

    def store(self, series: pd.Series) -> StoredColumn:
        """The entry keeps the order and the scale."""
        array = _modal_array(series)
        entry = {"type": self.name, "order": array.dtype.order, "scale": array.dtype.scale}
        return StoredColumn(array, entry)

    def restore(self, entry: Entry, stored: pa.ChunkedArray, read: pd.Series) -> ModalArray:
        """Every category must have a place in the entry's order, if it has one."""
        array = super().restore(entry, stored, read)
        dtype = ModalDtype(entry.get("order"), entry.get("scale", 1))
        return ModalArray.of_cells(array, cell_namer_of(read), dtype)

    def is_evident(self, arrow_type: pa.DataType) -> bool:
        """Lists of `category` and `weight` are modal cells."""
        return ModalArray.has_fields_of(arrow_type)


MODAL = ModalType()
