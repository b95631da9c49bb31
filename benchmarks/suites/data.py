"""Aggregation by few, many and text keys; wide files; and summaries of very many units."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import sda_jax as sda
from benchmarks import checks, peers
from benchmarks.data import records, table
from benchmarks.job import Job


def records_with_text_keys(n, groups):
    def make(seed):
        frame, names = records(n, groups)(seed), pd.Index([f"shop-{i}" for i in range(groups)])
        return frame.assign(key=names.take(frame["key"]))

    return make


def aggregation(data, min_ratio):
    return Job(
        data,
        partial(sda.aggregate, by="key", histograms="x"),
        checks.check_default_cells,
        partial(peers.grouped_quantiles, sda.DEFAULT_LEVELS),
        "pandas, Polars or DuckDB",
        min_ratio,
        repeats=3,
    )


def many_categories(seed):
    key, kind = np.random.default_rng(seed).integers(10**4, size=(2, 10**5))
    return sda.aggregate(pd.DataFrame({"key": key, "kind": kind}), "key", modal="kind")


def check_categories(data, ours, _):
    cells = data["kind"].array.rows
    labels, weights = cells.fields
    shares = pd.Series(weights).groupby(labels).sum() / len(cells)
    variance = weights @ weights / len(cells) - shares @ shares
    return checks.within(1e-9, ours.loc["std", "kind"] ** 2, variance, "the definition")


def wide_intervals(seed):
    lows = np.random.default_rng(seed).normal(size=(3000, 100))
    columns = (sda.intervals(low.round(3), (low + 1).round(3)) for low in lows)
    return pd.DataFrame({f"x{j}": column for j, column in enumerate(columns)})


def through_csv(data):
    with TemporaryDirectory() as folder:
        sda.write(data, path := Path(folder, "table.csv"))
        return sda.read(path)


def check_unchanged(data, ours, _):
    assert ours.equals(data)
    return "unchanged"


def check_pool(data, ours, _):
    values = np.linspace(-2, 2, 5)
    expected = data["x0"].sda.cdf(values).mean()
    return checks.within(1e-9, ours["x0"].sda.cdf(values), expected, "the cells' mean")


JOBS = {
    "aggregate-groups/100": aggregation(records(10**7, 100), 2),
    "aggregate-groups/10000": aggregation(records(10**7, 10**4), 2),
    "aggregate-groups/1000000": aggregation(records(10**7, 10**6), 2),
    "aggregate-text-keys/100000": aggregation(records_with_text_keys(10**7, 10**5), 1),
    "describe-categories/10000": Job(many_categories, sda.describe, check_categories, max_warm=0.1),
    "csv-columns/3000": Job(wide_intervals, through_csv, check_unchanged, max_warm=5, repeats=1),
    "pool/1000000": Job(
        lambda seed: sda.datasets.make_histograms(10**6, 1, random_state=seed),
        sda.pool,
        check_pool,
        max_warm=3,
        max_gigabytes=2,
        repeats=1,
    ),
    "divisive-shared/1000000": Job(
        table(10**6, shared=True),
        lambda data: sda.DivisiveClustering(5).fit(data),
        checks.check_partition,
        max_warm=8,
        max_gigabytes=3,
        repeats=1,
    ),
}
