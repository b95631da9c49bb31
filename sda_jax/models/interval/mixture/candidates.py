"""The candidates for a mixture, their fits, and the reasons why some have none."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd

from sda_jax import core
from sda_jax.core.likelihoods import (
    EM,
    MIXTURE_SIZES,
    ROUND,
    MixtureStart,
    MixtureStrategy,
    MixtureUnits,
    WeightedUnits,
    fewest_units,
    mixture_fit_of,
)
from sda_jax.core.numerics import stack_of_one
from sda_jax.core.solvers import Limits, Runs, Schedule, finish, new_runs, search
from sda_jax.models.interval.fitting import Fit, FitOptions, gaussian_fits
from sda_jax.models.interval.mixture.rounding import rounded_units
from sda_jax.models.interval.problem import Problem
from sda_jax.models.interval.selection import choose, criteria, singular_reasons
from sda_jax.runtime import Passes, Sample, UnitRows, compute, first_copies, pad, run_jobs

# After one round each, this many candidates get four, and half as many get all their starts.
CONTENDERS = 8
# From this many products in a step, it pays to compile for each pattern of covariances.
MANY_PRODUCTS = 2**19


class Candidate(NamedTuple):
    """One of the models among which a search chooses."""

    n_components: int
    pooled: bool
    configuration: str


class SavedMixture(NamedTuple):
    """What a warm start keeps of a candidate: its latest mixture, and the starts it has had."""

    mixture: core.Mixture
    n_starts: int


def without_repeats(problem: Problem) -> Problem:
    """Keep each distinct unit once, with the weight of all its copies. Copies add no spread."""
    y = problem.own_values
    if np.diff(np.sort(y[:, 0])).all():
        return problem
    totals = np.bincount(first_copies(y), problem.weights[: problem.n_units])
    rows = np.flatnonzero(totals)
    distinct = problem.select(rows)
    return replace(distinct, weights=pad(totals[rows], len(distinct.values)))


def few_of(units: Problem) -> Problem:
    """Give the distinct units on which starts run, in memory: all, or a sample of many."""
    many = units.n_units > MIXTURE_SIZES.most_unsampled
    return without_repeats(units.sample(MIXTURE_SIZES.sample) if many else units.collected())


def n_parameters(problem: Problem, candidate: Candidate) -> int:
    """Count a candidate's free weights, means and covariances."""
    k, d = candidate.n_components, problem.width
    one = problem.n_parameters("gaussian", candidate.configuration)
    return k - 1 + k * d + (one - d) * (1 if candidate.pooled else k)


def units_needed(problem: Problem, candidate: Candidate) -> int:
    """Count the distinct units without which a candidate's best fit would be spurious."""
    k, block = candidate.n_components, problem.block(candidate.configuration)
    if k == 1:
        return block + 1
    pooled = 3 * k + 1.5 * (block + 1)
    return int(np.ceil(pooled if candidate.pooled else k * fewest_units(block, False)))


def mixture_units(rows: UnitRows, n_groups: int) -> MixtureUnits:
    """Give rows of coordinates the form that `EM` takes."""
    return MixtureUnits(rows.values)


def _start_at(mixture: core.Mixture) -> Runs[MixtureStart]:
    return new_runs(stack_of_one(MixtureStart(mixture, jnp.zeros((), int))))


def _why_none(problem: Problem, candidate: Candidate, fit: core.MixtureFit) -> str:
    least, causes = fewest_units(problem.block(candidate.configuration), candidate.pooled), []
    if fit.n_singular:
        causes.append(f"{fit.n_singular} collapsed to a singular covariance")
    if fit.n_small:
        causes.append(f"{fit.n_small} left a component with under {least:g} units")
    return f"all starts were set aside: {', and '.join(causes)}"


