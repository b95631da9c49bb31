"""The candidates for a mixture, the units that they need, and the reasons why some have no fit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sda_jax import core
from sda_jax.core.likelihoods import MIXTURE_SIZES, MixtureUnits, fewest_units
from sda_jax.models.interval.problem import Problem
from sda_jax.runtime import UnitRows, first_copies, pad


class Candidate(NamedTuple):
    """One of the models among which a search chooses."""

    n_components: int
    pooled: bool
    configuration: str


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


def why_none(problem: Problem, candidate: Candidate, fit: core.MixtureFit) -> str:
    """Say why a search ended without a mixture."""
    least, causes = fewest_units(problem.block(candidate.configuration), candidate.pooled), []
    if fit.n_singular:
        causes.append(f"{fit.n_singular} collapsed to a singular covariance")
    if fit.n_small:
        causes.append(f"{fit.n_small} left a component with under {least:g} units")
    return f"all starts were set aside: {', and '.join(causes)}"
