"""How often each test rejects a true null at 5%. Run `python -m benchmarks.levels`."""

import argparse
import warnings
from functools import partial

import numpy as np

import sda_jax as sda

GROUPS, STARTS = 4, 16


def manova(n, seed, truth, n_variables=4, alpha_star=0, **options):
    table = sda.datasets.make_intervals(
        n, n_variables, configuration=truth, alpha_star=alpha_star, random_state=[0, seed]
    )
    if alpha_star:
        options |= {"distribution": "skew_normal", "n_resamples": 1, "n_init": STARTS}
    return sda.manova(table, np.arange(n) % GROUPS, random_state=seed, **options)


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
    "MANOVA, Gaussian by BIC": partial(manova, truth="C3", n_resamples=199),
    "ANOVA, Gaussian C1": partial(manova, truth="C1", n_variables=1, configuration="C1"),
    "ANOVA, Gaussian by BIC": partial(manova, truth="C1", n_variables=1, n_resamples=199),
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


def rejections(test, n, runs):
    """The shares rejected by `pvalue` and by `pvalue_chi2`.

    With one resample for each data set, the resamples are pooled into one null distribution
    (Giacomini, Politis and White's warp-speed method).
    """
    results = [test(n, seed) for seed in range(runs)]
    pvalues = np.array([result.pvalue for result in results])
    if results[0].resampled is not None and len(results[0].resampled) == 2:
        observed, pooled = np.transpose([result.resampled for result in results])
        pvalues = (1 + (pooled >= observed[:, None]).sum(1)) / (1 + runs)
    return np.mean(pvalues <= 0.05), np.mean([result.pvalue_chi2 <= 0.05 for result in results])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gaussian", type=int, default=2000, help="data sets for each such test")
    parser.add_argument("--skew-normal", type=int, default=500, help="data sets for each such test")
    runs = parser.parse_args()
    warnings.simplefilter("ignore", sda.BoundaryWarning)
    print("| Test | n = 30 | χ² | n = 300 | χ² |\n" + "| --- " * 5 + "|")
    for tests, count in ((GAUSSIAN_TESTS, runs.gaussian), (SKEW_NORMAL_TESTS, runs.skew_normal)):
        for name, test in tests.items() if count else ():
            shares = [f"{share:.1%}" for n in (30, 300) for share in rejections(test, n, count)]
            print(f"| {name} | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main()
