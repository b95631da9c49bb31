"""DSDRegression."""

import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline

import sda_jax as sda
from sda_jax import core
from sda_jax.tables.sources.bootstrap import bootstrap_stacks
from tests import definitions as d
from tests.samples import MIXES, mixed


def split(frame):
    return frame.iloc[:, 1:], frame.iloc[:, 0]


def coefficients(model):
    return np.r_[model.intercept_, model.alpha_, model.beta_]


@pytest.fixture
def data():
    return split(sda.datasets.make_histograms(40, random_state=0))


def test_published_model():
    model = sda.DSDRegression().fit(*split(sda.datasets.load_hematocrit()))
    assert_allclose(coefficients(model), [-1.953, 3.5598, 0.4128], atol=3e-4)
    assert round(model.omega_, 2) == 0.96


@pytest.mark.parametrize("kinds", MIXES)
def test_fit_predictions_and_errors(kinds):
    frame, rows = mixed(kinds, 25)
    (x, y), weights = split(frame), np.arange(25) % 3 / 7
    model = sda.DSDRegression().fit(x, y, weights)
    expected = d.dsd([row[1:] for row in rows], [row[0] for row in rows], weights)
    assert_allclose(model.omega_, expected[3], 1e-9)
    r2 = 1 - expected[4] / d.covariance([row[:1] for row in rows], weights)[0, 0]
    scores = model.score(x, y, weights), sda.r2_score(y, model.predict(x), sample_weight=weights)
    assert_allclose([model.r2_, *scores], r2, 1e-9)
    assert model.rmse_**2 == pytest.approx(expected[4])
    assert_allclose(model.alpha_ - model.beta_, expected[1] - expected[2], atol=1e-9)
    if "number" in kinds:
        assert (model.alpha_ * model.beta_)[kinds.index("number") - 1] == 0

    predicted, t = model.predict(x), np.array([0, 0.0123, 0.456, 1])
    by_formula = [
        model.intercept_
        + model.alpha_ @ [d.quantile(cell, t) for cell in row[1:]]
        + model.beta_ @ [d.quantile(d.symmetric(cell), t) for cell in row[1:]]
        for row in rows
    ]
    assert_allclose(predicted.sda.quantile(t), by_formula, atol=1e-11)
    ends = predicted.sda.quantile([0, 1]) - y.sda.quantile([0, 1])
    assert_allclose([model.rmse_lower_, model.rmse_upper_], np.average(ends**2, 0, weights) ** 0.5)
    assert (predicted.dtype == "histogram") == (x.dtypes == "histogram").any()


def test_triangular_is_least_squares_on_triangular_quantiles():
    x, y = split(mixed(["interval"] * 3, 30)[0])
    shape = stats.triang(0.5).ppf((np.arange(4000) + 0.5) / 4000)

    def curves(column, t=shape):
        return (column.array.left.to_numpy()[:, None] + np.outer(column.array.length, t)).ravel()

    terms = [*(curves(x[name]) for name in x), *(-curves(x[name], 1 - shape) for name in x)]
    design, target = np.column_stack(terms), curves(y)
    best, residual = optimize.nnls(design - design.mean(0), target - target.mean())
    model, spread = sda.DSDRegression("triangular").fit(x, y), target.reshape(30, -1).var(0).mean()
    assert_allclose(coefficients(model)[1:], best, atol=1e-4)
    assert model.rmse_ == pytest.approx(residual / np.sqrt(len(target)), rel=1e-4)
    assert model.score(x, y) == pytest.approx(1 - residual**2 / 4000 / 30 / spread, abs=1e-4)
    with pytest.raises(TypeError, match="'x1' holds histograms"):
        model.predict(x.astype({"x1": "histogram"}))


def test_numbers_give_least_squares():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50, 3)) * [1e-6, 1, 1e6] + [1, 0, 1e9]
    y = (x - x.mean(0)) @ [1e6, -2, 1e-6] + rng.normal(size=50)
    model = sda.DSDRegression().fit(x, y)
    scaled = (x - x.mean(0)) / x.std(0)
    classical = LinearRegression().fit(scaled, y)
    assert_allclose(model.predict(x), classical.predict(scaled), atol=1e-7)
    assert model.omega_ == pytest.approx(classical.score(scaled, y))
    assert not (model.alpha_ * model.beta_).any()


