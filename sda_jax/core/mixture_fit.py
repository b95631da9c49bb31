"""The search for a mixture's maximum likelihood.

It goes in rounds. In each, new starts race against variations of the best mixture so far, in which
one component has moved to a random unit. Moves find what restarts miss when there are many
components, since they keep all that is already right.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.gaussian import fit_gaussian
from sda_jax.core.mixture import Mixture, MixtureStatistics, Pattern, e_step, m_step
from sda_jax.core.numerics import divide, floats, root, unit_weights
from sda_jax.core.racing import Runs, either, race
from sda_jax.core.sampling import screened, spread_seeds

SAMPLED_UNITS = 4096
ROUND = 16
LANES = 2
STAGES = ((ROUND, 8), (4, 30))
# A new start shares one covariance for its first steps, which keeps components from collapsing.
POOLED_STEPS = 2


class MixtureFit(NamedTuple):
    """The best start's result. If all were set aside, `log_likelihood` is NaN.

    `n_singular` starts collapsed, and `n_small` left a component with too few units.
    """

    mixture: Mixture
    log_likelihood: Float[Array, ""]
    converged: Bool[Array, ""]
    n_iter: Int[Array, ""]
    n_singular: Int[Array, ""]
    n_small: Int[Array, ""]


class _State(NamedTuple):
    scored: Mixture
    following: Mixture
    small: Array
    pooled_steps: Array


def fewest_units(block: Any, pooled: Any) -> Any:
    """The units that a component needs, if up to `block` coordinates covary.

    With fewer, some of the many subsets of units lie near a plane by chance, and their likelihood
    outweighs BIC's penalty.
    """
    return 0.5 * pooled + 1.5 * (block + 3) * (1 - pooled)


def too_small(found: MixtureStatistics, real: Array, mask: Array | None, pooled: Array) -> Array:
    """Whether one of the `real` components has under its `fewest_units`."""
    block = found.products.shape[-1] - 1 if mask is None else mask.sum(1).max()
    return (real & (found.sizes < fewest_units(block, pooled))).any(-1)


def _starts(places: Array, y: Array, weights: Array, spread: Array, real: Array) -> Mixture:
    """Wide components at k-means++ seeds, and narrow ones at random units, in turn."""
    z = divide(y, spread).T

    def seeds(x: tuple[Array, Array]) -> Array:
        def distances(trials: Array) -> Array:
            squares = ((z[:, None] - z[:, trials, None]) ** 2).sum(0)
            return jnp.where(x[1], squares, squares > 0)

        return spread_seeds(x[0][:, None], weights, distances)

    wide = jnp.arange(len(places)) % 2 == 0
    means = y[lax.map(seeds, (places, wide))]
    covariances = jnp.where(wide, 2, 0.1)[:, None, None, None] * jnp.diag(spread**2)
    return Mixture(
        jnp.broadcast_to(real / real.sum(), places.shape).astype(y.dtype),
        means,
        jnp.broadcast_to(covariances, (*means.shape, len(z))),
    )


def _moved(best: Mixture, gone: Array, seeds: Array, spread: Array) -> Mixture:
    """For each seed, `best` with the component `gone` moved there, as a part of its neighbour."""
    gaps = (divide(seeds[:, None] - best.means, spread) ** 2).sum(-1)
    host = jnp.where(best.weights > 0, gaps, jnp.inf).argmin(-1)
    gone = gone[:, None] == jnp.arange(len(best.weights))
    weights = jnp.where(gone, best.weights[host, None] / 2, best.weights)
    return Mixture(
        weights / weights.sum(-1, keepdims=True),
        jnp.where(gone[..., None], seeds[:, None], best.means),
        jnp.where(gone[..., None, None], best.covariances[host, None] / 2, best.covariances),
    )


def fit_mixture(
    y: Float[Array, "n d"],
    weights: Float[Array, " n"] | None = None,
    mask: Bool[Array, "d d"] | None = None,
    pooled: Bool[Array, ""] | bool = False,
    *,
    n_components: Any,
    key: Array,
    max_components: int | None = None,
    n_init: Array | int = 256,
    start: Mixture | None = None,
    max_iter: Array | int = 1000,
    tol: Array | float = 1e-6,
    floor: Float[Array, " d"] | float = 0.0,
    pattern: Pattern | None = None,
) -> MixtureFit:
    """Fit a Gaussian mixture by EM from many starts.

    A start is set aside if a covariance becomes singular or a component has too few units. The
    search is not differentiable; `em_step` is.

    Parameters
    ----------
    weights, mask, pooled
        As for `em_step`.
    n_components, max_components
        The result is padded to `max_components`. If that is given, `n_components` may be traced.
    n_init
        The number of starts, which is rounded up to a multiple of 16.
    start
        A mixture to improve on, with the same padding.
    max_iter, tol
        A start stops after this many steps, or when one adds less log-likelihood for each unit.
    floor, pattern
        As for `e_step`. A `pattern` must agree with `mask` and `pooled`.
    """
    (y,) = floats(y)
    real = jnp.arange(max_components or n_components) < n_components
    if start is None:
        k, d = len(real), y.shape[1]
        start = Mixture(*(jnp.zeros(shape, y.dtype) for shape in (k, (k, d), (k, d, d))))
    weights = unit_weights(weights, len(y), y.dtype)
    return _fit(y, weights, mask, pooled, real, key, n_init, start, max_iter, tol, floor, pattern)


@partial(jax.jit, static_argnames="pattern")
def _fit(
    y: Array,
    weights: Array,
    mask: Array | None,
    pooled: Array,
    real: Array,
    key: Array,
    n_init: Array,
    start: Mixture,
    max_iter: Array,
    tol: Array,
    floor: Array,
    pattern: Pattern | None,
) -> MixtureFit:
    def step(y: Array, weights: Array, state: _State, n_iter: Array) -> tuple[_State, Array]:
        mixture, early = state.following, n_iter < state.pooled_steps
        found = e_step(mixture, y, weights, floor, pattern)
        small = ~early & too_small(found, real, mask, pooled)
        score = jnp.where(small, jnp.nan, found.log_likelihood + jnp.where(early, -jnp.inf, 0))
        following = m_step(mixture, found, mask, pooled | early)
        return _State(mixture, following, small, state.pooled_steps), score

    def run(data: tuple[Array, Array], starts: Mixture, new: Array, *plan: Any) -> Runs:
        states = _State(
            starts, starts, jnp.zeros_like(new), new * jnp.minimum(POOLED_STEPS, max_iter - 1)
        )
        return race(partial(step, *data), states, max_iter, tol * data[1].sum(), *plan)

    def result(runs: Runs, before: MixtureFit) -> MixtureFit:
        best, failed = runs.best(1).take(0), jnp.isnan(runs.score)
        n_singular = before.n_singular + (failed & ~runs.state.small).sum()
        n_small = before.n_small + runs.state.small.sum()
        return MixtureFit(best.state.scored, *best[1:], n_singular, n_small)

    few = screened(y, weights, SAMPLED_UNITS)
    whole = fit_gaussian(*few)
    spread, lane = root(jnp.diagonal(whole.covariance)), jnp.arange(ROUND)
    centred = jnp.where(few[1][:, None] > 0, few[0], whole.mean)

    def search(i: Array, best: MixtureFit) -> MixtureFit:
        places = jax.random.uniform(jax.random.fold_in(key, i), (len(real), ROUND), y.dtype).T
        starts = _starts(places, centred, few[1], spread, real)
        none = jnp.isnan(best.log_likelihood)
        new = none | (lane >= ROUND // 2)
        seeds = starts.means[:, 0]
        moved = _moved(best.mixture, (lane + i) % real.sum(), seeds, spread)
        if pattern and pattern.pooled:
            kept = jnp.broadcast_to(best.mixture.covariances, moved.covariances.shape)
            moved = moved._replace(covariances=kept)
        moved = either(lane == 0, jax.tree.map(lambda x: x[None], best.mixture), moved)
        found = result(run(few, either(new, starts, moved), new, STAGES, LANES), best)
        better = none | (found.log_likelihood > best.log_likelihood + tol * few[1].sum())
        return either(
            better, found, best._replace(n_singular=found.n_singular, n_small=found.n_small)
        )

    zero = jnp.zeros((), int)
    known = jnp.where(start.weights.any(), -jnp.inf, jnp.nan).astype(y.dtype)
    best = MixtureFit(start, known, jnp.array(False), zero, zero, zero)
    best = lax.fori_loop(0, -(-n_init // ROUND), search, best)
    if len(few[0]) == len(y):
        return best
    only = jax.tree.map(lambda x: x[None], best.mixture)
    found = result(run((y, weights), only, jnp.zeros(1, bool)), best)
    return either(jnp.isnan(best.log_likelihood), best, found)
