"""The candidates for a mixture, their fits, and the reasons why some have none."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from sda_jax import core
from sda_jax.core.mixture_fit import ROUND, SAMPLED_UNITS, fewest_units
from sda_jax.models.interval.fitting import Fit, Problem, Search, gaussian_fits
from sda_jax.models.interval.selection import criteria, singular_reasons
from sda_jax.tables.backend import compute, pad
from sda_jax.tables.jobs import run_jobs
from sda_jax.tables.sorting import first_copies

# After one round each, this many candidates get four, and half as many get all their starts.
CONTENDERS = 8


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
    data: tuple[Any, ...], k: Any, seed: Any, start: core.Mixture, options: dict[str, Any]
) -> core.MixtureFit:
    key, size = jax.random.key(seed), len(start.weights)
    return core.fit_mixture(
        *data, n_components=k, key=key, max_components=size, start=start, **options
    )


def _single(fit: Fit) -> core.MixtureFit:
    mixture = core.Mixture(np.ones(1), fit.mean, fit.covariance[None])  # type: ignore[arg-type]
    return core.MixtureFit(mixture, fit.log_likelihood, True, 0, 0, 0)  # type: ignore[arg-type]


def _why_none(problem: Problem, candidate: Candidate, fit: core.MixtureFit) -> str:
    least = fewest_units(problem.block(candidate.configuration), candidate.pooled)
    causes = [
        f"{fit.n_singular} collapsed to a singular covariance" * bool(fit.n_singular),
        f"{fit.n_small} left a component with under {least:g} units" * bool(fit.n_small),
    ]
    return f"all starts were set aside: {', and '.join(filter(None, causes))}"


def search_mixtures(
    units: Problem, candidates: Sequence[Candidate], search: Search, criterion: str, progress: bool
) -> tuple[pd.DataFrame, dict[Candidate, core.MixtureFit]]:
    """Every candidate's criteria or the reason why it has none, and the fits."""
    problem = without_repeats(units)
    gaussians = gaussian_fits(problem)
    singular = singular_reasons({"": problem}, [gaussians])
    reasons, fits, n_starts = {}, {}, dict.fromkeys(candidates, 0)
    for c in candidates:
        if (needed := units_needed(problem, c)) > problem.n and c.n_components > 1:
            reasons[c] = f"too few units: it needs {needed} distinct ones, and has {problem.n}"
        elif c.configuration in singular:
            reasons[c] = singular[c.configuration]
        elif c.n_components == 1:
            fits[c] = _single(gaussians[c.configuration])
    chosen = [c for c in candidates if c not in reasons and c not in fits]
    most, d = max((c.n_components for c in chosen), default=1), problem.y.shape[1]

    def improve(c: Candidate, total: int) -> core.MixtureFit:
        # One padded size compiles once. On many units, padding costs more than compiling.
        small = len(problem.y) <= 2 * SAMPLED_UNITS or c.n_components > 4
        size = max(most, 5) if small else min(most, 4)
        blank = core.Mixture(*map(np.zeros, (size, (size, d), (size, d, d))))  # type: ignore[arg-type]
        known = c in fits and not np.isnan(fits[c].log_likelihood)
        options = {
            "n_init": total - n_starts[c],
            "max_iter": int(search.max_iter),
            "tol": float(search.tol),
            "floor": problem.resolution,
        }
        data = problem.y, problem.weights, problem.mask(c.configuration), bool(c.pooled)
        start = fits[c].mixture if known else blank
        seed = search.seed + n_starts[c]
        found = compute(_improved, data, c.n_components, seed, start, options, heavy=True)
        return fits[c] if known and not found.log_likelihood > fits[c].log_likelihood else found

    def row(c: Candidate) -> dict[str, Any]:
        likelihood = float(fits[c].log_likelihood) if c in fits else np.nan
        failed = np.isnan(likelihood)
        return criteria(likelihood, n_parameters(problem, c), units.n) | {
            "converged": not failed and bool(fits[c].converged),
            "n_starts": n_starts[c],
            "reason": (reasons.get(c) or _why_none(problem, c, fits[c])) if failed else "",
        }

    def rank(c: Candidate) -> float:
        return np.nan_to_num(row(c)[criterion], nan=np.inf) if c in fits else 0

    n_init = -(-int(search.n_init) // ROUND) * ROUND
    stages = [(len(chosen), ROUND), (CONTENDERS, 4 * ROUND), (CONTENDERS // 2, n_init)]
    for count, total in stages[-1:] if len(chosen) <= CONTENDERS // 2 else stages:
        total, chosen = min(total, n_init), sorted(chosen, key=rank)[:count]
        jobs = [c for c in chosen if n_starts[c] < total]
        found = run_jobs(partial(improve, total=total), jobs, "Mixtures" * progress)
        fits |= dict(zip(jobs, found, strict=True))
        n_starts |= dict.fromkeys(jobs, total)
    index = pd.MultiIndex.from_tuples(candidates, names=Candidate._fields)
    return pd.DataFrame(map(row, candidates), index), fits
