"""What is timed, on which data, beside which peer, and against which target."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_less

import sda_jax as sda
from benchmarks import peers
from sda_jax import core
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


def fit(data, model=sda.DSDRegression):
    return model().fit(data.iloc[:, 1:], data.iloc[:, 0])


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


def fit_skew_normal(data, configuration="C1"):
    with warnings.catch_warnings(action="ignore", category=sda.BoundaryWarning):
        return sda.IntervalSkewNormal(configuration).fit(data)


def check_skew_normal(data, ours, theirs):
    direct = ours.location_, ours.scale_, ours.shape_
    actual = definitions.skew_normal_logpdf(definitions.coordinates(data), *direct).sum()
    assert_allclose(ours.log_likelihood_, actual, rtol=1e-9)
    if theirs is not None:
        assert_array_less(theirs, ours.selection_["log_likelihood"] + 1e-4)


def check_gaussian(data, ours, _):
    assert_allclose(ours.mean_, definitions.coordinates(data).mean(0), atol=1e-12)


def check_discriminant(data, ours, _):
    assert_allclose(ours.means_[0], definitions.coordinates(data)[::2].mean(0), atol=1e-12)


def clustered_points(n):
    """A start for EM, and coordinates from five overlapping groups."""

    def make(seed):
        rng = np.random.default_rng(seed)
        y = rng.normal(size=(n, 8)) + rng.normal(size=(5, 8))[np.arange(n) % 5]
        return core.Mixture(np.full(5, 0.2), y[:5], np.tile(np.eye(8), (5, 1, 1))), y

    return make


def clustered_intervals(n):
    def make(seed):
        rng, columns, groups = np.random.default_rng(seed), {}, np.arange(n) % 5
        for j in range(4):
            midpoint, log = (rng.normal(size=n) + rng.normal(0, 1.5, 5)[groups] for _ in range(2))
            columns[f"x{j}"] = sda.intervals(midpoint - np.exp(log), midpoint + np.exp(log))
        return pd.DataFrame(columns, copy=False)

    return make


def em_step(data):
    with jax.enable_x64(True):
        return jax.block_until_ready(core.em_step(*data)[0])


def check_em_step(data, ours, theirs):
    for found, expected in zip(ours, theirs, strict=True):
        assert_allclose(found, expected, atol=1e-9)


def fit_mixture(data, *model):
    return sda.IntervalMixture(*model, progress=False).fit(data)


def check_mixture(data, ours, theirs):
    parameters = ours.weights_, ours.means_, ours.covariances_
    actual = definitions.mixture_logpdf(definitions.coordinates(data), *parameters).sum()
    assert_allclose(ours.log_likelihood_, actual, rtol=1e-9)
    if theirs is not None:
        assert ours.bic_ <= min(theirs[0], 13_210)


def check_robust(data, ours, theirs):
    """The peer keeps two units more, so both fits are judged on their nearest three quarters."""
    y = definitions.coordinates(data)

    def likelihood(mean, covariance):
        nearest = np.argsort(definitions.mahalanobis(y, mean, covariance))[: len(y) - len(y) // 4]
        return definitions.gaussian_likelihood(y[nearest], ours.configuration_)

    found = likelihood(ours.raw_mean_, ours.raw_covariance_)
    assert_allclose(ours.trimmed_log_likelihood_, found, rtol=1e-6)
    if theirs is not None:
        kept = y[np.array(theirs, int) - 1]
        assert_array_less(likelihood(kept.mean(0), np.cov(kept.T)), found + 1e-6)


def check_partition(data, ours, theirs):
    """The inertia is exact, and at most that of the peer's labels."""
    assert_allclose(ours.inertia_, sda.inertia(data, ours.labels_).within, rtol=1e-7)
    if theirs is not None:
        assert ours.inertia_ <= sda.inertia(data, np.array(theirs)).within * (1 + 1e-9)


def check_ward(data, ours, _):
    assert_allclose((ours.linkage_[:, 2] ** 2).sum() / 2, sda.inertia(data).total)


def check_components(data, ours, _):
    scores = ours.transform(data)
    assert_allclose(np.cov(scores.T, bias=True), np.diag(ours.explained_variance_), atol=1e-9)


def check_omega(data, ours, _):
    assert_allclose(ours.score(data.iloc[:, 1:], data.iloc[:, 0]), ours.omega_)


def through_parquet(data):
    with TemporaryDirectory() as folder:
        sda.write(data, Path(folder, "table.parquet"))
        return sda.read(Path(folder, "table.parquet"))


def stored_records(seed):
    """10⁸ records of 10⁶ groups, in a folder that lasts as long as the result."""
    folder, rng = TemporaryDirectory(), np.random.default_rng(seed)
    for part in range(20):
        key, x, noise = rng.integers(10**6, size=5 * 10**6), *rng.normal(size=(2, 5 * 10**6))
        frame = pd.DataFrame({"key": key, "x": x + key % 7, "y": noise + 2 * (key % 7)})
        frame.to_parquet(Path(folder.name, f"{part}.parquet"), use_dictionary=False)
    return folder