@pytest.mark.parametrize("extra", [lambda x: 0.1, lambda x: 1.7e9, lambda x: x["x1"]])
def test_constant_and_repeated_predictors_change_no_prediction(data, extra):
    x, y = data
    plain, wider = sda.DSDRegression().fit(x, y), x.assign(extra=extra(x))
    predicted = sda.DSDRegression().fit(wider, y).predict(wider)
    assert np.diag(sda.pairwise_distances(predicted, plain.predict(x))).max() < 1e-9


def test_constant_response(data):
    x, y = data[0], np.full(40, 0.1)
    model = sda.DSDRegression().fit(x, y)
    assert_allclose(coefficients(model), [0.1, 0, 0, 0, 0])
    assert model.omega_ == model.r2_ == model.score(x, y) == 1
    with pytest.raises(ValueError, match="constant"):
        model.score(x, y + 1)


def test_score_on_new_data(data):
    model = sda.DSDRegression().fit(*data)
    x, y = split(sda.datasets.make_histograms(15, random_state=1))
    assert model.score(x, y) == pytest.approx(d.r2(d.cells_of(y), d.cells_of(model.predict(x))))


@pytest.mark.parametrize("kind", ["own", "shared"])
def test_unused_terms_cut_no_bins(kind):
    x = mixed([kind], 20)[0]
    other = sda.to_long(x).assign(lower=lambda f: 2 * f["lower"], upper=lambda f: 2 * f["upper"])
    model = sda.DSDRegression().fit(x, sda.from_long(other)["x0"])
    assert_allclose(coefficients(model), [0, 2, 0], atol=1e-12)
    for cell, given in zip(model.predict(x), x["x0"], strict=True):
        assert_allclose(cell.weight, given.weight[given.weight > 0])


