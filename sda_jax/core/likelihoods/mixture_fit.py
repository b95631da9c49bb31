"""The search for a mixture's maximum likelihood.

It goes in rounds. In each, new starts race against variations of the best mixture so far, in which
one component has moved to a random unit. Those find what restarts miss when there are many
components, since they keep all that is already right. With many units the rounds run on a
sample. The best is finished on all, where a component may move to a cluster that the sample missed.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from sda_jax.core.likelihoods.em import EM, MixtureStart, MixtureUnits
from sda_jax.core.likelihoods.gaussian import whiten
from sda_jax.core.likelihoods.gaussian_fit import fit_gaussian
from sda_jax.core.likelihoods.mixture import Mixture, Pattern, joint_logpdf, least_likely
from sda_jax.core.numerics import (
    cholesky_factors,
    divide,
    einsum,
    floats,
    kmeans_plus_plus,
    root,
    stack_of_one,
    tree_where,
    unit_weights,
)
from sda_jax.core.solvers import (
    CompiledLoop,
    Limits,
    Move,
    MovingStrategy,
    Rounds,
    Runs,
    Schedule,
    Sizes,
    Stage,
    Strays,
    best_clump,
    best_of_rounds,
    new_runs,
    race,
    search,
)

MIXTURE_SIZES = Sizes(most_unsampled=8192, sample=4096)
# The starts in a round, and their race.
ROUND = 16
SCHEDULE = Schedule(at_once=2, stages=(Stage(ROUND, n_steps=8), Stage(4, n_steps=30)))
# A new start shares one covariance for its first steps, which keeps components from collapsing.
POOLED_STEPS = 2
# A move to a clump of strays is judged as if the clump had this many units.
CLUMP_UNITS = 16


class MixtureFit(NamedTuple):
    """The best start's result.

    Attributes
    ----------
    mixture, log_likelihood
        The parameters and their likelihood, which is NaN if all starts were set aside.
    converged, n_iter
        The start's status.
    n_singular, n_small
        The starts that collapsed, and those that left a component with too few units.
    """

    mixture: Mixture
    log_likelihood: Float[Array, ""]
    converged: Bool[Array, ""]
    n_iter: Int[Array, ""]
    n_singular: Int[Array, ""]
    n_small: Int[Array, ""]


def mixture_fit_of(run: Runs[MixtureStart]) -> MixtureFit:
    """Give the fit that one run of `EM` has reached."""
    mixture = run.parameters.mixture
    return MixtureFit(mixture, run.score, run.converged, run.n_iter, run.n_singular, run.n_starved)


def _new_starts(
    places: Float[Array, "starts k"],
    y: Float[Array, "n d"],
    weights: Float[Array, " n"],
    spread: Float[Array, " d"],
    real: Bool[Array, " k"],
) -> Mixture:
    """Draw wide components at k-means++ seeds, and narrow ones at random units, in turn."""
    z = divide(y, spread).T

    def seeds(start: tuple[Array, Array]) -> Int[Array, " k"]:
        own_places, wide = start

        def distances(trials: Array) -> Array:
            squares = ((z[:, None] - z[:, trials, None]) ** 2).sum(0)
            return jnp.where(wide, squares, squares > 0)

        return kmeans_plus_plus(own_places[:, None], weights, distances)

    wide = jnp.arange(len(places)) % 2 == 0
    means = y[lax.map(seeds, (places, wide))]
    covariances = jnp.where(wide, 2, 0.1)[:, None, None, None] * jnp.diag(spread**2)
    return Mixture(
        jnp.broadcast_to(real / real.sum(), places.shape).astype(y.dtype),
        means,
        jnp.broadcast_to(covariances, (*means.shape, len(z))),
    )


def _variations(
    best: Mixture,
    gone: Int[Array, " starts"],
    seeds: Float[Array, "starts d"],
    spread: Float[Array, " d"],
) -> Mixture:
    """For each seed, move the component `gone` of `best` there, as a part of its neighbour."""
    gaps = (divide(seeds[:, None] - best.means, spread) ** 2).sum(-1)
    host = jnp.where(best.weights > 0, gaps, jnp.inf).argmin(-1)
    moved = gone[:, None] == jnp.arange(len(best.weights))
    weights = jnp.where(moved, best.weights[host, None] / 2, best.weights)
    return Mixture(
        weights / weights.sum(-1, keepdims=True),
        jnp.where(moved[..., None], seeds[:, None], best.means),
        jnp.where(moved[..., None, None], best.covariances[host, None] / 2, best.covariances),
    )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MixtureStrategy(MovingStrategy[MixtureUnits, MixtureStart]):
    """Rounds of `n_init` starts in all. They improve on a `known` mixture, if that has weights.

    `n_weighted` of the units have a weight, and their weights add up to `total_weight`.
    """

    algorithm: EM
    max_iter: ArrayLike
    n_init: ArrayLike
    known: Mixture
    n_weighted: ArrayLike
    total_weight: ArrayLike

    patience = 8

    @property
    def sizes(self) -> Sizes:
        return MIXTURE_SIZES

    @property
    def least_gain(self) -> ArrayLike:
        return self.algorithm.tol * self.total_weight

    @property
    def most_moves(self) -> ArrayLike:
        return self.algorithm.real.sum() - 1

    def explore(
        self, units: MixtureUnits, weights: Float[Array, " n"], key: Array, sampled: bool
    ) -> Runs[MixtureStart]:
        em, dtype, position = self.algorithm, units.y.dtype, jnp.arange(ROUND)
        n_rounds = -(-jnp.asarray(self.n_init) // ROUND)
        whole = fit_gaussian(units.y, weights)
        spread = root(jnp.diagonal(whole.covariance))
        y = jnp.where(weights[:, None] > 0, units.y, whole.mean)

        def play(rounds: Rounds[MixtureStart]) -> Runs[MixtureStart]:
            number, best = rounds.n_played, rounds.best
            mixture = best.parameters.mixture
            places = jax.random.uniform(
                jax.random.fold_in(key, number), (len(em.real), ROUND), dtype
            )
            drawn = _new_starts(places.T, y, weights, spread, em.real)
            varied = _variations(
                mixture, (position + number) % em.real.sum(), drawn.means[:, 0], spread
            )
            if em.pattern and em.pattern.pooled:
                kept = jnp.broadcast_to(mixture.covariances, varied.covariances.shape)
                varied = varied._replace(covariances=kept)
            varied = tree_where(position == 0, stack_of_one(mixture), varied)
            new = jnp.isnan(best.score) | (position >= ROUND // 2)
            pooled_steps = new * jnp.minimum(POOLED_STEPS, self.max_iter - 1).astype(int)
            starts = new_runs(MixtureStart(tree_where(new, drawn, varied), pooled_steps), dtype)
            algorithm = replace(em, pooled=em.pooled | (number == n_rounds))
            return race(algorithm, starts, units, weights, Limits(self.max_iter), SCHEDULE)

        def more(rounds: Rounds[MixtureStart]) -> Array:
            """A sample may hold too few units of a cluster. A last round then pools covariances."""
            return rounds.n_played < n_rounds + (sampled & jnp.isnan(rounds.best.score))

        known = stack_of_one(MixtureStart(self.known, jnp.zeros((), int)))
        best = new_runs(known, dtype).only(known.mixture.weights.any(1)).take(0)
        return best_of_rounds(play, more, best, em.tol * weights.sum())

    def strays(
        self, parameters: MixtureStart, units: MixtureUnits, weights: Float[Array, " n"]
    ) -> Strays:
        return least_likely(parameters.mixture, units.y, weights, self.algorithm.pattern)

    def moved(self, parameters: MixtureStart, strays: Strays) -> Move[MixtureStart]:
        """Move the least distinct component. That is promising if BIC would pay for the clump."""
        mixture, dtype = parameters.mixture, strays.weights.dtype
        n, real, d = (
            jnp.asarray(self.n_weighted, dtype),
            mixture.weights > 0,
            mixture.means.shape[1],
        )
        typical = einsum("k,kij->ij", mixture.weights, mixture.covariances)
        scaled, peak = whiten(strays.vectors, mixture.means[0], cholesky_factors(typical)[1])
        excess = strays._replace(
            misfit=strays.misfit + peak + jnp.log(CLUMP_UNITS / n),
            weights=strays.weights * (n / self.total_weight),
        )
        clump = best_clump(excess, scaled / 2**0.5, self.algorithm.fewest_units(d))
        own_share = jnp.diagonal(jax.nn.softmax(joint_logpdf(mixture.means, mixture)))
        gone = jnp.arange(len(real)) == jnp.where(real, own_share, jnp.inf).argmin()
        new = Mixture(clump.weight[None] / n, clump.mean[None], typical[None])
        moved = tree_where(gone, new, mixture)
        moved = moved._replace(weights=moved.weights / moved.weights.sum())
        return Move(parameters._replace(mixture=moved), clump.gain > (d + 1) / 2 * jnp.log(n))


@jax.jit
def _fit(strategy: MixtureStrategy, units: MixtureUnits, weights: Array, key: Array) -> MixtureFit:
    return mixture_fit_of(search(strategy, CompiledLoop(units, weights), key).winner())


def fit_mixture(
    y: Float[Array, "n d"],
    weights: Float[Array, " n"] | None = None,
    mask: Bool[Array, "d d"] | None = None,
    pooled: Bool[Array, ""] | bool = False,
    *,
    n_components: Array | int,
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
    y, weights
        The units' coordinates and frequencies.
    mask, pooled
        A `configuration_mask`, and whether the components have one covariance.
    n_components, max_components
        The result is padded to `max_components`. If that is given, `n_components` may be traced.
    key, n_init
        The seed, and the number of starts, which is rounded up to a multiple of 16.
    start
        A mixture to improve on, with the same padding.
    max_iter, tol
        A start stops after this many steps, or when one adds less log-likelihood for each unit.
    floor, pattern, gaps
        These go to `e_step`. A `pattern` must agree with `mask` and `pooled`.

    Returns
    -------
    MixtureFit
        The best mixture, its likelihood and its status.
    """
    (y,) = floats(y)
    real = jnp.arange(max_components or n_components) < n_components
    if start is None:
        k, d = len(real), y.shape[1]
        start = Mixture(*(jnp.zeros(shape, y.dtype) for shape in (k, (k, d), (k, d, d))))
    weights = unit_weights(weights, len(y), y.dtype)
    em = EM(mask, jnp.asarray(pooled), real, floor, tol, pattern)
    strategy = MixtureStrategy(em, max_iter, n_init, start, (weights > 0).sum(), weights.sum())
    return _fit(strategy, MixtureUnits(y, gaps), weights, key)
