"""The global and the local fit, against their definitions."""

import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import isotonic_regression
from sklearn.model_selection import cross_val_score

import sda_jax as sda
from tests import definitions
from tests.models.regression.frechet.cases import (
    MIDDLES,
    frame,
    noisy_cells,
    normal_cells,
    values_of,
)
from tests.samples import awkward, column


def mixed_table(n=30):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"z": rng.normal(size=n), "kind": np.resize(list("abc"), n)})
    return X.assign(flag=np.arange(n) % 2 == 0), noisy_cells(rng, X["z"].to_numpy())


def test_least_squares_then_isotonic_regression_within_the_bounds():
    rng = np.random.default_rng(0)
    x, at, w = rng.normal(size=(30, 2)), rng.normal(0, 4, (30, 2)), rng.uniform(0, 2, 30)
    y = np.clip(np.sort(rng.normal(size=(30, 8))) * np.exp(x[:, :1]) + x[:, 1:], -3, 3)
    model = sda.FrechetRegression(bounds=(-3, 3)).fit(frame(x), sda.from_quantiles(y), w)
    roots = np.sqrt(w)[:, None]
    linear = np.c_[np.ones(30), at] @ np.linalg.lstsq(roots * np.c_[np.ones(30), x], roots * y)[0]
    assert (np.diff(linear) < 0).any()
    expected = np.clip([isotonic_regression(row).x for row in linear], -3, 3)
    assert_allclose(values_of(model.predict(frame(at))), expected, atol=1e-12)


@pytest.mark.parametrize(("n", "tolerance"), [(9, 1e-8), (120, 3e-3)])
def test_own_weights_and_a_histogram_predictor(n, tolerance):
    rng = np.random.default_rng(0)
    response, predictor, z, w = awkward(n, 1), awkward(n, 2), *rng.uniform(1, 2, (2, n))
    X, y = pd.DataFrame({"h": column(predictor), "z": z}), pd.Series(column(response))
    model = sda.FrechetRegression().fit(X, y, w)
    _, factors = definitions.frechet(z, response, [predictor], w)
    assert_allclose([*model.alpha_, *model.beta_], factors, atol=tolerance)
    predicted = definitions.cells_of(model.predict(X))
    assert model.r2_ == pytest.approx(definitions.r2(response, predicted, w), abs=1e-9)
    assert model.score(X, y, w) == model.r2_


def test_one_category_predicts_barycenters():
    X, y = mixed_table()
    predicted = sda.FrechetRegression().fit(X[["kind"]], y).predict(X[["kind"]][:3])
    assert_allclose(
        values_of(predicted),
        values_of(sda.barycenter(X[["kind"]].assign(y=y), by="kind")["y"]),
        atol=1e-12,
    )


def test_intervals_stay_intervals_and_a_bound_moves_the_whole_bin():
    x = np.linspace(1, 2, 10)
    model = sda.FrechetRegression(bounds=(0, None)).fit(frame(x), sda.intervals(x, x + 4))
    predicted = model.predict(frame([-1.0, 3.0])).array
    assert_allclose([predicted.left, predicted.right], [[0, 3], [2.5, 7]], atol=1e-12)


def test_an_interval_predictor_of_one_width():
    x = np.arange(10.0)
    X = pd.DataFrame({"x": sda.intervals(x, x + 1)})
    model = sda.FrechetRegression().fit(X, sda.intervals(3 * x, 3 * x + 5))
    assert_allclose(model.alpha_ - model.beta_, 3)
    assert_allclose(model.predict(X).array.length, 5)


def test_covariates_far_from_zero_and_in_any_order():
    X, y = mixed_table()
    expected = values_of(sda.FrechetRegression().fit(X, y).predict(X))
    far = X.assign(z=1.7e9 + 1e3 * X["z"], kind=X["kind"].astype("category"))
    model = pickle.loads(pickle.dumps(sda.FrechetRegression().fit(far, y)))
    assert_allclose(values_of(model.predict(far.iloc[:, ::-1])), expected, atol=1e-8)
    assert cross_val_score(sda.FrechetRegression(), X, y, cv=3).min() > 0.9


