"""Modal cells, their dtype and their pandas array."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionDtype, register_extension_dtype

from sda_jax.variables.arrays.cell import CountedCell, records_of
from sda_jax.variables.arrays.extension import RaggedDtype
from sda_jax.variables.arrays.finite import FiniteArray, FiniteCell, is_repeated, members_of
from sda_jax.variables.arrays.labels import labels_of, require_in_order
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.errors import CellNamer, cell_namer, refuse
from sda_jax.variables.notation.reading import read_modal
from sda_jax.variables.validation import (
    LARGEST,
    numbers,
    with_checked_records,
    with_normalized_weights,
)


def clean_modal(rows: Ragged, where: CellNamer) -> Ragged:
    """Valid cells from rows of (label, weight): weights above 0 that add up to 1."""
    _, weight = rows.fields
    in_blank_row = np.repeat(~rows.reduce(np.logical_or, ~np.isnan(weight)), rows.lengths)
    bad = ~in_blank_row & ~((weight >= 0) & (weight <= LARGEST))
    problem = f"a weight is missing, negative or beyond {LARGEST}. Write 0 for an absent category."
    refuse(rows.reduce(np.logical_or, bad), where, problem)
    rows = rows.filter(weight > 0)
    repeats = rows.reduce(np.logical_or, is_repeated(rows))
    refuse(repeats, where, "a category is there twice. Merge them.")
    return with_normalized_weights(rows)


class Modal(FiniteCell, CountedCell):
    """One cell of a modal column: categories with weights that add up to 1. It is immutable.

    Parameters
    ----------
    value
        A mapping from categories to relative weights, or the cell's notation.

    Examples
    --------
    >>> Modal({"Red": 30, "Black": 70})
    {Red (0.3), Black (0.7)}
    """

    __slots__ = ()

    def to_dict(self) -> dict[str, float]:
        """The cell as a dictionary.

        Returns
        -------
        dict
            Each category's weight.
        """
        labels, weights = self._fields
        return dict(zip(labels.tolist(), weights.tolist(), strict=True))


@register_extension_dtype
class ModalDtype(RaggedDtype):
    """The dtype of modal columns, also known to pandas as `"modal"`.

    Parameters
    ----------
    order
        All categories from the lowest to the highest, if they are ordered. Distances are then
        between cumulative weights, so that neighbouring categories are near.
    scale
        What distances in this variable are divided by. `StandardScaler` sets it.
    """

    name = "modal"
    type = Modal
    _metadata = ("order", "scale")

    def __init__(self, order: Iterable[object] | None = None, scale: float = 1.0) -> None:
        self.order = None if order is None else tuple(labels_of(list(order)))
        self.scale = float(scale)
        if self.order is not None and len(set(self.order)) < len(self.order):
            raise ValueError(f"The order {list(self.order)} has a category twice. Name each once.")
        if not 0 < self.scale < math.inf:
            raise ValueError(f"scale must be a finite number above 0, not {scale!r}.")

    @classmethod
    def of(cls, dtype: ExtensionDtype | np.dtype | None) -> "ModalDtype":
        """The dtype of the modal cells that a column would become.

        Parameters
        ----------
        dtype
            The column's dtype.

        Returns
        -------
        ModalDtype
            It has the column's order and scale, if that has any.
        """
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
            return cls(dtype.categories)
        return dtype if isinstance(dtype, cls) else cls()

    def __eq__(self, other: object) -> bool:
        return other == self.name if isinstance(other, str) else super().__eq__(other)

    __hash__ = RaggedDtype.__hash__

    def _get_common_dtype(self, dtypes: list[ExtensionDtype]) -> "ModalDtype | None":
        """Columns on one scale can be joined. They keep an order if it is that of them all."""
        if not all(isinstance(other, ModalDtype) and other.scale == self.scale for other in dtypes):
            return None
        return self if all(other == self for other in dtypes) else ModalDtype(None, self.scale)


def order_and_scale(dtype: ExtensionDtype | np.dtype | None) -> str:
    """Words for the order and the scale of a column's categories, if it has any."""
    modal, words = ModalDtype.of(dtype), ""
    if modal.order is not None:
        words += f" in the order {list(modal.order)}"
    if modal.scale != 1:
        words += f" of the scale {modal.scale!r}"
    return words


def _joined_dtype(dtypes: set[ExtensionDtype]) -> ModalDtype:
    """The dtype of a column whose cells come from columns of these dtypes."""
    first = next(iter(dtypes), ModalDtype())
    common = first._get_common_dtype(list(dtypes))
    if common is None:
        raise ValueError(
            "These modal cells are on different scales. Join the tables first, and scale them then."
        )
    return common


class ModalArray(FiniteArray):
    """A column of weighted categories. Build one with `modal`, `parse` or `aggregate`."""

    dtype = ModalDtype()
    field_names = ("category", "weight")
    checked = staticmethod(clean_modal)

    def __init__(self, rows: Ragged, dtype: ModalDtype | None = None) -> None:
        super().__init__(rows)
        if dtype is not None:
            self.dtype = dtype

    def _with_rows(self, rows: Ragged) -> Self:
        return type(self)(rows, self.dtype)

    @classmethod
    def rows_from(cls, scalars: Iterable[object], where: CellNamer) -> Ragged:
        """Checked rows from modal cells, mappings, notation, sets and missing values.

        Parameters
        ----------
        scalars
            One value for each unit.
        where
            A function that names a unit's cell in errors.

        Returns
        -------
        Ragged
            The rows, with the counts and masses that the values know.
        """
        scalars = list(scalars)
        rows = super().rows_from(scalars, where)
        return with_checked_records(rows, [records_of(cell) for cell in scalars], where)

    @classmethod
    def _from_sequence(
        cls, scalars: Iterable[object], *, dtype: ExtensionDtype | None = None, copy: bool = False
    ) -> "ModalArray":
        return modal_array(scalars, cell_namer(), dtype)

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence[Self]) -> Self:
        rows = Ragged.concatenate([array.rows for array in to_concat])
        return cls(rows, _joined_dtype({array.dtype for array in to_concat}))

    @classmethod
    def _entries(cls, value: object) -> Iterable[tuple[object, object]]:
        if isinstance(value, Modal):
            return value.to_dict().items()
        if isinstance(value, Mapping | pd.Series):
            return value.items()
        if isinstance(value, str):
            return read_modal(value)
        return ((member, 1) for member in members_of(value))

    @classmethod
    def _rows_of_entries(
        cls, layout: Ragged, entries: list[tuple[object, object]], where: CellNamer
    ) -> Ragged:
        weights = numbers([weight for _, weight in entries], lambda i: where(layout.owners()[i]))
        return layout.with_fields(labels_of([category for category, _ in entries]), weights)


def modal_array(
    cells: Iterable[object], where: CellNamer, dtype: ExtensionDtype | None = None
) -> ModalArray:
    """A checked column of modal cells, mappings, notation, sets or single categories.

    Unless `dtype` has an order or a scale, the column has those of the cells.
    """
    given = cells.array if isinstance(cells, pd.Series | pd.Index) else cells
    plain, wanted = ModalDtype(), ModalDtype.of(dtype)
    if wanted == plain:
        wanted = ModalDtype.of(getattr(given, "dtype", None))
    if isinstance(given, ModalArray):
        rows = given.rows
    else:
        scalars = list(given)
        rows = ModalArray.rows_from(scalars, where)
        if wanted == plain:
            wanted = _joined_dtype({cell._dtype for cell in scalars if isinstance(cell, Modal)})
    if wanted.order is not None:
        require_in_order(rows, wanted.order, where)
    return ModalArray(rows, wanted)
