"""A new iterative fit, written once, runs in both loops."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

from sda_jax.core.solvers.algorithm import Algorithm, Limits, Status, new_runs
from sda_jax.core.solvers.loops import CompiledLoop
from sda_jax.core.solvers.racing import Schedule, race
from sda_jax.core.solvers.searching import search
from sda_jax.core.solvers.strategy import Sizes, Strategy
from sda_jax.runtime.compiling import compute
from sda_jax.runtime.disk import blank_rows
from sda_jax.runtime.padding import pad
from sda_jax.runtime.passes import Passes
from sda_jax.runtime.units import Units


class Location(NamedTuple):
    centre: jax.Array
    score: jax.Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CauchyLocation(Algorithm):
    """Reweighted means, for a likelihood that has a maximum at each clump of units."""

    tol: float

    def start(self, parameters):
        return Location(parameters, jnp.full_like(parameters, -jnp.inf))

    def trial(self, state):
        return state.centre

    def statistics(self, trial, units, weights):
        squares = (units - trial) ** 2
        pulls = weights / (1 + squares)
        return pulls @ units, pulls.sum(), -weights @ jnp.log1p(squares)

    def update(self, state, statistics):
        moment, pull, score = statistics
        return Location(moment / pull, score), Status(score, score - state.score <= self.tol)

    def result(self, state):
        return state.centre


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class RandomUnits(Strategy):
    algorithm: CauchyLocation
    max_iter: int

    sizes = Sizes(most_unsampled=200, sample=64)

    def explore(self, units, weights, key, sampled):
        starts = new_runs(jax.random.choice(key, units, (8,), p=weights / weights.sum()))
        return race(self.algorithm, starts, units, weights, Limits(self.max_iter), Schedule()).best(
            2
        )


def first_column(rows, n_groups):
    return rows.values[:, 0]


def compiled_search(strategy, y, weights):
    return search(strategy, CompiledLoop(y, weights), 0)


@pytest.mark.parametrize("n", [100, 1000])
def test_both_loops_find_the_highest_maximum(n):
    rng = np.random.default_rng(0)
    y, weights = rng.normal(size=n) + 30 * (np.arange(n) % 3 == 0), rng.uniform(1, 2, n)
    expected = minimize_scalar(lambda x: weights @ np.log1p((y - x) ** 2), (-1, 1), tol=1e-10).x
    values = blank_rows(n, 1, on_disk=True)
    values[:n] = y[:, None]
    units = Units(values=values, weights=pad(weights, len(values)), n_own=n, n_units=n)
    strategy = RandomUnits(CauchyLocation(1e-11), 200)
    for runs in (
        compute(compiled_search, strategy, y, weights),
        search(strategy, Passes(units, first_column), 0),
    ):
        assert runs.converged[0]
        assert_allclose(runs.parameters[0], expected, atol=1e-6)
