"""The loop in passes: a search of the core on `Units`, one pass over them for each step.

Between passes, a bar moves and Ctrl-C takes effect. All processes go on from the first one's state,
so that rounding cannot part them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple, TypeVar

import jax
import numpy as np
from jax import Array
from jaxtyping import PyTree

from sda_jax.core.numerics import add_up
from sda_jax.core.solvers import (
    Algorithm,
    Limits,
    Progress,
    Remoteness,
    Runs,
    Schedule,
    Seed,
    Strategy,
    advance,
    begin,
    coreset_chances,
    end,
    explore,
    statistics_of,
    trials_of,
)
from sda_jax.runtime.compiling import compute
from sda_jax.runtime.jobs import run_jobs, with_progress
from sda_jax.runtime.units import UnitRows, Units

Result = TypeVar("Result")
# Turns rows, and the number of groups, into the units that an algorithm takes.
Form = Callable[[UnitRows, int], PyTree]


class Sample(NamedTuple):
    """Units in memory, in an algorithm's form, and their weights."""

    units: PyTree
    weights: np.ndarray


class _Step(NamedTuple):
    """Runs that are under way, their next trials, and their results if they were to end here."""

    runs: Runs
    trials: PyTree
    results: Runs


def _first_step(algorithm: Algorithm, starts: Runs) -> _Step:
    runs = begin(algorithm, starts)
    return _Step(runs, trials_of(algorithm, runs), end(algorithm, runs))


def _next_step(algorithm: Algorithm, runs: Runs, statistics: PyTree, limits: Limits) -> _Step:
    runs = advance(algorithm, runs, statistics, limits)
    return _Step(runs, trials_of(algorithm, runs), end(algorithm, runs))


def _on_rows(
    rows: UnitRows,
    weights: Array,
    *args: PyTree,
    of: Callable[..., Result],
    form: Form,
    n_groups: int,
) -> Result:
    return of(form(rows, n_groups), weights, *args)


def _remoteness(values: Array, remoteness: Remoteness, form: Form) -> Array:
    return remoteness(form(UnitRows(values, None), 1))


@cache
def _on_stacks(merge: Callable[[Result, Result], Result]) -> Callable[[Result, Result], Result]:
    return jax.vmap(merge)


@dataclass
class Passes:
    """The core's `Loop` for `units` that may be many, stored, sharded or in other processes.

    Parameters
    ----------
    units, form
        The units, and the module-level function that gives them an algorithm's form.
    title
        That of a bar, if a long run is to show one.
    keep
        It gets the parameters of each step that has the highest score so far, for a warm start.
    sample
        The units on which starts run, if they are at hand already. They may be all units.
    n_races
        The races of starts to run side by side, from consecutive seeds.
    """

    units: Units
    form: Form
    title: str | None = None
    keep: Callable[[PyTree], None] | None = None
    sample: Sample | None = None
    n_races: int = 1
    _highest: float = field(default=-np.inf, init=False)
    _chances: np.ndarray | None = field(default=None, init=False)

    @property
    def n_units(self) -> int:
        """The number of all units."""
        return self.units.n_units

    def call(self, function: Callable[..., Result], *args: PyTree) -> Result:
        """Call a module-level core function that needs no units."""
        return self.units.agreed(compute(function, *args))

    def total(
        self, function: Callable[..., Result], *args: PyTree, merge: Callable[..., Result] = add_up
    ) -> Result:
        """Merge the module-level `function(units, weights, *args)` over all units."""
        form = {"form": self.form, "n_groups": self.units.n_groups}
        return self.units.total(_on_rows, *args, merge=merge, of=function, **form)

    def explore(self, strategy: Strategy, seed: Seed, sampled: bool) -> Runs:
        """Race a strategy's starts on its sample, or on all units if they are not `sampled`."""
        units, weights = self.sample or self._sample(strategy, sampled)

        def one_race(seed: Seed) -> Runs:
            return compute(explore, strategy, units, weights, seed, heavy=True, sampled=sampled)

        races = run_jobs(one_race, [seed + i for i in range(self.n_races)])
        return self.units.agreed(jax.tree.map(lambda *leaves: np.concatenate(leaves), *races))

    def thinned(self, size: int, remoteness: Remoteness | None) -> "Passes":
        """Give the same loop on a weighted sample of the units."""
        return replace(self, units=self.units.thinned(size, self._chances_by(remoteness)))

    def run(self, algorithm: Algorithm, starts: Runs, limits: Limits, schedule: Schedule) -> Runs:
        """Run each start that is not set aside to its end. Those that run at once share passes."""
        runs, live = jax.tree.map(np.array, starts), np.flatnonzero(~np.isnan(starts.score))
        for first in range(0, len(live), schedule.at_once):
            chosen = live[first : first + schedule.at_once]
            ended = self._run_together(algorithm, starts.take(chosen), limits)
            for stack, leaf in zip(jax.tree.leaves(runs), jax.tree.leaves(ended), strict=True):
                stack[chosen] = leaf
        return runs

    def repeat(self, attempt: Callable[[Progress], Progress], progress: Progress) -> Progress:
        """Repeat an attempt for as long as the progress is `going`."""
        while progress.going:
            progress = attempt(progress)
        return progress

    def _run_together(self, algorithm: Algorithm, starts: Runs, limits: Limits) -> Runs:
        # The host takes plain sums without a compiled call.
        merge = add_up if algorithm.merge is Algorithm.merge else _on_stacks(algorithm.merge)
        step = self.call(_first_step, algorithm, starts)
        for _ in with_progress(range(np.asarray(limits.max_iter)), self.title):
            statistics = self.total(statistics_of, algorithm, step.trials, merge=merge)
            step = self.call(_next_step, algorithm, step.runs, statistics, limits)
            scores = np.nan_to_num(step.results.score, nan=-np.inf, neginf=-np.inf)
            if self.keep is not None and scores.max() >= self._highest and scores.max() > -np.inf:
                self._highest = scores.max()
                self.keep(step.results.take(scores.argmax()).parameters)
            if not step.runs.unfinished(limits.max_iter).any():
                break
        return step.results

    def _sample(self, strategy: Strategy, sampled: bool) -> Sample:
        if sampled:
            chances = self._chances_by(strategy.remoteness)
            return held_sample(self.units.sample(strategy.sizes.sample, chances), self.form)
        return held_sample(self.units.collected(), self.form)

    def _chances_by(self, remoteness: Remoteness | None) -> np.ndarray | None:
        """Give each unit's chance to be sampled, or None if that is its weight."""
        if remoteness is not None and self._chances is None:
            units = self.units
            squares = units.per_unit(_remoteness, remoteness=remoteness, form=self.form)
            totals = np.float64(units.total_weight), units.weighted_sum(squares)
            self._chances = coreset_chances(units.weights[: units.n_own], squares, *totals)
        return self._chances


def held_sample(units: Units, form: Form) -> Sample:
    """Give units that are in memory as the `sample` of `Passes`."""
    rows = UnitRows(units.values, units.groups)
    return Sample(compute(form, rows, n_groups=units.n_groups), units.weights)


class PassesAtHand(Passes):
    """`Passes` over the `sample` alone, for units whose form cannot be divided into blocks."""

    def total(
        self, function: Callable[..., Result], *args: PyTree, merge: Callable[..., Result] = add_up
    ) -> Result:
        """Call the module-level `function(units, weights, *args)`."""
        assert self.sample is not None
        return compute(function, self.sample.units, self.sample.weights, *args)
