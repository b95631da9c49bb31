"""A likelihood of your own: a Student-t for intervals, with many starts, BIC and errors."""

import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jax.scipy.special import gammaln
from scipy.stats import multivariate_t

import sda_jax as sda
from sda_jax import core


def log_density(y, p):
    """The upper triangle of `root` is unused, and is not counted among the parameters."""
    d, df = len(y), jnp.exp(p["log_df"])
    z = solve_triangular(p["root"], y - p["location"], lower=True)
    constant = gammaln((df + d) / 2) - gammaln(df / 2) - d / 2 * jnp.log(df * jnp.pi)
    volume = jnp.log(jnp.abs(jnp.diagonal(p["root"]))).sum()
    return constant - volume - (df + d) / 2 * jnp.log1p(z @ z / df)


def start(key, mean, covariance):
    return {"location": mean, "root": jnp.linalg.cholesky(covariance), "log_df": jnp.log(10.0)}


def report(p):
    root = jnp.tril(p["root"])
    return {"location": p["location"], "scale": root @ root.T, "df": jnp.exp(p["log_df"])}


y = multivariate_t([10, 1], [[4, 0.3], [0.3, 0.1]], df=5, seed=0).rvs(3000)
table = sda.to_pandas(core.from_coordinates(y))

model = sda.IntervalModel(log_density, start, report).fit(table)
print(model.summary())
print(f"The Gaussian's BIC is {sda.IntervalGaussian().fit(table).bic_:.3f}")
