"""How often Fréchet regression's test rejects a true null, and how often its bands cover.

`python -m benchmarks.frechet_levels [TRIALS]` prints the table of `docs/frechet.md`. In each
design the variable `x` has no effect, and `z` has one.
"""

import sys
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import signal, stats

import sda_jax as sda

LEVELS = (np.arange(10) + 0.5) / 10


class Draw(NamedTuple):
    """The tested variable, and a row of noise for the position and one for the spread."""

    x: object
    noise: np.ndarray
    index: pd.Index | None = None
    groups: np.ndarray | None = None
    other: object = None


def autoregressive(rng, rho, *shape):
    steps = rng.normal(size=(*shape[:-1], shape[-1] + 100)) * np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], steps)[..., 100:]


def equal_noise(rng, n):
    return Draw(rng.normal(size=n), rng.normal(size=(2, n)))


def noisy_minority(rng, n):
    rare = np.arange(n) % 5 == 0
    return Draw(rare, rng.normal(size=(2, n)) * np.where(rare, 3, 1))


def uneven_categories(rng):
    kinds = np.repeat([*"abcd"], [20, 12, 5, 3])
    return Draw(kinds, rng.normal(size=(2, 40)) * np.repeat([1, 1, 2, 2], [20, 12, 5, 3]))


def beside_a_histogram(rng):
    x, noise = rng.normal(size=30), rng.normal(size=(2, 30))
    other = np.sort(rng.exponential(size=(30, 10))) + (x + rng.normal(size=30))[:, None]
    return Draw(x, noise, other=sda.from_quantiles(other))


def series(rng, rho, n=200):
    days = pd.date_range("2020-01-01", periods=n)
    return Draw(autoregressive(rng, rho, n), autoregressive(rng, rho, 2, n), days)


def months(rng):
    days = pd.date_range("2021-01-01", "2021-12-31")
    return Draw(pd.Categorical(days.month), autoregressive(rng, 0.5, 2, len(days)), days)


def panel(rng, n_series=5, n_days=120):
    """The covariate and the noise each have a part that all series share."""
    own, shared = (autoregressive(rng, 0.7, 3, k, n_days) for k in (n_series, 1))
    x, *noise = (own + shared).reshape(3, -1) / np.sqrt(2)
    days = pd.date_range("2020-01-01", periods=n_days)
    return Draw(x, np.array(noise), pd.MultiIndex.from_product([range(n_series), days]))


def patients(rng, n_patients, n_treated):
    groups = np.repeat(np.arange(n_patients), rng.integers(2, 9, n_patients))
    noise = rng.normal(size=(2, n_patients))[:, groups] + 0.5 * rng.normal(size=(2, len(groups)))
    return Draw(groups < n_treated, noise, groups=groups)


DESIGNS = {
    "30 units": partial(equal_noise, n=30),
    "2,000 units": partial(equal_noise, n=2000),
    "30 units; a fifth are 3 times as noisy": partial(noisy_minority, n=30),
    "200 units; the same": partial(noisy_minority, n=200),
    "Categories of 20, 12, 5 and 3; the last two twice as noisy": uneven_categories,
    "30 units, beside a correlated histogram": beside_a_histogram,
    "200 days, autocorrelation 0.5": partial(series, rho=0.5),
    "200 days, autocorrelation 0.9": partial(series, rho=0.9),
    "The month as a category; 365 days, autocorrelation 0.5": months,
    "5 series of 120 days, with common shocks": panel,
    "12 patients of 2 to 8 days; 6 treated": partial(patients, n_patients=12, n_treated=6),
    "30 patients; 5 treated": partial(patients, n_patients=30, n_treated=5),
}


def rates(design, n_trials):
    """The shares of trials in which p ≤ 0.05, and in which the last 95% band of `x` covers 0."""
    rng, outcomes = np.random.default_rng(0), []
    for _ in range(n_trials):
        draw = design(rng)
        position, of_spread = draw.noise
        X = pd.DataFrame({"z": rng.normal(size=len(position)), "x": draw.x}, draw.index)
        spread = 4 + np.tanh(of_spread / 4) * 4
        values = (X["z"].to_numpy() + position)[:, None] + spread[:, None] * stats.norm.ppf(LEVELS)
        if draw.other is not None:
            X["other"] = draw.other
        y = pd.Series(sda.from_quantiles(values), draw.index)
        model = sda.FrechetRegression().fit(X, y, groups=draw.groups)
        band = model.effects(LEVELS).tail(len(LEVELS))
        covers = ((band["lower"] <= 0) & (band["upper"] >= 0)).all()
        outcomes.append([model.test("x").pvalue <= 0.05, covers])
    return np.mean(outcomes, axis=0)


def main():
    n_trials = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    for name, design in DESIGNS.items():
        rejected, covered = rates(design, n_trials)
        print(f"| {name} | {rejected:.1%} | {covered:.1%} |", flush=True)


if __name__ == "__main__":
    main()
