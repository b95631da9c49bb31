"""The joint cell, its dtype and its pandas array."""

import json
import zlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionDtype, register_extension_dtype

from sda_jax.core.joint import JointCells, JointMoments
from sda_jax.core.numerics import take_rows
from sda_jax.variables.arrays.arrow import arrow_lists, axis_names_of, rows_of_lists
from sda_jax.variables.arrays.cell import CountedCell, is_missing, records_of
from sda_jax.variables.arrays.extension import RaggedArray, RaggedDtype
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.errors import CellNamer, cell_namer
from sda_jax.variables.joint.batches import moments_of
from sda_jax.variables.joint.checks import clean_joint, component_names
from sda_jax.variables.joint.notation import (
    joint_in_brief,
    piece_shapes,
    read_joint,
    show_joint,
    write_joint,
)
from sda_jax.variables.notation.writing import write_records
from sda_jax.variables.validation import with_checked_records


class Joint(CountedCell):
    """One cell of a joint column: a distribution of several components, as a mixture of pieces.

    It is immutable. Cells are equal when their components and pieces are, whatever their `count`
    and `mass`. `str` gives every digit, and `repr` the means, deviations and correlations.

    Parameters
    ----------
    text
        A cell's notation, as `str` gives it. Columns come from `aggregate` and `joint_histograms`.
    """

    __slots__ = ()
    _dtype: "JointDtype"

    def __init__(self, text: str) -> None:
        self._become(joint_array([str(text)], lambda _: "Joint"), 0)
        if not len(self._fields[-1]):
            raise ValueError("A joint cell needs a piece with a positive weight.")

    @property
    def components(self) -> tuple[str, ...]:
        """The names of the components."""
        return self._dtype.components

    @property
    def pieces(self) -> JointCells:
        """A copy of each piece's `mean`, `covariance`, `lower` and `upper` corner, and `weight`."""
        return JointCells(*(field.copy() for field in self._fields))

    def _moments(self) -> JointMoments:
        return take_rows(moments_of(Ragged.of_blocks(*(x[None] for x in self._fields))), 0)

    def _key(self) -> Hashable:
        return self.components, b"".join((field + 0.0).tobytes() for field in self._fields)

    def _rank(self) -> Hashable:
        return tuple(np.concatenate([field.ravel() for field in self._fields]).tolist())

    def __str__(self) -> str:
        cell = write_joint(self.components, JointCells(*self._fields))
        return cell + write_records(self._records)

    def __repr__(self) -> str:
        cell = show_joint(self.components, self._moments())
        return cell + write_records(self._records, "{:.6g}".format)


@register_extension_dtype
class JointDtype(RaggedDtype):
    """The dtype of joint columns, also known to pandas as `"joint"` or as `'joint["x", "y"]'`.

    Parameters
    ----------
    components
        The names of the components, which are text. Without them, the cells' own are taken.
    """

    name = "joint"
    type = Joint
    _metadata = ("components",)

    def __init__(self, components: Iterable[Hashable] = ()) -> None:
        names = list(components)
        self.components = component_names(names, "A joint column") if names else ()
        self.name = "joint" + (json.dumps(self.components, ensure_ascii=False) if names else "")

    @classmethod
    def construct_from_string(cls, string: str) -> Self:
        """The dtype that has this name.

        Parameters
        ----------
        string
            The name.

        Returns
        -------
        JointDtype
            The dtype. Any other name raises a `TypeError`.
        """
        if not isinstance(string, str):
            raise TypeError(f"'construct_from_string' expects a string, got {type(string)}")
        if string == "joint" or string.startswith("joint["):
            with suppress(ValueError):
                return cls(json.loads(string.removeprefix("joint") or "[]"))
        raise TypeError(f"Cannot construct a 'JointDtype' from '{string}'")

    def __eq__(self, other: object) -> bool:
        return other in ("joint", self.name) if isinstance(other, str) else super().__eq__(other)

    __hash__ = RaggedDtype.__hash__

    def _get_common_dtype(self, dtypes: list[ExtensionDtype]) -> "JointDtype | None":
        """Columns of the same components can be joined, and so can one that names none."""
        joint = [other for other in dtypes if isinstance(other, JointDtype)]
        named = {other for other in joint if other.components} or {self}
        return named.pop() if len(named) == 1 and len(joint) == len(dtypes) else None


def _components_and_pieces(value: object) -> tuple[tuple[str, ...], JointCells]:
    if isinstance(value, Joint):
        return value.components, JointCells(*value._fields)
    if isinstance(value, str):
        return read_joint(value)
    raise TypeError(
        f"{value!r} is not a joint cell. Build those with sda.aggregate or sda.joint_histograms."
    )


