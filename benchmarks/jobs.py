"""What is timed, on which data, beside which peer, and against which target."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import sda_jax as sda
from benchmarks import peers
from tests import definitions


@dataclass(frozen=True)
class Job:
    """`check(data, ours, theirs)` raises on a wrong answer; `theirs` is None without a peer."""

    data: Callable
    run: Callable
    check: Callable
    peer: Callable | None = None
    peer_name: str = ""
    min_ratio: float | None = None
    max_cold: float | None = None
    max_warm: float | None = None
    max_gigabytes: float | None = None
    repeats: int = 7


def table(n, shared=False):
    return lambda seed: sda.datasets.make_histograms(n, shared_weights=shared, random_state=seed)


def records(n, groups):
    def make(seed):
        rng = np.random.default_rng(seed)
        return pd.DataFrame({"key": rng.integers(groups, size=n), "x": rng.lognormal(size=n)})

    return make


def fit(data):
    return sda.DSDRegression().fit(data.iloc[:, 1:], data.iloc[:, 0])


def aggregate(data):
    return sda.aggregate(data, by="key", histograms=["x"], bins=10)


def check_distances(data, ours, theirs, distance=definitions.mallows, power=2):
    chosen = np.random.default_rng(0).choice(len(data), 15, replace=False)
    rows = definitions.rows_of(data.iloc[chosen])
    expected = [[sum(x**power for x in map(distance, a, b)) for b in rows] for a in rows]
    assert_allclose(ours.iloc[chosen, chosen] ** power, expected, rtol=1e-9, atol=1e-14)
    if theirs is not None:
        assert_allclose(ours, theirs, rtol=1e-8)


def check_barycenter(data, ours, theirs):
    levels = np.arange(1, 20) / 20
    found = np.ravel([ours[name].sda.quantile(levels) for name in data])
    assert_allclose(found, np.ravel([data[x].sda.quantile(levels).mean() for x in data]), atol=1e-9)
    if theirs is not None:
        assert_allclose(found, theirs, atol=1e-6)


def check_covariance(data, ours, theirs):
    few = data.iloc[:20]
    found = ours if len(data) == len(few) else sda.cov(few)
    assert_allclose(found, definitions.covariance(definitions.rows_of(few)), rtol=1e-9)
    if theirs is not None:
        assert_allclose(np.ravel(ours), theirs, rtol=1e-6)


def check_fit(data, ours, _):
    """Against the slow definition, which takes at most 1,000 units."""
    few = data.iloc[:1000]
    model, rows = ours if len(data) == len(few) else fit(few), definitions.rows_of(few)
    expected = definitions.dsd([row[1:] for row in rows], [row[0] for row in rows])
    found = [model.intercept_, *model.alpha_, *model.beta_, model.omega_]
    assert_allclose(found, np.hstack(expected[:4]), atol=1e-8)


def check_aggregate(data, ours, theirs):
    levels = np.arange(11) / 10
    found = ours["x"].sda.quantile(levels).to_numpy()
    assert_allclose(found[0], np.quantile(data["x"][data["key"] == 0], levels), rtol=1e-12)
    if theirs is not None:
        assert_allclose(found.ravel(), theirs, rtol=1e-12)


def check_variances(data, found):
    assert_allclose(found, np.diag(definitions.covariance(definitions.rows_of(data))), rtol=1e-9)


def check_pool(data, ours, _):
    expected = np.mean([definitions.cdf(cell, 0.3) for cell in definitions.cells_of(data["x0"])])
    assert_allclose(ours["x0"].sda.cdf(0.3), expected, rtol=1e-9)


def histdawass(job):
    return {"peer": partial(peers.histdawass, job), "peer_name": "HistDAWass"}


MILLION = {"data": table(10**6), "max_gigabytes": 4, "repeats": 1}
JOBS = {
    "1-distances-own": Job(
        table(2000), sda.pairwise_distances, check_distances, peers.pot, "POT", 150
    ),
    "2-distances-shared": Job(
        table(5000, shared=True),
        sda.pairwise_distances,
        check_distances,
        peers.scikit_learn,
        "scikit-learn",
        1,
    ),
    "3-barycenter": Job(
        table(1000), sda.barycenter, check_barycenter, **histdawass("barycenter"), min_ratio=500
    ),
    "3-covariance": Job(
        table(1000), sda.cov, check_covariance, **histdawass("covariance"), min_ratio=500
    ),
    "3-barycenter-million": Job(run=sda.barycenter, check=check_barycenter, **MILLION),
    "3-covariance-million": Job(run=sda.cov, check=check_covariance, **MILLION),
    "4-dsd": Job(table(1000), fit, check_fit, **histdawass("regression"), min_ratio=1000),
    "4-dsd-million": Job(run=fit, check=check_fit, **MILLION),
    "12-aggregate": Job(
        records(10**7, 10**5), aggregate, check_aggregate, peers.pandas, "pandas", 1.2
    ),
}

SMALL = {
    "distances": (sda.pairwise_distances, check_distances),
    "wasserstein": (
        partial(sda.pairwise_distances, metric="wasserstein"),
        partial(check_distances, distance=definitions.wasserstein, power=1),
    ),
    "barycenter": (sda.barycenter, check_barycenter),
    "pool": (sda.pool, check_pool),
    "covariance": (sda.cov, check_covariance),
    "describe": (sda.describe, lambda data, ours, _: check_variances(data, ours.loc["std"] ** 2)),
    "inertia": (
        partial(sda.inertia, labels=np.arange(20) % 3),
        lambda data, ours, _: check_variances(data, ours.by_variable["total"] / 20),
    ),
    "dsd": (fit, check_fit),
}
JOBS |= {
    f"small-{name}-{weights}": Job(
        table(20, weights == "shared"), run, check, max_cold=1, max_warm=0.005, repeats=25
    )
    for name, (run, check) in SMALL.items()
    for weights in ("own", "shared")
}
