"""What is timed, on which data, beside which peer, and against which target."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import numpy as np

import sda_jax as sda
from benchmarks import checks, peers
from benchmarks.checks import fit
from benchmarks.data import (
    cells_of,
    clustered_intervals,
    clustered_points,
    interval_table,
    intervals_of,
    records,
    scanned,
    shared_cells_of,
    standardised_with_start,
    stored_records,
    stored_table,
    table,
)
from benchmarks.job import Job
from sda_jax import core
from tests import definitions


def aggregate(data, **options):
    return sda.aggregate(data, by="key", histograms=["x"], **options)


def fit_skew_normal(data, configuration="C1"):
    with warnings.catch_warnings(action="ignore", category=sda.BoundaryWarning):
        return sda.IntervalSkewNormal(configuration).fit(data)


def em_step(data):
    with jax.enable_x64(True):
        return jax.block_until_ready(core.em_step(*data)[0])


def fit_mixture(data, *model):
    return sda.IntervalMixture(*model, progress=False).fit(data)


def through_parquet(data):
    with TemporaryDirectory() as folder:
        sda.write(data, Path(folder, "table.parquet"))
        return sda.read(Path(folder, "table.parquet"))


def fit_records(folder):
    files = Path(folder.name, "*.parquet")
    return fit(sda.aggregate(files, "key", histograms=["y", "x"]))


def fitter(estimator, *parameters, **options):
    return lambda data: estimator(*parameters, **options).fit(data)


def histdawass(job):
    return {"peer": partial(peers.histdawass, job), "peer_name": "HistDAWass"}


MILLION = {"data": table(10**6), "max_gigabytes": 2.5, "repeats": 1}
JOBS = {
    "1-distances-own": Job(
        table(2000), sda.pairwise_distances, checks.check_distances, peers.pot, "POT", 200
    ),
    "2-distances-shared": Job(
        table(5000, shared=True),
        sda.pairwise_distances,
        checks.check_distances,
        peers.scikit_learn,
        "scikit-learn",
        2,
    ),
    "3-barycenter": Job(
        table(1000),
        sda.barycenter,
        checks.check_barycenter,
        **histdawass("barycenter"),
        min_ratio=500,
    ),
    "3-covariance": Job(
        table(1000), sda.cov, checks.check_covariance, **histdawass("covariance"), min_ratio=500
    ),
    "3-barycenter-million": Job(run=sda.barycenter, check=checks.check_barycenter, **MILLION),
    "4-dsd": Job(table(1000), fit, checks.check_fit, **histdawass("regression"), min_ratio=1000),
    "4-two-component": Job(
        table(1000),
        partial(fit, model=sda.TwoComponentRegression),
        checks.check_two_component,
        **histdawass("regression"),
        min_ratio=1000,
    ),
    "4-dsd-million": Job(run=fit, check=checks.check_fit, **MILLION),
    "5-skew-normal": Job(
        interval_table(10**6),
        fit_skew_normal,
        checks.check_skew_normal,
        partial(peers.interval_model, "sn"),
        "sn",
        20,
    ),
    "5-skew-normal-ten-million": Job(
        interval_table(10**7), fit_skew_normal, checks.check_skew_normal, max_gigabytes=4, repeats=1
    ),
    "6-skew-normal-china": Job(
        lambda seed: peers.china_temp().sample(frac=1, random_state=seed),
        partial(fit_skew_normal, configuration="bic"),
        checks.check_skew_normal,
        partial(peers.interval_model, "mle"),
        "MAINT.Data",
        5,
    ),
    "7-em-step": Job(
        clustered_points(10**6),
        em_step,
        checks.check_em_step,
        peers.gaussian_mixture,
        "scikit-learn",
        5,
    ),
    "7-em-step-mclust": Job(
        clustered_points(10**6), em_step, checks.check_em_step, peers.mclust, "mclust", 5
    ),
    "7-mixture-ten-million": Job(
        clustered_intervals(10**7),
        lambda data: fit_mixture(data, 5, False, "C1"),
        checks.check_mixture,
        max_gigabytes=4,
        repeats=1,
    ),
    "8-mixture-china": Job(
        lambda seed: peers.china_temp().sample(frac=1, random_state=seed),
        fit_mixture,
        checks.check_china_mixture,
        partial(peers.interval_model, "Idtmclust"),
        "MAINT.Data",
        2,
    ),
    "9-robust": Job(
        interval_table(10**4),
        fitter(sda.RobustIntervalGaussian, "C1", 0.25),
        checks.check_robust,
        partial(peers.interval_model, "fasttle"),
        "MAINT.Data",
        30,
    ),
    "10-kmeans-own": Job(
        table(300),
        fitter(sda.KMeans, 5, n_init=5),
        checks.check_partition,
        **histdawass("kmeans"),
        min_ratio=200,
    ),
    "11-kmeans-shared": Job(
        table(200_000, shared=True),
        fitter(sda.KMeans, 8),
        checks.check_partition,
        peers.kmeans,
        "scikit-learn",
        2,
        repeats=3,
    ),
    "interval-regression": Job(
        clustered_intervals(10**5),
        partial(fit, model=sda.IntervalRegression),
        checks.check_interval_regression,
        partial(peers.interval_model, "ccrm"),
        "iRegression",
        2,
    ),
    "divisive": Job(
        table(10**4),
        fitter(sda.DivisiveClustering, 8),
        checks.check_partition,
        max_warm=10,
        repeats=3,
    ),
    "parquet": Job(
        lambda seed: sda.datasets.make_histograms(10**6, 1, random_state=seed),
        through_parquet,
        checks.check_parquet,
        peers.pyarrow,
        "pyarrow",
        0.5,
        repeats=3,
    ),
    "records-to-fit": Job(
        stored_records, fit_records, checks.check_records, max_gigabytes=4, repeats=1
    ),
    "12-aggregate": Job(
        records(10**7, 10**5),
        aggregate,
        checks.check_default_cells,
        partial(peers.grouped_quantiles, sda.DEFAULT_LEVELS),
        "pandas, Polars or DuckDB",
        2,
    ),
    "12-aggregate-deciles": Job(
        records(10**7, 10**5),
        partial(aggregate, bins=10),
        checks.check_deciles,
        partial(peers.grouped_quantiles, [i / 10 for i in range(11)]),
        "pandas, Polars or DuckDB",
        1.2,
    ),
}

# What the jobs that have a peer take of a user's table.
FROM_FILE = {
    name: replace(JOBS[name], **takes)
    for names, takes in [
        (["1-distances-own", "3-barycenter", "3-covariance", "10-kmeans-own"], {"takes": cells_of}),
        (["2-distances-shared", "11-kmeans-shared"], {"takes": shared_cells_of}),
        (["4-dsd", "4-two-component"], {"takes": cells_of, "least": 2}),
        (["5-skew-normal", "6-skew-normal-china", "9-robust"], {"takes": intervals_of}),
        (
            ["7-em-step", "7-em-step-mclust"],
            {"takes": intervals_of, "prepare": standardised_with_start},
        ),
        (["8-mixture-china"], {"takes": intervals_of, "check": checks.check_mixture}),
        (["interval-regression"], {"takes": intervals_of, "least": 2}),
    ]
    for name in names
}


def stored(piece, count, run, attribute):
    check = checks.like_in_memory(run, attribute)
    return Job(stored_table(piece, count), lambda folder: run(scanned(folder)), check, repeats=1)


JOBS |= {
    "stored-dsd": stored(
        table(10**5), 20, lambda x: sda.DSDRegression().fit(x[["x1", "x2"]], x["x0"]), "alpha_"
    ),
    "stored-mixture": stored(
        lambda seed: clustered_intervals(5 * 10**5)(seed // 20),
        20,
        lambda x: fit_mixture(x, 5, False, "C1"),
        "means_",
    ),
    "stored-kmeans": stored(
        table(10**5, True), 10, fitter(sda.KMeans, 8, progress=False), "inertia_"
    ),
}

SMALL = {
    "distances": (sda.pairwise_distances, checks.check_distances),
    "wasserstein": (
        partial(sda.pairwise_distances, metric="wasserstein"),
        partial(checks.check_distances, distance=definitions.wasserstein, power=1),
    ),
    "barycenter": (sda.barycenter, checks.check_barycenter),
    "pool": (sda.pool, checks.check_pool),
    "covariance": (sda.cov, checks.check_covariance),
    "describe": (
        sda.describe,
        lambda data, ours, _: checks.check_variances(data, ours.loc["std"] ** 2),
    ),
    "inertia": (
        partial(sda.inertia, labels=np.arange(20) % 3),
        lambda data, ours, _: checks.check_variances(data, ours.by_variable["total"] / 20),
    ),
    "dsd": (fit, checks.check_fit),
    "two-component": (partial(fit, model=sda.TwoComponentRegression), checks.check_score),
    "ward": (fitter(sda.AgglomerativeClustering), checks.check_ward),
}
JOBS |= {
    f"small-{name}-{weights}": Job(
        table(20, weights == "shared"), run, check, max_cold=0.5, max_warm=0.005, repeats=25
    )
    for name, (run, check) in SMALL.items()
    for weights in ("own", "shared")
}
ITERATIVE = {
    "kmeans": (fitter(sda.KMeans, 3), checks.check_partition),
    "divisive": (fitter(sda.DivisiveClustering, 3), checks.check_partition),
    "pca": (fitter(sda.PCA), checks.check_components),
}
JOBS |= {
    f"small-{name}-{weights}": Job(table(20, weights == "shared"), run, check, max_cold=2)
    for name, (run, check) in ITERATIVE.items()
    for weights in ("own", "shared")
}
CLOSED_FORM = {"data": interval_table(20), "max_cold": 0.5, "max_warm": 0.005, "repeats": 25}
JOBS |= {
    "small-gaussian": Job(
        run=lambda data: sda.IntervalGaussian().fit(data),
        check=checks.check_gaussian,
        **CLOSED_FORM,
    ),
    "small-discriminant": Job(
        run=lambda data: sda.IntervalDiscriminant().fit(data, np.arange(20) % 2),
        check=checks.check_discriminant,
        **CLOSED_FORM,
    ),
    "small-interval-regression": Job(
        run=partial(fit, model=sda.IntervalRegression), check=checks.check_score, **CLOSED_FORM
    ),
    "small-mixture": Job(interval_table(20), fit_mixture, checks.check_mixture, max_cold=2),
    "small-robust": Job(
        interval_table(20), fitter(sda.RobustIntervalGaussian), checks.check_robust, max_cold=2
    ),
    "small-skew-normal": Job(
        interval_table(20),
        partial(fit_skew_normal, configuration="bic"),
        checks.check_skew_normal,
        max_cold=2,
    ),
}
