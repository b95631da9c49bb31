"""The core inside a researcher's model: a loss and a log-density with their gradients."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jax.scipy.stats import norm

import sda_jax as sda
from benchmarks import checks, peers
from benchmarks.data import interval_table, table
from benchmarks.job import Job
from sda_jax import core
from tests import definitions


def compiled(function):
    """A function's value and its gradient in the first part of its data, in float64."""
    both = jax.jit(jax.value_and_grad(function))

    def run(data):
        with jax.enable_x64(True):
            return jax.block_until_ready(both(*data))

    return run


def on_device(make):
    def data(seed):
        with jax.enable_x64(True):
            return jax.block_until_ready(jax.device_put(make(seed)))

    return data


def pairs_of_cells(n):
    def make(seed):
        cells = sda.as_histograms(table(n)(seed))
        return cells[:, 0], cells[:, 1]

    return on_device(make)


mallows_loss = compiled(lambda a, b: core.squared_mallows(a, b).mean())


def pot_loss(data):
    """POT's loss on the bins' centres as sorted atoms, with its gradient in those and weights."""
    ot = peers.installed("ot")

    def loss(first, second):
        (u, u_weights), (v, v_weights) = first, second
        return ot.wasserstein_1d(u, v, u_weights, v_weights, p=2, require_sort=False).mean()

    with jax.enable_x64(True):
        atoms = [((x.lower + x.upper).T / 2, x.weight.T) for x in data]
    return peers.warm(compiled(loss), jax.block_until_ready(atoms), 25)[0], None


def check_loss(data, ours, _):
    """Moving all cells of one side changes the loss by twice the mean gap between their means."""
    (a, b), (_, gradient) = jax.tree.map(np.asarray, (data, ours))
    means = [(x.weight * (x.lower + x.upper)).sum(1).mean() / 2 for x in (a, b)]
    found = (gradient.lower + gradient.upper).sum()
    return checks.within(1e-9, found, 2 * (means[0] - means[1]), "the definition")


def parameters_and_units(n):
    def make(seed):
        y = definitions.coordinates(interval_table(n)(seed))
        return (y.mean(0), np.linalg.cholesky(np.cov(y.T)), np.linspace(-2, 3, 8)), y

    return on_device(make)


def plain_log_likelihood(parameters, y):
    """The Skew-Normal in the free chart, as one would write it with `jax.scipy`."""
    (mean, cholesky, a), b = parameters, (2 / jnp.pi) ** 0.5
    delta = a / jnp.sqrt(1 + a @ a)
    q = 1 - b**2 * delta @ delta
    u = b * delta / jnp.sqrt(q)
    r = solve_triangular(cholesky, (y - mean).T, lower=True).T + u
    constant = jnp.log(2 * jnp.sqrt(q)) - jnp.log(jnp.diagonal(cholesky)).sum()
    gaussian = norm.logpdf(r).sum(1) + q * (r @ u) ** 2 / 2
    return (constant + gaussian + norm.logcdf(jnp.sqrt(q) * r @ a)).sum()


def check_same(_, ours, theirs):
    return checks.within(1e-8, *(np.concatenate(jax.tree.leaves(x), None) for x in (ours, theirs)))


def from_cells(make, convert, fit, attribute):
    """A fit to core cells, beside the same fit to their table."""

    def data(seed):
        with jax.enable_x64(True):
            return jax.block_until_ready(convert(frame := make(seed))), frame

    def check(_, ours, theirs):
        return checks.within(1e-6, getattr(ours, attribute), getattr(theirs, attribute))

    return Job(
        data, lambda both: fit(both[0]), check, lambda both: peers.warm(fit, both[1]), "a table", 1
    )


def fit_dsd(data):
    with jax.enable_x64(True):
        columns = getattr(data, "iloc", data)
        return sda.DSDRegression().fit(columns[:, 1:], columns[:, 0])


JOBS = {
    **{
        f"mallows-loss/{n}": Job(
            pairs_of_cells(n), mallows_loss, check_loss, pot_loss, "POT", 2, repeats=25, seeds=2
        )
        for n in (256, 10**5)
    },
    **{
        f"skew-gradient/{n}": Job(
            parameters_and_units(n),
            compiled(lambda parameters, y: core.skew_normal_logpdf_free(y, *parameters).sum()),
            check_same,
            lambda data: peers.warm(compiled(plain_log_likelihood), data, 25),
            "jax.scipy",
            1,
            repeats=25,
            seeds=2,
        )
        for n in (500, 10**5)
    },
    "from-cells-dsd": from_cells(table(10**5), sda.as_histograms, fit_dsd, "alpha_"),
    "from-cells-kmeans": from_cells(
        table(10**4, shared=True), sda.as_histograms, lambda x: sda.KMeans().fit(x), "inertia_"
    ),
    "from-cells-kmeans-own": from_cells(
        table(3000), sda.as_histograms, lambda x: sda.KMeans(5).fit(x), "inertia_"
    ),
    "from-cells-gaussian": from_cells(
        interval_table(10**6), sda.as_intervals, lambda x: sda.IntervalGaussian().fit(x), "mean_"
    ),
}
