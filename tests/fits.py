"""The fits that take a table in parts, and a program that runs them on devices or processes.

Usage: python -m tests.fits FOLDER [PORT PROCESS]
"""

import gc
import pickle
import sys
from functools import cache
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import sda_jax as sda
from sda_jax import core

N, FIRST_PART = 36_001, 11_003
BOXES, CELLS = ["a", "b"], ["x0", "x1", "kind"]


@cache
def make_table():
    """Sorted by group, so that no part is like another. Group "c" is not in the first part."""
    rng, group = np.random.default_rng(0), np.arange(N) * 3 // N
    table = sda.datasets.make_histograms(N, 2, 4, shared_weights=True, random_state=1)
    table["own"] = sda.datasets.make_histograms(N, 1, 3, random_state=2)["x0"]
    table["gaps"] = table["x1"].where(np.arange(N) > FIRST_PART + 5)
    for j, name in enumerate(BOXES):
        midpoint = 100 + 4 * group * (j - 0.7) + 2 * np.abs(rng.normal(size=N))
        half = np.exp(rng.normal(size=N) / 3 + group / 2)
        table[name] = sda.intervals(midpoint - half, midpoint + half)
    table["group"] = np.array(["b", "a", "c"])[group]
    table["kind"] = pd.Categorical(np.where(rng.random(N) < 0.9, table["group"], "other"))
    table["w"] = rng.integers(4, size=N)
    return table.set_axis(pd.RangeIndex(5, 5 + 2 * N, 2, name="unit"))


def statistics(table):
    numeric = table[["x0", "a", "gaps", "w"]]
    return {
        "mean": sda.mean(numeric, weights="w"),
        "cov": sda.cov(numeric, weights="w"),
        "own": sda.corr(table[["own", "x0"]]),
        "billard": sda.var(table[["own", "a"]], "billard"),
    }


def regressions(table):
    X, y, w = table[["own", "x1"]], table["x0"], table["w"]
    dsd, two = (x().fit(X, y, w) for x in (sda.DSDRegression, sda.TwoComponentRegression))
    boxes = sda.IntervalRegression("minmax").fit(table[["a"]], table["b"], w)
    frechet = sda.FrechetRegression().fit(table[["group", "x1"]], y, w)
    return {
        "frechet": [*frechet.alpha_, *frechet.beta_, frechet.r2_],
        "dsd": [dsd.intercept_, *dsd.alpha_, *dsd.beta_, dsd.omega_, dsd.rmse_, dsd.rmse_lower_],
        "score": [dsd.score(X, y), dsd.r2_, boxes.r2_],
        "two": [*two.coef_mean_, *two.coef_centered_, two.rmse_upper_],
        "boxes": [*boxes.coef_.ravel(), boxes.omega_, boxes.n_reversed_],
        "each predicted": boxes.predict(table[["a"]]).array.left,
    }


def gaussians(table):
    X, y, w = table[BOXES], table["group"], table["w"]
    model = sda.IntervalGaussian().fit(X, sample_weight=w)
    linear, quadratic = (sda.IntervalDiscriminant(pooled=x).fit(X, y, w) for x in (True, False))
    return {
        "mean": model.summary().coefficients,
        "bic": model.selection_["bic"],
        "score": [model.score(X, sample_weight=w), linear.score(X, y)],
        "linear": [*linear.means_.ravel(), *linear.priors_, linear.bic_],
        "quadratic": quadratic.covariances_,
        "each posterior": quadratic.predict_proba(X),
    }


def skew_normal(table):
    model = sda.IntervalSkewNormal("C1", True, n_init=8).fit(table[BOXES], sample_weight=table["w"])
    return {"fit": model.summary().coefficients, "likelihood": model.log_likelihood_}


def mixture(table):
    model = sda.IntervalMixture(3, False, "C2", n_init=16)
    model.fit(table[BOXES], sample_weight=table["w"])
    sizes = model.summary().coefficients["units"]
    return {"means": model.means_, "fit": [model.bic_, *sizes], "each label": model.labels_}


def kmeans(table):
    model = sda.KMeans(3, n_init=2).fit(X := table[[*CELLS, "b"]], sample_weight=table["w"])
    return {
        "centres": model.cluster_centers_["x0"].sda.quantile([0.1, 0.8]),
        "inertia": [model.inertia_, model.score(X)],
        "summary": model.summary().coefficients,
        "each label": model.labels_,
        "each predicted": model.predict(X),
    }


