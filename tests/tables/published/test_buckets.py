"""Histograms from a monitor's cumulative buckets."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sda_jax as sda

BOUNDS = ["0.1", "0.5", "1", "10", "+Inf"]


def long(counts, bounds=BOUNDS, **keys):
    """A row for each bucket, shuffled, from a row of plain counts for each unit."""
    rows = {name: np.repeat(values, len(bounds)) for name, values in keys.items()}
    rows |= {"le": np.tile(bounds, len(counts)), "count": np.cumsum(counts, axis=1).ravel()}
    return pd.DataFrame(rows).sample(frac=1, random_state=0)


def histogram_quantile(level, bounds, counts):
    """Prometheus's rule, from its documentation."""
    totals, bounds = np.cumsum(counts), np.array(bounds, float)
    i = np.searchsorted(totals, level * totals[-1])
    start = bounds[i - 1] if i else min(bounds[0], 0)
    return bounds[i] - (bounds[i] - start) * (totals[i] - level * totals[-1]) / counts[i]


@pytest.mark.parametrize("bounds", [BOUNDS, ["-1", "0", "1e0", "2", "inf"]])
def test_quantiles_are_those_of_prometheus(bounds):
    counts = np.random.default_rng(0).poisson([30, 20, 1, 10, 1], (20, 5))
    column = sda.from_buckets(long(counts, bounds, job=range(20)), by="job", tail=3)
    levels = [0.013, 0.377, 0.711, 0.893]
    expected = [[histogram_quantile(t, bounds, row) for t in levels] for row in counts]
    assert_allclose(column.sda.quantile(levels), expected)
    assert_allclose(column.sda.count(), counts.sum(1))


def test_units_may_have_their_own_buckets():
    a, b = long([[1, 1, 0, 0, 0], [0] * 5], job=["a", "c"]), long([[1, 1]], [2, np.inf], job=["b"])
    with pytest.raises(ValueError, match=r"'b'.*tail="):
        sda.from_buckets(pd.concat([a, b]), by="job")
    column = sda.from_buckets(pd.concat([a, b]), by="job", bounds=(0, 12))
    assert_allclose(column.sda.mean(), [0.175, 4, np.nan])


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("at", pd.date_range("2020-01-01", periods=8, freq="min")),
        ("at", pd.date_range("2020-01-01", periods=8, freq="min").astype(str)),
        ("at", 1_700_000_000 + 60 * np.arange(8)),
        ("Minute", np.arange(8)),
    ],
)
def test_running_totals_are_differenced_only_if_asked(name, times):
    added = np.random.default_rng(1).poisson([30, 20, 5, 1, 0], (2, 8, 5))
    totals = added.cumsum(1) + np.array([500, 500, 0, 0, 0])
    totals[1, 5:] = added[1, 5:].cumsum(0)  # a restart
    keys = {name: np.tile(times, 2), "job": np.repeat(["a", "b"], 8)}
    scrapes, plain = (long(x.reshape(16, 5), **keys) for x in (totals, added))
    with pytest.raises(ValueError, match=r"difference=True"):
        sda.from_buckets(scrapes, by=[name, "job"])
    found = sda.from_buckets(scrapes, by=[name, "job"], difference=True)
    expected = sda.from_buckets(plain, by=[name, "job"]).iloc[2:]
    assert found.equals(expected)
    assert found.sda.count().equals(expected.sda.count())
    assert len(sda.from_buckets(scrapes, by=[name, "job"], difference=False)) == 16


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (long([[1, 1]], ["1", "2"]), {}, r"no \+Inf bucket"),
        (long([[1, 0], [1, 0]], ["1", "+Inf"]), {}, "a bucket twice"),
        (long([[2, -1, 0]], ["1", "2", "+Inf"]), {}, "counts fall"),
        (long([[1, 0]], ["1 ms", "+Inf"]), {}, "Row 0: '1 ms' is not a number"),
        (long([[1, np.nan]], ["1", "+Inf"]), {}, "Row 1: its count is missing"),
        (long([[1, 0]], ["1", "+Inf"]), {"count": "value"}, "no column 'value'"),
        (long([[1, 0]], ["1", "+Inf"], job=["a"]), {"by": "job", "difference": True}, "the time"),
    ],
)
def test_faults_are_named(table, options, message):
    with pytest.raises(ValueError, match=message):
        sda.from_buckets(table, **options)
