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
from sda_jax.core.likelihoods.mixture import (
    BlockMixture,
    Layout,
    Mixture,
    PackedMixture,
    Pattern,
    layout_of,
)
from sda_jax.core.likelihoods.mixture_forms import differing_logs, least_likely, quadratic_forms
from sda_jax.core.numerics import (
    checked,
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
    UNLIMITED,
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
    at_fixed_point,
    best_clump,
    new_runs,
    play_rounds,
    race,
    search,
)

MIXTURE_SIZES = Sizes(most_unsampled=5120, sample=4096)
# The starts in a round, and their race.
ROUND = 16
SCHEDULE = Schedule(at_once=2, stages=(Stage(ROUND, n_steps=8), Stage(4, n_steps=30)))
# By default a search has at most this many starts.
MOST_STARTS = 256
# It stops once this many new ones have reached the best likelihood, within `TIE` for each unit.
ENOUGH_AGREEING, TIE = 16, 1e-4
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


def mixture_fit_of(run: Runs[MixtureStart], layout: Layout) -> MixtureFit:
    """Give the fit that one run of `EM` has reached."""
    mixture = layout.unpacked(run.parameters.mixture)
    return MixtureFit(mixture, run.score, run.converged, run.n_iter, run.n_singular, run.n_starved)


def _with_spread(
    y: Float[Array, "n d"], weights: Float[Array, " n"]
) -> tuple[Float[Array, "n d"], Float[Array, " d"]]:
    """Give the units with their mean in place of any padding, and their standard deviations."""
    real, shares = weights[:, None] > 0, weights / weights.sum()
    mean = einsum("n,nd->d", shares, jnp.where(real, y, 0))
    y = jnp.where(real, y, mean)
    return y, root(einsum("n,nd->d", shares, (y - mean) ** 2))


def _new_starts(
    places: Float[Array, "starts k"],
    y: Float[Array, "n d"],
    weights: Float[Array, " n"],
    spread: Float[Array, " d"],
    real: Bool[Array, " k"],
    layout: Layout,
) -> BlockMixture:
    """Draw wide components at k-means++ seeds, and narrow ones at random units, in turn."""
    z = divide(y - y.mean(0), spread).T
    norms = (z**2).sum(0)

    def seeds(own_places: Array, wide: Array) -> Int[Array, " k"]:
        def distances(trials: Array) -> Array:
            sums = norms[trials, None] + norms
            squares = sums - 2 * einsum("dt,dn->tn", z[:, trials], z)
            apart = squares > 16 * jnp.finfo(z.dtype).eps * sums
            return jnp.where(apart, jnp.where(wide, squares, 1), 0)

        return kmeans_plus_plus(own_places[:, None], weights, distances)

    wide = jnp.arange(len(places)) % 2 == 0
    means = y[jax.vmap(seeds)(places, wide)]
    diagonal = layout.blocks_of(jnp.diag(spread**2))
    covariances = jnp.where(wide, 2, 0.1)[:, None, None, None, None] * diagonal
    return BlockMixture(
        jnp.broadcast_to(real / real.sum(), places.shape).astype(y.dtype),
        means,
        jnp.broadcast_to(
            covariances, (len(places), layout.n_covariances(len(real)), *diagonal.shape)
        ),
    )


