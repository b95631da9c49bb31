"""Distance matrices of many units, growing covariances, and correlations with missing cells."""

import numpy as np

import sda_jax as sda
from benchmarks import checks, peers
from benchmarks.data import table
from benchmarks.job import Job
from tests import definitions


def with_missing_cells(n, shared):
    def make(seed):
        cells = sda.datasets.make_histograms(n, 50, shared_weights=shared, random_state=seed)
        return cells.mask(np.random.default_rng(seed).random(cells.shape) < 0.05)

    return make


def check_first_pair(data, ours, _):
    pair = definitions.covariance(definitions.rows_of(data.iloc[:, :2].dropna()))
    expected = pair[0][1] / np.sqrt(pair[0][0] * pair[1][1])
    return checks.within(1e-9, ours.iloc[0, 1], expected, "the definition")


def distances(data, *peer):
    return Job(data, sda.pairwise_distances, checks.check_distances, *peer, repeats=5)


JOBS = {
    "distances-own/5000": distances(table(5000), peers.pot, "POT", 200),
    "distances-shared/10000": distances(table(10**4, True), peers.scikit_learn, "scikit-learn", 2),
    **{
        f"covariance-own/{n}": Job(
            table(n), sda.cov, checks.check_covariance, max_gigabytes=2.5, repeats=1
        )
        for n in (10**5, 10**6)
    },
    **{
        f"correlation-missing-{weights}/300": Job(
            with_missing_cells(300, weights == "shared"), sda.corr, check_first_pair, repeats=3
        )
        for weights in ("own", "shared")
    },
}
