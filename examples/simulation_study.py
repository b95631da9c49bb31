"""Simulate, fit and test 10,000 times in one compiled call: the level of the χ² MANOVA test."""

import jax
import jax.numpy as jnp
from jax.scipy.stats import chi2

from sda_jax import core

N, P, K = 27, 4, 4
groups, mask = jnp.arange(N) % K, core.configuration_mask("C1", P)


def statistic(key):
    y = core.sample_gaussian(key, jnp.zeros(2 * P), jnp.eye(2 * P), (N,))
    null = core.fit_gaussian(y, mask=mask)
    alternative = core.fit_gaussian(y, mask=mask, groups=groups, n_groups=K)
    return 2 * (alternative.log_likelihood - null.log_likelihood)


@jax.jit
def study(key):
    # Only one batch of data sets is in memory at a time.
    statistics = jax.lax.map(statistic, jax.random.split(key, 10_000), batch_size=500)
    return (chi2.sf(statistics, 2 * P * (K - 1)) < 0.05).mean()


rejected = study(jax.random.key(0))
print(f"With {N} units, the χ² test at 5% rejects a true null {rejected:.1%} of the time")
