"""The search for a mixture's maximum likelihood.

It goes in rounds. In each, new starts race against variations of the best mixture so far, in which
one component has moved to a random unit. Moves find what restarts miss when there are many
components, since they keep all that is already right. With many units the rounds run on a
sample. The best is finished on all, where a component may move to a cluster that the sample missed.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from sda_jax.core.likelihoods.gaussian import whiten
from sda_jax.core.likelihoods.gaussian_fit import fit_gaussian
from sda_jax.core.likelihoods.mixture import Mixture, Pattern, joint_logpdf, least_likely
from sda_jax.core.likelihoods.mixture_steps import MixtureStatistics, e_step, m_step
from sda_jax.core.numerics import (
    divide,
    einsum,
    factor,
    floats,
    root,
    screened,
    spread_seeds,
    stack_of_one,
    tree_where,
    unit_weights,
)
from sda_jax.core.solvers import Strays, best_clump, race

SAMPLED_UNITS = 4096
ROUND = 16
LANES = 2
STAGES = ((ROUND, 8), (4, 30))
# A new start shares one covariance for its first steps, which keeps components from collapsing.
POOLED_STEPS = 2
# A move to a clump of strays is judged as if it had this many units, and gets this many steps in
# which to beat the fit that it came from.
CLUMP_UNITS, TRIAL_STEPS = 16, 8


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


class _Units(NamedTuple):
    y: Array
    gaps: Array | None
    weights: Array


class _Model(NamedTuple):
    """Which components are `real` and not padding, and the other options of `fit_mixture`."""

    mask: Array | None
    pooled: Array
    real: Array
    floor: Array | float
    max_iter: Array | int
    tol: Array | float


def fewest_units(block: Any, pooled: Any) -> Any:
    """The units that a component needs, if up to `block` coordinates covary.

    With fewer, some of the many subsets of units lie near a plane by chance, and their likelihood
    outweighs BIC's penalty.
    """
    return 0.5 * pooled + 1.5 * (block + 3) * (1 - pooled)


def _fewest(d: int, mask: Array | None, pooled: Array) -> Array:
    return fewest_units(d if mask is None else mask.sum(1).max(), pooled)


def too_small(found: MixtureStatistics, real: Array, mask: Array | None, pooled: Array) -> Array:
    """Whether one of the `real` components has under its `fewest_units`."""
    return (real & (found.sizes < _fewest(found.products.shape[-1] - 1, mask, pooled))).any(-1)


def toward_strays(
    mixture: Mixture, strays: Strays, n: Array, mask: Array | None, pooled: Array
) -> tuple[Mixture, Bool[Array, ""]]:
    """The mixture with its least distinct component moved to the best clump of its strays.

    Also gives whether the clump could pay for a component under BIC. The weights of all `n` units
    add up to `n`.
    """
    real, d = mixture.weights > 0, mixture.means.shape[1]
    typical = einsum("k,kij->ij", mixture.weights, mixture.covariances)
    scaled, peak = whiten(strays.vectors, mixture.means[0], factor(typical)[1])
    excess = strays._replace(misfit=strays.misfit + peak + jnp.log(CLUMP_UNITS / n))
    clump = best_clump(excess, scaled / 2**0.5, _fewest(d, mask, pooled))
    own_share = jnp.diagonal(jax.nn.softmax(joint_logpdf(mixture.means, mixture)))
    gone = jnp.arange(len(real)) == jnp.where(real, own_share, jnp.inf).argmin()
    new = Mixture(clump.weight[None] / n, clump.mean[None], typical[None])
    moved = tree_where(gone, new, mixture)
    promising = (clump.gain > (d + 1) / 2 * jnp.log(n)) & (real.sum() > 1)
    return moved._replace(weights=moved.weights / moved.weights.sum()), promising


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
    gaps: Float[Array, "n d"] | None = None,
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
    floor, pattern, gaps
        As for `e_step`. A `pattern` must agree with `mask` and `pooled`.
    """
    (y,) = floats(y)
    real = jnp.arange(max_components or n_components) < n_components
    if start is None:
        k, d = len(real), y.shape[1]
        start = Mixture(*(jnp.zeros(shape, y.dtype) for shape in (k, (k, d), (k, d, d))))
    weights = unit_weights(weights, len(y), y.dtype)
    model = _Model(mask, jnp.asarray(pooled), real, floor, max_iter, tol)
    return _fit(_Units(y, gaps, weights), model, key, n_init, start, pattern)


