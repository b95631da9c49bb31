"""The Skew-Normal as a NumPyro distribution, with the checks that NumPyro makes of its own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from numpyro.distributions import MultivariateNormal, biject_to

from sda_jax import core
from sda_jax.numpyro import SkewNormal
from tests import definitions

KEY = jax.random.key(0)
LOC, ROOT, A = np.array([1.0, -2]), np.array([[2.0, 0], [0.6, 0.5]]), np.array([3.0, -1])


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


@pytest.mark.parametrize(
    ("shapes", "batch"), [(((), (), ()), ()), (((3,), (), ()), (3,)), (((), (4, 1), (3,)), (4, 3))]
)
def test_shapes(shapes, batch):
    given = (np.broadcast_to(x, s + x.shape) for x, s in zip((LOC, ROOT, A), shapes, strict=True))
    model = SkewNormal(*given)
    assert (model.batch_shape, model.event_shape, model.has_rsample) == (batch, (2,), True)
    draws = jax.eval_shape(lambda model: model.sample(KEY, (5,)), model)
    assert draws.shape == (5, *batch, 2)
    assert jax.eval_shape(model.log_prob, draws).shape == (5, *batch)
    assert jax.eval_shape(model.expand((6, *batch)).to_event(1).sample, KEY).shape == (6, *batch, 2)
    assert model.mean.shape == model.variance.shape == model.skewness.shape == (*batch, 2)


def test_density_and_moments():
    model = SkewNormal(LOC, ROOT, A)
    draws = np.asarray(model.sample(KEY, (100_000,)))
    direct = map(np.asarray, core.free_to_direct(LOC, ROOT, A))
    assert_allclose(model.log_prob(draws[:9]), definitions.skew_normal_logpdf(draws[:9], *direct))
    assert_allclose(draws.mean(0), model.mean, atol=0.02)
    assert_allclose(np.cov(draws.T), model.covariance_matrix, atol=0.05)
    assert_allclose(((draws - LOC) ** 3).mean(0) / draws.std(0) ** 3, model.skewness, atol=0.03)
    gaussian = MultivariateNormal(LOC, scale_tril=ROOT).log_prob(draws[:9])
    assert_allclose(SkewNormal(LOC, ROOT, 0 * A).log_prob(draws[:9]), gaussian)


def test_gradients_of_draws_and_of_the_density():
    @jax.jit
    def both(*parameters):
        model = SkewNormal(*parameters, validate_args=False)
        return model.sample(KEY, (3,)), model.log_prob(jnp.ones(2))

    check_grads(both, (LOC, ROOT, A), order=1, modes=["rev"])


def test_it_is_a_pytree_under_vmap():
    models = jax.vmap(lambda a: SkewNormal(LOC, ROOT, a))(np.stack([A, -A]))
    assert_allclose(models.log_prob(LOC), SkewNormal(LOC, ROOT, np.stack([A, -A])).log_prob(LOC))


def test_constraints():
    assert biject_to(SkewNormal.support)(LOC).shape == (2,)
    with pytest.raises(ValueError, match="scale_tril"):
        SkewNormal(LOC, ROOT.T, A, validate_args=True)
    with pytest.raises(ValueError, match=r"not \(3,\), \(2, 2\) and \(2,\)"):
        SkewNormal(np.ones(3), ROOT, A)
