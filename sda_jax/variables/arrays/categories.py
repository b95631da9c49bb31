"""Modal cells, sets of categories and sets of numbers: their dtypes and pandas arrays."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.extensions import register_extension_dtype
from pandas.api.types import is_list_like

from sda_jax.runtime import require_memory
from sda_jax.variables.arrays.display import members_in_brief
from sda_jax.variables.arrays.extension import (
    Cell,
    CountedCell,
    RaggedArray,
    RaggedDtype,
    is_missing,
    records_of,
)
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.errors import CellNamer, cell_namer, refuse
from sda_jax.variables.notation import (
    SHOWN_BINS,
    exactly,
    read_members,
    read_modal,
    write_label,
    write_members,
    write_records,
)
from sda_jax.variables.validation import (
    LARGEST,
    numbers,
    with_checked_records,
    with_normalized_weights,
)


def labels_of(values: Any) -> np.ndarray:
    """Categories as an array of text. Numbers are written as in `1` and `2.5`."""
    codes, distinct = pd.factorize(
        values if hasattr(values, "dtype") else pd.Series(values, dtype=object)
    )
    if (codes < 0).any():
        raise ValueError("A category has no name. Name it, or leave it out.")
    return np.array([*map(write_label, distinct)], object)[codes]


def weight_matrix(cells: Ragged, categories: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's weight on the given categories, or on all by first appearance; and those."""
    labels, weight = cells.fields
    codes, found = pd.factorize(labels)
    if categories is not None:
        codes = pd.Index(categories, object).get_indexer(found)[codes]
        found = np.asarray(categories, object)
    what = f"A table of {len(cells):,} units by {len(found):,} categories"
    require_memory(2 * len(cells) * len(found), what, "Leave out variables that name the units.")
    matrix, known = np.zeros((len(cells), len(found))), codes >= 0
    matrix[cells.owners()[known], codes[known]] = weight[known]
    return matrix, found


def weights_by_value(
    groups: np.ndarray, n: int, values: Any, weights: np.ndarray | None, sort: bool = False
) -> Ragged:
    """For each of `n` groups, its distinct values that are not missing, and their weights."""
    codes, distinct = pd.factorize(values, sort=sort)
    known = codes >= 0 if weights is None else (codes >= 0) & (weights > 0)
    places, pairs = pd.factorize((groups * len(distinct) + codes)[known], sort=True)
    totals = np.bincount(places, None if weights is None else weights[known]).astype(float)
    group, code = np.divmod(pairs, max(len(distinct), 1))
    return Ragged(
        np.searchsorted(group, np.arange(n + 1)), (np.asarray(distinct, object)[code], totals)
    )


def equal_weights(rows: Ragged) -> np.ndarray:
    """A weight for each member of each set, so that a set's weights add up to 1."""
    return 1 / np.repeat(rows.lengths, rows.lengths)


def _repeated(rows: Ragged) -> np.ndarray:
    """Whether each value is in its row once already."""
    codes, found = pd.factorize(rows.fields[0])
    return pd.Series(rows.owners() * len(found) + codes).duplicated().to_numpy()


def clean_modal(rows: Ragged, where: CellNamer) -> Ragged:
    """Valid cells from rows of (label, weight): weights above 0 that add up to 1."""
    weight = rows.fields[1]
    blank = np.repeat(~rows.reduce(np.logical_or, ~np.isnan(weight)), rows.lengths)
    bad = ~blank & ~((weight >= 0) & (weight <= LARGEST))
    problem = f"a weight is missing, negative or beyond {LARGEST}. Write 0 for an absent category."
    refuse(rows.reduce(np.logical_or, bad), where, problem)
    rows = rows.filter(weight > 0)
    refuse(
        rows.reduce(np.logical_or, _repeated(rows)), where, "a category is there twice. Merge them."
    )
    return with_normalized_weights(rows)


def clean_set(rows: Ragged, where: CellNamer) -> Ragged:
    """Valid cells from rows of members: each once, and numbers in increasing order."""
    (members,) = rows.fields
    if members.dtype != object:
        problem = f"a member is missing, infinite or beyond ±{LARGEST}. Leave it out."
        refuse(rows.reduce(np.logical_or, ~(np.abs(members) <= LARGEST)), where, problem)
        rows = Ragged(rows.offsets, (members[np.lexsort((members, rows.owners()))] + 0.0,))
    return rows.filter(~_repeated(rows))


def _canonical(rows: Ragged) -> list[np.ndarray]:
    """Labels as numbers, with any weights, in an order that does not depend on the given one."""
    hashes = pd.util.hash_array(rows.fields[0])
    order = np.lexsort((hashes, rows.owners()))
    return [hashes[order], *(field[order].view(np.uint64) for field in rows.fields[1:])]


