"""A problem's fits under several configurations, of which none is worse than one nested in it."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

import numpy as np

from sda_jax.core.likelihoods import Skewness
from sda_jax.models.interval.fitting import Fit, FitOptions, gaussian_fits
from sda_jax.models.interval.problem import Problem
from sda_jax.models.interval.skew_fitter import SkewFitter
from sda_jax.runtime import run_jobs

_NESTED = {"C1": ("C2", "C3"), "C2": ("C4",), "C3": ("C4",), "C4": ()}
# The published penalty often leaves a fit on or near the bound. Beyond this α* the density all but
# ends at a plane, and so is sure and wrong about new units. A stronger penalty is then tried.
STEEP_ALPHA = 10
PENALTY_MULTIPLES = 1.0, 2.0, 4.0
_likelihood = attrgetter("log_likelihood")


def fit_one(
    problem: Problem, configuration: str, search: FitOptions, start: Fit | None = None
) -> Fit:
    """One model, without regard to those nested in it. `start` adds its skewness to the starts."""
    if search.distribution == "gaussian":
        return gaussian_fits(problem, [configuration])[configuration]
    return SkewFitter(problem, search).fit(configuration, start)


def _penalized_on_bound(
    part: str, problem: Problem, configurations: Sequence[str], search: FitOptions
) -> dict[str, Fit]:
    """The plain fits, with a penalised one in place of each that ends on the bound."""
    fits = fit_configurations(part, problem, configurations, replace(search, penalized=False))
    steep = [name for name, fit in fits.items() if fit.at_boundary]
    for multiple in PENALTY_MULTIPLES:
        if not steep:
            break
        # Under names of their own, the search's memory keeps all these fits for a warm start.
        penalised = replace(search, penalized=True, multiple=multiple)
        fits |= fit_configurations(f"{part}, penalty {multiple}", problem, steep, penalised)
        steep = [name for name in steep if np.linalg.norm(fits[name].a) > STEEP_ALPHA]
    return fits


def fit_configurations(
    part: str, problem: Problem, configurations: Sequence[str], search: FitOptions
) -> dict[str, Fit]:
    """The Skew-Normal fits of configurations that are not singular, for the named part."""
    if search.penalized == "auto":
        return _penalized_on_bound(part, problem, configurations, search)
    fitter, needed = SkewFitter(problem, search), set(configurations)
    nested = {name: () if search.penalized else inside for name, inside in _NESTED.items()}
    for name, inside in nested.items():  # from the largest down
        if name in needed:
            needed |= {x for x in inside if x in needed or fitter.contends(x, name)}
    fits: dict[str, Fit] = {}

    def fit(name: str) -> Fit:
        rivals = [fits[smaller] for smaller in nested[name] if smaller in fits]
        found = fitter.fit(name, max(rivals, key=_likelihood, default=None), (part, name))
        best = max([found, *rivals], key=_likelihood)
        search.memory[part, name] = Skewness(best.cholesky, best.a, best.mean)
        return best

    for stage in [_NESTED] if search.penalized else [["C4"], ["C2", "C3"], ["C1"]]:
        names = [name for name in stage if name in needed]
        fits |= dict(zip(names, run_jobs(fit, names, threaded=fitter.threaded), strict=True))
    return {name: fits[name] for name in configurations}
