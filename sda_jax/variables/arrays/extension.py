"""What pandas needs from a column of ragged cells, whatever the cells mean."""

import builtins
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import EllipsisType
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import DTypeLike
from pandas.api.extensions import ExtensionArray, ExtensionDtype, no_default, take
from pandas.api.indexers import check_array_indexer
from pandas.api.types import is_integer, is_list_like

from sda_jax.variables.arguments import Values
from sda_jax.variables.arrays.arrow import arrow_lists, rows_of_lists
from sda_jax.variables.arrays.cell import Cell, Comparison, is_missing
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.errors import CellNamer, cell_namer

# What selects cells: a position, a slice, positions or a mask.
type Key = int | slice | EllipsisType | tuple[object, ...] | Values


def _by_order(compare: Comparison) -> Callable[["RaggedArray", object], np.ndarray]:
    """The method that compares an array with a cell or an array, by how their cells sort."""

    def method(self: "RaggedArray", other: object) -> np.ndarray:
        if not isinstance(other, self.dtype.type | type(self)):
            return NotImplemented
        others = self._from_sequence([other]) if isinstance(other, Cell) else other
        both = self._concat_same_type([self, others])
        ranks = np.where(both.isna(), np.nan, both._values_for_argsort())
        return np.asarray(compare(ranks[: len(self)], ranks[len(self) :]))

    return method


class RaggedDtype(ExtensionDtype):
    """The dtype of a `RaggedArray`, whose cells have the class `type`."""

    name: str
    type: builtins.type[Cell]
    na_value = np.nan

    @classmethod
    def construct_array_type(cls) -> "builtins.type[RaggedArray]":
        """The array class of this dtype."""
        return cls.type._array_class

    def __from_arrow__(self, array: pa.Array | pa.ChunkedArray) -> "RaggedArray":
        return self.construct_array_type().from_arrow(array, cell_namer()).astype(self)

    def __repr__(self) -> str:
        return self.name


