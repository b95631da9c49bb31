"""A likelihood of your own: a Skew-Normal whose mean depends on covariates, trained with optax."""

import jax
import jax.numpy as jnp
import optax

from sda_jax import core

n, keys = 20_000, jax.random.split(jax.random.key(0), 3)
design = jnp.column_stack([jnp.ones(n), jax.random.normal(keys[0], (n, 2))])
truth = {
    "coefficients": jnp.array([[1.0, -0.5], [2.0, 0.3], [-1.0, 0.0]]),
    "cholesky": jnp.array([[1.0, 0.0], [0.3, 0.5]]),
    "a": jnp.array([3.0, -1.5]),
}
# One interval variable, as its midpoint and its log-range.
y = core.sample_skew_normal(
    keys[1], design @ truth["coefficients"], truth["cholesky"], truth["a"], (n,)
)


def loss(p):
    return -core.skew_normal_logpdf_free(
        y, design @ p["coefficients"], p["cholesky"], p["a"]
    ).mean()


def step(state, _):
    parameters, memory = state
    updates, memory = optimizer.update(jax.grad(loss)(parameters), memory)
    return (optax.apply_updates(parameters, updates), memory), None


# a = 0 is a stationary point, so start on the side of the residuals' skewness.
coefficients = jnp.linalg.lstsq(design, y)[0]
skewness = jnp.sign(((y - design @ coefficients) ** 3).mean(0))
start = {"coefficients": coefficients, "cholesky": jnp.eye(2), "a": skewness}
optimizer = optax.adam(optax.cosine_decay_schedule(0.05, 1000))
(fitted, _), _ = jax.lax.scan(step, (start, optimizer.init(start)), length=1000)
for name in truth:
    print(f"{name}\n  true   {truth[name].ravel()}\n  fitted {fitted[name].ravel().round(2)}")
