"""A small neural network that predicts each route's delay histogram, on the Mallows loss."""

import jax
import jax.numpy as jnp
import optax

import sda_jax as sda
from sda_jax import core

flights = sda.datasets.load_flights().dropna()
routes = sda.aggregate(flights, ["origin", "dest"], histograms=["dep_delay", "arr_delay"])
features = jnp.array(routes["dep_delay"].sda.quantile([0.1, 0.5, 0.9, 0.99]).to_numpy())
features = (features - features.mean(0)) / features.std(0)
delays, held_out = sda.as_histograms(routes["arr_delay"]), jnp.arange(len(routes)) % 4 == 0
BINS = 12


def predict(layers, x):
    """Edges that increase and weights that are positive, whatever the layers hold."""
    (w1, b1), (w2, b2) = layers
    first, widths, logits = jnp.split(jnp.tanh(x @ w1 + b1) @ w2 + b2, [1, 1 + BINS], axis=-1)
    edges = 30 * jnp.concatenate([first - 1, jax.nn.softplus(widths)], axis=-1).cumsum(-1)
    return core.Histograms(
        edges[:, :-1], edges[:, 1:], jax.nn.softmax(logits - jnp.arange(BINS) / 2)
    )


def loss(layers, units):
    return core.squared_mallows(predict(layers, features), delays).mean(where=units)


def step(state, _):
    layers, memory = state
    updates, memory = optimizer.update(jax.grad(loss)(layers, ~held_out), memory)
    return (optax.apply_updates(layers, updates), memory), None


keys, shapes = jax.random.split(jax.random.key(0)), [(4, 16), (16, 1 + 2 * BINS)]
start = [
    (0.1 * jax.random.normal(k, s), jnp.zeros(s[1])) for k, s in zip(keys, shapes, strict=True)
]
optimizer = optax.adam(0.01)
(layers, _), _ = jax.lax.scan(step, (start, optimizer.init(start)), length=600)

typical = core.barycenter(delays, weights=~held_out)
error = loss(layers, held_out) ** 0.5
baseline = core.squared_mallows(typical, delays).mean(where=held_out) ** 0.5
print(f"Mallows error on held-out routes: {error:.1f} minutes; the barycenter's is {baseline:.1f}")
