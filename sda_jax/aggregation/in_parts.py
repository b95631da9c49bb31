"""Aggregation of records that do not fit in memory, in parts that each hold whole groups."""

import pickle
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from sda_jax.aggregation.in_memory import Aggregated, aggregate_in_memory
from sda_jax.aggregation.keep_mean import ColumnStatistics
from sda_jax.aggregation.loading import RequiredColumns, count_records, parquet_batches
from sda_jax.aggregation.options import AggregationOptions
from sda_jax.runtime import available_memory, with_progress
from sda_jax.tables.grouping import groups_of
from sda_jax.variables import is_name

# What an aggregation needs for each value of a record, with its copies and sort orders.
BYTES_A_VALUE = 40
MOST_PARTS = 4096


@dataclass(frozen=True)
class _KeyColumn:
    """The name, unlike any of a user's, of the column that holds a key's value for each record."""

    position: int


def count_parts(paths: list[Path], required: RequiredColumns, memory_limit: float | None) -> int:
    """The number of parts into which the records of these Parquet files must be cut."""
    limit = available_memory() / 2 if memory_limit is None else memory_limit
    count = int(np.ceil(count_records(paths) * len(required.names) * BYTES_A_VALUE / limit))
    if count > MOST_PARTS:
        raise ValueError(f"memory_limit is too low. Allow {limit * count / MOST_PARTS:,.0f} bytes.")
    return count


def _hashes(key: pd.Series) -> np.ndarray:
    """Hashes that are equal for equal keys, also where files store them as different types.

    A missing key has the hash 0.
    """
    if key.dtype.kind in "iufb":
        hashes = pd.util.hash_array(key.to_numpy(float, na_value=np.nan) + 0.0)
        return np.where(key.notna().to_numpy(), hashes, np.uint64(0))
    codes, distinct = pd.factorize(key)
    values = pd.Series(list(distinct) if isinstance(key.dtype, pd.CategoricalDtype) else distinct)
    if values.dtype.kind in "mM":
        values = pd.Series(values.dt.as_unit("s").array.view("i8"))
    if values.dtype.kind in "iufb":
        hashes = _hashes(values)
    else:
        hashes = pd.util.hash_array(values.map(str).to_numpy(object))
    return np.append(hashes, np.uint64(0))[codes]


def _extreme_dates(paths: list[Path], name: Hashable, batch_size: int) -> pd.Series:
    """The earliest and the latest date of each batch of a column."""
    batches = parquet_batches(paths, RequiredColumns(dates=[name]), batch_size)
    dates = (batch[name].dropna() for batch in batches)
    return pd.concat([x[x.isin([x.min(), x.max()])].drop_duplicates() for x in dates])


def _batches_with_keys(
    paths: list[Path], options: AggregationOptions, batch_size: int
) -> Iterator[pd.DataFrame]:
    """Batches with a `_KeyColumn` for each key. Periods count from the first date of all files."""
    required = options.required_columns
    extremes = {name: _extreme_dates(paths, name, batch_size) for name in required.dates}
    for batch in parquet_batches(paths, required, batch_size):
        for i, (key, name) in enumerate(zip(options.keys, options.key_names, strict=True)):
            values = batch[name]
            if getattr(key, "freq", None):
                periods = groups_of(pd.concat([values, extremes[name]]).to_frame(), [key])
                values = periods.names.take(periods.codes[: len(batch)])
            batch[_KeyColumn(i)] = values
        yield batch


def _part_of_each_record(batch: pd.DataFrame, n_keys: int, n_parts: int) -> np.ndarray:
    """The number of the part to which each record goes, from a hash of its keys."""
    hashes = np.zeros(len(batch), np.uint64)
    for i in range(n_keys):
        hashes = hashes * np.uint64(31) + _hashes(batch[_KeyColumn(i)])
    return (hashes % np.uint64(n_parts)).astype(np.uint16)


def _read_part(path: Path, n_pieces: int) -> pd.DataFrame:
    """The records of one part, to which each batch has added at most one piece."""
    with path.open("rb") as file:
        return pd.concat([pickle.load(file) for _ in range(n_pieces)], ignore_index=True)


@contextmanager
def _stored_parts(
    paths: list[Path], options: AggregationOptions, n_parts: int
) -> Iterator[list[Callable[[], pd.DataFrame]]]:
    """Store the records in at most `n_parts` temporary files, and give a reader for each."""
    batch_size = int(np.clip(count_records(paths) // n_parts // 2, 2**10, 2**21))
    required = options.required_columns
    only_keys = [x for x in required.names if x not in (*required.numbers, *required.categories)]
    with TemporaryDirectory(prefix="sda_jax-") as folder:
        n_pieces = np.zeros(n_parts, int)
        batches = _batches_with_keys(paths, options, batch_size)
        for batch in with_progress(batches, "Reading records"):
            parts = _part_of_each_record(batch, len(options.keys), n_parts)
            batch = batch.drop(columns=only_keys).take(np.argsort(parts, kind="stable"))
            sizes = np.bincount(parts)
            ends = sizes.cumsum()
            for i in np.flatnonzero(sizes):
                piece = batch.iloc[ends[i] - sizes[i] : ends[i]].reset_index(drop=True)
                with Path(folder, str(i)).open("ab") as file:
                    pickle.dump(piece, file, protocol=5)
                n_pieces[i] += 1
        filled = np.flatnonzero(n_pieces)
        yield [partial(_read_part, Path(folder, str(i)), n_pieces[i]) for i in filled]


def _joined(
    parts: Sequence[Aggregated], key_names: list[Hashable]
) -> tuple[pd.DataFrame, pd.Series]:
    """The parts' tables and counts, sorted by their keys. The tables give up their columns."""
    counts = pd.concat([part.counts for part in parts])
    keys = counts.index.to_frame(index=False)
    groups = groups_of(keys, list(keys.columns))
    index, order = groups.names.set_names(key_names), np.argsort(groups.codes)
    columns = {}
    for name in list(parts[0].table.columns):
        pieces = (part.table.pop(name) for part in parts)
        columns[name] = pd.concat(pieces, ignore_index=True).array.take(order)
    return pd.DataFrame(columns, index, copy=False), counts.take(order).set_axis(index)


def aggregate_in_parts(
    paths: list[Path], options: AggregationOptions, n_parts: int
) -> tuple[pd.DataFrame, pd.Series]:
    """The table and each group's number of records, with one part in memory at a time.

    Each part first gives its cells the forms that suit its own records. The few parts whose forms
    then differ from those that the whole columns need are summarised again.
    """
    if None in options.key_names or not is_name(options.weights):
        raise ValueError(
            "These records exceed memory_limit, so by= and weights= must name their columns. Add "
            "the values to the files, or raise memory_limit."
        )
    part_options = options._replace(keys=[_KeyColumn(i) for i in range(len(options.keys))])
    with _stored_parts(paths, options, n_parts) as readers:
        parts = [
            aggregate_in_memory(read(), part_options)
            for read in with_progress(readers, "Summarising", len(readers))
        ]
        forms = {
            name: ColumnStatistics.merged([part.statistics[name] for part in parts]).form
            for name in parts[0].statistics
        }
        for i, read in enumerate(readers):
            if forms != {name: own.form for name, own in parts[i].statistics.items()}:
                parts[i] = aggregate_in_memory(read(), part_options, forms)
    return _joined(parts, options.key_names)
