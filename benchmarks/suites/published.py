"""Published classes, and series of cells over time."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import sda_jax as sda
from benchmarks import peers
from benchmarks.checks import within
from benchmarks.job import Job
from tests import definitions

INCOMES = 1000 * np.array([0, 10, 15, 20, 25, 30, 35, 40, 45, 50, 60, 75, 100, 125, 150, 200])
LABELS = [f"${a:,} to ${b - 1:,}" for a, b in itertools.pairwise(INCOMES)]
LATENCIES = np.array([0, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30])
MINUTES = 365 * 24 * 60


def counties(n):
    """Incomes that follow Dagum's law, in the classes of the US census, with their means."""

    def make(seed):
        rng = np.random.default_rng(seed)
        law = stats.burr(rng.uniform(3, 4, (n, 1)), 0.4, scale=rng.uniform(6e4, 9e4, (n, 1)))
        counts = rng.poisson(20_000 * np.diff(law.cdf(INCOMES), append=1))
        return pd.DataFrame(counts, columns=[*LABELS, "$200,000+"]).assign(mean=law.mean()[:, 0])

    return make


def with_tails(frame):
    return sda.from_classes(frame.iloc[:, :-1], tail="pareto")


def binsmooth(job, frame):
    return peers.published(job, np.vstack([[*INCOMES[1:], 0, 0], frame]))


def check_means(tolerance, frame, ours, _):
    return within(tolerance, ours.sda.mean(), frame["mean"], "the true means")


def series(n, kind):
    """A daily cycle of log-normal values, in a monitor's buckets, deciles or default cells."""

    def make(seed):
        rng = np.random.default_rng(seed)
        scale = 0.1 * np.exp(0.3 * np.sin(np.arange(n) * np.pi / 720) + rng.normal(0, 0.1, n))
        scale[n // 2 :] *= 2
        if kind == "buckets":
            counts = rng.poisson(500 * np.diff(stats.lognorm.cdf(LATENCIES / scale[:, None], 1)))
            cells = sda.histograms(LATENCIES, counts + 1, counts=counts.sum(1))
        elif kind == "deciles":
            edges = stats.lognorm.ppf(np.linspace(0.001, 0.999, 11), 1) * scale[:, None]
            cells = sda.from_quantiles(edges, np.linspace(0, 1, 11))
        else:
            cells = sda.from_distributions(stats.lognorm(1)).take(np.zeros(n, int)) * scale
        return pd.Series(cells, pd.date_range("2021", periods=n, freq="min"))

    return make


def histdawass(job, y):
    cells = np.array(definitions.cells_of(y))
    edges = np.column_stack([cells[:, 0, 0], cells[:, :, 1]])
    totals = np.pad(cells[:, :, 2].cumsum(1), [(0, 0), (1, 0)])
    return peers.published(job, np.hstack([edges, totals / totals[:, -1:]]))


def forecaster(model):
    return lambda y: model.fit(y).forecast()


def check_forecast(y, ours, theirs):
    """Where cells have their own weights, near ties between neighbours may go either way."""
    assert y.sda.mean().min() < ours.sda.mean().item() < y.sda.mean().max()
    return None if theirs is None else within(0.01, ours.sda.mean(), theirs)


def check_rolling(window, y, ours, _):
    expected = y.sda.mean()[:5000].rolling(window).mean()
    return within(0.01, ours[window:5000].sda.mean(), expected[window:], "pandas")


def check_changes(y, ours, _):
    assert np.abs(y.index.get_indexer(ours) - len(y) // 2).min() < 720


def check_backtest(y, ours, _):
    assert ours.mean_squared_error < ours.last_value_error


JOBS = {
    f"classes-{job}": Job(
        counties(300),
        run,
        partial(check_means, tolerance),
        partial(binsmooth, job),
        "binsmooth",
        500,
    )
    for job, run, tolerance in [
        ("tail", with_tails, 0.1),
        ("means", partial(sda.from_classes, means="mean"), 1e-9),
    ]
}
for job, model in [
    ("smoothing", sda.ExponentialSmoothing(0.3)),
    ("neighbours", sda.NeighborsForecaster(3, window=1)),
]:
    for kind, n in [("buckets", 100), ("buckets", 365), ("deciles", 365)]:
        peer = partial(histdawass, job)
        JOBS[f"series-{job}-{kind}/{n}"] = Job(
            series(n, kind),
            forecaster(model),
            check_forecast,
            peer,
            "HistDAWass",
            100,
        )
for kind in ("buckets", "default"):
    on_a_year = partial(Job, series(MINUTES, kind), max_gigabytes=2, repeats=1)
    for how in ("barycenter", "pool"):
        for window in (10, 1000):
            JOBS[f"year-{how}-{window}-{kind}"] = on_a_year(
                partial(sda.rolling, window=window, how=how), partial(check_rolling, window)
            )
    JOBS[f"year-changes-{kind}"] = on_a_year(sda.change_points, check_changes)
    for name, model in [
        ("smoothing", sda.ExponentialSmoothing()),
        ("autoregression", sda.Autoregression()),
        ("neighbours", sda.NeighborsForecaster()),
    ]:
        JOBS[f"year-{name}-{kind}"] = on_a_year(forecaster(model), check_forecast)
        if name != "neighbours":
            backtest = partial(sda.backtest, model, start=MINUTES // 4)
            JOBS[f"year-backtest-{name}-{kind}"] = on_a_year(backtest, check_backtest)
