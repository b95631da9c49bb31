"""`IntervalModel` against the closed form of the Gaussian, as a density and as an algorithm."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import sda_jax as sda
from sda_jax import core
from tests.samples import interval_table


def gaussian(y, p):
    """`root` is a whole matrix, so the data do not determine it."""
    return core.gaussian_logpdf(y, p["mean"], p["root"] @ p["root"].T)


def start(key, mean, covariance):
    return {"mean": mean, "root": jnp.diag(jnp.diagonal(covariance) ** 0.5)}


def report(p):
    return {"mean": p["mean"], "covariance": p["root"] @ p["root"].T, "root": p["root"]}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Moments(core.Algorithm):
    """The state is the parameters and their last score."""

    def start(self, parameters):
        return parameters, jnp.array(-jnp.inf)

    def trial(self, state):
        return state[0]

    result = trial

    def statistics(self, trial, y, weights):
        z = jnp.column_stack([y, jnp.ones(len(y))])
        return z.T @ (weights[:, None] * z), weights @ jax.vmap(gaussian, (0, None))(y, trial)

    def update(self, state, statistics):
        sums, score = statistics
        mean = sums[-1, :-1] / sums[-1, -1]
        root = jnp.linalg.cholesky(sums[:-1, :-1] / sums[-1, -1] - jnp.outer(mean, mean))
        return ({"mean": mean, "root": root}, score), core.Status(score, score - state[1] < 1e-9)


MODEL = sda.IntervalModel(gaussian, start, report, progress=False)


def units(n, scale=1):
    y = np.random.default_rng(0).normal(size=(n, 2)) @ [[2, 0.3], [0, 0.4]] + [5, 0]
    return interval_table(y * [scale, 1] + [0, np.log(scale)])


def assert_gaussian(found, table, weights=None):
    expected = sda.IntervalGaussian("C1").fit(table, sample_weight=weights)
    errors = found.standard_errors()
    for name, error in expected.standard_errors().items():
        assert_allclose(found.estimates_[name], getattr(expected, f"{name}_"), 1e-6)
        assert_allclose(errors[name], error, 1e-5)
    assert np.isnan(errors["root"][0, 1])
    assert found.n_parameters_ == expected.n_parameters_
    assert_allclose([found.bic_, found.aic_], [expected.bic_, expected.aic_], 1e-10)
    assert_allclose(found.score_samples(table), expected.score_samples(table), 1e-5)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e8])
def test_the_gaussian_density_gives_the_gaussian_fit_in_any_units(scale):
    table, weights = units(60, scale), np.arange(60) % 4
    assert_gaussian(clone(MODEL).fit(table, sample_weight=weights), table, weights)


def test_an_algorithm_gets_the_same():
    table = units(60)
    assert_gaussian(clone(MODEL).set_params(model=Moments()).fit(table), table)


@pytest.mark.slow
def test_a_stored_table_and_a_warm_start(tmp_path):
    table = units(5000)
    sda.write(table.iloc[:2500], tmp_path / "a.parquet")
    sda.write(table.iloc[2500:], tmp_path / "b.parquet")
    model = clone(MODEL).set_params(warm_start=True)
    assert_gaussian(model.fit(sda.scan(tmp_path / "*.parquet")), table)
    assert model.fit(sda.scan(tmp_path / "*.parquet")).n_iter_ == 1
    assert "covariance[0, 1]" in str(model.summary())


def test_many_starts_find_the_higher_maximum():
    def cauchy(y, location):
        return -jnp.log1p(((y[0] - location) / 0.1) ** 2)

    midpoints = np.r_[np.full(25, -3.0), np.full(15, 0.0), np.full(20, 4.0)]
    table = interval_table(np.column_stack([midpoints, np.zeros(60)]))
    model = sda.IntervalModel(cauchy, lambda key, mean, covariance: 3 * mean[0], n_init=1)
    assert model.fit(table).parameters_ == pytest.approx(0, abs=0.01)
    assert model.set_params(n_init=20).fit(table).parameters_ == pytest.approx(-3, abs=0.01)


def test_fits_that_fail_say_why():
    table = units(60)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = clone(MODEL).set_params(max_iter=1).fit(table)
    with pytest.raises(ValueError, match="not at a maximum"):
        model.standard_errors()
    with pytest.raises(ValueError, match="not finite at any start"):
        sda.IntervalModel(lambda y, p: jnp.log(-1 - p["mean"][0] ** 2), start).fit(table)
    with pytest.raises(TypeError, match="log-density or a core.Algorithm"):
        clone(MODEL).set_params(model="t").fit(table)
    with pytest.raises(TypeError, match="must be a pytree"):
        sda.IntervalModel(type("Plain", (Moments,), {})(), start).fit(table)
    with pytest.raises(ValueError, match=r"one number for a unit, not the shape \(2,\)"):
        sda.IntervalModel(lambda y, p: y - p["mean"], start).fit(table)
