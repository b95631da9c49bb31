"""Measures of fit that do not flatter, and fits that keep their digits."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import make_scorer
from sklearn.model_selection import LeaveOneOut, cross_val_score

import sda_jax as sda
from sda_jax import core
from sda_jax.models.regression import baseline
from tests import definitions as d
from tests.samples import mixed, with_categories

MODELS = [sda.DSDRegression, sda.TwoComponentRegression, sda.IntervalRegression]


def boxes(centre, half):
    return pd.Series(sda.intervals(centre - half, centre + half))


def cells(column):
    return d.cells_of(sda.histograms(column))


def test_scores_of_columns():
    table, points = with_categories(["own"], 12)
    other, weights = table[::-1].reset_index(drop=True), np.arange(12) % 3
    errors = [sda.mean_squared_error(table[x], other[x], sample_weight=weights) for x in table]
    assert sum(errors) == pytest.approx(
        np.average(((points - points[::-1]) ** 2).sum(1), 0, weights)
    )
    expected = d.r2(cells(table["x0"]), cells(other["x0"]), weights)
    assert sda.r2_score(table["x0"], other["x0"], sample_weight=weights) == pytest.approx(expected)
    assert sda.r2_score(table["x0"], [sda.barycenter(table["x0"])] * 12) == pytest.approx(0)
    with pytest.raises(ValueError, match="unit 0 in y_true but 11 in y_pred"):
        sda.r2_score(table["x0"], table["x0"][::-1])
    with pytest.raises(TypeError, match="categories"):
        sda.r2_score(table["x0"], table["modal"])


def test_single_units_are_scored_by_their_error():
    table = mixed(["interval"] * 2, 6)[0]
    X, y, scorer = table[["x1"]], table["x0"], make_scorer(sda.mean_squared_error)
    errors = cross_val_score(sda.DSDRegression(), X, y, cv=LeaveOneOut(), scoring=scorer)
    predicted = sda.DSDRegression().fit(X[1:], y[1:]).predict(X[:1])
    assert errors[0] == pytest.approx(d.mallows(cells(y)[0], cells(predicted)[0]) ** 2)


@pytest.mark.parametrize("estimator", MODELS)
def test_a_shuffled_response_scores_nothing(estimator):
    rng = np.random.default_rng(0)
    X, y = (boxes(rng.normal(size=200), 9 + rng.random(200)) for _ in range(2))
    model = estimator().fit(X, y)
    assert model.omega_ > 0.9
    assert model.score(X, y) == pytest.approx(model.r2_)
    assert model.r2_ < 0.05
    assert f"R² = {model.r2_:.6f}" in str(model.summary())


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("estimator", MODELS)
def test_one_far_unit_hides_neither_errors_nor_spreads(estimator, wide):
    rng = np.random.default_rng(0)
    centre, half = np.r_[rng.normal(size=50), 1e9], np.r_[rng.random(50), 1e9 if wide else 1]
    X, y = boxes(centre, half), boxes(2 * centre + rng.normal(size=51), 4 * half)
    model = estimator().fit(X, y)
    predicted = model.predict(X)
    assert_allclose(predicted.array.length, y.array.length, rtol=1e-5, atol=1e-6)
    squares = np.square(list(map(d.mallows, cells(y), cells(predicted), strict=True)))
    assert model.rmse_**2 == pytest.approx(squares.mean(), rel=1e-5)


@pytest.mark.parametrize("fit", [core.fit_dsd, core.fit_two_component])
def test_one_far_unit_in_the_core(fit):
    rng = np.random.default_rng(0)
    x, noise = np.r_[rng.normal(size=50), 1e9], rng.normal(size=51)
    y = 2 * x + noise
    with jax.enable_x64(True):
        found = fit(core.Intervals(x[:, None] - 1, x[:, None] + 1), core.Intervals(y - 3, y + 3))
    assert float(found.squared_error) == pytest.approx(noise[:50].var() * 50 / 51, rel=1e-4)


@pytest.mark.parametrize("spread", [5, 1e7])
@pytest.mark.parametrize("estimator", MODELS)
def test_float32_far_from_zero(estimator, spread):
    rng = np.random.default_rng(0)
    x, half = rng.normal(0, spread, 2000), rng.random(2000)
    X, y = boxes(x + 1.7e9, half), boxes(x + rng.normal(0, spread, 2000), 3 * half)
    single, double = (estimator(dtype=dtype).fit(X, y) for dtype in ("float32", "float64"))
    found, expected = (model.summary().coefficients["estimate"] for model in (single, double))
    assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
    assert_allclose([single.rmse_, single.r2_], [double.rmse_, double.r2_], rtol=1e-5)


def undetermined(model, X, y):
    table = model.fit(X, y).summary().coefficients
    return list(table.index[table.get("note", pd.Series("", table.index)) != ""])


def test_summaries_mark_what_the_data_leave_open():
    rng = np.random.default_rng(0)
    a, b, y = (boxes(rng.normal(100, 1, 20), rng.random(20)) for _ in range(3))
    X = pd.DataFrame({"a": a, "b": b})
    equal, twins = X.assign(b=boxes(b.array.mid, 0.1)), X.assign(c=a)
    assert not any(undetermined(estimator(), X, y) for estimator in MODELS)
    assert undetermined(sda.IntervalRegression(), equal, y) == ["range intercept", "range[b]"]
    assert undetermined(sda.DSDRegression(), equal.assign(n=rng.random(20)), y) == []
    assert undetermined(sda.DSDRegression(), twins, y) == [
        "alpha[a]",
        "beta[a]",
        "alpha[c]",
        "beta[c]",
    ]
    assert undetermined(sda.TwoComponentRegression(), X.assign(c=3.0), y) == [
        "intercept",
        "mean[c]",
        "centered[c]",
    ]


@pytest.mark.parametrize("estimator", MODELS)
def test_summaries_of_many_long_names_fit_a_screen(estimator):
    table = mixed(["interval"] * 7, 20)[0].add_prefix("a rather long name " * 4)
    summary = estimator().fit(table.iloc[:, 1:], table.iloc[:, 0]).summary()
    assert max(map(len, str(summary).splitlines())) <= 120


def test_an_array_has_no_index_to_pair_by():
    rng = np.random.default_rng(0)
    x, y, w = rng.random((20, 1)), rng.random(20), rng.random(20)
    index = rng.permutation(20)
    model = sda.DSDRegression().fit(x, pd.Series(y, index), pd.Series(w, index))
    assert model.score(x, pd.Series(y, index)) == sda.DSDRegression().fit(x, y, w).score(x, y)


def test_pytrees_are_checked_as_tables_are():
    x = np.random.default_rng(0).normal(size=(9, 1))
    good, y = core.Intervals(x, x + 1), core.Intervals(x[:, 0], x[:, 0] + 2)
    model = sda.DSDRegression().fit(good, y)
    with pytest.raises(ValueError, match="Unit 0, variable 'x0': the lower bound"):
        model.predict(core.Intervals(x + 1, x))
    with pytest.raises(ValueError, match="Unit 0, variable 'y': the lower bound"):
        model.score(good, core.Intervals(y.upper, y.lower))
    bins = x[..., None] + [0.5, 0], x[..., None] + [1, 0.5]
    with pytest.raises(ValueError, match="the weight -1"):
        model.fit(core.Histograms(*bins, np.array([2.0, -1])), y)
    assert_allclose(model.fit(core.Histograms(*bins, np.ones(2)), y).alpha_, 1.5)


def test_r2_of_many_stored_cells_with_own_weights(tmp_path, monkeypatch):
    rng, groups = np.random.default_rng(0), np.arange(30_000) % 300
    records = pd.DataFrame({"g": groups, "x": rng.gamma(0.5, 1 + groups / 100)})
    records["y"] = records["x"] * (rng.random(30_000) < 0.6)
    table = sda.aggregate(records, "g", histograms=["x", "y"])
    sda.write(table, path := tmp_path / "t.parquet")
    expected = sda.DSDRegression().fit(table[["x"]], table["y"], table.index % 3).r2_
    for most, error in [(baseline.MOST_COLLECTED, 1e-10), (0, 1e-5)]:
        monkeypatch.setattr(baseline, "MOST_COLLECTED", most)
        stored = sda.scan(path, 128)
        model = sda.DSDRegression().fit(stored[["x"]], stored["y"], table.index % 3)
        assert model.r2_ == pytest.approx(expected, abs=error)
    path.unlink()
    assert f"R² = {model.r2_:.6f}" in str(model.summary())
