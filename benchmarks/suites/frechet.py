"""Fréchet regression: the fit with its predictions, selection, and the test."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, stats

import sda_jax as sda
from benchmarks import peers
from benchmarks.checks import within
from benchmarks.job import Job

N_LEVELS = 100
MIDDLES = (np.arange(N_LEVELS) + 0.5) / N_LEVELS
TAUS = np.arange(1, 21) / 2


class Data(NamedTuple):
    X: pd.DataFrame
    y: pd.Series
    values: np.ndarray
    lowest: float


def units(n, p, repairs):
    """Three covariates matter. With `repairs`, values pile up at 0, and most fits go below it."""

    def make(seed):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(n, p))
        mean = x[:, 0] + 0.5 * x[:, 1] + rng.normal(0, 0.5, n)
        spread = np.exp((0.5 if repairs else 0.1) * x[:, 2] + rng.normal(0, 0.1, n))
        values = mean[:, None] + spread[:, None] * stats.norm.ppf(MIDDLES)
        lowest = 0 if repairs else -np.inf
        values = np.maximum(values, lowest)
        y = pd.Series(sda.from_quantiles(values))
        return Data(pd.DataFrame(x).add_prefix("x"), y, values, lowest)

    return make


def fit(data):
    return sda.FrechetRegression((data.lowest, None)).fit(data.X, data.y)


def fit_and_predict(data):
    return fit(data).predict(data.X)


def repaired(linear, lowest):
    for i in np.flatnonzero((linear[:, 1:] < linear[:, :-1]).any(1)):
        linear[i] = optimize.isotonic_regression(linear[i]).x
    return np.maximum(linear, lowest, out=linear) if np.isfinite(lowest) else linear


def by_numpy(data):
    """Least squares, and isotonic regression of only those rows that need it."""
    design = np.column_stack([np.ones(len(data.X)), data.X])
    return repaired(design @ np.linalg.lstsq(design, data.values)[0], data.lowest)[:100]


def in_r(job, data):
    options = data.X.shape[1], N_LEVELS, data.lowest, ",".join(map(str, TAUS))
    return peers.frechet(job, np.column_stack([data.X, data.values]), *map(str, options))


def check_predictions(data, ours, theirs):
    expected = by_numpy(data) if theirs is None else theirs
    return within(1e-8, ours[:100].sda.quantile(MIDDLES), expected)


def selection_error(data, allowances):
    s = stats.zscore(data.X.to_numpy())
    scaled = allowances[:, None] * s.T / len(s)
    slopes = np.linalg.solve(scaled @ s + np.eye(len(allowances)), scaled @ data.values)
    return ((repaired(data.values.mean(0) + s @ slopes, data.lowest) - data.values) ** 2).mean()


def check_path(data, ours, theirs):
    within(1e-9, ours.sum(axis=1), TAUS, "τ")
    if theirs is None:
        return None
    theirs = np.reshape(theirs, ours.shape)
    errors = [sum(selection_error(data, x) for x in path) for path in (ours.to_numpy(), theirs)]
    within(1e-5, max(errors), errors[1])
    return within(0.01, ours / TAUS[:, None], theirs / TAUS[:, None])


def check_stability(data, ours, theirs):
    """The two sides draw other halves."""
    assert (ours.iloc[-1, :2] == 1).all()
    return None if theirs is None else within(0.25, ours, theirs)


def check_test(data, ours, theirs):
    """The peer's statistic is taken from its fitted values."""
    assert ours.pvalue == 0.001
    return None if theirs is None else within(1e-8, ours.statistic, theirs)


def check_r2(data, ours, _):
    assert 0.7 < ours.score(data.X[:1000], data.y[:1000]) < 0.9


def path(data):
    return sda.frechet_path(data.X, data.y, TAUS, bounds=(data.lowest, None))


def stability(data):
    return sda.stability_selection(data.X, data.y, TAUS, bounds=(data.lowest, None))


def beside_r(job, data, run, check, ratio):
    peer_name = "WRI" if job == "test" else "fastfrechet"
    return Job(data, run, check, partial(in_r, job), peer_name, ratio, repeats=3)


JOBS = {}
for name, repairs in [("few-repairs", False), ("many-repairs", True)]:
    large = units(10**5, 5, repairs)
    by_peer = partial(peers.warm, by_numpy, repeats=3)
    JOBS |= {
        f"frechet-numpy-{name}": Job(
            large, fit_and_predict, check_predictions, by_peer, "NumPy", 2
        ),
        f"frechet-fit-{name}": beside_r(
            "fit", large, fit_and_predict, check_predictions, 8 if repairs else 2
        ),
        f"frechet-path-{name}": beside_r("path", units(2000, 30, repairs), path, check_path, 10),
        f"frechet-stability-{name}": beside_r(
            "stability", units(200, 10, repairs), stability, check_stability, 20
        ),
    }
JOBS |= {
    "frechet-test/200": beside_r(
        "test", units(200, 5, False), lambda data: fit(data).test(), check_test, 2
    ),
    "frechet-test/10000": Job(units(10**4, 5, False), lambda data: fit(data).test(), check_test),
    "frechet-fit-alone/10000": Job(units(10**4, 5, False), fit, check_r2),
    "frechet-fit-alone/1000000": Job(
        lambda seed: units(10**6, 5, False)(seed)._replace(values=None),
        fit,
        check_r2,
        max_gigabytes=4,
        repeats=1,
    ),
    "frechet-small": Job(
        units(20, 3, False),
        fit_and_predict,
        check_predictions,
        max_cold=0.5,
        max_warm=0.005,
        repeats=25,
    ),
}
