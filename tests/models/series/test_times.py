"""The step of a series' index, and what is wrong with one."""

import numpy as np
import pandas as pd
import pytest

import sda_jax as sda
from sda_jax.models.series.times import Times
from tests.models.series.cases import ranges

INDEXES = [
    *(
        pd.date_range("2021-01-29", periods=30, freq=step)
        for step in ("D", "B", "W", "MS", "ME", "BME", "QS", "YE", "2D", "15min")
    ),
    pd.date_range("2021-01-15", periods=30, freq=pd.DateOffset(months=1)),
    pd.date_range("2021-03-20 09:00", periods=30, freq="D", tz="Europe/Lisbon"),
    pd.date_range("2021-03-27 12:00", periods=30, freq="h", tz="Europe/Lisbon"),
    pd.period_range("2020-01", periods=30, freq="M"),
    pd.period_range("2020-01", periods=30, freq="2M"),
    pd.timedelta_range(0, periods=30, freq="90s"),
    pd.RangeIndex(1990, 2020),
    pd.RangeIndex(0, 300, 10),
]


def without_step(index):
    return pd.Index(list(index))


@pytest.mark.parametrize("index", INDEXES, ids=lambda index: str(index[1]))
def test_the_index_goes_on_and_a_gap_is_named(index):
    assert list(Times.of(without_step(index[:25])).following(5)) == list(index[25:])
    missing = str(index[11]).removesuffix(" 00:00:00").replace("+", r"\+")
    with pytest.raises(ValueError, match=rf"no cell at {missing}:.*reset_index\(drop=True\)"):
        Times.of(without_step(index.delete([11, 12, 20])))


def test_short_and_unusual_indexes():
    months = pd.to_datetime(["2020-01-31", "2020-02-29"])
    assert Times.of(months).following(1)[0] == pd.Timestamp("2020-03-31")
    assert Times.of(pd.Index(months.date)).following(1)[0] == pd.Timestamp("2020-03-31")
    assert list(Times.of(pd.Index([2001.0, 2002.0])).following(1)) == [2003]
    with pytest.raises(ValueError, match="One time shows no step"):
        Times.of(months[:1]).following(1)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ([1, 2, 2], "time 2 is repeated"),
        ([1, 3, 2], "sort_index"),
        (["a", "b", "c"], "pd.to_datetime"),
        (pd.to_datetime(["2020", None, "2022"]), "position 1 is missing"),
        (pd.MultiIndex.from_arrays([[0] * 3, range(3)]), "Select one series"),
        ([1, 2, 3], "Unit 2: the cell is missing"),
    ],
)
def test_faults_are_named(index, message):
    y = ranges(np.array([0, np.nan, 1]), index=index)
    for method in (sda.change_points, sda.Autoregression().fit, lambda y: sda.rolling(y, 2)):
        with pytest.raises((ValueError, TypeError), match=message):
            method(y)
