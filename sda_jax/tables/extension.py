"""What pandas needs from a column of ragged cells, whatever the cells mean."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionArray, no_default, take
from pandas.api.indexers import check_array_indexer
from pandas.api.types import is_integer, is_list_like, is_scalar

from sda_jax.tables.ragged import Ragged


def is_missing(value: Any) -> bool:
    """Whether `value` is one of pandas' missing scalars."""
    return is_scalar(value) and bool(pd.isna(value))


class RaggedArray(ExtensionArray):
    """A pandas extension array over `Ragged` rows of float64.

    A subclass gives `dtype`, `_values_for_argsort`, and the two conversions `_cell` and `_rows_of`.
    """

    _readonly = False

    def __init__(self, rows: Ragged) -> None:
        # Views share this list, so that they see each other's assignments.
        self._shared = [rows]

    @property
    def rows(self) -> Ragged:
        """The cells' values."""
        return self._shared[0]

    def _cell(self, fields: tuple[np.ndarray, ...]) -> Any:
        raise NotImplementedError

    @classmethod
    def _rows_of(cls, scalars: Any) -> Ragged:
        raise NotImplementedError

    @classmethod
    def _from_sequence(cls, scalars: Any, *, dtype: Any = None, copy: bool = False) -> Self:
        if isinstance(scalars, pd.Series | pd.Index):
            scalars = scalars.array
        return cls(scalars.rows if isinstance(scalars, cls) else cls._rows_of(scalars))

    @classmethod
    def _from_sequence_of_strings(cls, strings: Any, *, dtype: Any, copy: bool = False) -> Self:
        return cls._from_sequence(strings)

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence[Self]) -> Self:
        return cls(Ragged.concatenate([array.rows for array in to_concat]))

    def __len__(self) -> int:
        return len(self.rows)

    def _at(self, i: int) -> Any:
        fields = self.rows.row(i)
        return self._cell(fields) if len(fields[0]) else self.dtype.na_value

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
            return type(self)(self.rows.take(self._positions(key)))
        start, stop, step = key.indices(len(self))
        if step != 1:
            result = type(self)(self.rows.take(np.arange(start, stop, step)))
        else:
            result = type(self)(self.rows.between(start, stop))
            if stop - start == len(self):
                result._shared = self._shared
        result._readonly = self._readonly
        return result

    def __setitem__(self, key: Any, value: Any) -> None:
        if self._readonly:
            raise ValueError("Cannot modify read-only array")
        key = _single_axis(key)
        if is_integer(key) and is_list_like(value):
            raise ValueError("setting an array element with a sequence.")
        positions = self._positions(key)
        new = self._from_sequence(value if is_list_like(value) else [value]).rows
        if len(new) not in (1, len(positions)):
            raise ValueError(f"Cannot assign {len(new)} cells to {len(positions)} places.")
        source = np.arange(len(self))
        source[positions] = len(self) + np.arange(len(new))
        self._shared[0] = Ragged.concatenate([self.rows, new]).take(source)

    def take(self, indices: Any, *, allow_fill: bool = False, fill_value: Any = None) -> Self:
        """The cells at these positions; see `ExtensionArray.take`."""
        rows, fill = self.rows, -1
        if allow_fill and not is_missing(fill_value):
            rows, fill = Ragged.concatenate([rows, self._rows_of([fill_value])]), len(self)
        source = take(np.arange(len(self)), indices, allow_fill=allow_fill, fill_value=fill)
        return type(self)(rows.take(source))

    def copy(self) -> Self:
        """An independent array. It shares the values, which are never changed in place."""
        return type(self)(self.rows)

    def isna(self) -> np.ndarray:
        """Whether each cell is missing."""
        return self.rows.lengths == 0

    @property
    def nbytes(self) -> int:
        """The size of the values and offsets."""
        return self.rows.offsets.nbytes + sum(field.nbytes for field in self.rows.fields)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("Unable to avoid copy while creating an array as requested.")
        cells = np.fromiter(self, object, len(self))
        return cells if dtype is None else cells.astype(dtype, copy=False)

    def to_numpy(self, dtype: Any = None, copy: bool = False, na_value: Any = no_default) -> Any:
        """The cells as a new array of objects."""
        return super().to_numpy(dtype, True, na_value)

    def _keys(self) -> pd.api.extensions.ExtensionArray:
        """Each cell's bytes, which are equal exactly where the cells are."""
        rows = self.rows
        values = np.column_stack(rows.fields) + 0.0  # turns −0 into 0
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


def _single_axis(key: Any) -> Any:
    """The index in forms such as `[..., key]`, which pandas uses on two-dimensional blocks."""
    if isinstance(key, tuple):
        parts = [part for part in key if part is not Ellipsis] or [Ellipsis]
        if len(parts) > 1 or len(key) > 2:
            raise IndexError("too many indices for array.")
        key = parts[0]
    return slice(None) if key is Ellipsis else key
