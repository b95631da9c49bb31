"""One cell of a ragged column, as pandas hands it to users."""

import operator
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd
from pandas.api.types import is_scalar

from sda_jax.variables.notation.reading import UNKNOWN_RECORDS, RecordTotals, split_records

if TYPE_CHECKING:
    from sda_jax.variables.arrays.extension import RaggedArray, RaggedDtype

# An operator such as `operator.lt`.
Comparison = Callable[..., bool | np.ndarray]


def is_missing(value: object) -> bool:
    """Whether `value` is one of pandas' missing scalars."""
    return is_scalar(value) and bool(pd.isna(value))


def _by_rank(compare: Comparison) -> Callable[["Cell", object], bool]:
    """The method that compares two cells of one class by the order in which they sort."""

    def method(self: "Cell", other: object) -> bool:
        if not isinstance(other, Cell) or type(other) is not type(self):
            return NotImplemented
        return bool(compare(self._rank(), other._rank()))

    return method


class Cell:
    """An immutable cell. It cannot be iterated, since pandas would then take it for a list.

    `_fields` holds its values, as one array for each of its column's `field_names`. A subclass
    gives `__str__`, which is the cell's notation.
    """

    __slots__ = ("_dtype", "_fields", "_records")
    _dtype: "RaggedDtype"
    _fields: tuple[np.ndarray, ...]
    _records: RecordTotals
    _array_class: ClassVar[type["RaggedArray"]]

    def _become(self, column: "RaggedArray", i: int) -> None:
        """Take the values of one row of a column."""
        rows = column.rows
        self._dtype, self._fields = column.dtype, rows.row(i)
        if rows.records is None:
            self._records = UNKNOWN_RECORDS
        else:
            self._records = RecordTotals(*rows.records[i].tolist())

    def _key(self) -> Hashable:
        """A value that is equal exactly where the cells are."""
        return tuple(zip(*(field.tolist() for field in self._fields), strict=True))

    def _rank(self) -> Hashable:
        """A value by which cells sort."""
        return self._key()

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, type(self)) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def __str__(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self)

    __lt__, __le__ = _by_rank(operator.lt), _by_rank(operator.le)
    __gt__, __ge__ = _by_rank(operator.gt), _by_rank(operator.ge)


class CountedCell(Cell):
    """A cell that may remember the records that it sums up."""

    __slots__ = ()

    @property
    def count(self) -> float:
        """The number of records that had a value, or NaN if it is unknown."""
        return self._records.n

    @property
    def mass(self) -> float:
        """The sum of the records' weights, or NaN if it is unknown."""
        return self._records.mass


def records_of(value: object) -> RecordTotals:
    """The count and the mass that a cell or its notation knows, or NaN."""
    if isinstance(value, Cell):
        return value._records
    if isinstance(value, str):
        _, records = split_records(value)
        return records
    return UNKNOWN_RECORDS
