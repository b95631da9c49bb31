"""Distributions fitted to class counts, beside SciPy and R's fitdistrplus, and their regression."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import optimize, special

import sda_jax as sda
from benchmarks import peers
from benchmarks.job import Job

LIMITS = np.array([0, 10, 15, 20, 25, 30, 35, 40, 45, 50, 60, 75, 100, 125, 150, 200.0])
LABELS = ["under 10", *(f"[{a}, {b})" for a, b in pairwise(LIMITS[1:])), "200 or more"]
# The peers fit this many cells, and their time is scaled to all.
PEER_CELLS = 200
IN_R = {"normal": "norm", "lognormal": "lnorm", "gamma": "gamma", "weibull": "weibull"}


class Incomes(NamedTuple):
    counts: np.ndarray
    column: pd.Series


def incomes(n, seed):
    """Counts of 200 to 20,000 log-logistic incomes, which follow none of the families."""
    rng = np.random.default_rng(seed)
    middle, spread = rng.normal(3.8, 0.3, (n, 1)), rng.uniform(0.35, 0.6, (n, 1))
    reached = special.expit((np.log(LIMITS[1:]) - middle) / spread)
    sizes = (200 * 100 ** rng.random(n)).astype(int)
    counts = rng.multinomial(sizes, np.diff(reached, prepend=0, append=1))
    return Incomes(counts, pd.Series(sda.modal(counts, LABELS, counts=sizes)))


def fit(family, data):
    return sda.fit_distributions(data.column, family)


def by_scipy(family, counts):
    """BFGS on bare ufuncs, from the moments of the classes' middles. It gives no errors."""
    edges, middles = LIMITS[1:], np.append((LIMITS[:-1] + LIMITS[1:]) / 2, 250)
    if family != "normal":
        edges, middles = np.log(edges), np.log(middles)
    reached, shares = np.append(np.zeros(len(LIMITS)), 1), counts / counts.sum()
    mean = shares @ middles
    deviation = np.sqrt(shares @ (middles - mean) ** 2)

    def loss(point):
        shifted, scale = edges - mean - deviation * point[0], deviation * np.exp(point[1])
        if family == "gamma":
            reached[1:-1] = special.gammainc(scale**-2, np.exp(shifted) / scale**2)
        elif family == "weibull":
            reached[1:-1] = -np.expm1(-np.exp(shifted / scale))
        else:
            reached[1:-1] = special.ndtr(shifted / scale)
        return -shares @ np.log(np.maximum(reached[1:] - reached[:-1], 1e-300))

    return -optimize.minimize(loss, np.zeros(2)).fun * counts.sum()


def scipy_loop(family, data):
    def loop(rows):
        return [by_scipy(family, row) for row in rows]

    seconds, answer = peers.warm(loop, data.counts[:PEER_CELLS], repeats=3)
    return seconds * len(data.counts) / PEER_CELLS, answer


def in_r(family, data):
    rows = np.vstack([LIMITS, data.counts[:PEER_CELLS]])
    seconds, answer = peers.fitdistrplus(IN_R[family], rows)
    return seconds * len(data.counts) / PEER_CELLS, answer


def check(family, data, ours, theirs):
    """Every cell has a fit, which is as likely as SciPy's and no less than the peer's."""
    assert (ours["reason"] == "").all()
    found = ours["log_likelihood"].to_numpy()
    assert_allclose(found[:20], [by_scipy(family, row) for row in data.counts[:20]], 1e-7)
    if theirs is not None:  # whose differences of probabilities lose digits in the upper tail
        assert (found[:PEER_CELLS] >= np.array(theirs) * (1 + 1e-5)).all()


def job(family, n, peer=None, name="", **targets):
    peer = peer and partial(peer, family)
    return Job(
        partial(incomes, n), partial(fit, family), partial(check, family), peer, name, **targets
    )


def ranges(n, seed):
    rng = np.random.default_rng(seed)
    X, counts = pd.DataFrame(rng.normal(size=(n, 5))), rng.integers(20, 2000, n)
    highest = rng.random(n) ** (1 / counts)
    lowest = highest * (1 - rng.random(n) ** (1 / (counts - 1)))
    bounds = (X[0].to_numpy() + special.ndtri(level) for level in (lowest, highest))
    return X, sda.intervals(*bounds), counts


def check_slope(data, ours, _):
    assert_allclose(ours.coef_.iloc[0], [1, 0], atol=0.02)


JOBS = {
    **{f"records-{x}": job(x, 20_000, scipy_loop, "SciPy", min_ratio=100) for x in IN_R},
    **{f"records-r-{x}": job(x, 20_000, in_r, "fitdistrplus") for x in IN_R},
    **{f"records-fit/{n}": job("lognormal", n) for n in (20, 200_000)},
    **{
        f"records-regression/{n}": Job(
            partial(ranges, n), lambda data: sda.RecordsRegression().fit(*data), check_slope
        )
        for n in (10**4, 10**5)
    },
}
