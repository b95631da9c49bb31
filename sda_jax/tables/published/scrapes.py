"""Buckets that are running totals over time, as a monitor's raw scrapes are."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from sda_jax.tables.grouping import holds_times
from sda_jax.variables import CellNamer, Ragged, label, refuse

_NAMES_OF_TIME = r"(?i)time|stamp|date|minute|second|hour|day|step|scrape|^ts?$"


def _time_key(keys: list[pd.Index]) -> int | None:
    """The position of the key that is time: by its values, or else by its name."""
    by_values = [holds_times(key) for key in keys]
    by_name = pd.Index([str(key.name) for key in keys]).str.contains(_NAMES_OF_TIME)
    by_text = [
        infer_dtype(key) == "string" and key[:1].str.match(r"\d{4}-\d\d-\d\d").all() for key in keys
    ]
    # Only times are this large: seconds since 1970.
    by_size = [key.dtype.kind in "iuf" and key.min() > 1e9 for key in keys]
    return next(
        (list(x).index(True) for x in (by_values, by_text, by_name, by_size) if any(x)), None
    )


def _earlier_units(units: pd.Index) -> np.ndarray | None:
    """For sorted units, each one's last scrape of the same series, or −1. None if none is time."""
    keys = [units.get_level_values(j) for j in range(units.nlevels)]
    if (time := _time_key(keys)) is None:
        return None
    others = [pd.factorize(key)[0] for j, key in enumerate(keys) if j != time]
    order = np.lexsort([np.arange(len(units)), *others])
    follows = np.ones(len(units) - 1, bool)
    for codes in others:
        follows &= np.diff(codes[order]) == 0
    earlier = np.full(len(units), -1)
    earlier[order[1:][follows]] = order[:-1][follows]
    return earlier


class _Steps(NamedTuple):
    """How each bucket has changed since the scrape before.

    `comparable` marks the units that have such a scrape with the same buckets.
    """

    changes: np.ndarray
    comparable: np.ndarray
    falls: np.ndarray

    @classmethod
    def of(cls, buckets: Ragged, earlier: np.ndarray) -> Self:
        """Compare each unit's buckets with those of the `earlier` unit."""
        _, upper, counts = buckets.fields
        comparable = (earlier >= 0) & (buckets.lengths == buckets.lengths[earlier])
        before = buckets.take(np.where(comparable, earlier, np.arange(len(buckets))))
        _, upper_before, counts_before = before.fields
        comparable &= buckets.reduce(np.logical_and, upper == upper_before)
        changes = counts - counts_before
        return cls(changes, comparable, buckets.reduce(np.logical_or, changes < 0))


def refuse_running_totals(buckets: Ragged, units: pd.Index) -> None:
    """Refuse counts that nearly always grow in every bucket from one time to the next."""
    if (earlier := _earlier_units(units)) is None:
        return
    changes, comparable, falls = _Steps.of(buckets, earlier)
    rises = comparable & ~falls & buckets.reduce(np.logical_or, changes > 0)
    if rises.any() and rises.sum() >= 2 * (comparable & falls).sum():
        raise ValueError(
            "The counts grow from each time to the next, as a monitor's running totals do. Pass "
            "difference=True for what was added between two scrapes, allowing for resets, or "
            "difference=False to take the counts as they are."
        )


def differences(buckets: Ragged, units: pd.Index, where: CellNamer) -> tuple[Ragged, np.ndarray]:
    """What each bucket has gained since the scrape before, and whether a unit has such a scrape.

    Where any bucket has fallen the counter was reset, and all that it holds is new.
    """
    if (earlier := _earlier_units(units)) is None:
        raise ValueError(
            f"difference=True needs the time among the keys, and {label(tuple(units.names))} has "
            "none. Add it to by=, as dates or under the name 'time'."
        )
    changes, comparable, falls = _Steps.of(buckets, earlier)
    totals = buckets.reduce(np.add, buckets.weights)
    refuse(
        (earlier >= 0) & ~comparable & (totals >= totals[earlier]),
        where,
        "its buckets are not those of the scrape before. Keep the bounds that all scrapes have.",
    )
    lower, upper, counts = buckets.fields
    gains = np.where(np.repeat(comparable & ~falls, buckets.lengths), changes, counts)
    return buckets.with_fields(lower, upper, gains), earlier >= 0
