"""What a search needs of its units, and the loop that has them all at hand.

The other loop, in passes over units that may be anywhere, is `runtime.Passes`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int, PyTree

from sda_jax.core.numerics import Leaf, add_up, systematic_sample, take_rows
from sda_jax.core.solvers.algorithm import Algorithm, Limits, Runs
from sda_jax.core.solvers.racing import Schedule, race
from sda_jax.core.solvers.strategy import Remoteness, Strategy

# A PRNG key, or the whole number from which to make one.
Seed = Array | int


class Progress(NamedTuple):
    """The `best` runs so far, and the next `starts`, whose score must exceed `to_beat`."""

    best: Runs
    starts: Runs
    to_beat: Float[Array, ""]
    n_moves: Int[Array, ""]
    going: Bool[Array, ""]


class Loop(Protocol):
    """The units of a search, and the means to run core functions on them."""

    @property
    def n_units(self) -> int:
        """The number of all units."""

    def call[Result](self, function: Callable[..., Result], *args: PyTree) -> Result:
        """Call a module-level core function that needs no units."""

    def total[Result](
        self, function: Callable[..., Result], *args: PyTree, merge: Callable[..., Result] = ...
    ) -> Result:
        """Merge the module-level `function(units, weights, *args)` over all units."""

    def explore(self, strategy: Strategy, seed: Seed, sampled: bool) -> Runs:
        """Call `explore` on the strategy's sample, or on all units if they are not `sampled`."""

    def thinned(self, size: int, remoteness: Remoteness | None) -> "Loop":
        """Give the same loop on a weighted sample of the units."""

    def run(self, algorithm: Algorithm, starts: Runs, limits: Limits, schedule: Schedule) -> Runs:
        """Run an algorithm on all units, from each start that is not set aside."""

    def repeat(self, attempt: Callable[[Progress], Progress], progress: Progress) -> Progress:
        """Repeat an attempt for as long as the progress is `going`."""


def coreset_chances(weights: Leaf, remoteness: Leaf, total: Leaf, inertia: Leaf) -> Leaf:
    """Give chances that keep small, far clusters in a sample (Bachem, Lucic and Krause, 2018).

    `total` is the weight of all units, and `inertia` their weighted sum of `remoteness`.
    """
    return weights / total + weights * remoteness / (inertia + (inertia == 0))


def explore(
    strategy: Strategy, units: PyTree, weights: Float[Array, " n"], seed: Seed, sampled: bool
) -> Runs:
    """Call a strategy's own `explore`, with a key or a seed."""
    is_number = jnp.ndim(seed) == 0 and jnp.issubdtype(jnp.result_type(seed), jnp.integer)
    key = jax.random.key(seed) if is_number else jnp.asarray(seed)
    return strategy.explore(units, weights, key, sampled)


@dataclass(frozen=True)
class CompiledLoop:
    """The `Loop` for units that are all at hand, under `jit` and `vmap`."""

    units: PyTree
    weights: Float[Array, " n"]

    @property
    def n_units(self) -> int:
        return len(self.weights)

    def call[Result](self, function: Callable[..., Result], *args: PyTree) -> Result:
        return function(*args)

    def total[Result](
        self, function: Callable[..., Result], *args: PyTree, merge: Callable[..., Result] = add_up
    ) -> Result:
        return function(self.units, self.weights, *args)

    def explore(self, strategy: Strategy, seed: Seed, sampled: bool) -> Runs:
        few = self.thinned(strategy.sizes.sample, strategy.remoteness) if sampled else self
        return explore(strategy, few.units, few.weights, seed, sampled)

    def thinned(self, size: int, remoteness: Remoteness | None) -> "CompiledLoop":
        chances = weights = self.weights
        if remoteness is not None:
            squares = remoteness(self.units)
            chances = coreset_chances(weights, squares, weights.sum(), (weights * squares).sum())
        rows = systematic_sample(chances, size)
        units = take_rows(self.units, rows)
        return CompiledLoop(units, weights[rows] / chances[rows])

    def run(self, algorithm: Algorithm, starts: Runs, limits: Limits, schedule: Schedule) -> Runs:
        return race(algorithm, starts, self.units, self.weights, limits, schedule)

    def repeat(self, attempt: Callable[[Progress], Progress], progress: Progress) -> Progress:
        return lax.while_loop(lambda progress: progress.going, attempt, progress)
