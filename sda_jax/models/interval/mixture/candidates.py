"""The candidates for a mixture, their fits, and the reasons why some have none."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from sda_jax import core
from sda_jax.core.likelihoods import ROUND, SAMPLED_UNITS, fewest_units
from sda_jax.models.interval.fitting import Fit, FitOptions, gaussian_fits
from sda_jax.models.interval.mixture.passes import EM, Model
from sda_jax.models.interval.mixture.rounding import rounded_units
from sda_jax.models.interval.problem import Problem
from sda_jax.models.interval.selection import choose, criteria, singular_reasons
from sda_jax.runtime import compute, first_copies, pad, run_jobs

# After one round each, this many candidates get four, and half as many get all their starts.
CONTENDERS = 8
# From this many products in a step, it pays to compile for each pattern of covariances.
MANY_PRODUCTS = 2**19


class Candidate(NamedTuple):
    """One of the models among which a search chooses."""

    n_components: int
    pooled: bool
    configuration: str


def without_repeats(problem: Problem) -> Problem:
    """Each distinct unit once, with the weight of all its copies. Copies add no spread."""
    y = problem.y[: problem.n]
    if np.diff(np.sort(y[:, 0])).all():
        return problem
    totals = np.bincount(first_copies(y), problem.weights[: problem.n])
    distinct = problem.select(rows := np.flatnonzero(totals))
    return replace(distinct, weights=pad(totals[rows], len(distinct.y)))


def few_of(units: Problem) -> Problem:
    """The distinct units on which starts run, in memory: all, or a sample of many."""
    many = units.n > 2 * SAMPLED_UNITS
    return without_repeats(units.sample(SAMPLED_UNITS) if many else units.collected())


def n_parameters(problem: Problem, candidate: Candidate) -> int:
    """The number of weights, means and covariances."""
    k, d = candidate.n_components, problem.y.shape[1]
    one = problem.n_parameters("gaussian", candidate.configuration)
    return k - 1 + k * d + (one - d) * (1 if candidate.pooled else k)


def units_needed(problem: Problem, candidate: Candidate) -> int:
    """The distinct units without which a candidate's best fit would be spurious."""
    k, block = candidate.n_components, problem.block(candidate.configuration)
    if k == 1:
        return block + 1
    pooled = 3 * k + 1.5 * (block + 1)
    return int(np.ceil(pooled if candidate.pooled else k * fewest_units(block, False)))


def _improved(
    data: tuple[Any, ...],
    k: Any,
    seed: Any,
    start: core.Mixture,
    options: dict[str, Any],
    pattern: Any,
) -> core.MixtureFit:
    key, size = jax.random.key(seed), len(start.weights)
    return core.fit_mixture(
        *data, n_components=k, key=key, max_components=size, start=start, pattern=pattern, **options
    )


def _why_none(problem: Problem, candidate: Candidate, fit: core.MixtureFit) -> str:
    least = fewest_units(problem.block(candidate.configuration), candidate.pooled)
    causes = [
        f"{fit.n_singular} collapsed to a singular covariance" * bool(fit.n_singular),
        f"{fit.n_small} left a component with under {least:g} units" * bool(fit.n_small),
    ]
    return f"all starts were set aside: {', and '.join(filter(None, causes))}"


