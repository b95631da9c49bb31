"""Exponential smoothing of quantile functions, with additive seasons, for many gains at once."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from sda_jax.core.numerics import Leaf
from sda_jax.core.regression import squared_norms


class Gains(NamedTuple):
    """For each candidate, the shares of an error that go to the level and then to the season."""

    alpha: Float[Leaf, " candidates"]
    gamma: Float[Leaf, " candidates"]


class SmoothingState(NamedTuple):
    """Each candidate's level, what each season adds to it, and its sum of squared errors."""

    level: Float[Leaf, "candidates ends m"]
    seasons: Float[Leaf, "period candidates ends m"]
    squared_error: Float[Leaf, " candidates"]


def smooth(
    curves: Float[Array, "times ends m"],
    n: Int[Array, ""],
    widths: Float[Array, " m"],
    gains: Gains,
    period: int,
    record: bool,
) -> tuple[SmoothingState, Float[Array, "times candidates ends m"] | None]:
    """The state after the first `n` curves and, if they are to be recorded, all one-step forecasts.

    The level starts at the first curve, and the first cycle sets the seasons. In cycle c a season's
    gain is at least 1/c, so that it starts as a running mean. A period of 1 has no seasons.
    """

    def step(
        state: SmoothingState, now: tuple[Array, Array]
    ) -> tuple[SmoothingState, Array | None]:
        t, curve = now
        level, seasons, squared_error = state
        cycle, season = jnp.divmod(t, period)
        forecast = level + seasons[season] if period > 1 else level
        error = jnp.where(t < n, curve - forecast, 0)
        alpha = jnp.where(cycle > 0, gains.alpha, 0)
        if period > 1:
            gamma = (1 - alpha) * jnp.maximum(gains.gamma, 1 / (cycle + 1).astype(alpha.dtype))
            seasons = seasons.at[season].add(gamma[:, None, None] * error)
        squared_error += jnp.where(cycle > 0, squared_norms(error, widths), 0)
        state = SmoothingState(level + alpha[:, None, None] * error, seasons, squared_error)
        return state, forecast if record else None

    level = jnp.broadcast_to(curves[0], (len(gains.alpha), *curves.shape[1:]))
    seasons = jnp.zeros((period, *level.shape), level.dtype)
    start = SmoothingState(level, seasons, jnp.zeros(len(level), level.dtype))
    return lax.scan(step, start, (jnp.arange(len(curves)), curves))