class RaggedArray(ExtensionArray):
    """A pandas extension array over `Ragged` rows of float64 and of text.

    A subclass gives its `dtype`, the `field_names` of its rows, `rows_from` and `checked`.
    """

    dtype: RaggedDtype
    field_names: ClassVar[tuple[str, ...]]
    _readonly = False

    def __init_subclass__(cls) -> None:
        if isinstance(vars(cls).get("dtype"), RaggedDtype):
            cls.dtype.type._array_class = cls

    def __init__(self, rows: Ragged) -> None:
        # Views share this list of one item, so that they see each other's assignments.
        self._shared = [rows]

    @property
    def rows(self) -> Ragged:
        """The cells' values."""
        return self._shared[0]

    def _with_rows(self, rows: Ragged) -> Self:
        """Other cells in a column of the same dtype."""
        return type(self)(rows)

    @staticmethod
    def checked(rows: Ragged, where: CellNamer, /) -> Ragged:
        """Valid cells from rows that come from outside."""
        raise NotImplementedError

    def __arrow_array__(self, type: pa.DataType | None = None) -> pa.Array:
        array = arrow_lists(self.rows, self.field_names)
        return array if type is None else array.cast(type)

    @classmethod
    def from_arrow(cls, array: pa.Array | pa.ChunkedArray, where: CellNamer) -> Self:
        """The checked cells of the Arrow lists that this class gives."""
        return cls(cls.checked(rows_of_lists(array, cls.field_names, where), where))

    @classmethod
    def rows_from(cls, scalars: Iterable[object], where: CellNamer) -> Ragged:
        """Checked rows from cells, their notation and missing values."""
        raise NotImplementedError

    @classmethod
    def _from_sequence(
        cls, scalars: Iterable[object], *, dtype: ExtensionDtype | None = None, copy: bool = False
    ) -> Self:
        if isinstance(scalars, pd.Series | pd.Index):
            scalars = scalars.array
        return cls(
            scalars.rows if isinstance(scalars, cls) else cls.rows_from(scalars, cell_namer())
        )

    @classmethod
    def _from_sequence_of_strings(
        cls, strings: Iterable[str], *, dtype: ExtensionDtype, copy: bool = False
    ) -> Self:
        return cls._from_sequence(strings, dtype=dtype)

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence[Self]) -> Self:
        return cls(Ragged.concatenate([array.rows for array in to_concat]))

    def __len__(self) -> int:
        return len(self.rows)

    def _at(self, i: int) -> Cell | float:
        if self.rows.offsets[i] == self.rows.offsets[i + 1]:
            return self.dtype.na_value
        cell = object.__new__(self.dtype.type)
        cell._become(self, i)
        return cell

    def __iter__(self) -> Iterator[Cell | float]:
        return map(self._at, range(len(self)))

    def _positions(self, key: Key) -> np.ndarray:
        key = check_array_indexer(self, key)
        return np.atleast_1d(np.arange(len(self))[key])

    def __getitem__(self, key: Key) -> Any:
        index = _single_axis(key)
        if is_integer(index):
            if not -len(self) <= index < len(self):
                raise IndexError(f"index {index} is out of bounds for axis 0 with size {len(self)}")
            return self._at(index % len(self))
        if not isinstance(index, slice):
            return self._with_rows(self.rows.take(self._positions(index)))
        start, stop, step = index.indices(len(self))
        if step != 1:
            result = self._with_rows(self.rows.take(np.arange(start, stop, step)))
        else:
            result = self._with_rows(self.rows.between(start, stop))
            if stop - start == len(self):
                result._shared = self._shared
        result._readonly = self._readonly
        return result

    def _assignable(self, values: Iterable[object]) -> Ragged:
        """Checked rows that may stand in this column."""
        return self._from_sequence(values, dtype=self.dtype).rows

    def __setitem__(self, key: Key, value: Any) -> None:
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

    def take(self, indices: Values, *, allow_fill: bool = False, fill_value: object = None) -> Self:
        """The cells at these positions; see `ExtensionArray.take`."""
        rows, fill = self.rows, -1
        if allow_fill and not is_missing(fill_value):
            rows, fill = Ragged.concatenate([rows, self._assignable([fill_value])]), len(self)
        source = take(np.arange(len(self)), indices, allow_fill=allow_fill, fill_value=fill)
        return self._with_rows(rows.take(source))

    def copy(self) -> Self:
        """An independent array. It shares the values, which are never changed in place."""
        return self._with_rows(self.rows)

    def isna(self) -> np.ndarray:
        """Whether each cell is missing."""
        return self.rows.lengths == 0

    @property
    def nbytes(self) -> int:
        """The size of the values, offsets and records."""
        arrays = self.rows.offsets, self.rows.records, *self.rows.fields
        return sum(array.nbytes for array in arrays if array is not None)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("Unable to avoid copy while creating an array as requested.")
        cells = np.fromiter(self, object, len(self))
        return cells if dtype is None else cells.astype(dtype, copy=False)

    def to_numpy(
        self, dtype: DTypeLike | None = None, copy: bool = False, na_value: object = no_default
    ) -> np.ndarray:
        """The cells as a new array of objects."""
        return super().to_numpy(dtype, True, na_value)

    def _comparable(self) -> list[np.ndarray]:
        """Fields of eight bytes a value, which are equal where the cells are."""
        return [field + 0.0 for field in self.rows.fields]  # turns −0 into 0

    def _keys(self) -> ExtensionArray:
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

    __lt__, __le__ = _by_order(operator.lt), _by_order(operator.le)
    __gt__, __ge__ = _by_order(operator.gt), _by_order(operator.ge)

    def __ne__(self, other: object) -> Any:
        same = self.__eq__(other)
        return same if same is NotImplemented else ~same

    def _values_for_argsort(self) -> np.ndarray:
        codes, distinct = self.factorize()
        order = sorted(range(len(distinct)), key=lambda i: distinct[i]._rank())
        return np.append(np.argsort(order), -1)[codes]

    def _values_for_json(self) -> np.ndarray:
        return np.array([None if is_missing(cell) else str(cell) for cell in self], object)

    def _values_for_factorize(self) -> tuple[np.ndarray, float]:
        return self._keys().to_numpy(object, na_value=np.nan), np.nan

    def factorize(self, use_na_sentinel: bool = True) -> tuple[np.ndarray, Self]:
        """A code for each cell, and the distinct cells in order of first appearance."""
        codes = self._keys().factorize(use_na_sentinel)[0]
        found, first = np.unique(codes, return_index=True)
        return codes, self.take(first[found >= 0])

    def unique(self) -> Self:
        """The distinct cells, in order of first appearance."""
        return self.factorize(use_na_sentinel=False)[1]

    def duplicated(self, keep: Literal["first", "last", False] = "first") -> np.ndarray:
        """Whether each cell repeats another."""
        return self._keys().duplicated(keep)

    def value_counts(self, dropna: bool = True) -> pd.Series:
        """How often each distinct cell occurs."""
        codes, cells = self.factorize(use_na_sentinel=dropna)
        return pd.Series(np.bincount(codes[codes >= 0]), pd.Index(cells), name="count")

    def _cast_pointwise_result(self, values: Sequence[object]) -> ExtensionArray | np.ndarray:
        # Numbers and text can be cast to cells, but a function's results must not be.
        if all(isinstance(value, self.dtype.type) or is_missing(value) for value in values):
            return self._from_sequence(values)
        return pd.Series(list(values))._values

    def _formatter(self, boxed: bool = False) -> Callable[[Any], str]:
        return self._in_brief() if boxed else repr

    def _in_brief(self) -> Callable[..., str]:
        """The function that shows one of these cells in a printed table."""
        return str


def _single_axis(key: Key) -> Any:
    """The one index in a key such as `[..., index]`, which pandas uses on its 2-D blocks."""
    if isinstance(key, tuple):
        parts = [part for part in key if part is not Ellipsis] or [Ellipsis]
        if len(parts) > 1 or len(key) > 2:
            raise IndexError("too many indices for array.")
        key = parts[0]
    return slice(None) if key is Ellipsis else key
