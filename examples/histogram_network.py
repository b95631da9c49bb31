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
delays = sda.as_histograms(routes["arr_delay"])
held_out = jnp.arange(len(routes)) % 4 == 0
training, testing = jnp.flatnonzero(~held_out), jnp.flatnonzero(held_out)
# The bins get lighter towards the long right tail.
WEIGHT = jnp.exp(-jnp.arange(12) / 2)


def predict(layers, rows):
    (w1, b1), (w2, b2) = layers
    outputs = jnp.tanh(features[rows] @ w1 + b1) @ w2 + b2
    return core.scale(core.from_unconstrained(outputs, WEIGHT), 30)


def loss(layers, rows):
    return core.squared_mallows(predict(layers, rows), delays[rows]).mean()


def step(state, key):
    layers, memory = state
    minibatch = jax.random.choice(key, training, (32,))
    updates, memory = optimizer.update(jax.grad(loss)(layers, minibatch), memory)
    return (optax.apply_updates(layers, updates), memory), None


keys, shapes = jax.random.split(jax.random.key(0)), [(4, 16), (16, 1 + len(WEIGHT))]
start = [
    (0.1 * jax.random.normal(k, s), jnp.zeros(s[1])) for k, s in zip(keys, shapes, strict=True)
]
optimizer = optax.adam(optax.cosine_decay_schedule(0.02, 1000))
step_keys = jax.random.split(jax.random.key(1), 1000)
(layers, _), _ = jax.lax.scan(step, (start, optimizer.init(start)), step_keys)

observed = routes["arr_delay"].iloc[testing]
predicted = sda.to_pandas(predict(layers, testing), like=observed)
print(predicted.sda.quantile([0.5, 0.9]).head())
error = sda.mean_squared_error(observed, predicted) ** 0.5
baseline = core.squared_mallows(delays[testing], core.barycenter(delays[training])).mean() ** 0.5
print(f"Mallows error on held-out routes: {error:.1f} minutes; the barycenter's is {baseline:.1f}")
