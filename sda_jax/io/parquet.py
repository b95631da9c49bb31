"""Parquet, as plain lists and structs, with the types in the file's metadata."""

import base64
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from sda_jax.io.reading import ReadOptions
from sda_jax.variables import (
    RECORD_FIELDS,
    HistogramArray,
    ModalArray,
    ModalDtype,
    RaggedArray,
    RaggedDtype,
    cell_namer,
    column_of,
    holds_modal,
    intervals,
    kind_of,
    label,
)

FORMAT_VERSION = 2
_KEY = b"sda_jax"
_LISTED = {HistogramArray.field_names: "histogram", ModalArray.field_names: "modal"}


def _packed(dtype: pd.CategoricalDtype) -> dict[str, Any]:
    """Parquet keeps only the values of a categorical, so its categories go in the metadata."""
    table, sink = pa.table(pd.DataFrame({"x": dtype.categories})), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write(table)
    return {
        "type": "category",
        "categories": base64.b64encode(sink.getvalue()).decode(),
        "ordered": bool(dtype.ordered),
        "name": dtype.categories.name,
    }


def _unpacked(packed: dict[str, Any]) -> pd.CategoricalDtype:
    table = pa.ipc.open_stream(base64.b64decode(packed["categories"])).read_all()
    table.validate(full=True)
    return pd.CategoricalDtype(
        pd.Index(table.to_pandas()["x"]).rename(packed["name"]), packed["ordered"]
    )


def _replaced(table: pd.DataFrame, change: Callable[[int, Any], Any]) -> pd.DataFrame:
    """The table with `change(position, values)` for its columns and then its index levels."""
    table, p = table.copy(deep=False), table.shape[1]
    for j in range(p):
        if (values := change(j, table.iloc[:, j])) is not None:
            table.isetitem(j, values)
    levels = [table.index.get_level_values(i) for i in range(table.index.nlevels)]
    changed = [change(p + i, level) for i, level in enumerate(levels)]
    if any(values is not None for values in changed):
        levels = [
            x if new is None else pd.Index(new, name=x.name)
            for x, new in zip(levels, changed, strict=True)
        ]
        table.index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
    return table


def _described(dtype: RaggedDtype) -> dict[str, Any]:
    """A symbolic column's entry in the metadata."""
    if isinstance(dtype, ModalDtype):
        return {"type": dtype.name, "order": dtype.order, "scale": dtype.scale}
    return {"type": dtype.name}


def _restored(entry: dict[str, Any], stored: pa.ChunkedArray, values: Any, units: pd.Index) -> Any:
    """A column of the type in its `entry`, from its Arrow form or from pandas' reading of that."""
    if entry["type"] == "category":
        return values.astype(_unpacked(entry)).array
    if entry["type"] == "interval":
        lower, upper = (bound.to_numpy() for bound in stored.flatten())
        return intervals(pd.Series(lower, units, name=values.name), upper)
    where = cell_namer(units, values.name)
    if not isinstance(dtype := pd.api.types.pandas_dtype(entry["type"]), RaggedDtype):
        raise ValueError(f"variable {label(values.name)} has the unknown type {entry['type']!r}.")
    array = dtype.construct_array_type().from_arrow(stored, where)
    if isinstance(array, ModalArray):
        return ModalArray.of_cells(
            array, where, ModalDtype(entry.get("order"), entry.get("scale", 1))
        )
    return array


def _check_names(table: pd.DataFrame) -> None:
    """Refuse names that Arrow would turn into text for good."""
    levels = table.columns.levels if table.columns.nlevels > 1 else [table.columns]
    stored_levels = [] if isinstance(table.index, pd.RangeIndex) else table.index.names
    if any("mixed" in level.inferred_type for level in levels) or not all(
        name is None or isinstance(name, str) for name in stored_levels
    ):
        names = [*table.columns, *filter(None, table.index.names)]
        raise TypeError(f"Parquet cannot keep names of mixed types, as in {names}. Make them text.")


def write_parquet(table: pd.DataFrame, path: Path) -> None:
    """Store a table whole."""
    _check_names(table)
    entries: dict[int, dict[str, Any]] = {}

    def plain(j: int, values: Any) -> Any:
        if isinstance(values.dtype, pd.CategoricalDtype):
            entries[j] = _packed(values.dtype)
            return values.dtype.categories.array.take(values.array.codes, allow_fill=True)
        if j >= table.shape[1]:
            return None
        if values.dtype == object and (kind_of(values) == "histogram" or holds_modal(values)):
            column = column_of(values, categorical=True)
            values = pd.Series(column.array_of(column.cells))
        if isinstance(values.array, RaggedArray):
            entries[j] = _described(values.dtype)
            return values.array
        return None

    frame = _replaced(table, plain)
    frame.attrs = {}
    try:
        arrow = pa.Table.from_pandas(frame)
    except (pa.ArrowException, TypeError) as error:
        raise TypeError(
            f"Parquet cannot hold this table: {'; '.join(map(str, error.args))}."
        ) from None
    types = {arrow.column_names[j]: entry for j, entry in entries.items()}
    about = {"format_version": FORMAT_VERSION, "types": types, "attrs": table.attrs}
    about["freq"] = table.index.freqstr if isinstance(table.index, pd.DatetimeIndex) else None
    try:
        ours = json.dumps(about)
    except TypeError as error:
        raise TypeError(
            f"The table's attrs cannot be stored: {error}. Remove that entry."
        ) from None
    theirs = arrow.schema.pandas_metadata
    for j, entry in entries.items():
        if entry["type"] != "category":  # pandas refuses a dtype that it does not know
            theirs["columns"][j]["numpy_type"] = "object"
    arrow = arrow.replace_schema_metadata({b"pandas": json.dumps(theirs), _KEY: ours})
    repeating = [f.name for f in arrow.schema if not pa.types.is_nested(f.type)]
    parts = "category", "weight", *RECORD_FIELDS
    repeating += [f"{f.name}.list.element.{x}" for f in arrow.schema for x in parts]
    pq.write_table(
        arrow, path, use_dictionary=repeating, write_statistics=False, write_page_checksum=True
    )