class _Finite(Cell):
    """A cell that lists finitely many things. Such cells sort as words do, not by inclusion."""

    __slots__ = ()

    def __init__(self, value: Any) -> None:
        self._become(self._array(self._array.rows_from([value], lambda _: type(self).__name__)), 0)
        if not len(self._fields[0]):
            raise ValueError(f"A {type(self).__name__} cannot be empty. Use a missing value.")

    def _key(self) -> tuple[Any, ...]:
        return tuple(sorted(zip(*(field.tolist() for field in self._fields), strict=True)))

    def __contains__(self, member: Any) -> bool:
        return member in self._fields[0].tolist()

    def __str__(self) -> str:
        return write_members(self._fields, exactly) + write_records(*self._records)

    def __repr__(self) -> str:
        rounded = "{:.6g}".format
        members = write_members(self._fields, rounded, SHOWN_BINS)
        return members + write_records(*self._records, rounded)


class Modal(_Finite, CountedCell):
    """One cell of a modal column: categories with weights that add up to 1. It is immutable.

    >>> Modal({"Red": 30, "Black": 70})
    {Red (0.3), Black (0.7)}
    """

    __slots__ = ()

    def to_dict(self) -> dict[str, float]:
        """Each category's weight."""
        return dict(zip(*(field.tolist() for field in self._fields), strict=True))


class _Set(_Finite):
    __slots__ = ()

    @property
    def members(self) -> tuple[Any, ...]:
        """Each member once."""
        return tuple(self._fields[0].tolist())


class CategorySet(_Set):
    """One cell of a column of sets of categories. It is immutable."""

    __slots__ = ()


class NumberSet(_Set):
    """One cell of a column of sets of numbers. It is immutable."""

    __slots__ = ()


class _FiniteArray(RaggedArray):
    @classmethod
    def _entries(cls, value: Any) -> Iterable[Any]:
        """The members of a value, or its pairs of category and weight."""
        return _members(value)

    @classmethod
    def _cleaned(cls, rows: Ragged, entries: list[Any], where: CellNamer) -> Ragged:
        raise NotImplementedError

    @classmethod
    def rows_from(cls, scalars: Any, where: CellNamer) -> Ragged:
        """Checked rows from cells, notation, Python's containers and missing values."""
        entries, lengths = [], []
        for i, value in enumerate(scalars):
            try:
                found = [] if is_missing(value) else list(cls._entries(value))
            except (ValueError, TypeError) as error:
                raise type(error)(f"{where(i)}: {error}") from None
            entries += found
            lengths.append(len(found))
        return cls._cleaned(Ragged.of_lengths(np.array(lengths, np.int64), []), entries, where)

    def _comparable(self) -> list[np.ndarray]:
        labelled = self.rows.fields[0].dtype == object
        return _canonical(self.rows) if labelled else super()._comparable()

    def _values_for_argsort(self) -> np.ndarray:
        codes, distinct = self.factorize()
        order = sorted(range(len(distinct)), key=lambda i: distinct[i]._key())
        return np.append(np.argsort(order), -1)[codes]

    def in_brief(self) -> Callable[[Any], str]:
        return lambda cell: members_in_brief(cell._fields, cell._records[0])


