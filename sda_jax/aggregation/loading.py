"""The columns that an aggregation requires, from a table in memory or from files."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sda_jax.runtime import PARQUET_SUFFIXES, TEXT_SUFFIXES, FilePath, paths_of, suffix_of
from sda_jax.tables.text.casting import MISSING_TEXT, as_dates, as_keys
from sda_jax.tables.text.delimited import TextFile, read_text
from sda_jax.tables.text.guards import map_text, unguarded
from sda_jax.tables.text.header import locate
from sda_jax.tables.text.totals import Totals, check_totals, without_totals
from sda_jax.variables import is_number, write_label

_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}


class ArrowStream(Protocol):
    """A table that Arrow can read, such as one of Polars."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


type RecordSource = pd.DataFrame | ArrowStream | FilePath
type MissingWords = str | float | Iterable[str | float] | None


class RequiredColumns(NamedTuple):
    """The names of the columns to load, by what they must hold."""

    keys: Sequence[Hashable] = ()
    dates: Sequence[Hashable] = ()
    numbers: Sequence[Hashable] = ()
    categories: Sequence[Hashable] = ()

    @property
    def names(self) -> list[Hashable]:
        """The names of all these columns, each once."""
        return list(dict.fromkeys([*self.keys, *self.categories, *self.dates, *self.numbers]))


def _series(column: pa.ChunkedArray) -> pd.Series:
    """An Arrow column as a Series that keeps all of its values apart."""
    if pa.types.is_dictionary(column.type):
        array = column.combine_chunks()
        categories = pd.Index(_series(pa.chunked_array([array.dictionary])))
        codes = array.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        values = pd.Categorical.from_codes(codes, categories, column.type.ordered)
        # Unordered categories come in order of appearance, which differs from file to file.
        return pd.Series(
            values if values.ordered else values.reorder_categories(categories.sort_values())
        )
    # As floats, which is pandas' way with missing integers, long identifiers would merge.
    mapper = _NULLABLE.get if column.null_count else None
    return column.to_pandas(date_as_object=False, types_mapper=mapper)


def _from_arrow(table: pa.Table, required: RequiredColumns, source: object) -> pd.DataFrame:
    """The required columns of an Arrow table, which errors call `source`."""
    positions = locate(required.names, source, table.column_names)
    return pd.DataFrame({name: _series(table[i]) for name, i in positions.items()}, copy=False)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    """Open a Parquet file, so that any failure to read it is an error that names it."""
    try:
        with pq.ParquetFile(path, pre_buffer=False) as file:
            yield file
    except (pa.ArrowInvalid, OSError) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from None


def count_records(paths: list[Path]) -> int:
    """The number of rows in these Parquet files."""
    count = 0
    for path in paths:
        with _opened(path) as file:
            count += file.metadata.num_rows
    return count


def parquet_batches(
    paths: list[Path], required: RequiredColumns, size: int | None = None
) -> Iterator[pd.DataFrame]:
    """The required columns, file by file or in batches of `size` records."""
    for path in paths:
        with _opened(path) as file:
            header = file.schema_arrow.names
            columns = [header[i] for i in locate(required.names, path, header).values()]
            batches = file.iter_batches(size, columns=columns) if size else [file.read(columns)]
            for batch in batches:
                yield _from_arrow(pa.table(batch), required, path)


def _without_missing(
    file: TextFile, required: RequiredColumns, missing: list[str] | None
) -> TextFile:
    """The file with the words for a missing value emptied, in all columns but the keys."""
    words = pa.array(MISSING_TEXT if missing is None else missing, pa.string())
    # Numbers and dates know the usual words themselves.
    names = required.categories if missing is None else required.names
    columns = dict(file.columns)
    for name in names:
        if name not in required.keys or name in required.dates:
            columns[name] = pc.if_else(pc.is_in(columns[name], words), None, columns[name])
    return replace(file, columns=columns)


def _typed(text: pd.Series, required: RequiredColumns) -> pd.Series:
    """A column of dates, keys or categories from its text."""
    if text.name in required.dates:
        return as_dates(text)
    values = as_keys(text)
    if values is not text:
        return values
    if text.name not in required.keys and all(map(_is_plain_number, text.dropna().unique())):
        return text.astype(float)  # such as 2 beside 2.5
    return map_text(text, unguarded) if text.str.startswith("'").any() else text


def _is_plain_number(field: str) -> bool:
    """Whether a field is a number that prints back unchanged as the name of a category."""
    return is_number(field) and field.isascii() and write_label(float(field)) == field


def _read_delimited(
    paths: list[Path],
    required: RequiredColumns,
    encoding: str,
    totals: Totals,
    missing: list[str] | None,
) -> pd.DataFrame:
    """The required columns of CSV or TSV files, one file after another."""
    files = []
    for path in paths:
        file = read_text(path, partial(locate, required.names, path), encoding)
        files.append(_without_missing(without_totals(file, totals, encoding), required, missing))
    columns = {}
    for name in required.names:
        if name in required.numbers:
            parts = [pd.Series(file.numbers(name), copy=False) for file in files]
            columns[name] = pd.concat(parts, ignore_index=True)
        else:  # keys are typed over all files together, so that no two of them merge
            text = pd.concat([file.text(name) for file in files], ignore_index=True)
            columns[name] = _typed(text.rename(name), required)
    return pd.DataFrame(columns, copy=False)


def _words(missing: MissingWords) -> list[str] | None:
    """The option `missing` as the fields that it names."""
    if missing is None:
        return None
    if isinstance(missing, str) or not isinstance(missing, Iterable):
        missing = [missing]
    return [write_label(x).strip() for x in missing]


def load(
    data: RecordSource,
    required: RequiredColumns,
    encoding: str,
    *,
    totals: Totals = None,
    missing: MissingWords = None,
) -> pd.DataFrame:
    """A DataFrame with at least the `required` columns. The options apply to delimited text."""
    check_totals(totals)
    paths = paths_of(data)
    suffixes = set(map(suffix_of, paths))
    if paths and suffixes <= TEXT_SUFFIXES:
        return _read_delimited(paths, required, encoding, totals, _words(missing))
    if totals is not None or missing is not None:
        raise ValueError("totals= and missing= apply only to CSV and TSV files. Leave them out.")
    if isinstance(data, pd.DataFrame):
        return data
    if hasattr(data, "__arrow_c_stream__"):
        return _from_arrow(pa.table(data), required, "The table")
    if not paths:
        raise TypeError(
            "data must be a pandas, Polars or Arrow table, or the path or glob of CSV or Parquet "
            f"files, not {type(data).__name__}. Collect a lazy table first."
        )
    if suffixes <= PARQUET_SUFFIXES:
        return pd.concat(parquet_batches(paths, required), ignore_index=True)
    raise ValueError(
        f"{data} names files that end in {sorted(suffixes)}. They must all be delimited text "
        f"{sorted(TEXT_SUFFIXES)} or all be Parquet {sorted(PARQUET_SUFFIXES)}."
    )
