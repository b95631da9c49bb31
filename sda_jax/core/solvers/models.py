"""The search for a model of your own, which is a log-density or an `Algorithm`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, PyTree

from sda_jax.core.numerics import checked, einsum, floats, unit_weights, units_at
from sda_jax.core.solvers.algorithm import Algorithm, Limits, Runs, new_runs
from sda_jax.core.solvers.implicit import at_fixed_point
from sda_jax.core.solvers.likelihood import LikelihoodNewton, LogDensity
from sda_jax.core.solvers.loops import CompiledLoop
from sda_jax.core.solvers.racing import Schedule, race
from sda_jax.core.solvers.rounds import Rounds, best_of_rounds
from sda_jax.core.solvers.searching import search
from sda_jax.core.solvers.strategy import Sizes, Strategy

type Model = LogDensity | Algorithm
# Gives the parameters from which to set out, from a key and a guess of the mean and covariance.
type Start = Callable[[Array, Float[Array, " d"], Float[Array, "d d"]], PyTree]
# The starts in a round. By default, rounds end when so many starts agree, or after so many rounds.
ROUND, ENOUGH, MOST_ROUNDS = 8, 6, 8
# Scores agree within this much for each unit.
TIE = 1e-5
MOST_PARAMETERS = 2000


class ModelFit(NamedTuple):
    """The best start's result.

    Attributes
    ----------
    parameters
        A pytree like that which `start` gives.
    log_likelihood
        The weighted log-likelihood, or an algorithm's score. It is NaN if every start failed.
    converged, n_iter
        The start's status.
    """

    parameters: PyTree
    log_likelihood: Float[Array, ""]
    converged: Bool[Array, ""]
    n_iter: Int[Array, ""]


def _moments(y: Float[Array, "n d"], weights: Float[Array, " n"]) -> tuple[Array, Array]:
    shares, y = weights / weights.sum(), jnp.where(weights[:, None] > 0, y, 0)
    mean = einsum("n,nd->d", shares, y)
    return mean, einsum("n,ni,nj->ij", shares, y - mean, y - mean)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ModelStrategy(Strategy[Array, PyTree]):
    """`n_init` starts or, if that is None, rounds of them until enough agree.

    The first start gets the moments of all units, and each other one those of a few random units.
    """

    algorithm: Algorithm
    max_iter: ArrayLike
    start: Start = field(metadata={"static": True})
    n_init: int | None = field(metadata={"static": True})

    @property
    def sizes(self) -> Sizes:
        return Sizes(most_unsampled=4096, sample=4096)

    def explore(self, units: Array, weights: Array, key: Array, sampled: bool) -> Runs[PyTree]:
        n_starts, dtype = self.n_init or ROUND * MOST_ROUNDS, weights.dtype
        size, (mean, covariance) = min(n_starts, ROUND), _moments(units, weights)

        def start(number: Array) -> PyTree:
            for_rows, own_key = jax.random.split(jax.random.fold_in(key, number))
            rows = units_at(jax.random.uniform(for_rows, (len(mean) + 1,), dtype), weights)
            centre, spread = _moments(units[rows], jnp.ones(len(rows), dtype))
            parameters = self.start(
                own_key,
                jnp.where(number == 0, mean, centre),
                jnp.where(number == 0, covariance, (covariance + spread) / 2),
            )
            return jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype), parameters)

        def starts_of(n_played: ArrayLike) -> Runs[PyTree]:
            numbers = jnp.arange(size) + size * n_played
            return new_runs(jax.vmap(start)(numbers), dtype).only(numbers < n_starts)

        def play(rounds: Rounds[PyTree]) -> Runs[PyTree]:
            starts, limits = starts_of(rounds.n_played), Limits(self.max_iter)
            return race(self.algorithm, starts, units, weights, limits, Schedule(at_once=1))

        def more(rounds: Rounds[PyTree]) -> Array:
            settled = rounds.settled(ENOUGH) & (self.n_init is None)
            return (size * rounds.n_played < n_starts) & ~settled

        nothing = starts_of(0).only(jnp.array(False)).take(0)
        _check_count(sum(leaf.size for leaf in jax.tree.leaves(nothing.parameters)))
        return best_of_rounds(play, more, nothing, tie=TIE * weights.sum())


def _check_count(n_parameters: int) -> None:
    if not 0 < n_parameters <= MOST_PARAMETERS:
        raise ValueError(
            f"start gives {n_parameters:,} parameters, and a model may have 1 to "
            f"{MOST_PARAMETERS:,}. Train a larger one by its gradient, as with optax."
        )


def algorithm_of(model: Model, tol: ArrayLike) -> Algorithm:
    """Give the algorithm that fits a model."""
    if not isinstance(model, Algorithm):
        if not callable(model):
            raise TypeError(f"model must be a log-density or a core.Algorithm, not {model!r}.")
        return LikelihoodNewton(model, tol)
    if jax.tree_util.all_leaves([model]):
        raise TypeError(
            f"{type(model).__name__} must be a pytree. Decorate it with "
            "@jax.tree_util.register_dataclass and @dataclass(frozen=True)."
        )
    return model


def log_density_of(algorithm: Algorithm, y: Float[Array, " d"], parameters: PyTree) -> Array:
    """Give one unit's log-density: the score of a table that holds only that unit."""
    if isinstance(algorithm, LikelihoodNewton):
        return algorithm.log_density(y, parameters)
    _, score = algorithm.step(parameters, y[None], jnp.ones(1, y.dtype))
    return score


@jax.jit
def _fit(strategy: ModelStrategy, y: Array, weights: Array, seed: Array | int) -> ModelFit:
    fixed, loop = lax.stop_gradient(strategy), CompiledLoop(*lax.stop_gradient((y, weights)))
    best = at_fixed_point(search(fixed, loop, seed).winner(), strategy.algorithm, y, weights)
    return ModelFit(best.parameters, best.score, best.converged, best.n_iter)


@checked
def fit_model(
    model: Model,
    start: Start,
    y: Float[Array, "n d"],
    weights: Float[Array, " n"] | None = None,
    *,
    key: Array | None = None,
    n_init: int | None = None,
    max_iter: Array | int = 200,
    tol: Array | float = 1e-8,
) -> ModelFit:
    """Maximise a likelihood of your own from many starts. Derivatives are implicit.

    Parameters
    ----------
    model
        The function `log_density(y, parameters)` of one unit, which gets Newton's steps; or an
        `Algorithm` that takes `(n, d)` units. Any real values of the parameters must be admissible.
    start
        The function `start(key, mean, covariance)`, which gives a pytree of parameters. The first
        start gets the moments of all units, and each other one those of a few random units.
    y, weights
        The units' coordinates and frequencies.
    key, n_init
        The seed, which is a fixed one by default, and the number of starts. By default there are up
        to 64, and the search stops once 6 agree on the best fit.
    max_iter, tol
        A start stops after this many steps, or when Newton's step promises less log-likelihood.

    Returns
    -------
    ModelFit
        The parameters, their likelihood and the status.
    """
    (y,) = floats(y)
    strategy = ModelStrategy(algorithm_of(model, tol), max_iter, start, n_init)
    return _fit(strategy, y, unit_weights(weights, len(y), y.dtype), 0 if key is None else key)
