"""The choice among configurations when some units may be outliers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.stats import chi2

from sda_jax.models.interval.corrections import (
    RobustFit,
    consistency,
    corrected,
    degrees_of_freedom,
)
from sda_jax.models.interval.fitting import Fit, FitOptions, gaussian_fits
from sda_jax.models.interval.problem import Problem
from sda_jax.models.interval.selection import CRITERIA, Choice, Problems, best_of, choose
from sda_jax.models.interval.trimming import TrimmingOptions, squared_distances, trimmed_fit
from sda_jax.runtime import run_jobs


class RobustChoice(NamedTuple):
    """A `choice` whose fits are the reweighted ones, and all the `estimates` of each problem."""

    choice: Choice
    estimates: list[RobustFit]


def _restricted(problem: Problem, kept: np.ndarray) -> Problem:
    """Give a weight only to the `kept` units."""
    weights = problem.weights * kept
    n = int(np.count_nonzero(weights))
    return replace(problem, weights=weights * n / weights.sum(), n_units=n)


def _without_far_units(problem: Problem, options: TrimmingOptions, raw: Fit) -> Problem:
    """Keep the units within twice the squared distance that makes an outlier in a large sample.

    That is from the trimmed fit, or else from the unrestricted fit to the units near it. A trimmed
    fit with too many zeros puts those units far away that best show the correlations.
    """
    if not options.trimming:
        return problem
    n, d = problem.n_units, problem.width
    limit = 2 * chi2.isf(options.level, d)
    kept = squared_distances(problem, raw) <= limit * consistency(options.kept(n) / n, d)
    near = _restricted(problem, kept)
    if near.n_units == n:
        return near
    unrestricted = gaussian_fits(near)["C1"]
    if unrestricted.singular:
        return near
    return _restricted(problem, kept | (squared_distances(problem, unrestricted) <= limit))


def choose_robust(problems: Problems, configuration: str, options: TrimmingOptions) -> RobustChoice:
    """Fit one configuration robustly, or choose one on the units near the best trimmed fit.

    The trimmed likelihoods alone would choose badly. A configuration with too many zeros trims the
    very units that show its correlations, and then flags them.
    """

    def trimmed_fits(problem: Problem, names: Sequence[str]) -> dict[str, Fit]:
        fits = run_jobs(lambda name: trimmed_fit(problem, name, options), names)
        return dict(zip(names, fits, strict=True))

    trimmed = choose(problems, configuration, options, fitter=trimmed_fits)
    near = {
        scope: _without_far_units(problem, options, raw)
        for (scope, problem), raw in zip(problems.items(), trimmed.fits, strict=True)
    }
    table = choose(near, configuration, FitOptions()).table
    failed = trimmed.table["reason"] != ""
    table.loc[failed] = trimmed.table.loc[failed]
    table["converged"] = trimmed.table["converged"]
    table.insert(1, "trimmed_log_likelihood", trimmed.table["log_likelihood"])
    best = best_of(table[configuration]) if len(table) > 1 else configuration
    estimates = []
    for (scope, problem), raw in zip(problems.items(), trimmed.candidates[best], strict=True):
        may_miss_correlations = configuration in CRITERIA and not problem.mask(best).all()
        freedom = degrees_of_freedom(near[scope], best) if may_miss_correlations else problem.width
        estimates.append(corrected(problem, best, options, raw, freedom))
    table = table.drop(columns=["at_boundary", "penalized"])
    fits = [estimate.reweighted for estimate in estimates]
    return RobustChoice(Choice(best, table, {best: fits}), estimates)
