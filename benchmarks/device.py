"""Core functions on data that is already on the device, with the targets for an H100.

On a CPU they run at a hundredth of the size, without targets.
"""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose

import sda_jax as sda
from benchmarks.checks import within
from benchmarks.data import clustered_points, interval_table, table
from benchmarks.job import Job
from sda_jax import core
from tests import definitions

STEPS = 20


def job(make, function, check, seconds):
    """`check(data, result)` gets both on the host."""
    compiled = jax.jit(function)

    def data(seed):
        with jax.enable_x64(True):
            return jax.block_until_ready(jax.device_put(make(seed)))

    def run(data):
        with jax.enable_x64(True):
            return jax.block_until_ready(compiled(data))

    def on_host(data, ours, _):
        return check(*jax.tree.map(np.asarray, (data, ours)))

    return Job(data, run, on_host, max_warm=seconds, repeats=3)


def cells(n, shared=False):
    return lambda seed: sda.as_histograms(table(n, shared)(seed))


def coordinates(n):
    return lambda seed: definitions.coordinates(interval_table(n)(seed))


def check_distances(data, ours):
    rows = np.stack([leaf[:8] for leaf in data.arrays], -1)
    expected = [
        sum(definitions.mallows(*x) ** 2 for x in zip(rows[0], row, strict=True)) for row in rows
    ]
    return within(1e-9, ours[0, :8] ** 2, expected, "the definition")


def fit_dsd(data):
    x, y = (jax.tree.map(lambda leaf, j=j: leaf[:, j], data) for j in (slice(1, None), 0))
    return core.fit_dsd(x, y)


def check_dsd(data, ours):
    means = (data.weight * (data.lower + data.upper)).sum(-1).mean(0) / 2
    assert ours.converged
    assert_allclose(ours.intercept + (ours.alpha - ours.beta) @ means[1:], means[0], atol=1e-9)


def check_skew_normal(y, ours):
    with jax.enable_x64(True):
        direct = jax.tree.map(np.asarray, core.free_to_direct(*ours[:3]))
    expected = definitions.skew_normal_logpdf(y, *direct).sum()
    return within(1e-9, ours.log_likelihood, expected, "the definition")


def check_em_step(data, ours):
    expected = definitions.mixture_logpdf(data[1], *data[0]).sum()
    return within(1e-9, ours[1], expected, "the definition")


def points(n, shared):
    def make(seed):
        found = cells(n, shared)(seed)
        columns = [jax.tree.map(lambda leaf, j=j: leaf[:, j], found) for j in range(3)]
        return core.as_points(*map(core.embed if shared else core.as_knots, columns))

    return make


def lloyd_steps(data, k):
    start = jax.nn.one_hot(jnp.arange(len(data.vectors)) % k, k)
    return core.fit_kmeans(data, n_clusters=k, start=start, max_iter=STEPS, tol=-1.0)


def check_steps(data, ours):
    assert ours.n_iter == STEPS
    own = 0 if data.shapes is None else data.shapes.norms.sum()
    assert ours.criterion < (data.vectors**2).sum() + own


def device_jobs(gpu):
    n, paired, fits = (10**7, 8000, 1024) if gpu else (10**5, 800, 10)
    jobs = {
        "device-1-distances": job(
            cells(paired), core.distance_matrix, check_distances, 0.3e-9 * 3 * paired**2
        ),
        "device-4-dsd": job(cells(n), fit_dsd, check_dsd, 0.3),
        "device-5-skew-normal": job(coordinates(n), core.fit_skew_normal, check_skew_normal, 0.1),
        "device-6-many-fits": job(
            lambda seed: coordinates(1000 * fits)(seed).reshape(fits, 1000, -1),
            jax.vmap(partial(core.fit_skew_normal, n_init=1)),
            lambda y, ours: check_skew_normal(y[0], jax.tree.map(lambda leaf: leaf[0], ours)),
            0.1,
        ),
        "device-7-em-step": job(
            clustered_points(n), lambda x: core.em_step(*x), check_em_step, 0.5e-9 * n
        ),
        "device-10-kmeans-own": job(
            points(n // 10, False),
            partial(lloyd_steps, k=5),
            check_steps,
            10e-9 * STEPS * 3 * n / 10,
        ),
        "device-11-kmeans-shared": job(
            points(n, True), partial(lloyd_steps, k=8), check_steps, 0.5e-9 * STEPS * n
        ),
    }
    return jobs if gpu else {name: replace(x, max_warm=None) for name, x in jobs.items()}
