"""What pandas needs from a column of ragged cells, whatever the cells mean."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.extensions import ExtensionArray, ExtensionDtype, no_default, take
from pandas.api.indexers import check_array_indexer
from pandas.api.types import is_integer, is_list_like, is_scalar

from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.errors import CellNamer, cell_namer
from sda_jax.variables.notation import UNKNOWN, split_records
from sda_jax.variables.validation import RECORD_FIELDS, with_repeated_records


def is_missing(value: Any) -> bool:
    """Whether `value` is one of pandas' missing scalars."""
    return is_scalar(value) and bool(pd.isna(value))


def _ordering(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """A comparison by the order in which cells sort, for cells and for arrays of them."""

    def method(self: Any, other: Any) -> Any:
        if isinstance(self, Cell):
            same = type(other) is type(self)
            return compare(self._rank(), other._rank()) if same else NotImplemented
        if not isinstance(other, self.dtype.type | type(self)):
            return NotImplemented
        other = self._from_sequence([other]) if isinstance(other, Cell) else other
        both = self._concat_same_type([self, other])
        ranks = np.where(both.isna(), np.nan, both._values_for_argsort())
        return compare(ranks[: len(self)], ranks[len(self) :])

    return method


class Cell:
    """An immutable cell. It cannot be iterated, since pandas would then take it for a list."""

    __slots__ = ("_dtype", "_fields", "_records")
    _dtype: "RaggedDtype"
    _fields: tuple[np.ndarray, ...]
    _records: tuple[float, float]
    _array: ClassVar[Any]

    def _become(self, column: "RaggedArray", i: int) -> None:
        """Take the values of one row of a column."""
        rows = column.rows
        self._dtype, self._fields = column.dtype, rows.row(i)
        self._records = UNKNOWN if rows.records is None else tuple(rows.records[i].tolist())

    def _key(self) -> Any:
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, type(self)) else NotImplemented

    def _rank(self) -> Any:
        return self._key()

    __lt__, __le__ = _ordering(operator.lt), _ordering(operator.le)
    __gt__, __ge__ = _ordering(operator.gt), _ordering(operator.ge)

    def __hash__(self) -> int:
        return hash(self._key())


class CountedCell(Cell):
    """A cell that may remember the records that it sums up."""

    __slots__ = ()

    @property
    def count(self) -> float:
        """The number of records that had a value, or NaN if it is unknown."""
        return self._records[0]

    @property
    def mass(self) -> float:
        """The sum of the records' weights, or NaN if it is unknown."""
        return self._records[1]


def records_of(value: Any) -> tuple[float, float]:
    """The count and the mass that a cell or its notation knows, or NaN."""
    if isinstance(value, Cell):
        return value._records
    return split_records(value)[1] if isinstance(value, str) else UNKNOWN


class RaggedDtype(ExtensionDtype):
    """The dtype of a `RaggedArray`, whose cells have the class `type`."""

    name: str
    type: Any
    na_value = np.nan

    @classmethod
    def construct_array_type(cls) -> Any:
        """The array class of this dtype."""
        return cls.type._array

    def __from_arrow__(self, array: Any) -> "RaggedArray":
        return self.construct_array_type().from_arrow(array, cell_namer()).astype(self)

    def __repr__(self) -> str:
        return self.name


