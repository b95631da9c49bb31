"""How often each test rejects a true null at 5%. Run `python -m benchmarks.levels`."""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import sda_jax as sda

GROUPS, STARTS, RESAMPLES = 4, 16, 199


def manova(n, seed, truth, n_variables=4, alpha_star=0, **options):
    table = sda.datasets.make_intervals(
        n, n_variables, configuration=truth, alpha_star=alpha_star, random_state=[0, seed]
    )
    if alpha_star:
        options |= {"distribution": "skew_normal", "n_init": STARTS}
    groups = np.arange(n) % GROUPS
    return sda.manova(table, groups, n_resamples=RESAMPLES, random_state=seed, **options)


def nested(n, seed, smaller, larger, alpha_star=0):
    table = sda.datasets.make_intervals(
        n, configuration=smaller.configuration, alpha_star=alpha_star, random_state=[0, seed]
    )
    models = smaller.fit(table), larger.fit(table)
    return sda.likelihood_ratio_test(*models, n_resamples=1, random_state=seed)


gaussian, skewed = sda.IntervalGaussian, partial(sda.IntervalSkewNormal, n_init=STARTS)
GAUSSIAN_TESTS = {
    **{
        f"MANOVA, Gaussian {c}": partial(manova, truth=c, configuration=c)
        for c in ("C1", "C2", "C3", "C4")
    },
    "MANOVA, Gaussian by BIC": partial(manova, truth="C3"),
    "ANOVA, Gaussian C1": partial(manova, truth="C1", n_variables=1, configuration="C1"),
    "ANOVA, Gaussian by BIC": partial(manova, truth="C1", n_variables=1),
    "Gaussian C2 against C1": partial(nested, smaller=gaussian("C2"), larger=gaussian("C1")),
    "Gaussian C4 against C3": partial(nested, smaller=gaussian("C4"), larger=gaussian("C3")),
}
SKEW_NORMAL_TESTS = {
    "MANOVA, Skew-Normal by BIC": partial(manova, truth="C3", alpha_star=3),
    "ANOVA, Skew-Normal C1": partial(
        manova, truth="C1", n_variables=1, alpha_star=3, configuration="C1"
    ),
    "Gaussian C3 against Skew-Normal C3": partial(
        nested, smaller=gaussian("C3"), larger=skewed("C3")
    ),
    "Skew-Normal C4 against C2": partial(
        nested, smaller=skewed("C4"), larger=skewed("C2"), alpha_star=3
    ),
}


# A group of 10 units beside one of 50, in four coordinates: the smaller one's spread and shift.
UNEQUAL = np.repeat([0, 1], [10, 50])
CASES = {
    "Twice the spread": (2, 0),
    "In one coordinate": (np.array([3, 0.3, 0.3, 0.3]), 0),
    "Half the spread": (0.5, 0),
    "Power": (1, 0.6),
}


def coordinates(rng, spread, shift, skewed=False):
    y = rng.normal(size=(len(UNEQUAL), 4))
    if skewed:
        shape = stats.skewnorm(3)
        y[:, 0] = (shape.rvs(len(y), random_state=rng) - shape.mean()) / shape.std()
    y[UNEQUAL == 0] = y[UNEQUAL == 0] * spread + shift
    return y


def intervals(middles, radii):
    columns = map(sda.intervals, (middles - radii).T, (middles + radii).T, strict=True)
    return pd.DataFrame({f"x{j}": column for j, column in enumerate(columns)})


def unequal_manova(case, seed, n_variables=2, **options):
    rng, skewed = np.random.default_rng([1, seed]), "distribution" in options
    y = coordinates(rng, *case, skewed)
    table = intervals(y[:, :n_variables], np.exp(y[:, 2 : 2 + n_variables]))
    count = 1 if skewed and options["equal_covariances"] else RESAMPLES
    return sda.manova(table, UNEQUAL, n_resamples=count, n_init=STARTS, random_state=rng, **options)