def joint_array(
    scalars: Iterable[object], where: CellNamer, dtype: JointDtype | None = None
) -> "JointArray":
    """The checked column of joint cells, their notation and missing values."""
    components = dtype.components if dtype else ()
    cells, lengths, records = [], [], []
    for i, value in enumerate(scalars):
        records.append(records_of(value))
        if is_missing(value) or (isinstance(value, str) and not value.strip()):
            lengths.append(0)
            continue
        try:
            own, pieces = _components_and_pieces(value)
        except (ValueError, TypeError) as error:
            raise type(error)(f"{where(i)}: {error}") from None
        if own != (components := components or own):
            raise ValueError(
                f"{where(i)}: it has the components {list(own)}, and its column has "
                f"{list(components)}. Give all cells the same, in the same order."
            )
        cells.append(pieces)
        lengths.append(len(pieces.weight))
    no_pieces = [np.empty((0, *shape)) for shape in piece_shapes(len(components))]
    fields = [np.concatenate(parts) for parts in zip(no_pieces, *cells, strict=True)]
    rows = with_checked_records(Ragged.of_lengths(np.array(lengths, int), fields), records, where)
    return JointArray(clean_joint(rows, where), JointDtype(components))


class JointArray(RaggedArray):
    """A column of joint cells. Build one with `aggregate` or `joint_histograms`."""

    dtype = JointDtype()
    field_names = JointCells._fields

    def __init__(self, rows: Ragged, dtype: JointDtype) -> None:
        super().__init__(rows)
        self.dtype = dtype

    def _with_rows(self, rows: Ragged) -> Self:
        return type(self)(rows, self.dtype)

    def __arrow_array__(self, type: pa.DataType | None = None) -> pa.Array:
        if not self.dtype.components:
            return pa.nulls(len(self), type)
        array = arrow_lists(self.rows, self.field_names, self.dtype.components)
        return array if type is None else array.cast(type)

    @classmethod
    def from_arrow(cls, array: pa.Array | pa.ChunkedArray, where: CellNamer) -> "JointArray":
        """The checked cells of the Arrow lists that this class gives.

        Parameters
        ----------
        array
            The lists, whose structs name the components.
        where
            A function that names a unit's cell in errors.

        Returns
        -------
        JointArray
            The cells, with any counts and masses.
        """
        if pa.types.is_null(array.type):
            return joint_array([None] * len(array), where)
        dtype = JointDtype(axis_names_of(array.type, "mean"))
        rows = rows_of_lists(array, cls.field_names, where, dtype.components)
        if [x.shape[1:] for x in rows.fields] != list(piece_shapes(len(dtype.components))):
            raise ValueError(f"{where(0)}: its pieces are not laid out as those of a joint cell.")
        return cls(clean_joint(rows, where), dtype)

    @classmethod
    def _from_sequence(
        cls, scalars: Iterable[object], *, dtype: ExtensionDtype | None = None, copy: bool = False
    ) -> "JointArray":
        wanted = JointDtype() if dtype is None else pd.api.types.pandas_dtype(dtype)
        if isinstance(scalars, pd.Series | pd.Index):
            scalars = scalars.array
        if isinstance(scalars, cls) and wanted in (JointDtype(), scalars.dtype):
            return scalars.copy()
        return joint_array(scalars, cell_namer(), wanted)

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence[Self]) -> Self:
        dtype = max((x.dtype for x in to_concat), key=lambda each: len(each.components))
        parts = [x if x.dtype == dtype else cls._from_sequence(x, dtype=dtype) for x in to_concat]
        return cls(Ragged.concatenate([part.rows for part in parts]), dtype)

    def _assignable(self, values: Iterable[object]) -> Ragged:
        new = self._from_sequence(values, dtype=self.dtype)
        if new.dtype != self.dtype:
            raise TypeError("This column names no components. Convert it with .astype(JointDtype).")
        return new.rows

    def _comparable(self) -> list[np.ndarray]:
        """Cells of other components differ in a checksum of their dtype."""
        mean, covariance, *others = super()._comparable()
        checksum = np.full(len(mean), float(zlib.crc32(self.dtype.name.encode())))
        return [checksum, mean, covariance.reshape(len(mean), mean.shape[1] ** 2), *others]

    def _in_brief(self) -> Callable[[Joint], str]:
        return lambda cell: joint_in_brief(cell._moments(), cell.count)
