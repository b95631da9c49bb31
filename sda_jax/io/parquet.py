"""Parquet, as plain lists and structs, with the types in the file's metadata."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pandas.api.extensions import ExtensionArray

from sda_jax.io.reading import ReadOptions
from sda_jax.variables import CATEGORY, RECORD_FIELDS, Entry, known_types, label, type_of

FORMAT_VERSION = 2
_KEY = b"sda_jax"


def _replaced(
    table: pd.DataFrame, change: Callable[[int, pd.Series], ExtensionArray | None]
) -> pd.DataFrame:
    """The table with `change(position, values)` in place of its columns and then its index levels.

    Where `change` gives None, the values stay.
    """
    table, n_columns = table.copy(deep=False), table.shape[1]
    for j in range(n_columns):
        if (values := change(j, table.iloc[:, j])) is not None:
            table.isetitem(j, values)
    levels = [table.index.get_level_values(i) for i in range(table.index.nlevels)]
    changed = [change(n_columns + i, pd.Series(x, table.index)) for i, x in enumerate(levels)]
    if any(values is not None for values in changed):
        levels = [
            old if new is None else pd.Index(new, name=old.name)
            for old, new in zip(levels, changed, strict=True)
        ]
        table.index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
    return table


def _check_names(table: pd.DataFrame) -> None:
    """Refuse names that Arrow would turn into text for good."""
    levels = table.columns.levels if table.columns.nlevels > 1 else [table.columns]
    stored_levels = [] if isinstance(table.index, pd.RangeIndex) else table.index.names
    if any("mixed" in level.inferred_type for level in levels) or not all(
        name is None or isinstance(name, str) for name in stored_levels
    ):
        names = [*table.columns, *filter(None, table.index.names)]
        raise TypeError(f"Parquet cannot keep names of mixed types, as in {names}. Make them text.")


def _as_arrow(table: pd.DataFrame) -> tuple[pa.Table, dict[int, Entry]]:
    """The table in Arrow's form, and by position the entries of the columns that need one."""
    entries: dict[int, Entry] = {}

    def for_arrow(j: int, values: pd.Series) -> ExtensionArray | None:
        # Of the index levels, only categoricals need more than pandas does for them.
        variable_type = type_of(values) if j < table.shape[1] else CATEGORY
        stored = None if variable_type is None else variable_type.store(values)
        if stored is None:
            return None
        entries[j] = stored.entry
        return stored.array

    frame = _replaced(table, for_arrow)
    frame.attrs = {}
    try:
        return pa.Table.from_pandas(frame), entries
    except (pa.ArrowException, TypeError) as error:
        raise TypeError(
            f"Parquet cannot hold this table: {'; '.join(map(str, error.args))}."
        ) from None


def _our_metadata(table: pd.DataFrame, types: dict[str, Entry]) -> str:
    """The JSON that holds the variables' types, and what else pandas would lose of the table."""
    frequency = table.index.freqstr if isinstance(table.index, pd.DatetimeIndex) else None
    about = {"format_version": FORMAT_VERSION, "types": types, "attrs": table.attrs}
    try:
        return json.dumps(about | {"freq": frequency})
    except TypeError as error:
        raise TypeError(
            f"The table's attrs cannot be stored: {error}. Remove that entry."
        ) from None


def _repeating_columns(schema: pa.Schema) -> list[str]:
    """The paths of the Parquet columns whose values often repeat, so that a dictionary pays."""
    plain = [field.name for field in schema if not pa.types.is_nested(field.type)]
    parts = "category", "weight", *RECORD_FIELDS
    return plain + [f"{field.name}.list.element.{part}" for field in schema for part in parts]


def write_parquet(table: pd.DataFrame, path: Path) -> None:
    """Store a table whole."""
    _check_names(table)
    arrow, entries = _as_arrow(table)
    ours = _our_metadata(table, {arrow.column_names[j]: entry for j, entry in entries.items()})
    theirs = arrow.schema.pandas_metadata
    for j, entry in entries.items():
        if entry["type"] != CATEGORY.name:  # pandas refuses a dtype that it does not know
            theirs["columns"][j]["numpy_type"] = "object"
    pq.write_table(
        arrow.replace_schema_metadata({b"pandas": json.dumps(theirs), _KEY: ours}),
        path,
        use_dictionary=_repeating_columns(arrow.schema),
        write_statistics=False,
        write_page_checksum=True,
    )