class MixtureSearch:
    """Starts run on the distinct units, or on a sample of many, and are then finished."""

    def __init__(self, units: Problem, candidates: Sequence[Candidate], search: FitOptions) -> None:
        self._units, self._candidates, self._search = units, candidates, search
        self._large = units.n > 2 * SAMPLED_UNITS
        self._few = few_of(units)
        self._all = units if self._large else self._few
        self._rounded = rounded_units(self._few)
        # A sample tells the number of distinct units only if it has met most of them twice.
        self._n_distinct = self._few.n if 2 * self._few.n < SAMPLED_UNITS else self._all.n
        self._processes, self._reasons = units.where.processes, dict[Candidate, str]()
        self._fits: dict[Candidate, core.MixtureFit] = {}
        self._n_starts = dict.fromkeys(candidates, 0)
        self._open = self._screen_candidates()

    def _screen_candidates(self) -> list[Candidate]:
        """Those that need a search. The others get a reason, or the fit of one Gaussian."""
        gaussians = gaussian_fits(self._all)
        singular = singular_reasons({"": self._all}, [gaussians])
        for c in self._candidates:
            if (needed := units_needed(self._all, c)) > self._n_distinct and c.n_components > 1:
                self._reasons[c] = (
                    f"too few units: it needs {needed} distinct ones, and has {self._n_distinct}"
                )
            elif c.configuration in singular:
                self._reasons[c] = singular[c.configuration]
            elif c.n_components == 1:
                self._fits[c] = self._one_gaussian(c, gaussians[c.configuration])
        return [c for c in self._candidates if c not in self._reasons and c not in self._fits]

    def _one_gaussian(self, c: Candidate, fit: Fit) -> core.MixtureFit:
        """It obeys the same floor as a mixture's components, or it would beat them unfairly."""
        mixture = core.Mixture(np.ones(1), fit.mean, fit.covariance[None])  # type: ignore[arg-type]
        if self._rounded and (np.diag(fit.cholesky) < self._rounded.least_deviations()).any():
            model = Model(1, self._all.mask(c.configuration), False)
            return EM(self._all, model, None, self._search, self._rounded).converged(mixture)
        return core.MixtureFit(mixture, fit.log_likelihood, True, 0, 0, 0)  # type: ignore[arg-type]

    def _pattern(self, c: Candidate) -> core.Pattern | None:
        n, d = self._few.y.shape
        if (n + 4 * d) * d * d // 2 < MANY_PRODUCTS:
            return None
        blocks = {tuple(np.flatnonzero(row).tolist()) for row in self._few.mask(c.configuration)}
        return core.Pattern(tuple(sorted(blocks)), bool(c.pooled))

    def _padded(self, c: Candidate, mixture: core.Mixture | None) -> core.Mixture:
        """One padded size compiles once. On many units, padding costs more than compiling."""
        most, d = max(x.n_components for x in self._open), self._all.y.shape[1]
        size = min(most, 4) if self._large and c.n_components <= 4 else max(most, 5)
        parts = mixture or (np.zeros(0), np.zeros((0, d)), np.zeros((0, d, d)))
        return core.Mixture(*(pad(x[: c.n_components], size) for x in parts))  # type: ignore[arg-type]

    def continued(self, c: Candidate, start: core.Mixture, n_starts: int) -> core.MixtureFit | str:
        """The fit that EM reaches from `start`, or the reason why these units allow none."""
        if c in self._open:
            self._fits[c] = self._finished(c, start, n_starts)
        return self._row(c)["reason"] or self._fits[c]

    def _finished(self, c: Candidate, start: core.Mixture, n_starts: int) -> core.MixtureFit:
        """EM from `start` on all units. Each step is kept in the search's memory."""

        def keep(mixture: core.Mixture) -> None:
            self._search.memory[c] = mixture, n_starts

        model = Model(c.n_components, self._all.mask(c.configuration), bool(c.pooled))
        passes = EM(self._all, model, self._pattern(c), self._search, self._rounded)
        if self._large:
            return passes.with_moves(self._padded(c, start), keep)
        return passes.converged(self._padded(c, start), keep)

    def _best_start(
        self, c: Candidate, pooled: bool, start: core.Mixture | None, n_init: int
    ) -> core.MixtureFit:
        few, search = self._few, self._search
        options = {
            "n_init": n_init,
            "max_iter": int(search.max_iter),
            "tol": float(search.tol),
            "floor": few.resolution,
            "gaps": self._rounded.gaps if self._rounded else None,
        }
        data = few.y, few.weights, few.mask(c.configuration), pooled
        seed = search.seed + self._n_starts[c]
        arguments = data, c.n_components, seed, self._padded(c, start), options
        found = compute(_improved, *arguments, heavy=True, pattern=self._pattern(c))
        return self._processes.first(found)

    def _improved(self, c: Candidate, total: int) -> core.MixtureFit:
        """The best fit after `total` starts in all."""
        before = self._fits.get(c)
        known = before if before and not np.isnan(before.log_likelihood) else None
        start = known.mixture if known else None
        found = self._best_start(c, bool(c.pooled), start, total - self._n_starts[c])
        if self._large and not np.isnan(found.log_likelihood):
            found = self._finished(c, found.mixture, total)
        elif self._large and not known and not c.pooled:
            # The sample may hold too few units of a cluster for a covariance of its own.
            pooled = self._best_start(c, True, None, ROUND)
            if not np.isnan(pooled.log_likelihood):
                found = self._finished(c, pooled.mixture, total)
        if known and not found.log_likelihood > known.log_likelihood:
            found = known
        if not np.isnan(found.log_likelihood):
            self._search.memory[c] = found.mixture, total
        return found

    def _run(self, job: Callable[[Candidate], Any], jobs: list[Candidate]) -> None:
        threaded = self._units.where.threaded and self._units.whole
        found = run_jobs(job, jobs, "Mixtures" if self._search.progress else None, threaded)
        self._fits |= dict(zip(jobs, found, strict=True))

    def _resume(self) -> None:
        """Continue the fits in the memory. One that fails on these units is searched anew."""
        memory = {c: self._search.memory[c] for c in self._open if c in self._search.memory}
        self._run(lambda c: self._finished(c, *memory[c]), [*memory])
        for c, (_, n_starts) in memory.items():
            if np.isnan(self._fits[c].log_likelihood):
                del self._fits[c]
            else:
                self._n_starts[c] = n_starts

    def _row(self, c: Candidate) -> dict[str, Any]:
        fit = self._fits.get(c)
        likelihood = float(fit.log_likelihood) if fit else np.nan
        reason = _why_none(self._all, c, fit) if fit and np.isnan(likelihood) else ""
        return criteria(likelihood, n_parameters(self._all, c), self._units.n) | {
            "converged": bool(fit and not reason and fit.converged),
            "n_starts": self._n_starts[c],
            "reason": self._reasons.get(c, reason),
        }

    def run(self, criterion: str) -> tuple[pd.DataFrame, dict[Candidate, core.MixtureFit]]:
        """Every candidate's criteria or the reason why it has none, and the fits."""

        def rank(c: Candidate) -> float:
            return np.nan_to_num(self._row(c)[criterion], nan=np.inf) if c in self._fits else 0

        self._resume()
        chosen, n_init = self._open, -(-int(self._search.n_init) // ROUND) * ROUND
        stages = [(len(chosen), ROUND), (CONTENDERS, 4 * ROUND), (CONTENDERS // 2, n_init)]
        for count, total in stages[-1:] if len(chosen) <= CONTENDERS // 2 else stages:
            total, chosen = min(total, n_init), sorted(chosen, key=rank)[:count]
            jobs = [c for c in chosen if self._n_starts[c] < total]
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
        choose({"": self._all}, "bic", FitOptions())  # if nothing would
        while units_needed(self._all, simplest._replace(n_components=most + 1)) <= self._n_distinct:
            most += 1
        remedies = [
            f"n_components={min(most, k - 1)}" * (simplest.n_components > 1),
            "pooled=True" * (not simplest.pooled and simplest.n_components > 1),
            "configuration='bic'" * (simplest.configuration != "C4"),
            "dtype='float64'" * (self._all.where.dtype != "float64"),
        ]
        raise ValueError(
            f"No mixture can be fitted. For {k} components in configuration {configuration}, "
            f"{selection['reason'][simplest]}. Try {' or '.join(filter(None, remedies))}, or give "
            "n_components a range from 1."
        )