def _types_by_name(about: dict[str, Any], schema: pa.Schema) -> dict[str, dict[str, Any]]:
    """Each symbolic or categorical column's entry, from the metadata of any version."""
    types = about.get("types", {})
    if about.get("format_version") != 1:
        return types
    # Version 1 numbers the columns. pandas' own metadata lists them as they were written.
    written = [column["field_name"] for column in schema.pandas_metadata["columns"]]
    return {
        written[int(j)]: {"type": entry} if isinstance(entry, str) else entry | {"type": "category"}
        for j, entry in types.items()
    }


def _evident_types(schema: pa.Schema) -> dict[str, dict[str, Any]]:
    """The columns whose Arrow type says what they are, even in a file without our metadata."""
    types = {}
    for field in schema:
        listed = pa.types.is_list(field.type) or pa.types.is_large_list(field.type)
        struct = field.type.value_type if listed else field.type
        if not pa.types.is_struct(struct):
            continue
        names = tuple(name for name in struct.names if name not in RECORD_FIELDS)
        if listed and names in _LISTED:
            types[field.name] = {"type": _LISTED[names]}
        elif not listed and names == ("left", "right") and pa.types.is_floating(struct[0].type):
            types[field.name] = {"type": "interval"}
    return types


class StoredFile:
    """An open file from `write_parquet`, or any other Parquet file."""

    def __init__(self, file: pq.ParquetFile) -> None:
        self._file, self._schema = file, file.schema_arrow
        self._about = json.loads((self._schema.metadata or {}).get(_KEY, b"{}"))
        if (version := self._about.get("format_version", 1)) not in range(1, FORMAT_VERSION + 1):
            raise ValueError(
                f"it has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade sda_jax."
            )
        self._types = _evident_types(self._schema) | _types_by_name(self._about, self._schema)
        index = (self._schema.pandas_metadata or {}).get("index_columns", [])
        self._levels = [x for x in index if isinstance(x, str) and x in self._schema.names]
        self.n_units = file.metadata.num_rows
        # The units' numbers, if no column names them. Another program may have dropped rows.
        self._numbers = pd.RangeIndex(self.n_units)
        for x in index:
            if isinstance(x, dict) and len(range(x["start"], x["stop"], x["step"])) == self.n_units:
                self._numbers = pd.RangeIndex(x["start"], x["stop"], x["step"], name=x["name"])

    @classmethod
    @contextmanager
    def opened(cls, path: Path) -> Iterator["StoredFile"]:
        """The file at `path`. Errors in reading it name it."""
        pa.array(
            pd.arrays.IntervalArray.from_breaks([0])
        )  # pandas registers its Arrow types on use
        options = {"page_checksum_verification": True, "pre_buffer": False, "buffer_size": 2**20}
        try:
            with pq.ParquetFile(path, **options) as file:
                yield cls(file)
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{path} cannot be read as Parquet: {error}") from None
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

    @property
    def n_numbers(self) -> int:
        """The values in all its cells."""
        groups = map(self._file.metadata.row_group, range(self._file.num_row_groups))
        return sum(x.column(j).num_values for x in groups for j in range(x.num_columns))

    def _table(self, arrow: pa.Table, first: int = 0) -> pd.DataFrame:
        """Some of the file's columns and its index, from the row `first` on."""
        fields = [name for name in arrow.column_names if name not in self._levels] + self._levels
        blank = arrow
        for j, name in enumerate(arrow.column_names):
            if name in self._types and self._types[name]["type"] != "category":
                blank = blank.set_column(j, name, pa.nulls(len(arrow)))
        table = blank.to_pandas()
        if not self._levels:
            table.index = self._numbers[first : first + len(arrow)]

        def typed(j: int, values: Any) -> Any:
            if j >= len(fields) or fields[j] not in self._types:
                return None
            return _restored(self._types[fields[j]], arrow[fields[j]], values, table.index)

        return _replaced(table, typed)

    def whole(self) -> pd.DataFrame:
        """The table as it was stored."""
        table = self._table(self._file.read())
        table.attrs = self._about.get("attrs", table.attrs)
        if self._about.get("freq") and self._levels:
            with suppress(ValueError):  # another program has dropped or reordered rows
                table.index = pd.DatetimeIndex(table.index, self._about["freq"])
        return table

    def without_units(self) -> pd.DataFrame:
        """The variables and their types."""
        return self._table(self._file.read_row_groups([]))

    def batches(self, variables: pd.Index, size: int) -> Iterator[pd.DataFrame]:
        """Some of the variables, `size` units at a time."""
        fields = [name for name in self._schema.names if name not in self._levels]
        chosen = [fields[j] for j in self.without_units().columns.get_indexer(variables)]
        first = 0
        for batch in self._file.iter_batches(size, columns=chosen + self._levels):
            yield self._table(pa.Table.from_batches([batch]), first).set_axis(variables, axis=1)
            first += len(batch)


def read_parquet(path: Path, options: ReadOptions) -> pd.DataFrame:
    """A stored table, or any other Parquet file as pandas reads it."""
    with StoredFile.opened(path) as file:
        return file.whole()
