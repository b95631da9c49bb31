"""The errors of published classes, forecasts, change points and long windows."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import sda_jax as sda
from benchmarks.suites.published import series

TRIALS = 500


def counties():
    table = sda.datasets.load_counties()
    classes, truth = table.iloc[:, :16], table[["mean", "median", "gini"]]
    for name, options in [("tail", {"tail": "pareto"}), ("means", {"means": table["mean"]})]:
        cells = sda.from_classes(classes, bounds=(0, None), **options).sda
        errors = np.column_stack([cells.mean(), cells.quantile(0.5), cells.gini()]) / truth - 1
        print(name, np.sqrt((errors**2).mean()).round(4).to_dict())


def forecasts(delays):
    for model in [
        *(sda.ExponentialSmoothing(period=period) for period in (None, 7)),
        *(sda.Autoregression(period=period) for period in (None, 7)),
        sda.NeighborsForecaster(),
    ]:
        result = sda.backtest(model, delays, start=255)
        print(model, f"{result.mean_squared_error / result.last_value_error:.2f}")


def changes():
    """The share of calm series with an alarm, and of those with two jumps that show just two."""
    rng = np.random.default_rng(5)

    def noise(n, rho):
        return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=n + 200))[200:]

    def counts(make):
        return np.array([len(sda.change_points(make())) for _ in range(TRIALS)])

    for n in (40, 100, 300, 3000):
        raised = np.arange(n) * 3 // n == 1
        calm = [lambda n=n, rho=rho: noise(n, rho) for rho in (0, 0.5, 0.9)]
        calm.append(lambda n=n: noise(n, 0.9) + noise(n, 0))
        jumps = [lambda n=n, step=size * raised: noise(n, 0) + step for size in (1.5, 4)]
        alarms = [np.mean(counts(make) > 0).item() for make in calm]
        print(n, alarms, [np.mean(counts(make) == 2).item() for make in jumps])


def windows(delays):
    """The largest errors of three quantiles, in standard deviations of the cells."""
    for y, window, how in [(series(3000, "buckets")(0), 200, "barycenter"), (delays, 90, "pool")]:
        times = np.arange(window, len(y), len(y) // 20)
        cells = [getattr(sda, how)(y[t + 1 - window : t + 1]) for t in times]
        exact, found = (
            pd.Series(sda.histograms(cells)).sda,
            sda.rolling(y, window, how).iloc[times].sda,
        )
        gaps = exact.quantile([0.5, 0.9, 0.99]) - found.quantile([0.5, 0.9, 0.99]).to_numpy()
        print(how, gaps.abs().div(exact.std(), axis=0).max().round(4).to_dict())


if __name__ == "__main__":
    flights = sda.datasets.load_flights()
    by_day = sda.aggregate(flights, by="date", histograms=["dep_delay"])["dep_delay"]
    counties()
    forecasts(by_day)
    windows(by_day)
    changes()
