"""Aggregation of records that do not fit in memory, in parts that each hold whole groups."""

import pickle
import shutil
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import NamedTuple

import numpy as np
import pandas as pd

from sda_jax.aggregation.in_memory import Aggregated, aggregate_in_memory
from sda_jax.aggregation.keep_mean import CellForm, ColumnStatistics
from sda_jax.aggregation.loading import RequiredColumns, count_records, parquet_batches
from sda_jax.aggregation.options import AggregationOptions
from sda_jax.runtime import available_memory, n_threads, run_jobs, with_progress
from sda_jax.tables.grouping import groups_of
from sda_jax.variables import is_name

# What an aggregation needs for each value of a record, with its copies and sort orders.
BYTES_A_VALUE = 40
MOST_PARTS = 4096
# More memory makes an aggregation no quicker, unless it would otherwise take very many turns.
USUAL_LIMIT, _USUAL_MOST_TURNS = 2e9, 16


@dataclass(frozen=True)
class _KeyColumn:
    """The name, unlike any of a user's, of the column that holds a key's value for each record."""

    position: int


class _Part(NamedTuple):
    """A temporary file, to which each batch has added at most one piece of records."""

    path: Path
    n_pieces: int
    n_records: int

    def read(self) -> pd.DataFrame:
        """All records of the part."""
        with self.path.open("rb") as file:
            return pd.concat([pickle.load(file) for _ in range(self.n_pieces)], ignore_index=True)


def _names_its_columns(options: AggregationOptions) -> bool:
    """Whether the keys and the weights are in the files, so that they can be cut into parts."""
    return None not in options.key_names and is_name(options.weights)


def _default_limit(needed: int, options: AggregationOptions) -> float:
    """The bytes to spend on records that would take `needed` bytes all at once."""
    most = available_memory() / 2
    # On disk, a value takes a quarter of its bytes in memory, or less.
    if not _names_its_columns(options) or shutil.disk_usage(gettempdir()).free < needed / 2:
        return most
    return min(most, max(USUAL_LIMIT, needed / _USUAL_MOST_TURNS))


def count_turns(paths: list[Path], options: AggregationOptions, memory_limit: float | None) -> int:
    """The number of turns in which the records of these Parquet files fit in memory."""
    needed = count_records(paths) * len(options.required_columns.names) * BYTES_A_VALUE
    limit = _default_limit(needed, options) if memory_limit is None else memory_limit
    count = int(np.ceil(needed / limit))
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
    return ((hashes >> 32) * n_parts >> 32).astype(np.uint16)  # quicker than a remainder


def _pieces(batch: pd.DataFrame, options: AggregationOptions, n_parts: int) -> list[pd.DataFrame]:
    """The records of a batch that go to each part."""
    required = options.required_columns
    only_keys = [x for x in required.names if x not in (*required.numbers, *required.categories)]
    parts = _part_of_each_record(batch, len(options.keys), n_parts)
    batch = batch.drop(columns=only_keys).take(np.argsort(parts, kind="stable"))
    ends = np.bincount(parts, minlength=n_parts).cumsum()
    batch = batch.reset_index(drop=True)
    return [batch.iloc[start:stop] for start, stop in pairwise([0, *ends])]


@contextmanager
def _stored_parts(
    paths: list[Path], options: AggregationOptions, n_parts: int
) -> Iterator[list[_Part]]:
    """Store the records in at most `n_parts` temporary files."""
    batch_size = int(np.clip(count_records(paths) // n_parts // 2, 2**10, 2**20))
    batches = with_progress(_batches_with_keys(paths, options, batch_size), "Reading records")
    cut = partial(_pieces, options=options, n_parts=n_parts)
    with TemporaryDirectory(prefix="sda_jax-") as folder:
        parts = [_Part(Path(folder, str(i)), 0, 0) for i in range(n_parts)]

        def extended(part_and_pieces: tuple[_Part, Sequence[pd.DataFrame]]) -> _Part:
            part, pieces = part_and_pieces
            pieces = [piece for piece in pieces if len(piece)]
            with part.path.open("ab") as file:
                for piece in pieces:
                    pickle.dump(piece, file, protocol=5)
            n_records = part.n_records + sum(map(len, pieces))
            return _Part(part.path, part.n_pieces + len(pieces), n_records)

        while some := list(islice(batches, n_threads())):
            by_part = zip(*run_jobs(cut, some), strict=True)
            parts = run_jobs(extended, list(zip(parts, by_part, strict=True)))
        yield [part for part in parts if part.n_records]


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
    paths: list[Path], options: AggregationOptions, n_turns: int
) -> tuple[pd.DataFrame, pd.Series]:
    """The table and each group's number of records. In each turn, every core takes one part.

    Each part first gives its cells the forms that suit its own records. The few parts whose forms
    then differ from those that the whole columns need are summarised again.
    """
    if not _names_its_columns(options):
        raise ValueError(
            "These records exceed memory_limit, so by= and weights= must name their columns. Add "
            "the values to the files, or raise memory_limit."
        )
    part_options = options._replace(keys=[_KeyColumn(i) for i in range(len(options.keys))])

    def summarise(part: _Part, forms: dict[Hashable, CellForm] | None = None) -> Aggregated:
        return aggregate_in_memory(part.read(), part_options, forms)

    with _stored_parts(paths, options, min(n_turns * n_threads(), MOST_PARTS)) as parts:
        # A few large groups make large parts, which must take their turns alone.
        sizes = [part.n_records for part in parts]
        fit_together = n_threads() * max(sizes) <= 1.25 * sum(sizes) / n_turns
        found = run_jobs(summarise, parts, "Summarising", threaded=fit_together)
        forms = {
            name: ColumnStatistics.merged([each.statistics[name] for each in found]).form
            for name in found[0].statistics
        }
        for i, part in enumerate(parts):
            if forms != {name: own.form for name, own in found[i].statistics.items()}:
                found[i] = summarise(part, forms)
    return _joined(found, options.key_names)