def unequal_permutation(case, seed, cells="intervals", n_strata=0, weighted=False, **options):
    """Each kind of cell is linear in the coordinates, so that their spreads move no barycenter."""
    rng, n = np.random.default_rng([1, seed]), len(UNEQUAL)
    y = coordinates(rng, *case)
    if n_strata:
        options["strata"] = np.arange(n) % n_strata
        y[:, 0] += options["strata"]
    if weighted:
        options["weights"] = rng.integers(1, 6, n)
    if cells == "intervals":
        table = intervals(y[:, :2], 20 + y[:, 2:])
    elif cells == "histograms":
        edges = y[:, :1] + (20 + y[:, 2:3]) * np.linspace(-0.2, 0.2, 5)
        table = pd.DataFrame({"x": sda.histograms(edges, rng.gamma(9, size=(n, 4)))})
    else:
        shares = pd.DataFrame(np.hstack([20 + y, 20 - y]), columns=list("abcdefgh"))
        table = pd.DataFrame({"x": sda.modal(shares)})
    return sda.permutation_test(table, UNEQUAL, n_resamples=RESAMPLES, random_state=rng, **options)


UNEQUAL_TESTS = {
    "MANOVA, Gaussian C1": partial(unequal_manova, configuration="C1"),
    "MANOVA, Gaussian by BIC": unequal_manova,
    "ANOVA, Gaussian by BIC": partial(unequal_manova, n_variables=1),
    "Intervals": unequal_permutation,
    "Intervals in 2 strata": partial(unequal_permutation, n_strata=2),
    "Intervals in 10 strata": partial(unequal_permutation, n_strata=10),
    "Intervals with weights from 1 to 5": partial(unequal_permutation, weighted=True),
    "Histograms with their own weights": partial(unequal_permutation, cells="histograms"),
    "Modal cells": partial(unequal_permutation, cells="modal"),
}
UNEQUAL_SKEW_NORMAL_TESTS = {
    "MANOVA, Skew-Normal C4": partial(
        unequal_manova, distribution="skew_normal", configuration="C4"
    ),
}


def rejected(results):
    """The share of the results that `pvalue` rejects.

    With one resample for each data set, the resamples are pooled into one null distribution
    (Giacomini, Politis and White's warp-speed method).
    """
    pvalues = np.array([result.pvalue for result in results])
    if np.size(getattr(results[0], "resampled", None)) == 2:
        observed, pooled = np.transpose([result.resampled for result in results])
        pvalues = (1 + (pooled >= observed[:, None]).sum(1)) / (1 + len(results))
    return np.mean(pvalues <= 0.05)


def rejections(test, n, runs):
    """The shares rejected by `pvalue` and by `pvalue_chi2`."""
    results = [test(n, seed) for seed in range(runs)]
    return rejected(results), np.mean([result.pvalue_chi2 <= 0.05 for result in results])


def unequal_rejections(test, case, runs, equal_covariances=False):
    """The share that is rejected in one of the `CASES`."""
    return rejected(
        [test(CASES[case], seed, equal_covariances=equal_covariances) for seed in range(runs)]
    )


def equal_row(test, runs):
    return [f"{share:.1%}" for n in (30, 300) for share in rejections(test, n, runs)]


def unequal_row(test, runs):
    """For each case the default, and in brackets `equal_covariances=True`."""
    return [
        f"{unequal_rejections(test, case, runs):.1%} "
        f"({unequal_rejections(test, case, runs, True):.0%})"
        for case in CASES
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gaussian", type=int, default=1000, help="data sets for each such test")
    parser.add_argument("--skew-normal", type=int, default=500, help="data sets for each such test")
    parser.add_argument("--unequal", type=int, default=500, help="the same, with unequal groups")
    parser.add_argument("--only", default="", help="run the tests whose names contain this")
    runs = parser.parse_args()
    warnings.simplefilter("ignore", sda.BoundaryWarning)

    def show(row, tests, count):
        for name, test in tests.items():
            if count and runs.only in name:
                print(f"| {name} | {' | '.join(row(test, count))} |", flush=True)

    print("| Test | n = 30 | χ² | n = 300 | χ² |\n" + "| --- " * 5 + "|")
    show(equal_row, GAUSSIAN_TESTS, runs.gaussian)
    show(equal_row, SKEW_NORMAL_TESTS, runs.skew_normal)
    print(f"\n| Test | {' | '.join(CASES)} |\n" + "| --- " * 5 + "|")
    show(unequal_row, UNEQUAL_TESTS, runs.unequal)
    show(unequal_row, UNEQUAL_SKEW_NORMAL_TESTS, runs.skew_normal)


if __name__ == "__main__":
    main()
