"""Mixtures: beside scikit-learn, over sizes, and with many components or variables."""

from typing import NamedTuple

import numpy as np
from numpy.testing import assert_allclose
from sklearn.mixture import GaussianMixture

import sda_jax as sda
from benchmarks import checks, peers
from benchmarks.data import clustered_intervals, clustered_points, interval_table
from benchmarks.job import Job
from sda_jax import core
from sda_jax.models.interval.fitting import FitOptions
from sda_jax.models.interval.mixture.candidates import Candidate
from sda_jax.models.interval.mixture.contest import MixtureContest
from sda_jax.models.interval.problem import problem_of
from sda_jax.tables.sources.coordinates import table_at
from sda_jax.tables.sources.opening import open_source
from tests import definitions

STEPS = 30
FULL = Candidate(5, False, "C1")


def fitter(*model):
    return lambda table: sda.IntervalMixture(*model, progress=False).fit(table)


def groups(n, p, k, **options):
    def make(seed):
        table = sda.datasets.make_intervals(n, p, k, random_state=seed, **options)
        return table.drop(columns="group")

    return make


def diagonal_peer(table):
    """The seconds of scikit-learn's fit to ready coordinates, and its log-likelihood."""
    y = definitions.coordinates(table)
    model = GaussianMixture(5, covariance_type="diag", n_init=10, random_state=0).fit(y)
    return peers.timed(model.fit, y)[0], model.score(y) * len(y)


def check_diagonal(table, ours, theirs):
    checks.check_mixture(table, ours, None)
    return theirs and checks.ahead("likelihood", ours.log_likelihood_, theirs, 1e-4)


class FitUnderWay(NamedTuple):
    """A fit whose table has been converted, so that only its steps remain to be timed."""

    start: core.Mixture
    y: np.ndarray
    contest: MixtureContest


def fit_under_way(n):
    def make(seed):
        start, y = clustered_points(n)(seed)
        options = FitOptions(max_iter=STEPS - 1, tol=0)  # one more step scores the start
        with open_source(table_at(y, range(4))) as source:
            return FitUnderWay(start, y, MixtureContest(problem_of(source, None), [FULL], options))

    return make


def take_steps(fit):
    return fit.contest.continued(FULL, fit.start, 0)


def peer_steps(fit):
    """The time that as many more steps add to scikit-learn's fit."""
    return STEPS * peers.gaussian_mixture((fit.start, fit.y))[0], None


def check_steps(fit, ours, _):
    assert ours.n_iter == STEPS - 1
    actual = definitions.mixture_logpdf(fit.y, *ours.mixture).sum()
    assert_allclose(ours.log_likelihood, actual, rtol=1e-9)


JOBS = {
    "mixture-diagonal/3000": Job(
        groups(3000, 40, 5, configuration="C4"),
        fitter(5, False, "C4"),
        check_diagonal,
        diagonal_peer,
        "scikit-learn",
        2,
    ),
    "mixture-steps/1000000": Job(
        fit_under_way(10**6), take_steps, check_steps, peer_steps, "scikit-learn", 50, repeats=3
    ),
    "mixture-50-components/10000": Job(
        groups(10**4, 3, 3, separation=2), fitter(50), checks.check_mixture, max_warm=6.2, repeats=1
    ),
    "mixture-50-variables/1000": Job(
        groups(1000, 50, 3, separation=2), fitter(5), checks.check_mixture, max_warm=3, repeats=1
    ),
    "mixture-first-call/60": Job(
        interval_table(60), fitter(), checks.check_mixture, max_cold=2, repeats=1
    ),
} | {
    f"mixture/{n}": Job(
        clustered_intervals(n), fitter(*FULL), checks.check_mixture, repeats=2, seeds=3
    )
    for n in (1000, 5000, 10**4, 10**6)
}
