"""Groups of rows from pandas' kinds of key, and values given for each unit."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.arrays import DatetimeArray, PeriodArray, TimedeltaArray

from sda_jax.runtime import n_threads, run_jobs
from sda_jax.tables.arguments import Keys
from sda_jax.variables import is_name, label, per_row

# Fewer keys than this are not worth a thread.
_LEAST_SLICE = 2**18


class Groups(NamedTuple):
    """Each row's group, and the groups' sorted names. Missing keys form groups, which come last."""

    codes: np.ndarray
    names: pd.Index


def keys_of(by: Keys, frame: pd.DataFrame, other_columns: Iterable[Hashable] = ()) -> list[Keys]:
    """`by` as a list of keys. A list with a label for each row of `frame` is one key."""
    names, n = [*frame.columns, *other_columns, *frame.index.names], len(frame)
    if not isinstance(by, list | tuple) or (is_name(by) and by in names):
        return [by]
    if not by:
        raise ValueError("by is empty. Name at least one key.")
    if len(by) == n and all(map(is_name, by)):
        # Keys would be distinct, and would name columns or levels.
        are_labels = len(set(by)) < n or set(by).isdisjoint(names)
        if are_labels:
            return [pd.Index(list(by), tupleize_cols=False)]
    return list(by)


def named_column(key: Keys | None) -> Hashable:
    """The column that a key names, or None."""
    if isinstance(key, pd.Grouper):
        return key.key
    return key if isinstance(key, Hashable) and is_name(key) else None


def without_columns(table: pd.DataFrame, keys: list[Keys]) -> pd.DataFrame:
    """`table` without the columns that these keys name."""
    names = [name for key in keys if (name := named_column(key)) is not None]
    return table.drop(columns=names, errors="ignore") if names else table


def _periods(values: pd.Series, grouper: pd.Grouper) -> Groups:
    """Each date's period by pandas' own rules, or −1 where it is missing."""
    if isinstance(values.dtype, pd.ArrowDtype):
        values = pa.array(values).to_pandas(date_as_object=False).rename(values.name)
    if not isinstance(values.array, DatetimeArray | TimedeltaArray | PeriodArray):
        raise TypeError(
            f"Key {label(values.name)} holds {values.dtype} values, and periods need dates. "
            "Convert it with pd.to_datetime."
        )
    # pandas bins sorted dates many times faster, and NumPy sorts their integers faster than it.
    stamps = values.dropna().array.copy()
    stamps.view("i8").sort()
    frame = pd.Index(stamps, name=values.name).to_frame(index=grouper.key is None)
    sizes = frame.groupby(grouper).size().loc[lambda sizes: sizes > 0]
    firsts = stamps.view("i8")[(sizes.cumsum() - sizes).to_numpy()]
    return Groups(np.searchsorted(firsts, values.array.view("i8"), side="right") - 1, sizes.index)


def _hashed(values: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """`pd.factorize(values, sort=True)`, with a slice of a long column on each core."""
    n_slices = min(n_threads(), len(values) // _LEAST_SLICE)
    if n_slices < 2 or values.dtype in (object, "category"):
        return pd.factorize(values, sort=True)
    size = -(-len(values) // n_slices)
    slices = [slice(first, first + size) for first in range(0, len(values), size)]
    found = run_jobs(lambda span: pd.factorize(values.iloc[span]), slices)
    first, *others = (own_names for _, own_names in found)
    ranks, names = pd.factorize(first.append(others), sort=True)
    own_ranks = np.split(ranks, np.cumsum([len(own_names) for _, own_names in found]))
    codes = np.empty(len(values), np.int64)

    def rank(i: int) -> None:  # the code −1 wraps around, to the last entry
        np.append(own_ranks[i], -1).take(found[i][0], out=codes[slices[i]], mode="wrap")

    run_jobs(rank, range(len(slices)))
    return codes, names


def _distinct(values: pd.Series) -> Groups:
    """Each value's rank among the distinct ones, or −1 where it is missing."""
    if values.dtype == np.int64 and len(values):
        array = values.to_numpy()
        low, high = int(array.min()), int(array.max())
        if high - low < len(array):  # counting beats hashing
            offsets = array - low if low else array
            seen = np.zeros(high - low + 1, bool)
            step = max(4 * len(seen), _LEAST_SLICE)
            for first in range(0, len(offsets), step):
                seen[offsets[first : first + step]] = True
                if seen.all():
                    break
            codes = offsets if seen.all() else (np.cumsum(seen) - 1).take(offsets)
            return Groups(codes, pd.Index(np.flatnonzero(seen) + low, name=values.name))
    codes, names = _hashed(values)
    return Groups(codes, names.to_flat_index().set_names([values.name]))


def key_values(frame: pd.DataFrame, key: Keys) -> pd.Series:
    """Each row's value of one key."""
    if not isinstance(key, pd.Grouper):
        return per_row(frame, key, "by")
    if key.key is not None:
        return per_row(frame, key.key, "by")
    return pd.Series(frame.index.get_level_values(key.level or 0))


def _factorize(frame: pd.DataFrame, key: Keys) -> Groups:
    """The groups of one key. Rows where it is missing form the last."""
    values = key_values(frame, key)
    periodic = isinstance(key, pd.Grouper) and key.freq is not None
    codes, names = _periods(values, key) if periodic else _distinct(values)
    missing = codes < 0
    if missing.any():
        codes = np.where(missing, len(names), codes)
        array = pd.array(names) if names.dtype.kind in "iub" else names.array
        names = pd.Index(array.take([*range(len(names)), -1], allow_fill=True), name=names.name)
    return Groups(codes, names)


def groups_of(frame: pd.DataFrame, keys: list[Keys]) -> Groups:
    """The groups that occur in `frame`."""
    (codes, first), *others = (_factorize(frame, key) for key in keys)
    levels = [first]
    for more, names in others:
        codes, pairs = _distinct(pd.Series(codes * len(names) + more, copy=False))
        before, new = np.divmod(pairs.to_numpy(), max(len(names), 1))
        levels = [*(level.take(before) for level in levels), names.take(new)]
    return Groups(codes, pd.MultiIndex.from_arrays(levels) if others else first)


def holds_times(key: pd.Index | pd.Series) -> bool:
    """Whether the values of a key are dates, periods or durations."""
    times = ("datetime64", "datetime", "date", "period", "timedelta64", "timedelta")
    return pd.api.types.infer_dtype(key) in times