def _members(value: Any) -> Iterable[Any]:
    if isinstance(value, _Finite):
        return value._fields[0]
    if isinstance(value, str):
        return read_members(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if is_list_like(value) or isinstance(value, Real):
        return value if is_list_like(value) else [value]
    raise TypeError(f"{value!r} is not a set, a category or a number.")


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

    name, type = "modal", Modal
    _metadata = ("order", "scale")

    def __init__(self, order: Iterable[Any] | None = None, scale: float = 1.0) -> None:
        self.order = None if order is None else tuple(labels_of(list(order)))
        self.scale = float(scale)
        if self.order is not None and len(set(self.order)) < len(self.order):
            raise ValueError(f"The order {list(self.order)} has a category twice. Name each once.")
        if not 0 < self.scale < math.inf:
            raise ValueError(f"scale must be a finite number above 0, not {scale!r}.")

    @classmethod
    def of(cls, dtype: Any) -> "ModalDtype":
        """The dtype of modal cells made from a column of this one. It keeps any order and scale."""
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
            return cls(dtype.categories)
        return dtype if isinstance(dtype, cls) else cls()

    def __eq__(self, other: object) -> bool:
        return other == self.name if isinstance(other, str) else super().__eq__(other)

    __hash__ = RaggedDtype.__hash__

    def _get_common_dtype(self, dtypes: list[Any]) -> "ModalDtype | None":
        """Columns on one scale can be joined. They keep an order if it is that of them all."""
        if not all(isinstance(other, ModalDtype) and other.scale == self.scale for other in dtypes):
            return None
        return self if all(other == self for other in dtypes) else ModalDtype(None, self.scale)


@register_extension_dtype
class CategorySetDtype(RaggedDtype):
    """The dtype of sets of categories, also known to pandas as `"category_set"`."""

    name, type = "category_set", CategorySet


@register_extension_dtype
class NumberSetDtype(RaggedDtype):
    """The dtype of sets of numbers, also known to pandas as `"number_set"`."""

    name, type = "number_set", NumberSet


def order_and_scale(dtype: Any) -> str:
    """Words for the order and the scale of a column's categories, if it has any."""
    modal, words = ModalDtype.of(dtype), ""
    if modal.order is not None:
        words += f" in the order {list(modal.order)}"
    if modal.scale != 1:
        words += f" of the scale {modal.scale!r}"
    return words


def _joined_dtype(dtypes: set[Any]) -> ModalDtype:
    """The dtype of a column whose cells come from columns of these."""
    first = next(iter(dtypes), ModalDtype())
    if (common := first._get_common_dtype(list(dtypes))) is None:
        raise ValueError(
            "These modal cells are on different scales. Join the tables first, and scale them then."
        )
    return common


def require_in_order(cells: Ragged, order: Sequence[str], where: CellNamer) -> None:
    """Refuse a category that has no place in the order."""
    if (unknown := ~pd.Index(cells.fields[0], object).isin(order)).any():
        refuse(
            cells.reduce(np.logical_or, unknown),
            where,
            f"the category {cells.fields[0][unknown.argmax()]!r} has no place in the order "
            f"{list(order)}. Correct it, or add it to the order.",
        )


class ModalArray(_FiniteArray):
    """A column of weighted categories. Build one with `modal`, `parse` or `aggregate`."""

    dtype = ModalDtype()
    field_names = ("category", "weight")
    checked = staticmethod(clean_modal)

    def __init__(self, rows: Ragged, dtype: ModalDtype | None = None) -> None:
        super().__init__(rows)
        if dtype is not None:
            self.dtype = dtype

    def with_rows(self, rows: Ragged) -> Self:
        """Other cells in a column of the same order and scale."""
        return type(self)(rows, self.dtype)

    @classmethod
    def of_cells(cls, cells: Any, where: CellNamer, dtype: Any = None) -> Self:
        """A checked column of cells, mappings, notation, sets or single categories.

        Unless `dtype` has an order or a scale, they are those of the cells.
        """
        array = cells.array if isinstance(cells, pd.Series | pd.Index) else cells
        rows = array.rows if isinstance(array, cls) else cls.rows_from(array, where)
        if (dtype := ModalDtype.of(dtype)) == ModalDtype():
            dtype = ModalDtype.of(getattr(array, "dtype", None))
        if dtype == ModalDtype() and not isinstance(array, cls):
            dtype = _joined_dtype({cell._dtype for cell in array if isinstance(cell, Modal)})
        if dtype.order is not None:
            require_in_order(rows, dtype.order, where)
        return cls(rows, dtype)

    @classmethod
    def rows_from(cls, scalars: Any, where: CellNamer) -> Ragged:
        """Checked rows, with the counts and masses that cells and their notation know."""
        scalars = list(scalars)
        rows = super().rows_from(scalars, where)
        return with_checked_records(rows, [*map(records_of, scalars)], where)

    @classmethod
    def _from_sequence(cls, scalars: Any, *, dtype: Any = None, copy: bool = False) -> Self:
        return cls.of_cells(scalars, cell_namer(), dtype)

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence[Self]) -> Self:
        rows = Ragged.concatenate([array.rows for array in to_concat])
        return cls(rows, _joined_dtype({array.dtype for array in to_concat}))

    @classmethod
    def _entries(cls, value: Any) -> Iterable[Any]:
        if isinstance(value, Modal | Mapping | pd.Series):
            return (value.to_dict() if isinstance(value, Modal) else value).items()
        return read_modal(value) if isinstance(value, str) else ((x, 1) for x in _members(value))

    @classmethod
    def _cleaned(cls, rows: Ragged, entries: list[Any], where: CellNamer) -> Ragged:
        weights = numbers([x[1] for x in entries], lambda i: where(rows.owners()[i]))
        return clean_modal(
            Ragged(rows.offsets, (labels_of([x[0] for x in entries]), weights)), where
        )


class CategorySetArray(_FiniteArray):
    """A column of sets of categories. Build one with `sets`, `parse` or `aggregate`."""

    dtype = CategorySetDtype()
    field_names = ("category",)
    checked = staticmethod(clean_set)

    @classmethod
    def _cleaned(cls, rows: Ragged, entries: list[Any], where: CellNamer) -> Ragged:
        return clean_set(Ragged(rows.offsets, (labels_of(entries),)), where)


class NumberSetArray(_FiniteArray):
    """A column of sets of numbers. Build one with `sets`, `parse` or `aggregate`."""

    dtype = NumberSetDtype()
    field_names = ("value",)
    checked = staticmethod(clean_set)

    @classmethod
    def _entries(cls, value: Any) -> Iterable[Any]:
        return map(float, _members(value))

    @classmethod
    def _cleaned(cls, rows: Ragged, entries: list[Any], where: CellNamer) -> Ragged:
        return clean_set(Ragged(rows.offsets, (np.array(entries, float),)), where)
