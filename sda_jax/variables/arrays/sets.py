"""Sets of categories and sets of numbers: their cells, dtypes and pandas arrays."""

from collections.abc import Iterable

import numpy as np
from pandas.api.extensions import register_extension_dtype

from sda_jax.variables.arrays.extension import RaggedDtype
from sda_jax.variables.arrays.finite import FiniteArray, FiniteCell, is_repeated, members_of
from sda_jax.variables.arrays.labels import labels_of
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.errors import CellNamer, refuse
from sda_jax.variables.validation import LARGEST


def clean_set(rows: Ragged, where: CellNamer) -> Ragged:
    """Valid cells from rows of members: each once, and numbers in increasing order."""
    (members,) = rows.fields
    if members.dtype != object:
        problem = f"a member is missing, infinite or beyond ±{LARGEST}. Leave it out."
        refuse(rows.reduce(np.logical_or, ~(np.abs(members) <= LARGEST)), where, problem)
        increasing = members[np.lexsort((members, rows.owners()))]
        rows = Ragged(rows.offsets, (increasing + 0.0,))  # the sum turns −0 into 0
    return rows.filter(~is_repeated(rows))


def equal_weights(rows: Ragged) -> np.ndarray:
    """A weight for each member of each set, so that a set's weights add up to 1."""
    return 1 / np.repeat(rows.lengths, rows.lengths)


class _Set(FiniteCell):
    __slots__ = ()

    @property
    def members(self) -> tuple[str | float, ...]:
        """The set's members, each once."""
        return tuple(self._members.tolist())


class CategorySet(_Set):
    """One cell of a column of sets of categories. It is immutable."""

    __slots__ = ()


class NumberSet(_Set):
    """One cell of a column of sets of numbers. It is immutable."""

    __slots__ = ()


@register_extension_dtype
class CategorySetDtype(RaggedDtype):
    """The dtype of sets of categories, also known to pandas as `"category_set"`."""

    name = "category_set"
    type = CategorySet


@register_extension_dtype
class NumberSetDtype(RaggedDtype):
    """The dtype of sets of numbers, also known to pandas as `"number_set"`."""

    name = "number_set"
    type = NumberSet


class CategorySetArray(FiniteArray):
    """A column of sets of categories. Build one with `sets`, `parse` or `aggregate`."""

    dtype = CategorySetDtype()
    field_names = ("category",)
    checked = staticmethod(clean_set)

    @classmethod
    def _rows_of_entries(cls, layout: Ragged, entries: list[object], where: CellNamer) -> Ragged:
        return layout.with_fields(labels_of(entries))


class NumberSetArray(FiniteArray):
    """A column of sets of numbers. Build one with `sets`, `parse` or `aggregate`."""

    dtype = NumberSetDtype()
    field_names = ("value",)
    checked = staticmethod(clean_set)

    @classmethod
    def _entries(cls, value: object) -> Iterable[float]:
        return map(float, members_of(value))

    @classmethod
    def _rows_of_entries(cls, layout: Ragged, entries: list[float], where: CellNamer) -> Ragged:
        return layout.with_fields(np.array(entries, float))
