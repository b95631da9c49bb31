"""The columns that an aggregation needs, from a table in memory or from files."""

import glob
import os
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sda_jax.tables.text.delimited import MISSING_TEXT, TextFile, as_dates, as_keys, read_text
from sda_jax.tables.text.guards import map_text, unguarded
from sda_jax.tables.text.totals import Totals, check_totals, without_totals
from sda_jax.variables import is_number, label, write_label

PARQUET = {".parquet", ".pq", ".parq"}
TEXT = {".csv", ".tsv", ".txt", ".tab"}
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}


class Needed(NamedTuple):
    """Column names, by what they must hold."""

    keys: list[Any]
    dates: list[Any]
    numbers: list[Any]
    categories: Sequence[Any] = ()

    @property
    def names(self) -> list[Any]:
        """Each name once."""
        return list(dict.fromkeys([*self.keys, *self.categories, *self.dates, *self.numbers]))


def locate(names: Sequence[Any], source: object, header: Sequence[Hashable]) -> dict[Any, int]:
    """The position of each name in `header`: as written or, failing that, in any letter case."""
    positions = {}
    for name in names:
        found = [i for i, each in enumerate(header) if each == name] or [
            i for i, each in enumerate(header) if str(each).casefold() == str(name).casefold()
        ]
        if len(found) != 1:
            raise ValueError(
                f"{source} has {'several columns named' if found else 'no column'} {label(name)}. "
                f"Its columns are {list(header)}."
            )
        positions[name] = found[0]
    return positions


def _series(column: pa.ChunkedArray) -> pd.Series:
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


def _from_arrow(table: pa.Table, needed: Needed, source: object) -> pd.DataFrame:
    positions = locate(needed.names, source, table.column_names)
    return pd.DataFrame({name: _series(table[i]) for name, i in positions.items()}, copy=False)


def suffix_of(path: Path) -> str:
    """The suffix in lower case, before that of any compression."""
    return (path.with_suffix("") if path.suffix in COMPRESSIONS else path).suffix.lower()


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, pre_buffer=False) as file:
            yield file
    except (pa.ArrowInvalid, OSError) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from None


def count_records(paths: list[Path]) -> int:
    """The rows of these Parquet files."""
    count = 0
    for path in paths:
        with _opened(path) as file:
            count += file.metadata.num_rows
    return count


def parquet_batches(
    paths: list[Path], needed: Needed, size: int | None = None
) -> Iterator[pd.DataFrame]:
    """The needed columns, file by file or in batches of `size` records."""
    for path in paths:
        with _opened(path) as file:
            header = file.schema_arrow.names
            columns = [header[i] for i in locate(needed.names, path, header).values()]
            for part in file.iter_batches(size, columns=columns) if size else [file.read(columns)]:
                yield _from_arrow(pa.table(part), needed, path)


def _without_missing(file: TextFile, needed: Needed, missing: list[str] | None) -> TextFile:
    """The file with the words for a missing value emptied, in all columns but the keys."""
    words = pa.array(MISSING_TEXT if missing is None else missing, pa.string())
    # Numbers and dates know the usual words themselves.
    names = needed.categories if missing is None else needed.names
    columns = dict(file.columns)
    for name in names:
        if name not in needed.keys or name in needed.dates:
            columns[name] = pc.if_else(pc.is_in(columns[name], words), None, columns[name])
    return replace(file, columns=columns)


def _typed(text: pd.Series, needed: Needed) -> pd.Series:
    """A column of dates, keys or categories from its text."""
    if text.name in needed.dates:
        return as_dates(text)
    if (values := as_keys(text)) is not text:
        return values
    if text.name not in needed.keys and all(
        is_number(x) and x.isascii() and write_label(float(x)) == x for x in text.dropna().unique()
    ):
        return text.astype(float)  # such as 2 beside 2.5
    return map_text(text, unguarded) if text.str.startswith("'").any() else text


def _read_delimited(
    paths: list[Path], needed: Needed, encoding: str, totals: Totals, missing: list[str] | None
) -> pd.DataFrame:
    files = []
    for path in paths:
        file = read_text(path, partial(locate, needed.names, path), encoding)
        files.append(_without_missing(without_totals(file, totals, encoding), needed, missing))
    columns = {}
    for name in needed.names:
        if name in needed.numbers:
            parts = [pd.Series(file.numbers(name), copy=False) for file in files]
            columns[name] = pd.concat(parts, ignore_index=True)
        else:  # keys are typed over all files together, so that no two of them merge
            text = pd.concat([file.text(name) for file in files], ignore_index=True)
            columns[name] = _typed(text.rename(name), needed)
    return pd.DataFrame(columns, copy=False)


def _natural_order(path: Path) -> tuple[list[list[str | int]], Path]:
    """A sort key by which `part2` comes before `part10`."""
    pieces = (re.split(r"(\d+)", part) for part in path.parts)
    return [[int(x) if i % 2 else x for i, x in enumerate(each)] for each in pieces], path


def _paths(pattern: str | os.PathLike[str]) -> list[Path]:
    path = Path(pattern).expanduser()
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Name its files, as in '{path / '*.parquet'}'.")
    paths = [path] if path.exists() else [*map(Path, glob.glob(str(path), recursive=True))]
    if not paths:
        raise FileNotFoundError(f"No file matches {path}.")
    return sorted(paths, key=_natural_order)


def parquet_paths(data: Any) -> list[Path]:
    """The files that `data` names, if they are all Parquet."""
    paths = _paths(data) if isinstance(data, str | os.PathLike) else []
    return paths if set(map(suffix_of, paths)) <= PARQUET else []


def _words(missing: str | float | Iterable[str | float] | None) -> list[str] | None:
    """The option `missing` as the fields that it names."""
    if missing is None:
        return None
    if isinstance(missing, str) or not isinstance(missing, Iterable):
        missing = [missing]
    return [write_label(x).strip() for x in missing]


def load(
    data: Any,
    needed: Needed,
    encoding: str,
    *,
    totals: Totals = None,
    missing: str | float | Iterable[str | float] | None = None,
) -> pd.DataFrame:
    """A DataFrame with at least the `needed` columns. The options apply to delimited text."""
    check_totals(totals)
    paths = _paths(data) if isinstance(data, str | os.PathLike) else []
    suffixes = set(map(suffix_of, paths))
    if paths and suffixes <= TEXT:
        return _read_delimited(paths, needed, encoding, totals, _words(missing))
    if totals is not None or missing is not None:
        raise ValueError("totals= and missing= apply only to CSV and TSV files. Leave them out.")
    if isinstance(data, pd.DataFrame):
        return data
    if hasattr(data, "__arrow_c_stream__"):
        return _from_arrow(pa.table(data), needed, "The table")
    if not paths:
        raise TypeError(
            "data must be a pandas, Polars or Arrow table, or the path or glob of CSV or Parquet "
            f"files, not {type(data).__name__}. Collect a lazy table first."
        )
    if suffixes <= PARQUET:
        return pd.concat(parquet_batches(paths, needed), ignore_index=True)
    raise ValueError(
        f"{data} names files that end in {sorted(suffixes)}. They must all be delimited text "
        f"{sorted(TEXT)} or all be Parquet {sorted(PARQUET)}."
    )
