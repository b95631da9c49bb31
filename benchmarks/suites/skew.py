"""The Skew-Normal fit at every size and on many variables, and the robust fit at several sizes."""

import warnings
from functools import partial

import sda_jax as sda
from benchmarks import checks, peers
from benchmarks.data import interval_table
from benchmarks.job import Job


def fit(data, *model):
    with warnings.catch_warnings(action="ignore", category=sda.BoundaryWarning):
        return sda.IntervalSkewNormal(*model).fit(data)


def check_unless_on_bound(data, ours, theirs):
    """The peer has no bound on α*, so a fit on the bound has no likelihood to compare with."""
    return checks.check_skew_normal(data, ours, None if ours.at_boundary_ else theirs)


def against_sn(n):
    peer = partial(peers.interval_model, "sn")
    return Job(
        interval_table(n), lambda data: fit(data, "C1"), check_unless_on_bound, peer, "sn", 2
    )


def fifty_variables(seed):
    table = sda.datasets.make_intervals(1000, 50, 3, separation=2, random_state=seed)
    return table.drop(columns="group")


def robust(n):
    model = sda.RobustIntervalGaussian("C1")
    return Job(interval_table(n), model.fit, checks.check_robust, repeats=3)


JOBS = {
    **{f"skew-normal/{n}": against_sn(n) for n in (100, 300, 1000, 10**4, 3 * 10**4)},
    "skew-normal-seeds/3000000": Job(
        interval_table(3 * 10**6), lambda data: fit(data, "C1"), checks.check_skew_normal, repeats=3
    ),
    "skew-normal-variables/50": Job(
        fifty_variables,
        lambda data: fit(data, "bic", True),
        checks.check_skew_normal,
        max_warm=2,
        repeats=3,
    ),
    **{f"robust/{n}": robust(n) for n in (1000, 3000)},
}
