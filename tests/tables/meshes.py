"""Calls on sharded cells under a caller's mesh. They need a process with four devices."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType
from numpy.testing import assert_allclose

import sda_jax as sda
from sda_jax import core


def loss(cells):
    centre, batch = core.barycenter(cells), cells[jnp.array([3, 30])]
    y = core.to_coordinates(core.support(cells))
    return (
        core.squared_mallows(cells, centre).sum()
        + core.crps(batch, 1.0).sum()
        + core.fit_gaussian(y).log_likelihood
    )


def results(cells):
    distances, boxes = sda.pairwise_distances(cells), core.support(cells)
    return [
        *jax.tree.leaves(jax.jit(jax.value_and_grad(loss))(cells)),
        distances * core.mean(cells)[:, :1],
        core.std(sda.barycenter(cells)),
        sda.cov(cells),
        core.mean(sda.StandardScaler().fit_transform(boxes)),
        sda.IntervalGaussian().fit(boxes).score_samples(boxes),
    ]


def check():
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 4)
    jax.config.update("jax_enable_x64", True)
    table = sda.datasets.make_histograms(40, 2, random_state=0)
    plain = sda.as_histograms(table)
    expected, covariance = jax.tree.map(np.asarray, results(plain)), sda.cov(table)
    for axes in (AxisType.Explicit, AxisType.Auto):
        mesh = jax.make_mesh((4,), ("units",), (axes,))
        cells = jax.device_put(plain, jax.NamedSharding(mesh, jax.P("units")))
        with jax.set_mesh(mesh):
            for found, wanted in zip(results(cells), expected, strict=True):
                assert_allclose(found, wanted, 1e-6, 1e-7)
            assert_allclose(sda.cov(sda.shard(table, mesh)), covariance)
            assert core.mean(cells).sharding.spec[0] == "units"
