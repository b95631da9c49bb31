"""The errors of the models of records, on simulated records.

`python -m benchmarks.records_errors [fits|counts|levels] [TRIALS]` prints the tables of
`docs/records.md`.
"""

import itertools
import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import sda_jax as sda

DECILES = np.arange(1, 10) / 10
# Each family's true parameters, and its distribution.
TRUTHS = {"normal": (10, 2), "lognormal": (1, 0.8), "gamma": (2, 3), "weibull": (1.5, 3)}
FAMILIES = {
    "normal": stats.norm(10, 2),
    "lognormal": stats.lognorm(0.8, scale=np.e),
    "gamma": stats.gamma(2, scale=3),
    "weibull": stats.weibull_min(1.5, scale=3),
}


def draw(family, counts, rng, between=0.0):
    """Records of units whose locations have the deviation `between`, in that of their records."""
    units = np.repeat(np.arange(len(counts)), counts)
    x = FAMILIES[family].rvs(len(units), random_state=rng)
    shifts = between * rng.normal(size=len(counts))[units]
    x = x + 2 * shifts if family == "normal" else x * np.exp(0.8 * shifts)
    return pd.DataFrame({"unit": units, "x": x})


def extremes(records, _):
    return sda.aggregate(records, by="unit", intervals=["x"])["x"]


def histograms(records, _, **options):
    return sda.aggregate(records, by="unit", histograms=["x"], **options)["x"]


def classes(records, family):
    """Eight classes that are equally likely in the typical unit, with open ends."""
    edges = FAMILIES[family].ppf(np.arange(1, 8) / 8).round(2)
    places = 8 * records["unit"] + np.searchsorted(edges, records["x"])
    counts = np.bincount(places, minlength=8 * (records["unit"].max() + 1)).reshape(-1, 8)
    inner = [f"[{low}, {high})" for low, high in itertools.pairwise(edges)]
    labels = [f"under {edges[0]}", *inner, f"{edges[-1]} or more"]
    return pd.Series(sda.modal(counts, labels, counts=counts.sum(axis=1)))


SUMMARIES = {
    "8 classes": classes,
    "Deciles": partial(histograms, levels=DECILES),
    "Default cells": histograms,
    "Minimum and maximum": extremes,
}


def span(values, form):
    return f"{min(values):{form}} to {max(values):{form}}"


def fits(n_units):
    """Over the families: the bias of the spread, and how often two errors cover the truth."""
    rng = np.random.default_rng(0)
    for name, summarise in SUMMARIES.items():
        row = [name]
        for count in (30, 300):
            biases, covered = [], []
            for family, truth in TRUTHS.items():
                counts = np.full(n_units, count)
                cells = summarise(draw(family, counts, rng), family)
                found = sda.fit_distributions(cells, family, counts=counts).to_numpy()[:, :4]
                estimates, errors = np.hsplit(found.astype(float), 2)
                spread = 1 if "normal" in family else 0
                biases.append(np.nanmean(estimates[:, spread]) / truth[spread] - 1)
                covered.extend((np.abs(estimates - truth) <= 1.96 * errors).mean(axis=0))
            row += [span(biases, "+.1%"), span(covered, ".1%")]
        print(f"| {' | '.join(row)} |", flush=True)


def counts(n_units):
    """For each family, the effects of 200 records against 20 on location and log scale."""
    rng, sizes = np.random.default_rng(0), np.tile([20, 200], n_units // 2)
    X = pd.DataFrame({"large": sizes == 200})
    for name, summarise in SUMMARIES.items():
        row = [name]
        for family in FAMILIES:
            y = summarise(draw(family, sizes, rng), family)
            effects = sda.RecordsRegression(family).fit(X, y, sizes).coef_.loc["large"]
            row.append(f"{effects['location']:+.3f}, {effects['log_scale']:+.3f}")
        print(f"| {' | '.join(row)} |", flush=True)


DESIGNS = {
    "80 units of 50 and 200 records": (np.tile([50, 200], 40), 0),
    "The same; locations vary": (np.tile([50, 200], 40), 0.5),
    "6 units of 30 records and 24 of 300; locations vary": (np.repeat([30, 300], [6, 24]), 0.25),
}


def levels(n_trials):
    """How often the test at 5% finds an effect of the count. The families take turns."""
    for design, (sizes, between) in DESIGNS.items():
        rng = np.random.default_rng(0)
        X, rejected = pd.DataFrame({"large": sizes == sizes.max()}), []
        for family in np.resize(list(FAMILIES), n_trials):
            records, model = draw(family, sizes, rng, between), sda.RecordsRegression(str(family))
            tests = (
                model.fit(X, summarise(records, family), sizes).test(n_resamples=199)
                for summarise in SUMMARIES.values()
            )
            rejected.append([test.pvalue <= 0.05 for test in tests])
        print(f"| {design} | {' | '.join(f'{x:.1%}' for x in np.mean(rejected, 0))} |", flush=True)


def main():
    tables = {"fits": (fits, 4000), "counts": (counts, 20_000), "levels": (levels, 400)}
    for name in sys.argv[1:2] or tables:
        table, size = tables[name]
        table(int(sys.argv[2]) if len(sys.argv) > 2 else size)


if __name__ == "__main__":
    main()
