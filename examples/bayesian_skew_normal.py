"""A Skew-Normal in a NumPyro model, sampled with NUTS. It needs the extra `numpyro`."""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, init_to_value

import sda_jax as sda
from sda_jax import core
from sda_jax.numpyro import SkewNormal

table = sda.datasets.make_intervals(500, 1, alpha_star=4, random_state=0)
y = core.to_coordinates(sda.as_intervals(table))


def model():
    mean = numpyro.sample("mean", dist.Normal(jnp.zeros(2), 5))
    spread = numpyro.sample("spread", dist.HalfNormal(jnp.full(2, 5.0)))
    cholesky = spread[:, None] * numpyro.sample("correlation", dist.LKJCholesky(2))
    a = numpyro.sample("a", dist.Normal(jnp.zeros(2), 5))
    units = SkewNormal(mean, cholesky, a)
    numpyro.deterministic("skewness", units.skewness)
    with numpyro.plate("units", len(y)):
        numpyro.sample("y", units, obs=y)


# The likelihood has several modes, so start the chain at the highest.
best = core.fit_skew_normal(y)
sampler = NUTS(model, init_strategy=init_to_value(values={"mean": best.mean, "a": best.a}))


@jax.jit
def sample_posterior(key):
    chain = MCMC(sampler, num_warmup=300, num_samples=500, progress_bar=False)
    chain.run(key)
    return chain.get_samples()


draws = sample_posterior(jax.random.key(0))
print("Skewness of the midpoint and of the log-range")
print("  maximum likelihood", core.free_to_centered(*best[:3]).skewness)
print("  posterior mean    ", draws["skewness"].mean(0), "±", draws["skewness"].std(0))
