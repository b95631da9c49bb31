"""A problem's fits under several configurations, of which none is worse than one nested in it."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

import numpy as np

from sda_jax.core.likelihoods import Skewness
from sda_jax.models.interval.fitting import Fit, FitOptions, gaussian_fits
from sda_jax.models.interval.problem import Problem
from sda_jax.models.interval.skew_fitter import SkewFitter

# The configurations that are nested in each, which come before it.
_NESTED = {"C4": (), "C3": ("C4",), "C2": ("C4",), "C1": ("C2", "C3", "C4")}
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
    return SkewFitter(problem).fit_one(configuration, options, start)


def _penalized_on_bound(
    scope: str, fitter: SkewFitter, configurations: Sequence[str], options: FitOptions
) -> dict[str, Fit]:
    """Fit without a penalty, and refit with one each configuration that ends on the bound."""
    fits = fit_configurations(scope, fitter, configurations, replace(options, penalized=False))
    steep = [name for name, fit in fits.items() if fit.at_boundary]
    for multiple in PENALTY_MULTIPLES:
        if not steep:
            break
        # Under scopes of their own, the memory keeps all these fits for a warm start.
        penalised = replace(options, penalized=True, multiple=multiple)
        fits |= fit_configurations(f"{scope}, penalty {multiple}", fitter, steep, penalised)
        steep = [name for name in steep if np.linalg.norm(fits[name].a) > STEEP_ALPHA]
    return fits


def fit_configurations(
    scope: str, fitter: SkewFitter, configurations: Sequence[str], options: FitOptions
) -> dict[str, Fit]:
    """Fit a Skew-Normal in each of these configurations, of which none may be singular.

    `scope` tells this problem's entries in the options' memory from those of other problems.
    """
    if options.penalized == "auto":
        return _penalized_on_bound(scope, fitter, configurations, options)
    nested = {name: () if options.penalized else inside for name, inside in _NESTED.items()}
    needed = set(configurations)
    for name in reversed(nested):  # from the largest down
        if name in needed:
            needed |= {each for each in nested[name] if fitter.contends(each, name, options)}
    fits = fitter.fit([name for name in nested if name in needed], options, scope)
    for name in fits:
        best = max([fits[name], *(fits[x] for x in nested[name] if x in fits)], key=_likelihood)
        if best is not fits[name]:  # the search has missed the nested model's maximum
            best = max(fitter.fit_one(name, options, best), best, key=_likelihood)
        fits[name] = best
        options.memory[scope, name] = Skewness(best.cholesky, best.a, best.mean)
    return {name: fits[name] for name in configurations}
