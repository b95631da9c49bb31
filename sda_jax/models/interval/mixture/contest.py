"""The contest of the candidates for a mixture, in which only the promising get many starts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from sda_jax import core
from sda_jax.core.likelihoods import (
    EM,
    ENOUGH_AGREEING,
    MIXTURE_SIZES,
    MOST_STARTS,
    ROUND,
    TIE,
    Layout,
    MixtureStart,
    MixtureStrategy,
    MixtureUnits,
    WeightedUnits,
    mixture_fit_of,
)
from sda_jax.core.numerics import stack_of_one
from sda_jax.core.solvers import UNLIMITED, Limits, Rounds, Runs, Schedule, finish, new_runs
from sda_jax.models.interval.fitting import Fit, FitOptions, gaussian_fits
from sda_jax.models.interval.mixture.candidates import (
    Candidate,
    few_of,
    mixture_units,
    n_parameters,
    units_needed,
    why_none,
)
from sda_jax.models.interval.mixture.rounding import Examined, examine, rounded_units
from sda_jax.models.interval.mixture.shapes import Shapes
from sda_jax.models.interval.problem import Problem
from sda_jax.models.interval.selection import choose, criteria, singular_reasons
from sda_jax.runtime import Passes, compute, pad, run_jobs

# After one round each, this many candidates get four, and half as many get all their starts.
CONTENDERS = 8
# A candidate is out of reach if its criterion trails by this much for each unit, and by `NEAR`.
REACH, NEAR = 0.5, 100
# Starts converge within this many steps if the clusters are plain to see.
FEW_STEPS = 8


class Effort(NamedTuple):
    """The starts that a candidate has had, and whether enough of them agreed to have `settled`."""

    n_starts: int = 0
    settled: bool = False


class SavedMixture(NamedTuple):
    """What a warm start keeps of a candidate: its latest mixture, and how far its search got."""

    mixture: core.Mixture
    effort: Effort


def _explore(
    strategy: MixtureStrategy, sample: WeightedUnits, seed: Array, sampled: Array
) -> Rounds[MixtureStart]:
    return strategy.play(*sample, jax.random.key(seed), sampled)


def _stacked(run: Runs[MixtureStart]) -> Runs[MixtureStart]:
    """Give one run on the host the first axis of a stack."""
    return jax.tree.map(lambda leaf: leaf[None], run)


def _start_at(mixture: core.Mixture, layout: Layout) -> Runs[MixtureStart]:
    start = MixtureStart(layout.in_blocks(mixture).packed(), jnp.zeros((), int))
    return new_runs(stack_of_one(start))


class MixtureContest:
    """Fits all candidates from a few starts, and the leading ones from more.

    The few units on which starts run may have been `examined` already.
    """

    def __init__(
        self,
        problem: Problem,
        candidates: Sequence[Candidate],
        options: FitOptions,
        examined: Examined | None = None,
    ) -> None:
        self._problem, self._candidates, self._options = problem, candidates, options
        self._is_default = options.n_init is None
        self._large = problem.n_units > MIXTURE_SIZES.most_unsampled
        examined = examined or examine(few_of(problem))
        self._few = few = examined.few
        # The units on which fits are finished.
        self._all = problem if self._large else few
        self._rounded = rounded_units(examined)
        # A sample tells the number of distinct units only if it has met most of them twice.
        met_twice = 2 * few.n_units < MIXTURE_SIZES.sample
        self._n_distinct = few.n_units if met_twice else self._all.n_units
        self._reasons: dict[Candidate, str] = {}
        self._fits: dict[Candidate, core.MixtureFit] = {}
        self._efforts = dict.fromkeys(candidates, Effort())
        # Each candidate's best run on the sample, before it was finished.
        self._explored: dict[Candidate, Runs[MixtureStart]] = {}
        gaussians = gaussian_fits(self._all)
        self._open = self._screen_candidates(gaussians)
        self._shapes = Shapes(few, self._open, self._large)
        gaps = None if self._rounded is None else self._rounded.gaps
        sample = WeightedUnits(MixtureUnits(few.values, gaps), few.weights)
        self._sample = jax.tree.map(lambda leaf: leaf[: self._shapes.n_rows], sample)
        for candidate in candidates:
            if candidate.n_components == 1 and candidate not in self._reasons:
                fit = gaussians[candidate.configuration]
                self._fits[candidate] = self._one_gaussian(candidate, fit)

    def _screen_candidates(self, gaussians: dict[str, Fit]) -> list[Candidate]:
        """List the candidates that need a search, and give the impossible ones a reason."""
        singular = singular_reasons({"": self._all}, [gaussians])
        for candidate in self._candidates:
            needed = units_needed(self._all, candidate)
            if needed > self._n_distinct and candidate.n_components > 1:
                self._reasons[candidate] = (
                    f"too few units: it needs {needed} distinct ones, and has {self._n_distinct}"
                )
            elif candidate.configuration in singular:
                self._reasons[candidate] = singular[candidate.configuration]
        return [
            candidate
            for candidate in self._candidates
            if candidate not in self._reasons and candidate.n_components > 1
        ]

    def _one_gaussian(self, candidate: Candidate, fit: Fit) -> core.MixtureFit:
        """Give one Gaussian the floor of a mixture's components, or it would beat them unfairly."""
        mixture = core.Mixture(np.ones(1), fit.mean, fit.covariance[None])  # type: ignore[arg-type]
        if self._rounded and (np.diag(fit.cholesky) < self._rounded.least_deviations()).any():
            return self._resumed(candidate, mixture, Passes(self._all, mixture_units))
        return core.MixtureFit(mixture, fit.log_likelihood, True, 0, 0, 0)  # type: ignore[arg-type]

    def _strategy(self, candidate: Candidate) -> MixtureStrategy:
        """Give a candidate's strategy, as yet without starts or a known mixture."""
        units, size = self._all, self._shapes.n_components(candidate)
        layout = self._shapes.layout(candidate)
        enough = ENOUGH_AGREEING // 2 if self._shapes.costly else ENOUGH_AGREEING
        em = EM(
            mask=units.mask(candidate.configuration),
            pooled=np.bool_(candidate.pooled),
            real=np.arange(size) < candidate.n_components,
            floor=units.resolution,
            tol=units.tolerance(self._options.tol),
            layout=layout,
            rounded=None if self._rounded is None else self._sample,
        )
        return MixtureStrategy(
            algorithm=em,
            max_iter=int(self._options.max_iter),
            n_init=0,
            enough=enough if self._is_default else UNLIMITED,
            known=np.zeros((size, layout.width(size))),
            n_weighted=units.n_units,
            total_weight=units.total_weight,
        )

    def _start(self, candidate: Candidate, mixture: core.Mixture) -> Runs[MixtureStart]:
        """Give a stack of one run that sets out from a mixture, in the candidate's shape."""
        size = self._shapes.n_components(candidate)
        padded = jax.tree.map(lambda leaf: pad(leaf[: candidate.n_components], size), mixture)
        return compute(_start_at, padded, layout=self._shapes.layout(candidate))

    def _passes(self, candidate: Candidate) -> Passes:
        """Give passes over the units, whose steps are kept in the memory."""
        layout, effort = self._shapes.layout(candidate), self._efforts[candidate]

        def keep(parameters: MixtureStart) -> None:
            mixture = layout.unpacked(parameters.mixture)
            self._options.memory[candidate] = SavedMixture(mixture, effort)

        return Passes(self._all, mixture_units, "EM" if self._options.progress else None, keep)

    def _resumed(
        self, candidate: Candidate, start: core.Mixture, passes: Passes
    ) -> core.MixtureFit:
        """Run EM from `start` on all units. Its first step only scores the start."""
        strategy = replace(self._strategy(candidate), max_iter=int(self._options.max_iter) + 1)
        starts = self._start(candidate, start)
        if self._large and candidate.n_components > 1:
            runs = finish(strategy, passes, starts)
        else:
            runs = passes.run(strategy.algorithm, starts, Limits(strategy.max_iter), Schedule())
        run = runs._replace(n_iter=runs.n_iter - 1).take(0)
        return mixture_fit_of(run, strategy.algorithm.layout)

    def continued(
        self, candidate: Candidate, start: core.Mixture, n_starts: int
    ) -> core.MixtureFit | str:
        """Give the fit that EM reaches from `start`, or the reason why these units allow none."""
        if candidate in self._open:
            self._efforts[candidate] = Effort(n_starts)
            self._fits[candidate] = self._resumed(candidate, start, self._passes(candidate))
        return self._row(candidate)["reason"] or self._fits[candidate]

    def _explore(self, candidate: Candidate, strategy: MixtureStrategy) -> Runs[MixtureStart]:
        """Give the best run on the sample after the strategy's starts, and note the effort."""
        n_starts = self._efforts[candidate].n_starts
        seed, sampled = self._options.seed + n_starts, np.bool_(self._large)

        def play(strategy: MixtureStrategy) -> Rounds[MixtureStart]:
            found = compute(_explore, strategy, self._sample, seed, sampled, heavy=True)
            return self._problem.agreed(found)

        rounds = None
        if self._shapes.wide and len(self._open) == 1 and not n_starts and self._is_default:
            # Most steps of a round go to the starts that lag, which a quick agreement spares.
            few_steps = min(FEW_STEPS, int(self._options.max_iter))
            rounds = play(replace(strategy, n_init=ROUND, max_iter=few_steps))
        if rounds is None or not (rounds.settled(strategy.enough) and rounds.best.converged):
            rounds = play(strategy)
        n_starts += int(np.minimum(ROUND * rounds.n_played, strategy.n_init))
        self._efforts[candidate] = Effort(n_starts, bool(rounds.settled(strategy.enough)))
        return rounds.best

    def _price_of_a_cluster(self) -> float:
        """Give the log-likelihood that BIC asks for a mean and a weight, on the sample.

        Rounds that gain less have found no new cluster, and only share out the same ones anew.
        """
        weight = self._sample.weights.sum()
        return float((self._few.width + 1) / 2 * np.log(weight))

    def _improved(self, candidate: Candidate, total: int) -> core.MixtureFit:
        """Give the best fit after at most `total` starts in all."""
        strategy = self._strategy(candidate)
        strategy = replace(strategy, n_init=total - self._efforts[candidate].n_starts)
        known, to_beat = self._fits.get(candidate), -np.inf
        if known is None or math.isnan(known.log_likelihood):
            known = None
        elif candidate in self._explored:
            before = self._explored[candidate]
            strategy = replace(strategy, known=before.parameters.mixture)
            to_beat = before.score + self._large * TIE * self._sample.weights.sum()
        else:
            start = self._start(candidate, known.mixture).take(0)
            strategy = replace(strategy, known=start.parameters.mixture)
        run = self._explore(candidate, strategy)
        if self._shapes.costly and run.score < to_beat + self._price_of_a_cluster():
            self._efforts[candidate] = self._efforts[candidate]._replace(settled=True)
        # A run that is no better on the sample than the last is not worth passes over all units.
        if known is None or run.score > to_beat:
            self._explored[candidate] = run
            if self._large:
                run = finish(strategy, self._passes(candidate), _stacked(run)).take(0)
            if known is None or run.score > known.log_likelihood:
                known = mixture_fit_of(run, strategy.algorithm.layout)
        if not math.isnan(known.log_likelihood):
            self._options.memory[candidate] = SavedMixture(known.mixture, self._efforts[candidate])
        return known

    def _run(self, job: Callable[[Candidate], core.MixtureFit], jobs: list[Candidate]) -> None:
        threaded = self._problem.threaded
        found = run_jobs(job, jobs, "Mixtures" if self._options.progress else None, threaded)
        self._fits |= dict(zip(jobs, found, strict=True))

    def _resume(self) -> None:
        """Continue the fits in the memory. One that fails on these units is searched anew."""
        memory = {
            candidate: self._options.memory[candidate]
            for candidate in self._open
            if candidate in self._options.memory
        }
        self._efforts |= {candidate: saved.effort for candidate, saved in memory.items()}

        def resumed(candidate: Candidate) -> core.MixtureFit:
            return self._resumed(candidate, memory[candidate].mixture, self._passes(candidate))

        self._run(resumed, [*memory])
        for candidate in memory:
            if math.isnan(self._fits[candidate].log_likelihood):
                del self._fits[candidate]
                self._efforts[candidate] = Effort()

    def _row(self, candidate: Candidate) -> dict[str, Any]:
        """Give a candidate's row in the table of the selection."""
        fit = self._fits.get(candidate)
        likelihood = float(fit.log_likelihood) if fit else np.nan
        reason = why_none(self._all, candidate, fit) if fit and np.isnan(likelihood) else ""
        return criteria(likelihood, n_parameters(self._all, candidate), self._problem.n_units) | {
            "converged": bool(fit and not reason and fit.converged),
            "n_starts": self._efforts[candidate].n_starts,
            "reason": self._reasons.get(candidate, reason),
        }

    def _values(self, criterion: str) -> dict[Candidate, float]:
        """Give the criterion of each candidate that has been fitted, or ∞ if that failed."""
        values = {candidate: self._row(candidate)[criterion] for candidate in self._fits}
        return {candidate: np.inf if np.isnan(x) else x for candidate, x in values.items()}

    def _search(self, candidates: list[Candidate], total: int) -> None:
        """Bring candidates to `total` starts, unless by default fewer have agreed."""
        efforts, is_default = self._efforts, self._is_default
        jobs = [
            candidate
            for candidate in candidates
            if efforts[candidate].n_starts < total
            and not (is_default and efforts[candidate].settled)
        ]
        self._run(partial(self._improved, total=total), jobs)

    def _within_reach(
        self, candidate: Candidate, values: dict[Candidate, float], criterion: str, gain: float
    ) -> bool:
        """Tell whether more starts could make a candidate win, if they have gained some `gain`."""
        leader = min(values, key=values.__getitem__)
        lag = values[candidate] - values[leader]
        if self._efforts[candidate].n_starts <= ROUND:
            # One round may have missed a cluster, so it could yet have the leader's likelihood.
            likelihood, n = float(self._fits[leader].log_likelihood), self._problem.n_units
            hoped = criteria(likelihood, n_parameters(self._all, candidate), n)[criterion]
            lag = min(lag, hoped - values[leader])
        return not lag > max(REACH * self._problem.n_units, NEAR) + 2 * gain

    def _hold_stages(self, criterion: str) -> None:
        """Give all candidates one round, and fewer and fewer of them more."""
        most = -(-int(self._options.n_init or MOST_STARTS) // ROUND) * ROUND
        alone = len(self._open) <= 1 and not self._shapes.costly
        if alone if self._is_default else len(self._open) <= CONTENDERS // 2:  # nothing to decide
            self._search(self._open, most)
            return
        self._search(self._open, ROUND)
        chosen, first = self._open, self._values(criterion)
        for count, total in (CONTENDERS, 4 * ROUND), (CONTENDERS // 2, most):
            values = self._values(criterion)
            chosen = sorted(chosen, key=values.__getitem__)[:count]
            gain = max((first[x] - values[x] for x in chosen if first[x] < np.inf), default=0)
            hopeful = [x for x in chosen if self._within_reach(x, values, criterion, gain)]
            self._search(hopeful if self._is_default else chosen, min(total, most))

    def run(self, criterion: str) -> tuple[pd.DataFrame, dict[Candidate, core.MixtureFit]]:
        """Give every candidate's criteria or the reason why it has none, and the fits."""
        self._resume()
        self._hold_stages(criterion)
        index = pd.MultiIndex.from_tuples(self._candidates, names=Candidate._fields)
        selection = pd.DataFrame(map(self._row, self._candidates), index)
        if selection[criterion].isna().all():
            self._refuse(selection)
        return selection, self._fits

    def _refuse(self, selection: pd.DataFrame) -> None:
        """Say why the simplest candidate failed, and what would work."""
        k, pooled, configuration = selection["n_parameters"].idxmin()
        simplest, most = Candidate(int(k), bool(pooled), configuration), 1
        choose({"": self._all}, "bic", FitOptions())  # it raises if even one Gaussian fails
        while units_needed(self._all, simplest._replace(n_components=most + 1)) <= self._n_distinct:
            most += 1
        remedies = []
        if simplest.n_components > 1:
            remedies.append(f"n_components={min(most, k - 1)}")
            if not simplest.pooled:
                remedies.append("pooled=True")
        if simplest.configuration != "C4":
            remedies.append("configuration='bic'")
        if self._all.dtype != "float64":
            remedies.append("dtype='float64'")
        raise ValueError(
            f"No mixture can be fitted. For {k} components in configuration {configuration}, "
            f"{selection['reason'][simplest]}. Try {' or '.join(remedies)}, or give "
            "n_components a range from 1."
        )
