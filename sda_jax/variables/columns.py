"""Any column as checked cells: bins if it is numeric, and else weighted categories."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from sda_jax.variables.categories import (
    CategorySetArray,
    Modal,
    ModalArray,
    ModalDtype,
    NumberSetArray,
    labels_of,
)
from sda_jax.variables.constructors import interval_array, one_bin_each
from sda_jax.variables.errors import CellNamer, cell_namer, label, refuse
from sda_jax.variables.histogram import Histogram, HistogramArray, bins_of_scalars
from sda_jax.variables.notation import looks_like_cell
from sda_jax.variables.ragged import Ragged
from sda_jax.variables.validation import (
    LARGEST,
    as_floats,
    clean,
    holds_durations,
    numbers,
    too_large,
)

Kind = Literal["number", "interval", "histogram", "modal"]
_HOLDS = {
    "number": "numbers",
    "interval": "intervals",
    "histogram": "histograms",
    "modal": "categories",
}


class Column(NamedTuple):
    """One variable of a table.

    A set of numbers is a histogram of point masses. Sets of categories and single categories are
    modal, with the fields (label, weight). Neither is `weighted` in itself. `modal_dtype` holds
    the order and the scale of categories.
    """

    name: Hashable
    units: pd.Index
    kind: Kind
    cells: Ragged
    weighted: bool = False
    single: bool = False
    modal_dtype: ModalDtype = ModalArray.dtype

    def take(self, rows: np.ndarray) -> "Column":
        """The units at these positions."""
        return self._replace(units=self.units[rows], cells=self.cells.take(rows))

    def select(self, keep: np.ndarray) -> "Column":
        """The units where `keep` is true."""
        return self if keep.all() else self.take(np.flatnonzero(keep))

    @property
    def where(self) -> CellNamer:
        """A function that names a cell of this column."""
        return cell_namer(self.units, self.name)

    @property
    def present(self) -> np.ndarray:
        """Whether each unit has a cell."""
        return self.cells.lengths > 0

    def array_of(self, cells: Ragged) -> Any:
        """Other cells of this variable, as a pandas array."""
        if self.kind == "modal":
            return ModalArray(cells, self.modal_dtype)
        return array_of(cells, self.kind)

    def require_complete(self) -> None:
        """Refuse missing cells."""
        refuse(
            ~self.present,
            self.where,
            "the cell is missing. Drop such units with table.dropna(), or fill them in.",
        )


def kind_of(series: pd.Series) -> Kind | None:
    """What a column holds, or None if it is not numeric."""
    dtype = series.dtype
    if isinstance(series.array, HistogramArray | NumberSetArray):
        return "histogram"
    if isinstance(dtype, pd.IntervalDtype):
        return "interval" if dtype.subtype.kind in "fium" else None
    if dtype.kind in "fiub" or holds_durations(series):
        return "number"
    if dtype != np.dtype(object):
        return None
    # pandas falls back on objects when it joins intervals closed on different sides, for example.
    types = set(map(type, series.dropna()))
    if str in types:
        return None
    if Histogram in types:
        return "histogram"
    if pd.Interval in types:
        return "interval"
    numeric = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")
    return "number" if infer_dtype(series) in numeric else None


def is_categorical(series: pd.Series) -> bool:
    """Whether a column holds categories: single, in sets or weighted."""
    if isinstance(series.array, ModalArray | CategorySetArray | pd.Categorical):
        return True
    return series.dtype.kind in "OU" and (infer_dtype(series) == "string" or holds_modal(series))


def holds_modal(series: pd.Series) -> bool:
    """Whether pandas has left modal cells as objects, as it does when text is pooled by groups."""
    return series.dtype == object and set(map(type, series.dropna())) == {Modal}


def _equal_weights(rows: Ragged) -> np.ndarray:
    return 1 / np.repeat(rows.lengths, rows.lengths)


def _categories(series: pd.Series) -> Column:
    array, modal = series.array, partial(Column, series.name, series.index, "modal")
    if holds_modal(series):
        array = ModalArray.of_cells(series, cell_namer(series.index, series.name))
    if isinstance(array, ModalArray):
        return modal(array.rows, weighted=True, modal_dtype=array.dtype)
    if isinstance(array, CategorySetArray):
        return modal(Ragged(array.rows.offsets, (*array.rows.fields, _equal_weights(array.rows))))
    present = series.notna().to_numpy()
    labels = labels_of(series[present])
    if not isinstance(array, pd.Categorical) and len(labels):
        some = pd.Series(pd.unique(labels[:1000]))
        if (
            any(map(looks_like_cell, some))
            or pd.to_numeric(some, errors="coerce").notna().mean() > 0.5
        ):
            raise TypeError(
                f"Variable {label(series.name)} holds text such as {some[0]!r}. Read it with "
                "sda.parse or pd.to_numeric, or mark it as categories with .astype('category')."
            )
    cells = Ragged.of_lengths(present, (labels, np.ones(len(labels))))
    return modal(cells, single=True, modal_dtype=ModalDtype.of(series.dtype))


def column_of(series: pd.Series, categorical: bool = False) -> Column:
    """The checked cells of a Series, which may be `categorical` only if that is allowed."""
    if categorical and is_categorical(series):
        return _categories(series)
    kind, array, where = kind_of(series), series.array, cell_namer(series.index, series.name)
    if kind is None:
        raise TypeError(
            f"Variable {label(series.name)} holds {series.dtype} values, not histograms, intervals"
            f"{', categories' * categorical} or numbers. Leave it out, or read cells that are in "
            "notation with sda.parse."
        )
    if isinstance(array, HistogramArray):
        return Column(series.name, series.index, kind, array.rows, weighted=True)
    if isinstance(array, NumberSetArray):
        fields = (*array.rows.fields * 2, _equal_weights(array.rows))
        return Column(series.name, series.index, kind, Ragged(array.rows.offsets, fields))
    if kind == "number":
        cells = one_bin_each(values := numbers(series, where), values)
    elif isinstance(array, pd.arrays.IntervalArray):
        cells = one_bin_each(as_floats(array.left), as_floats(array.right))
    else:
        cells = bins_of_scalars(array, where)
    if (large := too_large(cells)).any():
        refuse(
            cells.reduce(np.logical_or, large),
            where,
            f"the cell is infinite or beyond ±{LARGEST}. Make it missing, rescale the variable, or "
            "close open ends with sda.intervals(column, bounds=(lowest, highest)).",
        )
    weighted = kind == "histogram"
    return Column(
        series.name, series.index, kind, clean(cells, where) if weighted else cells, weighted
    )


def wrong_kind(name: Hashable, kind: Kind, why: str) -> TypeError:
    """The error for a variable whose type a method cannot use."""
    return TypeError(f"Variable {label(name)} holds {_HOLDS[kind]}, and {why}.")


def refuse_kinds(columns: Sequence[Column], kinds: Sequence[Kind], why: str) -> None:
    """Name the first column of one of these kinds, if there is one."""
    for column in columns:
        if column.kind in kinds:
            raise wrong_kind(column.name, column.kind, why)


def array_of(cells: Ragged, kind: Kind) -> Any:
    """Numeric cells as the pandas array of their kind."""
    if kind == "histogram":
        return HistogramArray(cells)
    array = interval_array(cells)
    return array if kind == "interval" else array.left.to_numpy(copy=True)


def rescaled(cells: Ragged, origin: Any, unit: Any = 1.0) -> Ragged:
    """The cells measured from `origin`, in a positive `unit`."""
    lower, upper, weight = cells.fields
    return cells.with_fields((lower - origin) / unit, (upper - origin) / unit, weight)


def ends(cells: Ragged) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's lowest and highest value, or NaN."""
    cells = cells.filter(cells.fields[2] > 0)
    present, (lower, upper) = cells.lengths > 0, np.full((2, len(cells)), np.nan)
    lower[present] = cells.fields[0][cells.offsets[:-1][present]]
    upper[present] = cells.fields[1][cells.offsets[1:][present] - 1]
    return lower, upper
