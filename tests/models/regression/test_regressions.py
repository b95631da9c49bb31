"""`TwoComponentRegression` and `IntervalRegression`."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import nnls
from sklearn.model_selection import cross_val_score

import sda_jax as sda
from sda_jax import core
from tests import definitions as d
from tests.samples import MIXES, mixed

METHODS = ["center", "minmax", "center_range", "constrained"]


def least_squares(x, y, weights, solve=lambda a, b: np.linalg.lstsq(a, b)[0]):
    roots = np.sqrt(weights)
    return solve(np.c_[np.ones(len(x)), x] * roots[:, None], y * roots)


@pytest.mark.parametrize("kinds", MIXES[:5])
def test_two_components_by_their_definition(kinds):
    (table, rows), weights = mixed(kinds, 20), np.arange(20) % 3 + 1.0
    X, y = table[["x1", "x2"]], table["x0"]
    model = sda.TwoComponentRegression().fit(X, y, weights)
    means = np.array([[d.moment(cell, 1) for cell in row] for row in rows])
    assert_allclose(
        [model.intercept_, *model.coef_mean_], least_squares(means[:, 1:], means[:, 0], weights)
    )
    shapes = np.vstack(
        [
            np.sqrt(w) * d.points([cell - [m, m, 0] for cell, m in zip(row, ms, strict=True)]).T
            for row, ms, w in zip(rows, means, weights, strict=True)
        ]
    )
    assert_allclose(model.coef_centered_, nnls(shapes[:, 1:].round(14), shapes[:, 0])[0], atol=1e-9)
    check_measures(model, X, y, weights)


def check_measures(model, X, y, weights):
    predicted, observed = (d.cells_of(sda.histograms(x)) for x in (model.predict(X), y))
    error = np.average(
        np.square(list(map(d.mallows, predicted, observed, strict=True))), weights=weights
    )
    centre = np.average([d.moment(cell, 1) for cell in observed], weights=weights)
    total = np.average([d.moment(cell, 2, centre) for cell in observed], weights=weights)
    assert_allclose([model.rmse_**2, model.omega_], [error, 1 - error / total], atol=1e-10)
    assert_allclose([model.score(X, y, weights), model.r2_], d.r2(observed, predicted, weights))
    gaps = [d.quantile(a, 0) - d.quantile(b, 0) for a, b in zip(predicted, observed, strict=True)]
    assert_allclose(model.rmse_lower_**2, np.average(np.square(gaps), weights=weights))


def opposed(n=30):
    """The response narrows as the first predictor widens, and falls as it rises."""
    rng = np.random.default_rng(0)
    centre, half = rng.normal(size=(2, n)), rng.uniform(0.1, 2, (2, n))
    X = pd.DataFrame(
        {f"x{j}": sda.intervals(centre[j] - half[j], centre[j] + half[j]) for j in (0, 1)}
    )
    middle, spread = centre[1] - 2 * centre[0] + rng.normal(size=n), np.exp(half[1] - 2 * half[0])
    return X, pd.Series(sda.intervals(middle - spread, middle + spread), name="y")


@pytest.mark.parametrize("method", METHODS)
def test_interval_methods_by_their_definition(method):
    (X, y), weights = opposed(), np.arange(30) % 3 + 1.0
    model = sda.IntervalRegression(method).fit(X, y, weights)
    names = {"midpoint": "mid", "range": "length", "lower": "left", "upper": "right"}
    sides = {
        k: np.array([getattr(x.array, v) for x in (X["x0"], X["x1"], y)]).T
        for k, v in names.items()
    }
    for side, intercept, slopes in zip(model.sides_, model.intercept_, model.coef_, strict=True):
        solver = [lambda a, b: nnls(a, b)[0]] * (method == "constrained" and side == "range")
        expected = least_squares(sides[side][:, :2], sides[side][:, 2], weights, *solver)
        assert_allclose([intercept, *slopes], expected, atol=1e-10)
    assert (model.n_reversed_ == 0) == (method == "constrained")
    assert f"upper for {model.n_reversed_} of them" in repr(model.summary())
    check_measures(model, X, y, weights)


@pytest.mark.parametrize("model", [sda.TwoComponentRegression(), sda.IntervalRegression()])
def test_collinearity_bootstrap_folds_and_pytrees(model):
    X, y = opposed()
    plain = model.fit(X, y).predict(X).array
    table = model.summary(bootstrap=250).coefficients
    assert (table["2.5%"] <= table["estimate"] + 1e-12).all()
    assert (table["estimate"] <= table["97.5%"] + 1e-12).all()
    assert table["97.5%"].iloc[1] - table["2.5%"].iloc[1] == pytest.approx(0.8, abs=0.4)
    more = X.assign(twin=X["x0"], constant=0.1)
    assert_allclose(model.fit(more, y).predict(more).array.left, plain.left, atol=1e-9)
    assert cross_val_score(model, X, y, cv=3).mean() > 0.3
    with jax.enable_x64(True):
        x, target = sda.as_intervals(X), sda.as_intervals(y)
        fit = core.fit_two_component, core.predict_two_component
        if isinstance(model, sda.IntervalRegression):
            fit = core.fit_interval_regression, core.predict_interval_regression
        assert_allclose(fit[1](fit[0](x, target), x).upper, plain.right)
    assert_allclose(model.fit(x, target).predict(x).upper, plain.right)


def test_interval_regression_names_a_histogram():
    table = mixed(["interval", "own"], 9)[0]
    with pytest.raises(TypeError, match="'x1' holds histograms.*to_intervals"):
        sda.IntervalRegression().fit(table[["x0"]], table["x1"])
