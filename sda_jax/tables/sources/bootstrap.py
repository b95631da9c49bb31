"""Bootstrap resamples of a `Source`'s units, as weights for one block of units after another."""

from collections.abc import Iterator

import numpy as np

from sda_jax.tables.arguments import RandomState
from sda_jax.tables.sources.source import Source

# A stack holds at most this many resamples, and for core cells at most this many weights.
STACK_RESAMPLES = 250
STACK_WEIGHTS = 2**25


class Resamples:
    """A stack of resamples with replacement, drawn without holding the counts of all units.

    A stack serves one pass over the units, which must ask for each unit's weights once.
    """

    def __init__(self, weights: np.ndarray, n_draws: np.ndarray, rng: np.random.Generator) -> None:
        self._weights, self._rng = weights, rng
        self._units_left = np.count_nonzero(weights)
        self._draws_left = n_draws

    def weights(self, rows: np.ndarray, size: int) -> np.ndarray:
        """For each resample, a row of the weights of the source's units `rows`, padded to `size`.

        Each is the unit's own weight times the number of times that it was drawn.
        """
        own, resampled = self._weights[rows], np.zeros((len(self._draws_left), size))
        weighted = np.flatnonzero(own)
        if n := len(weighted):
            draws = self._rng.binomial(self._draws_left, n / self._units_left)
            self._draws_left -= draws
            self._units_left -= n
            for resample, n_draws in zip(resampled, draws, strict=True):
                counts = np.bincount(self._rng.integers(n, size=n_draws), minlength=n)
                resample[weighted] = counts * own[weighted]
        return resampled


def bootstrap_stacks(source: Source, count: int, random_state: RandomState) -> Iterator[Resamples]:
    """At least `count` resamples of all units that have a weight, in stacks of equal size.

    The processes agree on how many of each resample's draws fall to each of them, and then draw
    their own units.
    """
    processes, seed, size = source.placement.processes, source.seed(random_state), STACK_RESAMPLES
    if source.is_pytree:  # all units are in one block
        size = max(1, min(size, STACK_WEIGHTS // source.n_own))
    shares = source.joined(np.array([np.count_nonzero(source.weights)])) / source.n_weighted
    shared_rng = np.random.default_rng(seed)
    own_rng = np.random.default_rng([seed, 1, processes.index])
    for _ in range(0, count, size):
        n_draws = shared_rng.multinomial(source.n_weighted, shares, size)[:, processes.index]
        yield Resamples(source.weights, n_draws, own_rng)
