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

# The configurations that are directly nested in each.
_NESTED = {"C1": ("C2", "C3"), "C2": ("C4",), "C3": ("C4",), "C4": ()}
# The published penalty often leaves a fit on or near the bound. Beyond this α* the density all but
# ends at a plane, and so is sure and wrong about new units. A stronger penalty is then tried.
STEEP_ALPHA = 10
PENALTY_MULTIPLES = 1.0, 2.0, 4.0
_likelihood = attrgetter("log_likelihood")


def fit_one(
    problem: Problem, configuration: str, options: FitOptions, start: Fit | None = None
) -> Fit:
    """Fit one model, whatever those nested in it reach. The skewness of `start` is one start."""
    if options.distribution == "gaussian":
        return gaussian_fits(problem, [configuration])[configuration]
    return SkewFitter(problem, options).fit(configuration, start)


def _penalized_on_bound(
    scope: str, problem: Problem, configurations: Sequence[str], options: FitOptions
) -> dict[str, Fit]:
    """Fit without a penalty, and refit with one each configuration that ends on the bound."""
    fits = fit_configurations(scope, problem, configurations, replace(options, penalized=False))
    steep = [name for name, fit in fits.items() if fit.at_boundary]
    for multiple in PENALTY_MULTIPLES:
        if not steep:
            break
        # Under scopes of their own, the memory keeps all these fits for a warm start.
        penalised = replace(options, penalized=True, multiple=multiple)
        fits |= fit_configurations(f"{scope}, penalty {multiple}", problem, steep, penalised)
        steep = [name for name in steep if np.linalg.norm(fits[name].a) > STEEP_ALPHA]
    return fits


def fit_configurations(
    scope: str, problem: Problem, configurations: Sequence[str], options: FitOptions
) -> dict[str, Fit]:
    """Fit a Skew-Normal in each of these configurations, of which none may be singular.

    `scope` tells this problem's entries in the options' memory from those of other problems.
    """
    if options.penalized == "auto":
        return _penalized_on_bound(scope, problem, configurations, options)
    fitter, needed = SkewFitter(problem, options), set(configurations)
    nested = {name: () if options.penalized else inside for name, inside in _NESTED.items()}
    for name, inside in nested.items():  # from the largest down
        if name in needed:
            needed |= {
                smaller for smaller in inside if smaller in needed or fitter.contends(smaller, name)
            }
    fits: dict[str, Fit] = {}

    def fit(name: str) -> Fit:
        rivals = [fits[smaller] for smaller in nested[name] if smaller in fits]
        found = fitter.fit(name, max(rivals, key=_likelihood, default=None), (scope, name))
        best = max([found, *rivals], key=_likelihood)
        options.memory[scope, name] = Skewness(best.cholesky, best.a, best.mean)
        return best

    # A plain fit waits for those nested in it. Penalised fits are independent of each other.
    stages = [list(_NESTED)] if options.penalized else [["C4"], ["C2", "C3"], ["C1"]]
    for stage in stages:
        names = [name for name in stage if name in needed]
        fits |= dict(zip(names, run_jobs(fit, names, threaded=fitter.threaded), strict=True))
    return {name: fits[name] for name in configurations}