def fit_records(folder):
    files = Path(folder.name, "*.parquet")
    return fit(sda.aggregate(files, "key", histograms=["y", "x"], memory_limit=1e9))


def check_records(_, ours, __):
    """The groups' means have the slope 2, and their spreads the slope 1."""
    assert 1.5 < ours.alpha_[0] - ours.beta_[0] < 2


def fitter(estimator, *parameters, **options):
    return lambda data: estimator(*parameters, **options).fit(data)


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
    "5-skew-normal": Job(
        interval_table(10**6),
        fit_skew_normal,
        check_skew_normal,
        partial(peers.interval_model, "sn"),
        "sn",
        20,
    ),
    "5-skew-normal-ten-million": Job(
        interval_table(10**7), fit_skew_normal, check_skew_normal, max_gigabytes=4, repeats=1
    ),
    "6-skew-normal-china": Job(
        lambda seed: peers.china_temp().sample(frac=1, random_state=seed),
        partial(fit_skew_normal, configuration="bic"),
        check_skew_normal,
        partial(peers.interval_model, "mle"),
        "MAINT.Data",
        5,
    ),
    "7-em-step": Job(
        clustered_points(10**6), em_step, check_em_step, peers.gaussian_mixture, "scikit-learn", 5
    ),
    "7-mixture-ten-million": Job(
        clustered_intervals(10**7),
        lambda data: fit_mixture(data, 5, False, "C1"),
        check_mixture,
        max_gigabytes=4,
        repeats=1,
    ),
    "8-mixture-china": Job(
        lambda seed: peers.china_temp().sample(frac=1, random_state=seed),
        fit_mixture,
        check_mixture,
        partial(peers.interval_model, "Idtmclust"),
        "MAINT.Data",
        2,
    ),
    "9-robust": Job(
        interval_table(10**4),
        lambda data: sda.RobustIntervalGaussian().fit(data),
        check_robust,
        partial(peers.interval_model, "fasttle"),
        "MAINT.Data",
        30,
    ),
    "10-kmeans-own": Job(
        table(300),
        fitter(sda.KMeans, 5, n_init=5),
        check_partition,
        **histdawass("kmeans"),
        min_ratio=200,
    ),
    "10-kmeans-own-large": Job(
        table(10**5), fitter(sda.KMeans, 5, n_init=5), check_partition, max_gigabytes=2, repeats=1
    ),
    "11-kmeans-shared": Job(
        table(200_000, shared=True),
        fitter(sda.KMeans, 8),
        check_partition,
        peers.kmeans,
        "scikit-learn",
        2,
        repeats=3,
    ),
    "divisive": Job(
        table(10**4), fitter(sda.DivisiveClustering, 8), check_partition, max_warm=10, repeats=3
    ),
    "parquet": Job(
        lambda seed: sda.datasets.make_histograms(10**6, 1, random_state=seed),
        through_parquet,
        lambda data, ours, _: pd.testing.assert_series_equal(
            ours["x0"] == data["x0"], data["x0"].notna()
        ),
        peers.pyarrow,
        "pyarrow",
        0.5,
        repeats=3,
    ),
    "records-to-fit": Job(stored_records, fit_records, check_records, max_gigabytes=4, repeats=1),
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
    "two-component": (partial(fit, model=sda.TwoComponentRegression), check_omega),
    "ward": (fitter(sda.AgglomerativeClustering), check_ward),
}
JOBS |= {
    f"small-{name}-{weights}": Job(
        table(20, weights == "shared"), run, check, max_cold=1, max_warm=0.005, repeats=25
    )
    for name, (run, check) in SMALL.items()
    for weights in ("own", "shared")
}
ITERATIVE = {
    "kmeans": (fitter(sda.KMeans, 3), check_partition),
    "divisive": (fitter(sda.DivisiveClustering, 3), check_partition),
    "pca": (fitter(sda.PCA), check_components),
}
JOBS |= {
    f"small-{name}-{weights}": Job(table(20, weights == "shared"), run, check, max_cold=4)
    for name, (run, check) in ITERATIVE.items()
    for weights in ("own", "shared")
}
CLOSED_FORM = {"data": interval_table(20), "max_cold": 1, "max_warm": 0.005, "repeats": 25}
JOBS |= {
    "small-gaussian": Job(
        run=lambda data: sda.IntervalGaussian().fit(data), check=check_gaussian, **CLOSED_FORM
    ),
    "small-discriminant": Job(
        run=lambda data: sda.IntervalDiscriminant().fit(data, np.arange(20) % 2),
        check=check_discriminant,
        **CLOSED_FORM,
    ),
    "small-interval-regression": Job(
        run=partial(fit, model=sda.IntervalRegression), check=check_omega, **CLOSED_FORM
    ),
    "small-mixture": Job(interval_table(20), fit_mixture, check_mixture, max_cold=4),
    "small-robust": Job(interval_table(20), JOBS["9-robust"].run, check_robust, max_cold=4),
    "small-skew-normal": Job(
        interval_table(20),
        partial(fit_skew_normal, configuration="bic"),
        check_skew_normal,
        max_cold=4,
    ),
}
