"""What sets and modal cells share: each lists finitely many members, in no particular order."""

from collections.abc import Callable, Hashable, Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from sda_jax.variables.arrays.cell import Cell, is_missing
from sda_jax.variables.arrays.extension import RaggedArray
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.errors import CellNamer
from sda_jax.variables.notation.display import members_in_brief
from sda_jax.variables.notation.reading import read_members
from sda_jax.variables.notation.writing import SHOWN_BINS, exactly, write_members, write_records


def is_repeated(rows: Ragged) -> np.ndarray:
    """Whether each member is in its row once already."""
    members, *_ = rows.fields
    codes, distinct = pd.factorize(members)
    return pd.Series(rows.owners() * len(distinct) + codes).duplicated().to_numpy()


class FiniteCell(Cell):
    """A cell that lists finitely many members. Such cells sort as words do, not by inclusion."""

    __slots__ = ()

    def __init__(self, value: object) -> None:
        name = type(self).__name__
        rows = self._array_class.rows_from([value], lambda _: name)
        if not rows.lengths.all():
            raise ValueError(f"A {name} cannot be empty. Use a missing value.")
        self._become(self._array_class(rows), 0)

    @property
    def _members(self) -> np.ndarray:
        return self._fields[0]

    def _key(self) -> Hashable:
        return tuple(sorted(zip(*(field.tolist() for field in self._fields), strict=True)))

    def __contains__(self, member: object) -> bool:
        return member in self._members.tolist()

    def __str__(self) -> str:
        return write_members(self._fields, exactly) + write_records(self._records)

    def __repr__(self) -> str:
        rounded = "{:.6g}".format
        members = write_members(self._fields, rounded, SHOWN_BINS)
        return members + write_records(self._records, rounded)


def members_of(value: object) -> Iterable[Any]:
    """The members of a cell, of its notation or of a container. A number is its only member."""
    if isinstance(value, FiniteCell):
        return value._members
    if isinstance(value, str):
        return read_members(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, Iterable) and is_list_like(value):
        return value
    if isinstance(value, Real):
        return [value]
    raise TypeError(f"{value!r} is not a set, a category or a number.")


class FiniteArray(RaggedArray):
    """A column of `FiniteCell`s. A subclass gives `_rows_of_entries`."""

    @classmethod
    def _entries(cls, value: object) -> Iterable[object]:
        """The members of one value, or its pairs of category and weight."""
        return members_of(value)

    @classmethod
    def _rows_of_entries(cls, layout: Ragged, entries: list[Any], where: CellNamer) -> Ragged:
        """Unchecked rows from the entries of all cells. `layout` has the rows' offsets."""
        raise NotImplementedError

    @classmethod
    def rows_from(cls, scalars: Iterable[object], where: CellNamer) -> Ragged:
        """Checked rows from cells, notation, Python's containers and missing values."""
        entries, lengths = [], []
        for i, value in enumerate(scalars):
            try:
                found = [] if is_missing(value) else list(cls._entries(value))
            except (ValueError, TypeError) as error:
                raise type(error)(f"{where(i)}: {error}") from None
            entries += found
            lengths.append(len(found))
        layout = Ragged.of_lengths(np.array(lengths, np.int64), [])
        return cls.checked(cls._rows_of_entries(layout, entries, where), where)

    def _comparable(self) -> list[np.ndarray]:
        """Labels become their hashes, in an order that does not depend on the given one."""
        members, *weights = self.rows.fields
        if members.dtype != object:
            return super()._comparable()
        hashes = pd.util.hash_array(members)
        order = np.lexsort((hashes, self.rows.owners()))
        return [hashes[order], *(weight[order].view(np.uint64) for weight in weights)]

    def _in_brief(self) -> Callable[[FiniteCell], str]:
        return lambda cell: members_in_brief(cell._fields, cell._records.n)
