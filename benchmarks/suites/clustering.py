"""Whole fits of k-means at every size, and of many fuzzy clusters."""

import numpy as np
from numpy.testing import assert_allclose

import sda_jax as sda
from benchmarks import checks, peers
from benchmarks.data import table
from benchmarks.job import Job


def kmeans(data):
    return sda.KMeans(8, progress=False).fit(data)


def check_memberships(data, ours, _):
    """The memberships of some units are those that their distances to the prototypes give."""
    parts = ours.transform(data.iloc[:20]) ** (-2 / (ours.fuzziness - 1))
    assert_allclose(ours.memberships_[:20], parts / parts.sum(1, keepdims=True), 1e-8)
    assert np.isfinite(ours.inertia_)


JOBS = {
    f"kmeans/{n}": Job(
        table(n, shared=True),
        kmeans,
        checks.check_partition,
        peers.kmeans,
        "scikit-learn",
        2,
        repeats=repeats,
        seeds=3,
    )
    for n, repeats in [(100, 15), (1000, 9), (10**4, 3), (10**5, 1)]
}
JOBS |= {
    f"kmeans-own/{n}": Job(
        table(n),
        lambda data: sda.KMeans(5, progress=False).fit(data),
        checks.check_partition,
        max_gigabytes=2,
        repeats=3,
    )
    for n in (10**3, 10**4, 10**5)
}
JOBS["fuzzy-clusters/50"] = Job(
    table(10**4),
    lambda data: sda.FuzzyCMeans(50, progress=False).fit(data),
    check_memberships,
    max_warm=29 / 4,
    repeats=1,
)
