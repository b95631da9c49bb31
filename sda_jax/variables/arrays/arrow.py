"""Ragged rows to and from Arrow's lists.

A row is a list of structs, or of plain values if there is one field. A missing cell is null. If
cells know their records, each struct repeats its cell's count and mass. A vector is a struct with
a field for each name along its axis, and a matrix is a struct of those.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.errors import CellNamer
from sda_jax.variables.validation import RECORD_FIELDS, with_repeated_records


def _arrow_values(values: np.ndarray, axis_names: tuple[str, ...]) -> pa.Array:
    if values.ndim == 1:
        return pa.array(values, pa.large_string() if values.dtype == object else None)
    parts = [_arrow_values(values[:, i], axis_names) for i in range(len(axis_names))]
    fields = [pa.field(name, parts[0].type, nullable=False) for name in axis_names]
    return pa.StructArray.from_arrays(parts, fields=fields)


def _numpy_values(values: pa.Array | pa.ChunkedArray, axis_names: tuple[str, ...]) -> np.ndarray:
    if not pa.types.is_struct(values.type):
        return values.to_numpy(zero_copy_only=False)
    parts = [_numpy_values(pc.struct_field(values, [name]), axis_names) for name in axis_names]
    return np.stack(parts, axis=1, dtype=float)


def axis_names_of(list_type: pa.DataType, field_name: str) -> tuple[str, ...]:
    """The names along the axis of a field of vectors, or none if it holds plain values."""
    found = list_type.value_type.field(field_name).type
    return tuple(found.names) if pa.types.is_struct(found) else ()


def arrow_lists(
    rows: Ragged, field_names: tuple[str, ...], axis_names: tuple[str, ...] = ()
) -> pa.LargeListArray:
    """The rows as Arrow lists."""
    arrays = [_arrow_values(field, axis_names) for field in rows.fields]
    fields = [
        pa.field(name, array.type, nullable=False)
        for name, array in zip(field_names, arrays, strict=True)
    ]
    if rows.records is not None:
        for name, totals in zip(RECORD_FIELDS, rows.records.T, strict=True):
            arrays.append(pa.array(totals.repeat(rows.lengths), from_pandas=True))
            fields.append(pa.field(name, pa.float64()))
    values = pa.StructArray.from_arrays(arrays, fields=fields) if len(arrays) > 1 else arrays[0]
    list_type = pa.large_list(pa.field("element", values.type, nullable=False))
    missing = pa.array(rows.lengths == 0)
    return pa.LargeListArray.from_arrays(rows.offsets, values, list_type, mask=missing)


def rows_of_lists(
    lists: pa.Array | pa.ChunkedArray,
    field_names: tuple[str, ...],
    where: CellNamer,
    axis_names: tuple[str, ...] = (),
) -> Ragged:
    """The rows in Arrow lists. Only their counts and masses are checked."""
    values = pc.list_flatten(lists)
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
    if len(field_names) == 1:
        return Ragged.of_lengths(lengths, [values.to_numpy(zero_copy_only=False)])
    fields = [_numpy_values(pc.struct_field(values, name), axis_names) for name in field_names]
    rows = Ragged.of_lengths(lengths, fields)
    if not set(RECORD_FIELDS) <= set(values.type.names):
        return rows
    repeated = [np.asarray(pc.struct_field(values, name), float) for name in RECORD_FIELDS]
    return with_repeated_records(rows, repeated, where)


def lists_have_fields(arrow_type: pa.DataType, field_names: tuple[str, ...]) -> bool:
    """Whether an Arrow type is lists of structs with these fields, and perhaps with records."""
    is_list = pa.types.is_list(arrow_type) or pa.types.is_large_list(arrow_type)
    if not is_list or not pa.types.is_struct(arrow_type.value_type):
        return False
    names = [name for name in arrow_type.value_type.names if name not in RECORD_FIELDS]
    return tuple(names) == field_names