def _types_by_name(about: dict[str, Any], schema: pa.Schema) -> dict[str, Entry]:
    """Each symbolic or categorical column's entry, from the metadata of any version."""
    types = about.get("types", {})
    if about.get("format_version") != 1:
        return types
    # Version 1 numbers the columns. pandas' own metadata lists them as they were written.
    written = [column["field_name"] for column in schema.pandas_metadata["columns"]]
    entries = {}
    for position, entry in types.items():
        is_type_name = isinstance(entry, str)
        entries[written[int(position)]] = (
            {"type": entry} if is_type_name else entry | {"type": CATEGORY.name}
        )
    return entries


def _evident_types(schema: pa.Schema) -> dict[str, Entry]:
    """The columns whose Arrow type says what they are, even in a file without our metadata."""
    return {
        field.name: {"type": name}
        for field in schema
        for name, variable_type in known_types().items()
        if variable_type.is_evident(field.type)
    }


def _restored(entry: Entry, stored: pa.ChunkedArray, read: pd.Series) -> ExtensionArray:
    """A column of the type that its entry names."""
    variable_type = known_types().get(entry["type"])
    if variable_type is None:
        raise ValueError(f"variable {label(read.name)} has the unknown type {entry['type']!r}.")
    return variable_type.restore(entry, stored, read)


def _unit_numbers(schema: pa.Schema, n_units: int) -> pd.RangeIndex:
    """The units' numbers, for a file in which no column names them.

    They are those of the stored index, unless another program has dropped rows.
    """
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict):
            numbers = range(index["start"], index["stop"], index["step"])
            if len(numbers) == n_units:
                return pd.RangeIndex(numbers, name=index["name"])
    return pd.RangeIndex(n_units)


class StoredFile:
    """An open file from `write_parquet`, or any other Parquet file."""

    def __init__(self, file: pq.ParquetFile) -> None:
        self._file, self._schema = file, file.schema_arrow
        self._about = json.loads((self._schema.metadata or {}).get(_KEY, b"{}"))
        version = self._about.get("format_version", 1)
        if version not in range(1, FORMAT_VERSION + 1):
            raise ValueError(
                f"it has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade sda_jax."
            )
        self._types = _evident_types(self._schema) | _types_by_name(self._about, self._schema)
        index = (self._schema.pandas_metadata or {}).get("index_columns", [])
        self._levels = [x for x in index if isinstance(x, str) and x in self._schema.names]
        self.n_units = file.metadata.num_rows
        self._numbers = _unit_numbers(self._schema, self.n_units)

    @classmethod
    @contextmanager
    def opened(cls, path: Path) -> Iterator["StoredFile"]:
        """The file at `path`. Errors in reading it name it."""
        # pandas registers its Arrow type for intervals only when it is first used.
        pa.array(pd.arrays.IntervalArray.from_breaks([0]))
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
        """The number of values in all the file's cells."""
        groups = map(self._file.metadata.row_group, range(self._file.num_row_groups))
        return sum(x.column(j).num_values for x in groups for j in range(x.num_columns))

    def _table(self, arrow: pa.Table, first: int = 0) -> pd.DataFrame:
        """Some of the file's columns and its index, from the row `first` on."""
        fields = [name for name in arrow.column_names if name not in self._levels] + self._levels
        blank = arrow  # pandas would read lists slowly, so it gets nulls in their place
        for j, name in enumerate(arrow.column_names):
            if name in self._types and self._types[name]["type"] != CATEGORY.name:
                blank = blank.set_column(j, name, pa.nulls(len(arrow)))
        table = blank.to_pandas()
        if not self._levels:
            table.index = self._numbers[first : first + len(arrow)]

        def typed(j: int, values: pd.Series) -> ExtensionArray | None:
            if j >= len(fields) or fields[j] not in self._types:
                return None
            return _restored(self._types[fields[j]], arrow[fields[j]], values)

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
        """A table without units that shows the variables and their types."""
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