def test_predict_matches_columns_by_name(data):
    x, y = data
    model = sda.DSDRegression().fit(x, y)
    assert list(model.feature_names_in_) == ["x1", "x2"]
    assert model.predict(x[["x2", "x1"]]).equals(model.predict(x))
    assert pickle.loads(pickle.dumps(model)).predict(x).equals(model.predict(x))
    with pytest.raises(ValueError, match=r"X lacks \['x2'\]"):
        model.predict(x[["x1"]])
    with pytest.raises(ValueError, match=r"X has the extra \['x0'\]"):
        model.predict(x.join(y))
    with pytest.raises(NotFittedError):
        clone(model).predict(x)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: (x.iloc[:0], y.iloc[:0]), "empty"),
        (lambda x, y: (x.iloc[:1], y.iloc[:1]), "at least 2 units"),
        (lambda x, y: (x, y.iloc[1:]), "40 units and y has 39"),
        (lambda x, y: (x, y.iloc[::-1]), "unit 0 in X but 39 in y"),
        (lambda x, y: (x, y.mask(y.index == 3)), "Unit 3, variable 'x0'.*missing"),
        (lambda x, y: (x.assign(kind="a"), y), "Variable 'kind'"),
        (lambda x, y: (x, x), "one column"),
        (lambda x, y: (x, y, -np.ones(40)), "sample_weight"),
        (lambda x, y: (x.assign(big=np.arange(40) * 1e200), y), "Unit 1, variable 'big'.*beyond"),
        (
            lambda x, y: (core.Intervals(*np.full((2, 40, 1), np.nan)), sda.as_histograms(y)),
            "Unit 0, variable 'x0'.*missing",
        ),
        (lambda x, y: (sda.as_histograms(x), y), "both"),
        (lambda x, y: (x.set_axis(x.index + 100), y), "unit 100 in X but 0 in y"),
        (lambda x, y: (x, y.set_axis(y.index[::-1] * 2)), "unit 0 in X but 78 in y"),
        (lambda x, y: (x.apply(lambda column: column.sda.mean()), y), "spread.*FrechetRegression"),
        (lambda x, y: (x.apply(lambda c: c.sda.mean().astype("histogram")), y), "a spread"),
    ],
)
def test_bad_input(data, change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sda.DSDRegression().fit(*change(*data))


def test_scikit_learn_tools(data):
    x, y = data
    select = ColumnTransformer([("keep", "passthrough", ["x1", "x2"])]).set_output(
        transform="pandas"
    )
    scores = cross_val_score(
        make_pipeline(select, sda.DSDRegression()), x.assign(note="a"), y, cv=2
    )
    model = sda.DSDRegression().fit(x.iloc[20:], y.iloc[20:])
    assert scores[0] == pytest.approx(model.score(x.iloc[:20], y.iloc[:20]))
    predicted = sda.histograms(cross_val_predict(sda.DSDRegression(), x, y, cv=2))
    assert (predicted[:20] == model.predict(x.iloc[:20]).array).all()
    search = GridSearchCV(sda.DSDRegression(), {"within": ["uniform", "triangular"]}, cv=2)
    assert np.isfinite(search.fit(*split(mixed(["interval"] * 2, 20)[0])).best_score_)


def test_cross_validation_and_bootstrap_compile_once(compilations):
    x, y = split(sda.datasets.make_histograms(23, random_state=0))
    cross_val_score(sda.DSDRegression(), x, y, cv=10)
    assert len(compilations) == len(set(compilations)) > 0
    model = sda.DSDRegression().fit(x, y)
    compilations.clear()
    model.bootstrap(1100)
    assert len(compilations) == 2


def test_pytrees_in_and_out(data):
    x, y = data
    expected = sda.DSDRegression().fit(x, y)
    with jax.enable_x64(True):
        cells, response = sda.as_histograms(x), sda.as_histograms(y)
    model = sda.DSDRegression().fit(cells, response)
    assert_allclose(coefficients(model), coefficients(expected), atol=1e-12)
    assert model.rmse_upper_ == pytest.approx(expected.rmse_upper_)
    assert model.score(cells, response) == pytest.approx(expected.r2_)
    assert model.r2_ == pytest.approx(expected.r2_)
    assert_allclose(core.mean(model.predict(cells)), expected.predict(x).sda.mean(), atol=1e-5)
    assert_allclose(model.bootstrap(20), expected.bootstrap(20), atol=1e-10)


def test_bootstrap_refits_resampled_units(data):
    x, y = data
    draws = (model := sda.DSDRegression().fit(x, y)).bootstrap(5, random_state=3)
    counts = next(bootstrap_stacks(model._source, 5, 3)).weights(np.arange(40), 40)
    rows = np.arange(40).repeat(counts[4].astype(int))
    refit = sda.DSDRegression().fit(x.iloc[rows], y.iloc[rows])
    assert len(rows) == 40
    assert_allclose(draws.iloc[4], coefficients(refit), atol=1e-10)


def test_bootstrap_spread_is_the_standard_error():
    rng, n = np.random.default_rng(0), 40_000
    x = rng.normal(size=(n, 1))
    draws = sda.DSDRegression().fit(x, 2 * x[:, 0] + rng.normal(size=n)).bootstrap(250)
    assert_allclose(draws[["intercept", "alpha[0]"]].std(), n**-0.5, 0.15)


def test_summary():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"up": rng.normal(size=30), "down": rng.normal(size=30), "flat": 1.0})
    y = (1 + 2 * x["up"] - 3 * x["down"]).rename("y")
    assert "Ψ[y](t) = 1 + 2 Ψ[up](t) − 0 Ψ[up](1 − t) + 0 Ψ[down](t) − 3 Ψ[down](1 − t)" in str(
        sda.DSDRegression().fit(x, y).summary()
    )
    model = sda.DSDRegression().fit(x, y + rng.normal(size=30))
    table = model.summary(bootstrap=200, level=0.9).coefficients
    assert table["relation"].iloc[1::2].tolist() == ["direct", "inverse", "none"]
    assert table.loc["beta[down]", "5%"] < model.beta_[1] < table.loc["beta[down]", "95%"]
