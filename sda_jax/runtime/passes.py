"""The loop in passes: a search of the core on `Units`, one pass over them for each step.

Units that are all on a device get about a second of passes in each compiled call, and others get
one. Between calls, a bar moves and Ctrl-C takes effect. All processes go on from the first one's
state, so that rounding cannot part them.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, reduce
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from jaxtyping import PyTree

from sda_jax.core.numerics import add_up, block_size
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
    step_until,
    trials_of,
)
from sda_jax.runtime.compiling import compute, launch
from sda_jax.runtime.jobs import run_jobs, with_progress
from sda_jax.runtime.placement import HERE, Block, sums_of_block
from sda_jax.runtime.units import UnitRows, Units

# Turns rows, and the number of groups, into the units that an algorithm takes.
Form = Callable[[UnitRows, int], PyTree]
# The seconds that a compiled call should last, and the numbers that the first one passes over.
CALL_SECONDS, FIRST_NUMBERS = 1, 2**23


class Sample(NamedTuple):
    """Units in memory, in an algorithm's form, and their weights."""

    units: PyTree
    weights: np.ndarray


class _Step(NamedTuple):
    """Runs that are under way, their next trials, and their results if they were to end here."""

    runs: Runs
    trials: PyTree
    results: Runs


def _step_of(algorithm: Algorithm, runs: Runs) -> _Step:
    return _Step(runs, trials_of(algorithm, runs), end(algorithm, runs))


def _first_step(algorithm: Algorithm, starts: Runs) -> _Step:
    return _step_of(algorithm, begin(algorithm, starts))


def _next_step(algorithm: Algorithm, runs: Runs, statistics: PyTree, limits: Limits) -> _Step:
    return _step_of(algorithm, advance(algorithm, runs, statistics, limits))


def _many_steps(
    blocks: list[Block],
    algorithm: Algorithm,
    runs: Runs,
    limits: Limits,
    sums: Callable[..., PyTree],
    **static: PyTree,
) -> _Step:
    """Step up to the limits. `sums` gives the statistics of a block, and takes what is `static`."""

    def statistics(trials: PyTree) -> PyTree:
        each = (sums(block, (algorithm, trials), **static) for block in blocks)
        return reduce(_merge_of(algorithm), each)

    return _step_of(algorithm, step_until(algorithm, runs, statistics, limits))


def _on_rows[Result](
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
def _on_stacks[Result](
    merge: Callable[[Result, Result], Result],
) -> Callable[[Result, Result], Result]:
    return jax.vmap(merge)


def _merge_of(algorithm: Algorithm) -> Callable[[PyTree, PyTree], PyTree]:
    """Give the merge for stacks of statistics. The host takes `add_up` without a compiled call."""
    return add_up if algorithm.merge is Algorithm.merge else _on_stacks(algorithm.merge)


def _steps_in_bulk(
    blocks: list[Block], algorithm: Algorithm, starts: Runs, limits: Limits, **static: PyTree
) -> Iterator[_Step]:
    """Yield the runs after each compiled call of `_many_steps`, which lasts about a second."""
    n_numbers = sum(map(np.size, jax.tree.leaves(blocks))) * len(starts.score)
    n_steps, done = max(block_size(FIRST_NUMBERS, 1024) // n_numbers, 1), 0
    runs = launch(begin, algorithm, starts)
    while True:
        began, done = time.perf_counter(), min(done + n_steps, int(np.asarray(limits.max_iter)))
        until = limits._replace(max_iter=done)
        step = compute(_many_steps, blocks, algorithm, runs, until, **static)
        speed = n_steps / (time.perf_counter() - began)
        runs, n_steps = step.runs, int(np.clip(speed * CALL_SECONDS, 1, 16 * n_steps))
        yield step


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

    def call[Result](self, function: Callable[..., Result], *args: PyTree) -> Result:
        """Call a module-level core function that needs no units."""
        return self.units.agreed(compute(function, *args))

    def total[Result](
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
        runs, live = (
            jax.tree.map(np.array, starts),
            np.flatnonzero(~np.isnan(np.asarray(starts.score))),
        )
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
        for step in with_progress(self._steps(algorithm, starts, limits), self.title):
            scores = np.nan_to_num(step.results.score, nan=-np.inf, neginf=-np.inf)
            if self.keep is not None and scores.max() >= self._highest and scores.max() > -np.inf:
                self._highest = scores.max()
                self.keep(step.results.take(scores.argmax()).parameters)
            if not step.runs.unfinished(limits.max_iter).any():
                break
        return step.results

    def _steps(self, algorithm: Algorithm, starts: Runs, limits: Limits) -> Iterator[_Step]:
        """Yield the runs whenever they come back to the host."""
        units, merge = self.units, _merge_of(algorithm)
        if (blocks := units.blocks_at_hand()) is not None:
            sums = sums_of_block(_on_rows, merge, units.placement)
            form = {"of": statistics_of, "form": self.form, "n_groups": units.n_groups}
            yield from _steps_in_bulk(blocks, algorithm, starts, limits, sums=sums, **form)
            return
        step = self.call(_first_step, algorithm, starts)
        while True:
            statistics = self.total(statistics_of, algorithm, step.trials, merge=merge)
            step = self.call(_next_step, algorithm, step.runs, statistics, limits)
            yield step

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
    """`Passes` that run on the `sample` alone, for units that cannot be divided into blocks."""

    def _steps(self, algorithm: Algorithm, starts: Runs, limits: Limits) -> Iterator[_Step]:
        assert self.sample is not None
        blocks, sums = [Block(*self.sample)], sums_of_block(statistics_of, add_up, HERE)
        return _steps_in_bulk(blocks, algorithm, starts, limits, sums=sums)