class MixtureContest:
    """Fits all candidates from a few starts, and the leading ones from more."""

    def __init__(
        self, problem: Problem, candidates: Sequence[Candidate], options: FitOptions
    ) -> None:
        self._problem, self._candidates, self._options = problem, candidates, options
        self._large = problem.n_units > MIXTURE_SIZES.most_unsampled
        self._few = few = few_of(problem)
        # The units on which fits are finished.
        self._all = problem if self._large else few
        self._rounded = rounded_units(few)
        gaps = None if self._rounded is None else self._rounded.gaps
        self._sample = Sample(MixtureUnits(few.values, gaps), few.weights)
        # A sample tells the number of distinct units only if it has met most of them twice.
        met_twice = 2 * few.n_units < MIXTURE_SIZES.sample
        self._n_distinct = few.n_units if met_twice else self._all.n_units
        self._reasons: dict[Candidate, str] = {}
        self._fits: dict[Candidate, core.MixtureFit] = {}
        self._n_starts = dict.fromkeys(candidates, 0)
        self._open = self._screen_candidates()

    def _screen_candidates(self) -> list[Candidate]:
        """List the candidates that need a search. The others get a reason, or one Gaussian."""
        gaussians = gaussian_fits(self._all)
        singular = singular_reasons({"": self._all}, [gaussians])
        for candidate in self._candidates:
            needed = units_needed(self._all, candidate)
            if needed > self._n_distinct and candidate.n_components > 1:
                self._reasons[candidate] = (
                    f"too few units: it needs {needed} distinct ones, and has {self._n_distinct}"
                )
            elif candidate.configuration in singular:
                self._reasons[candidate] = singular[candidate.configuration]
            elif candidate.n_components == 1:
                self._fits[candidate] = self._one_gaussian(
                    candidate, gaussians[candidate.configuration]
                )
        return [
            candidate
            for candidate in self._candidates
            if candidate not in self._reasons and candidate not in self._fits
        ]

    def _one_gaussian(self, candidate: Candidate, fit: Fit) -> core.MixtureFit:
        """Give one Gaussian the floor of a mixture's components, or it would beat them unfairly."""
        mixture = core.Mixture(np.ones(1), fit.mean, fit.covariance[None])  # type: ignore[arg-type]
        if self._rounded and (np.diag(fit.cholesky) < self._rounded.least_deviations()).any():
            return self._finished(candidate, mixture, Passes(self._all, mixture_units))
        return core.MixtureFit(mixture, fit.log_likelihood, True, 0, 0, 0)  # type: ignore[arg-type]

    def _pattern(self, candidate: Candidate) -> core.Pattern | None:
        """Give the blocks of the covariances, if a step is costly enough to compile for them."""
        n, d = self._few.values.shape
        if (n + 4 * d) * d * d // 2 < MANY_PRODUCTS:
            return None
        blocks = {
            tuple(np.flatnonzero(row).tolist()) for row in self._few.mask(candidate.configuration)
        }
        return core.Pattern(tuple(sorted(blocks)), bool(candidate.pooled))

    def _padded(self, candidate: Candidate, mixture: core.Mixture | None) -> core.Mixture:
        """Pad a mixture, or an empty one, to a number of components that candidates share.

        One size compiles once. On many units padding costs more than compiling, so there are two.
        """
        most, d = max(other.n_components for other in self._open), self._all.width
        size = min(most, 4) if self._large and candidate.n_components <= 4 else max(most, 5)
        arrays = mixture or (np.zeros(0), np.zeros((0, d)), np.zeros((0, d, d)))
        return core.Mixture(*(pad(x[: candidate.n_components], size) for x in arrays))  # type: ignore[arg-type]

    def _strategy(self, candidate: Candidate, known: core.Mixture, n_init: int) -> MixtureStrategy:
        """Give the strategy that improves on a `known` mixture, whose padding it keeps."""
        units = self._all
        em = EM(
            mask=units.mask(candidate.configuration),
            pooled=np.bool_(candidate.pooled),
            real=np.arange(len(known.weights)) < candidate.n_components,
            floor=units.resolution,
            tol=units.tolerance(self._options.tol),
            pattern=self._pattern(candidate),
            rounded=None if self._rounded is None else WeightedUnits(*self._sample),
        )
        max_iter = int(self._options.max_iter)
        return MixtureStrategy(em, max_iter, n_init, known, units.n_units, units.total_weight)

    def _passes(self, candidate: Candidate, n_starts: int) -> Passes:
        """Give passes over the units, whose steps are kept in the memory."""

        def keep(parameters: MixtureStart) -> None:
            self._options.memory[candidate] = SavedMixture(parameters.mixture, n_starts)

        title = "EM" if self._options.progress else None
        return Passes(self._all, mixture_units, title, keep, self._sample)

    def _finished(
        self, candidate: Candidate, start: core.Mixture, passes: Passes
    ) -> core.MixtureFit:
        """Run EM from `start` on all units. Its first step only scores the start."""
        max_iter = int(self._options.max_iter) + 1
        strategy = replace(self._strategy(candidate, start, 0), max_iter=max_iter)
        starts = compute(_start_at, start)
        if self._large and candidate.n_components > 1:
            runs = finish(strategy, passes, starts)
        else:
            runs = passes.run(strategy.algorithm, starts, Limits(max_iter), Schedule())
        return mixture_fit_of(runs._replace(n_iter=runs.n_iter - 1).take(0))

    def _resumed(self, candidate: Candidate, start: core.Mixture, n_starts: int) -> core.MixtureFit:
        return self._finished(
            candidate, self._padded(candidate, start), self._passes(candidate, n_starts)
        )

    def continued(
        self, candidate: Candidate, start: core.Mixture, n_starts: int
    ) -> core.MixtureFit | str:
        """Give the fit that EM reaches from `start`, or the reason why these units allow none."""
        if candidate in self._open:
            self._fits[candidate] = self._resumed(candidate, start, n_starts)
        return self._row(candidate)["reason"] or self._fits[candidate]

    def _improved(self, candidate: Candidate, total: int) -> core.MixtureFit:
        """Give the best fit after `total` starts in all."""
        before, n_starts = self._fits.get(candidate), self._n_starts[candidate]
        known = before if before and not np.isnan(before.log_likelihood) else None
        strategy = self._strategy(
            candidate, self._padded(candidate, known.mixture if known else None), total - n_starts
        )
        runs = search(strategy, self._passes(candidate, total), self._options.seed + n_starts)
        found = self._problem.agreed(mixture_fit_of(runs.take(0)))
        if known and not found.log_likelihood > known.log_likelihood:
            found = known
        if not np.isnan(found.log_likelihood):
            self._options.memory[candidate] = SavedMixture(found.mixture, total)
        return found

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
        self._run(lambda candidate: self._resumed(candidate, *memory[candidate]), [*memory])
        for candidate, saved in memory.items():
            if np.isnan(self._fits[candidate].log_likelihood):
                del self._fits[candidate]
            else:
                self._n_starts[candidate] = saved.n_starts

    def _row(self, candidate: Candidate) -> dict[str, Any]:
        """Give a candidate's row in the table of the selection."""
        fit = self._fits.get(candidate)
        likelihood = float(fit.log_likelihood) if fit else np.nan
        reason = _why_none(self._all, candidate, fit) if fit and np.isnan(likelihood) else ""
        return criteria(likelihood, n_parameters(self._all, candidate), self._problem.n_units) | {
            "converged": bool(fit and not reason and fit.converged),
            "n_starts": self._n_starts[candidate],
            "reason": self._reasons.get(candidate, reason),
        }

    def run(self, criterion: str) -> tuple[pd.DataFrame, dict[Candidate, core.MixtureFit]]:
        """Give every candidate's criteria or the reason why it has none, and the fits."""

        def rank(candidate: Candidate) -> float:
            return (
                np.nan_to_num(self._row(candidate)[criterion], nan=np.inf)
                if candidate in self._fits
                else 0
            )

        self._resume()
        chosen, n_init = self._open, -(-int(self._options.n_init) // ROUND) * ROUND
        stages = [(len(chosen), ROUND), (CONTENDERS, 4 * ROUND), (CONTENDERS // 2, n_init)]
        if len(chosen) <= CONTENDERS // 2:  # all of them would reach the last stage
            stages = stages[-1:]
        for count, total in stages:
            total, chosen = min(total, n_init), sorted(chosen, key=rank)[:count]
            jobs = [candidate for candidate in chosen if self._n_starts[candidate] < total]
            self._run(partial(self._improved, total=total), jobs)
            self._n_starts |= dict.fromkeys(jobs, total)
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