def test_columns_of_weights_and_groups_are_no_predictors():
    X, y = mixed_table()
    both = X.assign(w=np.arange(30), patient=np.arange(30) // 2)
    model = sda.FrechetRegression().fit(both, y, "w", groups="patient")
    given = sda.FrechetRegression().fit(X[1:], y[1:], both["w"][1:], both["patient"][1:])
    assert_allclose(values_of(model.predict(both)), values_of(given.predict(X)), atol=1e-12)
    assert model.test("kind").pvalue == given.test("kind").pvalue


def test_stored_and_sharded_tables(tmp_path):
    X, y = mixed_table()
    table = X.assign(y=y).sort_values("kind", ignore_index=True)
    sda.write(table, tmp_path / "table.parquet")
    expected = sda.FrechetRegression().fit(X, y)
    stored = sda.scan(tmp_path / "table.parquet", batch_size=8)
    for parts in (sda.shard(table), stored):
        model = sda.FrechetRegression().fit(parts.drop(columns="y"), parts["y"])
        assert_allclose(values_of(model.predict(X)), values_of(expected.predict(X)), atol=1e-12)
        assert model.r2_ == pytest.approx(expected.r2_)
    assert "pvalue" not in model.summary().coefficients
    with pytest.raises(ValueError, match="to_pandas"):
        model.test()


def test_core_cells_are_answered_with_core_cells():
    X, y = mixed_table()
    model = sda.FrechetRegression().fit(X[["z"]].to_numpy(), sda.as_histograms(y))
    predicted = model.predict(X[["z"]].to_numpy())
    assert isinstance(predicted.lower, jax.Array)
    expected = sda.FrechetRegression().fit(X[["z"]], y).predict(X[["z"]])
    assert_allclose(predicted.lower, values_of(expected), atol=1e-5)


def test_the_summary_has_the_effects_on_mean_and_spread():
    x = np.linspace(0, 1, 30)
    y = normal_cells(2 * x, 1 + 3 * x)
    table = sda.FrechetRegression().fit(frame(x), y).summary().coefficients
    deviations = y.sda.std()
    assert_allclose(table.loc["x0"], [2, deviations[29] - deviations[0], 0.001])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda X: X.assign(twice=2 * X["z"] + X["flag"]), {}, "'twice' is collinear with 'z', 'f"),
        (lambda X: X.assign(one=0.1), {}, "'one' is constant"),
        (lambda X: X.assign(one="a"), {}, "'one' is constant"),
        (lambda X: X.assign(one=sda.intervals([0] * 30, [1] * 30)), {}, "'one' is constant"),
        (lambda X: X.assign(name=[f"u{i}" for i in range(30)]), {}, "34 coefficients.*tau="),
        (lambda X: X.assign(z=X["z"].shift()), {}, "Unit 0, variable 'z': the cell is missing"),
        (lambda X: X.assign(kind=X["kind"].shift()), {}, "variable 'kind': the cell is missing"),
        (lambda X: X.assign(day=pd.Timestamp(0)), {}, "'day' holds datetime"),
        (lambda X: X, {"bounds": (0, None)}, "outside the bounds"),
        (lambda X: X, {"bounds": 3}, "bounds must be a pair"),
        (lambda X: X, {"bandwidth": 1}, "'kind' holds categories"),
        (lambda X: X[["z"]], {"bandwidth": -1}, "bandwidth must be"),
        (lambda X: X[["z"]], {"bandwidth": "auto"}, "bandwidth must be"),
        (lambda X: frame(np.eye(30, 4)), {"bandwidth": 1}, "at most 3 numbers"),
        (lambda X: X, {"bandwidth": 1, "tau": 1}, "not both"),
        (lambda X: X, {"tau": 0}, "tau must be above 0"),
        (lambda X: X.assign(h=sda.intervals(X["z"], X["z"])), {"tau": 1}, "'h' holds distrib"),
    ],
)
def test_bad_input_is_named(change, options, message):
    X, y = mixed_table()
    with pytest.raises((ValueError, TypeError), match=message):
        sda.FrechetRegression(**options).fit(change(X), y)


def test_a_category_that_had_no_weight_is_unseen():
    X, y = mixed_table()
    model = sda.FrechetRegression().fit(X, y, X["kind"] != "b")
    assert model.r2_ > 0.9
    with pytest.raises(ValueError, match="Unit 1, variable 'kind'.*category 'b'"):
        model.predict(X)


@pytest.mark.parametrize(("n", "tolerance"), [(100, 1e-10), (6000, 2e-3)])
def test_a_local_fit_is_a_weighted_plane(n, tolerance):
    rng = np.random.default_rng(0)
    x, w, at = rng.uniform(0, 3, (n, 2)), rng.uniform(1, 2, n), rng.uniform(0, 3, (5, 2))
    y = noisy_cells(rng, np.sin(x[:, 0]) * x[:, 1])
    model = sda.FrechetRegression(bandwidth={"x1": 1, "x0": 0.5}).fit(frame(x), y, w)

    def plane(point):
        roots = np.sqrt(w * np.exp(-(((x - point) / [0.5, 1]) ** 2).sum(1) / 2))[:, None]
        return np.linalg.lstsq(roots * np.c_[np.ones(n), x - point], roots * values_of(y))[0][0]

    assert_allclose(values_of(model.predict(frame(at))), [*map(plane, at)], atol=tolerance)


def test_cross_validation_narrows_only_the_bandwidth_that_matters():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, (120, 2))
    y = noisy_cells(rng, np.sin(x[:, 0]) + rng.normal(0, 0.1, 120))
    model = sda.FrechetRegression(bandwidth="cv").fit(frame(x), y)
    assert model.bandwidth_["x1"] > 2 * model.bandwidth_["x0"]
    assert np.abs(model.predict(frame(x)).sda.mean() - np.sin(x[:, 0])).max() < 0.25
    assert np.isfinite(model.predict(frame(1e3 * x)).sda.quantile(MIDDLES)).all(axis=None)
    assert "pvalue" not in model.summary().coefficients
    with pytest.raises(ValueError, match="local fit"):
        model.test()
