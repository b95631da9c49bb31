"""The forecasters against slow definitions, and their backtests."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import sda_jax as sda
from tests import definitions as d
from tests.models.series.cases import autoregressive, daily, ranges
from tests.samples import awkward, sharing

LEVELS = np.linspace(0.013, 0.983, 21)
MODELS = [
    sda.ExponentialSmoothing(),
    sda.ExponentialSmoothing(period=4),
    sda.Autoregression(),
    sda.Autoregression(2, period=4),
    sda.NeighborsForecaster(),
]


def quantiles(cells):
    return np.array([d.quantile(cell, LEVELS) for cell in cells])


@pytest.mark.parametrize("cells", [awkward(20, 0), sharing(20, 0)])
def test_smoothing_is_a_weighted_barycenter(cells):
    forecast = sda.ExponentialSmoothing(0.3).fit(daily(cells)).forecast(2)
    expected = pd.DataFrame(quantiles(cells)).ewm(alpha=0.3, adjust=False).mean().iloc[-1]
    assert_allclose(quantiles(d.cells_of(forecast)), [expected] * 2)
    assert (forecast.name, forecast.index.name) == ("y", "day")


def test_smoothing_chooses_the_gain_with_the_least_error():
    rng = np.random.default_rng(0)
    x = pd.Series(0.4 * rng.normal(size=200).cumsum() + rng.normal(size=200))
    alphas = np.linspace(0.01, 1, 100)
    errors = [((x - x.ewm(alpha=a, adjust=False).mean().shift()) ** 2).sum() for a in alphas]
    found = sda.ExponentialSmoothing().fit(ranges(x)).alpha_
    assert found == pytest.approx(alphas[np.argmin(errors)], abs=0.02)


def test_autoregression_is_least_squares_on_the_quantile_functions():
    cells = awkward(20, 1)
    model, points = sda.Autoregression(3).fit(daily(cells)), d.points(cells)
    points -= points.mean(0)
    lags = np.column_stack([points[3 - lag : -lag].ravel() for lag in (1, 2, 3)])
    assert_allclose(model.coef_, np.linalg.lstsq(lags, points[3:].ravel())[0])


def test_autoregression_finds_its_order_and_goes_on_from_its_forecasts():
    x = 1e6 + autoregressive(np.random.default_rng(1), 2500, 0.5, 0, -0.3)
    model = sda.Autoregression().fit(ranges(x))
    assert_allclose(model.coef_[:3], [0.5, 0, -0.3], atol=0.05)
    path = list(x - x.mean())
    for _ in range(4):
        path.append(model.coef_ @ path[: -model.order_ - 1 : -1])
    assert_allclose(model.forecast(4).sda.mean() - x.mean(), path[-4:], atol=1e-8)


def test_forecasts_are_repaired():
    radius = np.append(np.tile([1, 3], 10), 12)
    model = sda.Autoregression(1).fit(ranges(np.full(21, 12.0), radius))
    assert model.coef_ * (12 - radius.mean()) + radius.mean() < 0
    assert model.forecast().iloc[0].length == pytest.approx(0, abs=1e-12)
    falling = ranges(np.arange(20.0, 0, -1) % 11, 0.0)[9:]
    assert sda.Autoregression(2, bounds=(0, None)).fit(falling).forecast(9).sda.mean().min() >= 0


def test_neighbours_average_the_successors_of_the_nearest_windows():
    cells = awkward(25, 2)
    points, rows = d.points(cells), quantiles(cells)
    model = sda.NeighborsForecaster(3, window=2).fit(daily(cells))
    for found in quantiles(d.cells_of(model.forecast(2))):
        distances = [np.sum((points[t - 2 : t] - points[-2:]) ** 2) for t in range(2, 25)]
        successors = np.argsort(distances)[:3] + 2
        assert_allclose(found, rows[successors].mean(0))
        points = np.vstack([points, points[successors].mean(0)])


@pytest.mark.parametrize("model", MODELS[1:], ids=str)
def test_a_cycle_is_forecast_exactly(model):
    cycle = sharing(4, 3) * 8
    forecast = clone(model).fit(daily(cycle[:27])).forecast(5)
    assert_allclose(quantiles(d.cells_of(forecast)), quantiles(cycle[27:]), atol=1e-6)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_a_backtest_refits_as_the_past_doubles_and_never_looks_ahead(model):
    y = daily(sharing(30, 4))
    result = sda.backtest(model, y, start="2020-01-11")
    found = result.predictions
    assert not hasattr(model, "_grid")
    assert result.mean_squared_error == pytest.approx(sda.mean_squared_error(y[10:], found))
    assert result.last_value_error == pytest.approx(sda.mean_squared_error(y[10:], y.shift()[10:]))
    for t in (10, 20):
        fitted = pickle.loads(pickle.dumps(clone(model).fit(y[:t])))
        assert sda.mean_squared_error(fitted.forecast(), found[t - 10 :][:1]) < 1e-18
    spoiled = pd.concat([y[:15], y[15:] * -100])
    again = sda.backtest(model, spoiled, start=10).predictions
    assert sda.mean_squared_error(found[:6], again[:6]) < 1e-18
    assert type(model).__name__ in str(fitted.summary())


@pytest.mark.parametrize(
    "model", [sda.ExponentialSmoothing(0.4), sda.NeighborsForecaster(2, window=3)]
)
def test_given_parameters_give_the_backtest_of_a_fit_at_each_step(model):
    y = daily(sharing(16, 5))
    forecasts = pd.concat([clone(model).fit(y[:t]).forecast() for t in range(6, 16)])
    assert sda.mean_squared_error(forecasts, sda.backtest(model, y, 6).predictions) < 1e-18


@pytest.mark.parametrize("model", MODELS[::2], ids=str)
@pytest.mark.parametrize("n", [2, 3, 9])
def test_short_and_constant_series_keep_their_type(model, n):
    for y in (ranges(np.full(n, 0.1)), pd.Series(np.full(n, 0.1))):
        forecast = clone(model).fit(y).forecast(2)
        assert forecast.dtype == y.dtype
        assert_allclose(forecast.sda.mean(), 0.1)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (sda.ExponentialSmoothing(1.5).fit, "alpha must be"),
        (sda.ExponentialSmoothing(period=7).fit, "at least 14 cells"),
        (sda.Autoregression(6).fit, "at least 13 cells"),
        (sda.Autoregression(bounds=(0, None)).fit, "Unit 0: the cell reaches outside"),
        (sda.NeighborsForecaster(10).fit, "at least 11 cells"),
        (lambda y: sda.Autoregression().fit(y).forecast(0), "h must be"),
        (lambda y: sda.backtest(sda.Autoregression(), y, 10), "from 1 to 9"),
        (lambda y: sda.backtest(sda.Autoregression(), y, "2020"), "a position, or a time"),
        (lambda y: sda.backtest(sda.KMeans(), y), "must be a forecaster"),
    ],
)
def test_faults_are_named(action, message):
    with pytest.raises((ValueError, TypeError), match=message):
        action(ranges(np.arange(10.0)))


def test_a_backtest_measures_cells_with_their_own_weights_as_they_are():
    cells = awkward(12, 6)
    result = sda.backtest(sda.Autoregression(1), daily(cells), 8)
    pairs = zip(cells[8:], d.cells_of(result.predictions), strict=True)
    assert result.mean_squared_error == pytest.approx(np.mean([d.mallows(*x) ** 2 for x in pairs]))
    repeats = [d.mallows(cells[t], cells[t - 1]) ** 2 for t in range(8, 12)]
    assert result.last_value_error == pytest.approx(np.mean(repeats))