class RaggedArray(ExtensionArray):
    """A pandas extension array over `Ragged` rows of float64 and of text.

    A subclass gives `dtype`, `field_names`, `_values_for_argsort`, `rows_from`, `in_brief` and
    `checked`.
    """

    field_names: ClassVar[tuple[str, ...]]
    _readonly = False

    def __init_subclass__(cls) -> None:
        if isinstance(vars(cls).get("dtype"), RaggedDtype):
            cls.dtype.type._array = cls

    def __init__(self, rows: Ragged) -> None:
        # Views share this list, so that they see each other's assignments.
        self._shared = [rows]

    @property
    def rows(self) -> Ragged:
        """The cells' values."""
        return self._shared[0]

    def with_rows(self, rows: Ragged) -> Self:
        """Other cells in a column of the same dtype."""
        return type(self)(rows)

    @staticmethod
    def checked(rows: Ragged, where: CellNamer, /) -> Ragged:
        """Valid cells from rows that come from outside."""
        raise NotImplementedError

    def __arrow_array__(self, type: Any = None) -> pa.Array:
        """Lists of structs, or of plain values if there is one field. A missing cell is null.

        If cells know their records, each struct repeats its cell's count and mass.
        """
        fields = [
            pa.array(x, pa.large_string() if x.dtype == object else None) for x in self.rows.fields
        ]
        names = [pa.field(n, x.type, False) for n, x in zip(self.field_names, fields, strict=True)]
        if self.rows.records is not None:
            for name, totals in zip(RECORD_FIELDS, self.rows.records.T, strict=True):
                fields.append(pa.array(totals.repeat(self.rows.lengths), from_pandas=True))
                names.append(pa.field(name, pa.float64()))
        values = pa.StructArray.from_arrays(fields, fields=names) if len(fields) > 1 else fields[0]
        kind = pa.large_list(pa.field("element", values.type, False))
        array = pa.LargeListArray.from_arrays(
            self.rows.offsets, values, kind, mask=pa.array(self.isna())
        )
        return array if type is None else array.cast(type)

    @classmethod
    def from_arrow(cls, array: Any, where: CellNamer) -> Self:
        """The checked cells of the Arrow lists that this class gives."""
        values = pc.list_flatten(array)
        names = cls.field_names
        parts = [pc.struct_field(values, name) for name in names] if len(names) > 1 else [values]
        fields = [part.to_numpy(zero_copy_only=False) for part in parts]
        lengths = np.asarray(pc.list_value_length(array).fill_null(0))
        rows = Ragged.of_lengths(lengths, fields)
        if len(names) > 1 and set(RECORD_FIELDS) <= set(values.type.names):
            repeated = [np.asarray(pc.struct_field(values, name), float) for name in RECORD_FIELDS]
            rows = with_repeated_records(rows, repeated, where)
        return cls(cls.checked(rows, where))

    @classmethod
    def has_fields_of(cls, arrow_type: pa.DataType) -> bool:
        """Whether an Arrow type is lists of structs with this class's fields."""
        listed = pa.types.is_list(arrow_type) or pa.types.is_large_list(arrow_type)
        if not listed or not pa.types.is_struct(arrow_type.value_type):
            return False
        names = [name for name in arrow_type.value_type.names if name not in RECORD_FIELDS]
        return tuple(names) == cls.field_names

    @classmethod
    def rows_from(cls, scalars: Any, where: CellNamer) -> Ragged:
        """Checked rows from cells, their notation and missing values."""
        raise NotImplementedError

    @classmethod
    def _from_sequence(cls, scalars: Any, *, dtype: Any = None, copy: bool = False) -> Self:
        if isinstance(scalars, pd.Series | pd.Index):
            scalars = scalars.array
        return cls(
            scalars.rows if isinstance(scalars, cls) else cls.rows_from(scalars, cell_namer())
        )

    @classmethod
    def _from_sequence_of_strings(cls, strings: Any, *, dtype: Any, copy: bool = False) -> Self:
        return cls._from_sequence(strings, dtype=dtype)

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence[Self]) -> Self:
        return cls(Ragged.concatenate([array.rows for array in to_concat]))

    def __len__(self) -> int:
        return len(self.rows)

    def _at(self, i: int) -> Any:
        cell = object.__new__(self.dtype.type)
        cell._become(self, i)
        return cell if len(cell._fields[0]) else self.dtype.na_value

    def __iter__(self) -> Iterator[Any]:
        return map(self._at, range(len(self)))

    def _positions(self, key: Any) -> np.ndarray:
        key = check_array_indexer(self, key)
        return np.atleast_1d(np.arange(len(self))[key])

    def __getitem__(self, key: Any) -> Any:
        key = _single_axis(key)
        if is_integer(key):
            if not -len(self) <= key < len(self):
                raise IndexError(f"index {key} is out of bounds for axis 0 with size {len(self)}")
            return self._at(key % len(self))
        if not isinstance(key, slice):
            return self.with_rows(self.rows.take(self._positions(key)))
        start, stop, step = key.indices(len(self))
        if step != 1:
            result = self.with_rows(self.rows.take(np.arange(start, stop, step)))
        else:
            result = self.with_rows(self.rows.between(start, stop))
            if stop - start == len(self):
                result._shared = self._shared
        result._readonly = self._readonly
        return result

    def _assignable(self, values: Any) -> Ragged:
        """Checked rows that may stand in this column."""
        return self._from_sequence(values, dtype=self.dtype).rows

    def __setitem__(self, key: Any, value: Any) -> None:
        if self._readonly:
            raise ValueError("Cannot modify read-only array")
        key = _single_axis(key)
        if is_integer(key) and is_list_like(value):
            raise ValueError("setting an array element with a sequence.")
        positions = self._positions(key)
        new = self._assignable(value if is_list_like(value) else [value])
        if len(new) not in (1, len(positions)):
            raise ValueError(f"Cannot assign {len(new)} cells to {len(positions)} places.")
        source = np.arange(len(self))
        source[positions] = len(self) + np.arange(len(new))
        self._shared[0] = Ragged.concatenate([self.rows, new]).take(source)

    def take(self, indices: Any, *, allow_fill: bool = False, fill_value: Any = None) -> Self:
        """The cells at these positions; see `ExtensionArray.take`."""
        rows, fill = self.rows, -1
        if allow_fill and not is_missing(fill_value):
            rows, fill = Ragged.concatenate([rows, self._assignable([fill_value])]), len(self)
        source = take(np.arange(len(self)), indices, allow_fill=allow_fill, fill_value=fill)
        return self.with_rows(rows.take(source))

    def copy(self) -> Self:
        """An independent array. It shares the values, which are never changed in place."""
        return self.with_rows(self.rows)

    def isna(self) -> np.ndarray:
        """Whether each cell is missing."""
        return self.rows.lengths == 0

    @property
    def nbytes(self) -> int:
        """The size of the values, offsets and records."""
        arrays = self.rows.offsets, self.rows.records, *self.rows.fields
        return sum(array.nbytes for array in arrays if array is not None)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("Unable to avoid copy while creating an array as requested.")
        cells = np.fromiter(self, object, len(self))
        return cells if dtype is None else cells.astype(dtype, copy=False)

    def to_numpy(self, dtype: Any = None, copy: bool = False, na_value: Any = no_default) -> Any:
        """The cells as a new array of objects."""
        return super().to_numpy(dtype, True, na_value)

    def _comparable(self) -> list[np.ndarray]:
        """Fields of eight bytes a value, which are equal where the cells are."""
        return [field + 0.0 for field in self.rows.fields]  # turns −0 into 0

    def _keys(self) -> pd.api.extensions.ExtensionArray:
        """Each cell's bytes, which are equal exactly where the cells are."""
        rows = self.rows
        values = np.column_stack(self._comparable())
        buffers = [None, pa.py_buffer(rows.offsets * values.strides[0]), pa.py_buffer(values)]
        keys = pd.arrays.ArrowExtensionArray(
            pa.Array.from_buffers(pa.large_binary(), len(rows), buffers)
        )
        keys[self.isna()] = None
        return keys

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, pd.Series | pd.Index | pd.DataFrame):
            return NotImplemented
        if is_list_like(other) and len(other) != len(self):
            raise ValueError("Lengths must match to compare")
        if not isinstance(other, type(self)):
            cells = other if is_list_like(other) else [other]
            other = self._from_sequence(
                [c if isinstance(c, self.dtype.type) else None for c in cells]
            )
        keys = other._keys()
        same = self._keys() == (keys if len(keys) == len(self) else keys[0])
        return same.to_numpy(bool, na_value=False)

    __lt__, __le__ = _ordering(operator.lt), _ordering(operator.le)
    __gt__, __ge__ = _ordering(operator.gt), _ordering(operator.ge)

    def __ne__(self, other: Any) -> Any:
        same = self.__eq__(other)
        return same if same is NotImplemented else ~same

    def _values_for_json(self) -> np.ndarray:
        return np.array([None if is_missing(cell) else str(cell) for cell in self], object)

    def _values_for_factorize(self) -> tuple[np.ndarray, Any]:
        return self._keys().to_numpy(object, na_value=np.nan), np.nan

    def factorize(self, use_na_sentinel: bool = True) -> tuple[np.ndarray, Self]:
        """A code for each cell, and the distinct cells in order of first appearance."""
        codes = self._keys().factorize(use_na_sentinel)[0]
        found, first = np.unique(codes, return_index=True)
        return codes, self.take(first[found >= 0])

    def unique(self) -> Self:
        """The distinct cells, in order of first appearance."""
        return self.factorize(use_na_sentinel=False)[1]

    def duplicated(self, keep: Any = "first") -> np.ndarray:
        """Whether each cell repeats another."""
        return self._keys().duplicated(keep)

    def value_counts(self, dropna: bool = True) -> pd.Series:
        """How often each distinct cell occurs."""
        codes, cells = self.factorize(use_na_sentinel=dropna)
        return pd.Series(np.bincount(codes[codes >= 0]), pd.Index(cells), name="count")

    def _cast_pointwise_result(self, values: Any) -> Any:
        # Numbers and text can be cast to cells, but a function's results must not be.
        if all(isinstance(value, self.dtype.type) or is_missing(value) for value in values):
            return self._from_sequence(values)
        return pd.Series(list(values))._values

    def _formatter(self, boxed: bool = False) -> Callable[[Any], str]:
        return self.in_brief() if boxed else repr

    def in_brief(self) -> Callable[[Any], str]:
        """The function that shows these cells in a printed table."""
        raise NotImplementedError


def _single_axis(key: Any) -> Any:
    """The index in forms such as `[..., key]`, which pandas uses on two-dimensional blocks."""
    if isinstance(key, tuple):
        parts = [part for part in key if part is not Ellipsis] or [Ellipsis]
        if len(parts) > 1 or len(key) > 2:
            raise IndexError("too many indices for array.")
        key = parts[0]
    return slice(None) if key is Ellipsis else key
