"""Records that do not fit in memory, as parts that each hold whole groups."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from sda_jax.aggregation.records import Needed, count_records, parquet_batches
from sda_jax.runtime import available_memory, with_progress
from sda_jax.tables.grouping import groups_of, named_column

# What an aggregation needs for each value of a record, with its copies and sort orders.
BYTES_A_VALUE = 40
MOST_PARTS = 4096


@dataclass(frozen=True)
class KeyColumn:
    """The name, unlike any of a user's, of the column that holds a key's value for each record."""

    position: int


def count_parts(paths: list[Path], needed: Needed, memory_limit: float | None) -> int:
    """Into how many parts these Parquet files must be cut."""
    limit = available_memory() / 2 if memory_limit is None else memory_limit
    count = int(np.ceil(count_records(paths) * len(needed.names) * BYTES_A_VALUE / limit))
    if count > MOST_PARTS:
        raise ValueError(f"memory_limit is too low. Allow {limit * count / MOST_PARTS:,.0f} bytes.")
    return count


def _hashes(key: pd.Series) -> np.ndarray:
    """Equal for equal keys, also where files store them as different types."""
    if key.dtype.kind in "iufb":
        return (
            pd.util.hash_array(key.to_numpy(float, na_value=np.nan) + 0.0) * key.notna().to_numpy()
        )
    codes, distinct = pd.factorize(key)
    values = (
        pd.Series(list(distinct))
        if isinstance(key.dtype, pd.CategoricalDtype)
        else pd.Series(distinct)
    )
    if values.dtype.kind in "mM":
        values = pd.Series(values.dt.as_unit("s").array.view("i8"))
    numeric = values.dtype.kind in "iufb"
    found = _hashes(values) if numeric else pd.util.hash_array(values.map(str).to_numpy(object))
    return np.append(found, np.uint64(0))[codes]


def _with_keys(paths: list[Path], needed: Needed, keys: list[Any], size: int) -> Iterator[Any]:
    """Batches with a `KeyColumn` for each key. Periods count from the first date of all files."""
    ends = {}
    for name in needed.dates:
        dates = (
            batch[name].dropna() for batch in parquet_batches(paths, Needed([], [name], []), size)
        )
        ends[name] = pd.concat([x[x.isin([x.min(), x.max()])].drop_duplicates() for x in dates])
    for batch in parquet_batches(paths, needed, size):
        for i, key in enumerate(keys):
            values = batch[name := named_column(key)]
            if getattr(key, "freq", None):
                codes, periods = groups_of(pd.concat([values, ends[name]]).to_frame(), [key])
                values = periods.take(codes[: len(batch)])
            batch[KeyColumn(i)] = values
        yield batch


def _read_part(path: Path, n_pieces: int) -> pd.DataFrame:
    with path.open("rb") as file:
        return pd.concat([pickle.load(file) for _ in range(n_pieces)], ignore_index=True)


@contextmanager
def partitions(
    paths: list[Path], needed: Needed, keys: list[Any], count: int
) -> Iterator[list[Callable[[], pd.DataFrame]]]:
    """Store the records in at most `count` parts, by a hash of `keys`, and give their readers."""
    size = int(np.clip(count_records(paths) // count // 2, 2**10, 2**21))
    used = [*needed.numbers, *needed.categories]
    unused = [name for name in needed.names if name not in used]
    with TemporaryDirectory(prefix="sda_jax-") as folder:
        pieces = np.zeros(count, int)
        for batch in with_progress(_with_keys(paths, needed, keys, size), "Reading records"):
            hashes = np.zeros(len(batch), np.uint64)
            for key in map(KeyColumn, range(len(keys))):
                hashes = hashes * np.uint64(31) + _hashes(batch[key])
            part = (hashes % np.uint64(count)).astype(np.uint16)
            batch = batch.drop(columns=unused).take(np.argsort(part, kind="stable"))
            ends = (sizes := np.bincount(part)).cumsum()
            for i in np.flatnonzero(sizes):
                piece = batch.iloc[ends[i] - sizes[i] : ends[i]].reset_index(drop=True)
                with Path(folder, str(i)).open("ab") as file:
                    pickle.dump(piece, file, 5)
                pieces[i] += 1
        yield [partial(_read_part, Path(folder, str(i)), pieces[i]) for i in np.flatnonzero(pieces)]


def joined(
    parts: Sequence[tuple[pd.DataFrame, pd.Series]], key_names: list[Any]
) -> tuple[pd.DataFrame, pd.Series]:
    """The parts' tables and counts, sorted by their keys. The tables give up their columns."""
    counts = pd.concat([each for _, each in parts])
    keys = counts.index.to_frame(index=False)
    codes, names = groups_of(keys, list(keys.columns))
    names = names.set_names(key_names)
    order, columns = np.argsort(codes), {}
    for name in list(parts[0][0].columns):
        columns[name] = pd.concat(
            [table.pop(name) for table, _ in parts], ignore_index=True
        ).array.take(order)
    return pd.DataFrame(columns, names, copy=False), counts.take(order).set_axis(names)