def summaries(table):
    """The parts have different groups, and "gaps" has no cell in the first."""
    X, options = table[["gaps", "kind", "group", "w"]], {"weights": "w"}
    centres, parts = sda.barycenter(X, "group", **options), sda.inertia(X, "group", **options)
    pooled = sda.pool(table[["kind", "w"]], table["group"], **options)["kind"]
    assert list(centres.index) == list(parts.by_group.index) == list(pooled.index) == list("abc")
    return {
        "describe": sda.describe(X, **options),
        "centres": centres["gaps"].sda.quantile([0.1, 0.8]),
        "pooled": np.c_[pooled.sda.weights()[["a", "other"]], pooled.sda.mass()],
        "inertia": parts.by_group_and_variable,
    }


def transformers(table):
    X = table[[*CELLS, "w"]]
    scaler, pca = (x.fit(X, sample_weight="w") for x in (sda.StandardScaler(), sda.PCA(3)))
    return {
        "scaler": [scaler.mean_, scaler.scale_],
        "each scaled": scaler.transform(X)["x0"].sda.mean(),
        "components": [pca.explained_variance_ratio_, *pca.effects().to_numpy()[:, 1:]],
        "each score": pca.transform(X),
    }


FITS = [statistics, summaries, transformers, regressions, gaussians, skew_normal, mixture, kmeans]


@cache
def in_memory(fit):
    """The results that every other layout of the table must give."""
    return fit(make_table())


def assert_same(found, expected, rows=slice(None)):
    """Results whose names start with "each" are for the units at `rows`."""
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        value = np.asarray(value, float)[rows] if name.startswith("each") else value
        np.testing.assert_allclose(np.asarray(found[name]), value, 1e-7, 1e-9, err_msg=name)


def small_fits(table):
    """Tables no larger than a sample, and cells with own weights, are collected."""
    model = sda.KMeans(2, n_init=1).fit(table[["own"]])
    own = table.to_pandas() if isinstance(table, sda.TableParts) else table
    bands = pd.cut(own["w"], [0, 1, 3])  # a weight of 0 has none
    return {
        "inertia": [model.inertia_, model.decomposition().total],
        "each label": model.labels_,
        "each score": sda.PCA(1).fit_transform(table[["own"]]),
        "pooled": sda.pool(table[["own", "group"]], ["group", bands])["own"].sda.quantile(0.1),
    }


def core_sums(table):
    cells, weights = sda.as_sharded(table[["own"]], table["w"])

    def sums(cells, weights):
        return weights @ core.mean(cells)[:, 0], weights.sum()

    total, count = jax.jit(lambda *x: core.over_mesh(sums, *x, table.mesh))(cells, weights)
    return {"mean": float(total) / float(count), "devices": len(cells.lower.sharding.device_set)}


def failures(table, own):
    """A fault in the last process's units, and then a fit to show that all are still in step."""
    broken = own[BOXES].copy()
    if jax.process_index() == jax.process_count() - 1:
        broken.iloc[7, 0] = np.nan
    try:
        sda.IntervalGaussian().fit(sda.shard(broken))
    except ValueError as error:
        model = pickle.loads(pickle.dumps(sda.DSDRegression().fit(table[["x1"]], table["x0"])))
        return {"message": str(error), "draws": model.bootstrap(250, None)}


def main(folder, port=None, process=None):
    own = make_table()
    if port:
        address, process = f"127.0.0.1:{port}", int(process)
        jax.distributed.initialize(address, 2, process, coordinator_bind_address=address)
        own = own.iloc[FIRST_PART:] if process else own.iloc[:FIRST_PART]
    if process:  # one process has its part in memory, and the other in a file
        sda.write(own, path := Path(folder, "part.parquet"))
    table = sda.shard(sda.scan(path, 16_384) if process else own)
    found = {fit.__name__: fit(table) for fit in FITS}
    found["small"] = small_fits(sda.shard(own.loc[own.index % 500 == 5]))
    found |= {"core": core_sums(table), "failures": failures(table, own)}
    Path(folder, f"{process or 0}.pickle").write_bytes(pickle.dumps(found))


if __name__ == "__main__":
    gc.set_threshold(100_000, 20, 100)  # as in conftest.py
    main(*sys.argv[1:])
