"""Data for the jobs, as functions of a seed: simulated, stored, or from a user's table."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import sda_jax as sda
from sda_jax import core
from tests import definitions


def table(n, shared=False):
    return lambda seed: sda.datasets.make_histograms(n, shared_weights=shared, random_state=seed)


def records(n, groups):
    def make(seed):
        rng = np.random.default_rng(seed)
        return pd.DataFrame({"key": rng.integers(groups, size=n), "x": rng.lognormal(size=n)})

    return make


def interval_table(n):
    """Skew-Normal coordinates with α* = 5. NumPy draws them, so that a cold call starts JAX."""

    def make(seed):
        rng, columns = np.random.default_rng(seed), {}
        skewed = (5 * np.abs(rng.normal(size=n)) + rng.normal(size=n)) / np.sqrt(26)
        rest = rng.normal(size=n)
        for j in range(4):
            midpoint = skewed + rest if j == 0 else skewed * (j - 2) + rng.normal(size=n)
            half = np.exp((skewed - rest) / 4 if j == 0 else (rest + rng.normal(size=n)) / 4)
            columns[f"x{j}"] = sda.intervals(midpoint - half, midpoint + half)
        return pd.DataFrame(columns, copy=False)

    return make


def clustered_points(n):
    """A start for EM, and coordinates from five overlapping groups."""

    def make(seed):
        rng = np.random.default_rng(seed)
        y = rng.normal(size=(n, 8)) + rng.normal(size=(5, 8))[np.arange(n) % 5]
        return with_start(y)

    return make


def clustered_intervals(n):
    def make(seed):
        rng, columns, groups = np.random.default_rng(seed), {}, np.arange(n) % 5
        for j in range(4):
            midpoint, log = (rng.normal(size=n) + rng.normal(0, 1.5, 5)[groups] for _ in range(2))
            columns[f"x{j}"] = sda.intervals(midpoint - np.exp(log), midpoint + np.exp(log))
        return pd.DataFrame(columns, copy=False)

    return make


def stored_records(seed):
    """10⁸ records of 10⁶ groups, in a folder that lasts as long as the result."""
    folder, rng = TemporaryDirectory(), np.random.default_rng(seed)
    for part in range(20):
        key, x, noise = rng.integers(10**6, size=5 * 10**6), *rng.normal(size=(2, 5 * 10**6))
        frame = pd.DataFrame({"key": key, "x": x + key % 7, "y": noise + 2 * (key % 7)})
        frame.to_parquet(Path(folder.name, f"{part}.parquet"), use_dictionary=False)
    return folder


def with_start(y):
    return core.Mixture(np.full(5, 0.2), y[:5], np.tile(np.eye(y.shape[1]), (5, 1, 1))), y


def stored_table(piece, count):
    """Tables from `piece`, in a folder that lasts as long as the result."""

    def make(seed):
        folder = TemporaryDirectory()
        for i in range(count):
            sda.write(piece(count * seed + i), Path(folder.name, f"{i:02}.parquet"))
        return folder

    return make


def scanned(folder):
    return sda.scan(Path(folder.name, "*.parquet"))


# What a job takes of a user's table. A result without variables skips the job.


def intervals_of(table):
    return table.loc[:, [isinstance(x, pd.IntervalDtype) for x in table.dtypes]].dropna()


def cells_of(table):
    kinds = pd.IntervalDtype | sda.HistogramDtype
    return table.loc[:, [isinstance(x, kinds) for x in table.dtypes]].dropna().astype("histogram")


def shared_cells_of(table):
    def shared(column):
        weights = [cell.weight for cell in column]
        return len(set(map(len, weights))) == 1 and np.ptp(weights, axis=0).max() < 1e-15

    cells = cells_of(table)
    return cells.loc[:, [shared(column) for _, column in cells.items()]]


def standardised_with_start(table):
    y = definitions.coordinates(table)
    return with_start((y - y.mean(0)) / y.std(0))