def _variations(
    best: BlockMixture,
    gone: Int[Array, " starts"],
    seeds: Float[Array, "starts d"],
    spread: Float[Array, " d"],
    layout: Layout,
) -> BlockMixture:
    """For each seed, move the component `gone` of `best` there, as a part of its neighbour.

    It gets half of that one's covariance, unless the layout is pooled.
    """
    gaps = (divide(seeds[:, None] - best.means, spread) ** 2).sum(-1)
    host = jnp.where(best.weights > 0, gaps, jnp.inf).argmin(-1)
    moved = gone[:, None] == jnp.arange(len(best.weights))
    weights = jnp.where(moved, best.weights[host, None] / 2, best.weights)
    covariances = jnp.broadcast_to(best.covariances, (len(seeds), *best.covariances.shape))
    if not layout.pooled:
        narrower = best.covariances[host, None] / 2
        covariances = jnp.where(moved[..., None, None, None], narrower, covariances)
    return BlockMixture(
        weights / weights.sum(-1, keepdims=True),
        jnp.where(moved[..., None], seeds[:, None], best.means),
        covariances,
    )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MixtureStrategy(MovingStrategy[MixtureUnits, MixtureStart]):
    """Rounds of `n_init` starts in all, which end early once `enough` new starts agree.

    They improve on a `known` mixture, if that has weights. `n_weighted` of the units have a
    weight, and their weights add up to `total_weight`.
    """

    algorithm: EM
    max_iter: ArrayLike
    n_init: ArrayLike
    enough: ArrayLike
    known: PackedMixture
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
        return stack_of_one(self.play(units, weights, key, sampled).best)

    def play(
        self, units: MixtureUnits, weights: Float[Array, " n"], key: Array, sampled: ArrayLike
    ) -> Rounds[MixtureStart]:
        """Play the rounds, and tell how the search then stands."""
        em, layout, position = self.algorithm, self.algorithm.layout, jnp.arange(ROUND)
        n_rounds, dtype = -(-jnp.asarray(self.n_init) // ROUND), units.y.dtype
        y, spread = _with_spread(units.y, weights)

        def is_new(rounds: Rounds[MixtureStart]) -> Bool[Array, " starts"]:
            return jnp.isnan(rounds.best.score) | (position >= ROUND // 2)

        def one_round(rounds: Rounds[MixtureStart]) -> Runs[MixtureStart]:
            number, best, new = rounds.n_played, rounds.best.parameters.mixture, is_new(rounds)
            places = jax.random.uniform(
                jax.random.fold_in(key, number), (len(em.real), ROUND), dtype
            )
            drawn = _new_starts(places.T, y, weights, spread, em.real, layout)
            gone = (position + number) % em.real.sum()
            varied = _variations(layout.parts(best), gone, drawn.means[:, 0], spread, layout)
            old = tree_where(position == 0, best[None], varied.packed())
            pooled_steps = new * jnp.minimum(POOLED_STEPS, self.max_iter - 1).astype(int)
            starts = MixtureStart(tree_where(new, drawn.packed(), old), pooled_steps)
            algorithm = replace(em, pooled=em.pooled | (number == n_rounds))
            limits = Limits(self.max_iter)
            return race(algorithm, new_runs(starts, dtype), units, weights, limits, SCHEDULE)

        def more(rounds: Rounds[MixtureStart]) -> Array:
            """A sample may hold too few units of a cluster. A last round then pools covariances."""
            most = n_rounds + (sampled & jnp.isnan(rounds.best.score))
            return (rounds.n_played < most) & ~rounds.settled(self.enough)

        known = new_runs(stack_of_one(MixtureStart(self.known, jnp.zeros((), int))), dtype)
        best = known.only(layout.parts(self.known).weights.any()).take(0)
        total = weights.sum()
        return play_rounds(one_round, more, best, em.tol * total, TIE * total, is_new)

    def strays(
        self, parameters: MixtureStart, units: MixtureUnits, weights: Float[Array, " n"]
    ) -> Strays:
        layout = self.algorithm.layout
        return least_likely(layout.parts(parameters.mixture), units.y, weights, layout)

    def moved(self, parameters: MixtureStart, strays: Strays) -> Move[MixtureStart]:
        """Move the least distinct component. That is promising if BIC would pay for the clump."""
        layout, n = self.algorithm.layout, jnp.asarray(self.n_weighted, strays.weights.dtype)
        mixture = layout.parts(parameters.mixture)
        real, d = mixture.weights > 0, mixture.means.shape[1]
        typical = (mixture.weights[:, None, None, None] * mixture.covariances).sum(0)
        vectors, centre = layout.split(strays.vectors), layout.split(mixture.means[0])
        scaled, peaks = whiten(vectors, centre, cholesky_factors(typical).inverse)
        excess = strays._replace(
            misfit=strays.misfit + peaks.sum() + jnp.log(CLUMP_UNITS / n),
            weights=strays.weights * (n / self.total_weight),
        )
        clump = best_clump(excess, scaled.reshape(-1, d) / 2**0.5, self.algorithm.fewest_units())
        logs = differing_logs(quadratic_forms(mixture, 0.0, layout), mixture.means, layout)
        own_share = jnp.diagonal(jax.nn.softmax(logs, axis=0))
        gone = jnp.arange(len(real)) == jnp.where(real, own_share, jnp.inf).argmin()
        new = BlockMixture(clump.weight[None] / n, clump.mean[None], typical[None])
        moved = tree_where(gone, new, mixture)
        if layout.pooled:
            moved = moved._replace(covariances=mixture.covariances)
        moved = moved._replace(weights=moved.weights / moved.weights.sum())
        promising = clump.gain > (d + 1) / 2 * jnp.log(n)
        return Move(parameters._replace(mixture=moved.packed()), promising)


@jax.jit
def _fit(strategy: MixtureStrategy, units: MixtureUnits, weights: Array, key: Array) -> MixtureFit:
    fixed, loop = lax.stop_gradient(strategy), CompiledLoop(*lax.stop_gradient((units, weights)))
    best = at_fixed_point(search(fixed, loop, key).winner(), strategy.algorithm, units, weights)
    return mixture_fit_of(best, strategy.algorithm.layout)


@checked
def fit_mixture(
    y: Float[Array, "n d"],
    weights: Float[Array, " n"] | None = None,
    mask: Bool[Array, "d d"] | None = None,
    pooled: Bool[Array, ""] | bool = False,
    *,
    n_components: Array | int,
    key: Array,
    max_components: int | None = None,
    n_init: Array | int | None = None,
    start: Mixture | None = None,
    max_iter: Array | int = 1000,
    tol: Array | float = 1e-6,
    floor: Float[Array, " d"] | float = 0.0,
    pattern: Pattern | None = None,
    gaps: Float[Array, "n d"] | None = None,
) -> MixtureFit:
    """Fit a Gaussian mixture by EM from many starts.

    A start is set aside if a covariance becomes singular or a component has too few units.
    Derivatives are implicit, at the maximum, so they are as accurate as `tol` makes that.

    Parameters
    ----------
    y, weights
        The units' coordinates and frequencies.
    mask, pooled
        A `configuration_mask`, and whether the components have one covariance.
    n_components, max_components
        The result is padded to `max_components`. If that is given, `n_components` may be traced.
    key, n_init
        The seed, and the number of starts, which is rounded up to a multiple of 16. By default
        there are up to 256, and the search stops once 16 of them agree on the best fit.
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
    k, d = len(real), y.shape[1]
    layout, weights = layout_of(pattern, d), unit_weights(weights, len(y), y.dtype)
    if start is None:
        start = Mixture(*(jnp.zeros(shape) for shape in (k, (k, d), (k, d, d))))
    known = layout.in_blocks(start).packed().astype(y.dtype)
    em = EM(mask, jnp.asarray(pooled), real, floor, tol, layout)
    starts = (MOST_STARTS, ENOUGH_AGREEING) if n_init is None else (n_init, UNLIMITED)
    strategy = MixtureStrategy(em, max_iter, *starts, known, (weights > 0).sum(), weights.sum())
    return _fit(strategy, MixtureUnits(y, gaps), weights, key)