def _best_run(
    units: _Units,
    model: _Model,
    pattern: Pattern | None,
    starts: Mixture,
    new: Bool[Array, " starts"],
    to_beat: Array | float = -jnp.inf,
) -> MixtureFit:
    """Race EM from `starts`. One that is short of `to_beat` after its trial steps is set aside."""
    mask, pooled, real, floor, max_iter, tol = model

    def step(state: _State, n_iter: Array) -> tuple[_State, Array]:
        mixture, early = state.following, n_iter < state.pooled_steps
        found = e_step(mixture, units.y, units.weights, floor, pattern, units.gaps)
        small = ~early & too_small(found, real, mask, pooled)
        beaten = (n_iter >= TRIAL_STEPS) & (found.log_likelihood < to_beat)
        score = found.log_likelihood + jnp.where(early, -jnp.inf, 0)
        following = m_step(mixture, found, mask, pooled | early, pattern)
        state = _State(mixture, following, small, state.pooled_steps)
        return state, jnp.where(small | beaten, jnp.nan, score)

    pooled_steps = new * jnp.minimum(POOLED_STEPS, max_iter - 1)
    states = _State(starts, starts, jnp.zeros_like(new), pooled_steps)
    stages = STAGES if len(new) > 1 else ()
    runs = race(step, states, max_iter, tol * units.weights.sum(), stages, LANES)
    best, small = runs.best(1).take(0), runs.state.small
    n_singular = (jnp.isnan(runs.score) & ~small).sum()
    return MixtureFit(best.state.scored, *best[1:], n_singular, small.sum())


def _finished(units: _Units, model: _Model, pattern: Pattern | None, fit: MixtureFit) -> MixtureFit:
    """A sample's fit continued on all units, with moves to strays for as long as they gain."""
    n = (units.weights > 0).sum().astype(units.y.dtype)
    relative = units.weights * (n / units.weights.sum())

    def attempt(
        state: tuple[MixtureFit, Mixture, Array, Array],
    ) -> tuple[MixtureFit, Mixture, Array, Array]:
        best, start, n_moves, _ = state
        to_beat = jnp.where(n_moves == 0, -jnp.inf, best.log_likelihood)
        found = _best_run(units, model, pattern, stack_of_one(start), jnp.zeros(1, bool), to_beat)
        better = found.log_likelihood > to_beat + model.tol * units.weights.sum()
        best = tree_where(better | (n_moves == 0), found, best)
        strays = least_likely(best.mixture, units.y, relative, pattern)
        start, promising = toward_strays(best.mixture, strays, n, model.mask, model.pooled)
        going = better & best.converged & promising & (n_moves + 1 < model.real.sum())
        return best, start, n_moves + 1, going

    state = fit, fit.mixture, jnp.array(0), ~jnp.isnan(fit.log_likelihood)
    return lax.while_loop(lambda state: state[-1], attempt, state)[0]


def _with_failures(fit: MixtureFit, a: MixtureFit, b: MixtureFit) -> MixtureFit:
    return fit._replace(n_singular=a.n_singular + b.n_singular, n_small=a.n_small + b.n_small)


@partial(jax.jit, static_argnames="pattern")
def _fit(
    units: _Units, model: _Model, key: Array, n_init: Array, start: Mixture, pattern: Pattern | None
) -> MixtureFit:
    (y, gaps), weights = screened((units.y, units.gaps), units.weights, SAMPLED_UNITS)
    few, real, dtype = _Units(y, gaps, weights), model.real, units.y.dtype
    sampled, n_rounds = len(few.y) < len(units.y), -(-n_init // ROUND)
    whole = fit_gaussian(few.y, weights)
    spread, lane = root(jnp.diagonal(whole.covariance)), jnp.arange(ROUND)
    centred = jnp.where(weights[:, None] > 0, few.y, whole.mean)

    def search(state: tuple[Array, MixtureFit]) -> tuple[Array, MixtureFit]:
        i, best = state
        places = jax.random.uniform(jax.random.fold_in(key, i), (len(real), ROUND), dtype).T
        starts = _starts(places, centred, weights, spread, real)
        none = jnp.isnan(best.log_likelihood)
        new = none | (lane >= ROUND // 2)
        seeds = starts.means[:, 0]
        moved = _moved(best.mixture, (lane + i) % real.sum(), seeds, spread)
        if pattern and pattern.pooled:
            kept = jnp.broadcast_to(best.mixture.covariances, moved.covariances.shape)
            moved = moved._replace(covariances=kept)
        moved = tree_where(lane == 0, stack_of_one(best.mixture), moved)
        in_round = model._replace(pooled=model.pooled | (i == n_rounds))
        found = _best_run(few, in_round, pattern, tree_where(new, starts, moved), new)
        better = none | (found.log_likelihood > best.log_likelihood + model.tol * weights.sum())
        return i + 1, _with_failures(tree_where(better, found, best), found, best)

    def going(state: tuple[Array, MixtureFit]) -> Array:
        """A sample may hold too few units of a cluster. A last round then pools the covariances."""
        i, best = state
        return i < n_rounds + (sampled & jnp.isnan(best.log_likelihood))

    zero = jnp.zeros((), int)
    known = jnp.where(start.weights.any(), -jnp.inf, jnp.nan).astype(dtype)
    best = MixtureFit(start, known, jnp.array(False), zero, zero, zero)
    best = lax.while_loop(going, search, (zero, best))[1]
    if not sampled:
        return best
    found = _finished(units, model, pattern, best._replace(n_singular=zero, n_small=zero))
    return _with_failures(found, found, best)
