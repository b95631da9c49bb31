"""The index of a time series: its checks, its step, and the times that follow it."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from pandas import offsets
from pandas.api.types import infer_dtype

from sda_jax.variables import label

# What leads from one time to the next. Periods count their steps.
type Step = int | pd.Timedelta | offsets.BaseOffset

_RENUMBER = (
    "If the times are steps of their own, as trading days are, pass y.reset_index(drop=True)."
)


def _shown(time: object) -> str:
    return label(time).removesuffix(" 00:00:00")


def _as_times(index: pd.Index) -> pd.Index:
    """The index as dates, periods, durations or integers."""
    if index.nlevels > 1:
        raise TypeError(
            f"The index has the levels {list(index.names)}, and a series has only time. Select one "
            "series, as with y.xs(…), or go through them with groupby."
        )
    if isinstance(index, pd.CategoricalIndex):
        index = index.astype(index.categories.dtype)
    if index.hasnans:
        raise ValueError(
            f"The time at position {index.isna().argmax()} is missing. Drop that cell."
        )
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex | pd.RangeIndex):
        return index
    if infer_dtype(index) in ("date", "datetime", "datetime64"):
        return pd.DatetimeIndex(index)
    if index.dtype.kind in "iu" or (index.dtype.kind == "f" and (index == index.round()).all()):
        return index.astype(np.int64)
    raise TypeError(
        f"The index holds {index.dtype} values such as {label(index[0])}, and no times, periods or "
        f"integers. Convert it with pd.to_datetime. {_RENUMBER}"
    )


def _require_increasing(index: pd.Index) -> None:
    if index.is_monotonic_increasing and index.is_unique:
        return
    if not index.is_unique:
        raise ValueError(
            f"The time {_shown(index[index.duplicated()][0])} is repeated. Keep one cell for each "
            "time, or merge them with sda.pool(y, by=y.index)."
        )
    early = index[1:][index[1:] < index[:-1]][0]
    raise ValueError(f"The time {_shown(early)} follows a later one. Pass y.sort_index().")


def _monthly_step(dates: pd.DatetimeIndex) -> offsets.BaseOffset | None:
    """A number of months, if each date has the same place in its month."""
    months = int(np.diff(dates.year * 12 + dates.month).min())
    if not months:
        return None
    for kind in (offsets.MonthBegin, offsets.MonthEnd, offsets.BMonthBegin, offsets.BMonthEnd):
        if (dates - kind() + kind() == dates).all():
            return kind(months)
    return pd.DateOffset(months=months) if (dates.day == dates[0].day).all() else None


def _step_of_dates(index: pd.DatetimeIndex) -> Step:
    """The step that the dates have wherever none is missing."""
    clock = index.tz_localize(None)
    dates = clock.normalize()
    if (clock - dates == clock[0] - dates[0]).all() and dates.is_unique:
        if (monthly := _monthly_step(dates)) is not None:
            return monthly
        days = int(np.diff(dates).min() // np.timedelta64(1, "D"))
        skips_weekend = (dates[-1] - dates[0]).days >= len(dates) and dates.day_of_week.max() < 5
        return offsets.BusinessDay() if days == 1 and skips_weekend else offsets.Day(days)
    return (index[1:] - index[:-1]).min()


def _stated_step(index: pd.Index) -> Step | None:
    """The step of an index that knows it, or whose dates pandas finds regular."""
    if isinstance(index, pd.RangeIndex):
        return index.step
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        return index.freq or type(index)(index, freq="infer").freq
    return None if len(index) > 1 else 1


def _regular_step(index: pd.Index) -> Step:
    """The step between the two closest times, which must lead from each time to the next."""
    values = pd.Index(index.asi8) if isinstance(index, pd.PeriodIndex) else index
    if isinstance(values, pd.DatetimeIndex):
        step = _step_of_dates(values)
    else:
        step = (values[1:] - values[:-1]).min()
    expected = values[:-1] + step
    if (skips := expected != values[1:]).any():
        i = int(skips.argmax())
        missing = index[i] + step // index.freq.n if values is not index else expected[i]
        raise ValueError(
            f"The series has no cell at {_shown(missing)}: it goes from {_shown(index[i])} to "
            f"{_shown(index[i + 1])}. Fill the gap, or round times that are slightly off. "
            f"{_RENUMBER}"
        )
    return step if values is index else step // index.freq.n


class Times(NamedTuple):
    """Increasing times without gaps, and their step. A single date may have none."""

    values: pd.Index
    step: Step | None

    @classmethod
    def of(cls, index: pd.Index) -> Self:
        """Check an index, and infer its step."""
        index = _as_times(index)
        _require_increasing(index)
        step = _stated_step(index)
        return cls(index, _regular_step(index) if step is None and len(index) > 1 else step)

    def following(self, h: int) -> pd.Index:
        """The next `h` times."""
        values, step = self.values, self.step
        if step is None:
            raise ValueError("One time shows no step. Give the index a freq, or a longer series.")
        if isinstance(values, pd.DatetimeIndex | pd.TimedeltaIndex):
            make = pd.date_range if isinstance(values, pd.DatetimeIndex) else pd.timedelta_range
            return make(values[-1], periods=h + 1, freq=step, unit=values.unit, name=values.name)[
                1:
            ]
        return values[-1:].repeat(h) + step * np.arange(1, h + 1)
