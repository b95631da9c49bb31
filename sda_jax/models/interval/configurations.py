"""A problem's fits under several configurations, of which none is worse than one nested in it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from operator import attrgetter
from typing import Any

import jax
import numpy as np

from sda_jax import core
from sda_jax.core.likelihoods import SEARCHED_UNITS
from sda_jax.models.interval.fitting import Fit, FitOptions, each_resample, gaussian_fits
from sda_jax.models.interval.problem import Problem
from sda_jax.models.interval.skew_passes import SkewPasses, data_of
from sda_jax.runtime import compute, run_jobs

_NESTED = {"C1": ("C2", "C3"), "C2": ("C4",), "C3": ("C4",), "C4": ()}
# The published penalty often leaves a fit on or near the bound. Beyond this α* the density all but
# ends at a plane, and so is sure and wrong about new units. A stronger penalty is then tried.
STEEP_ALPHA = 10
PENALTY_MULTIPLES = 1.0, 2.0, 4.0
_likelihood = attrgetter("log_likelihood")


def _with_moments(found: core.SkewNormalFit) -> Fit:
    _, covariance, skewness = core.free_to_centered(*found[:3])
    return Fit(**found._asdict(), covariance=covariance, skewness=skewness)


def _skew_normal(
    data: Any, mask: Any, start: Any, seed: Any, options: Any, n_groups: int, n_init: int
) -> Fit:
    y, weights, groups = data

    def fit(y: Any, groups: Any) -> Fit:
        design, key = data_of(y, groups, n_groups).design, jax.random.key(seed)
        return _with_moments(
            core.fit_skew_normal(
                y, weights, mask, design, key=key, n_init=n_init, start=start, **options
            )
        )

    return each_resample(fit, y, groups)


def _at_once(problem: Problem, configuration: str, search: FitOptions, start: Any) -> Fit:
    d = problem.y.shape[-1]
    options = {
        "penalized": search.strength,
        "max_iter": int(search.max_iter),
        "tol": float(search.tol),
    }
    return compute(
        _skew_normal,
        (problem.y, problem.weights, problem.groups),
        problem.mask(configuration),
        start or (np.eye(d), np.zeros(d)),
        int(search.seed),
        options,
        # Up to here a fit takes a tenth of a second, and optimising its code well over a second.
        heavy=problem.weights.size > 256 or problem.stacked,
        n_groups=problem.n_groups,
        n_init=search.n_init,
    )


class _SkewFitter:
    """Skew-Normal fits to one problem: in one call if it is small, and else in passes."""

    def __init__(self, problem: Problem, search: FitOptions) -> None:
        large = problem.n > SEARCHED_UNITS and not problem.stacked
        self._passes = SkewPasses(problem, search) if large else None
        self._problem = problem if large else problem.collected()
        self._search, self._processes = search, problem.where.processes
        self.threaded = not large and self._processes.count == 1
        self._pilot = cache(self._passes.pilot) if self._passes else None

    def contends(self, smaller: str, larger: str) -> bool:
        """Whether a nested configuration could fit as well: a pilot may put it far behind."""
        chance = 50 + 2 * self._problem.n_parameters("skew_normal", larger)
        return not (self._pilot and self._pilot(larger) - self._pilot(smaller) > chance)

    def fit(self, configuration: str, rival: Fit | None, key: Any = None) -> Fit:
        """Continue what the memory has under `key`, or search with the `rival` as one start."""
        search, start = self._search, rival and (rival.cholesky, rival.a)
        if key in search.memory and search.memory[key][1].any():
            search, start = replace(search, n_init=1), search.memory[key]
        if self._passes:
            found = compute(_with_moments, self._passes.fit(configuration, start, key))
        else:
            found = _at_once(self._problem, configuration, search, start)
        return self._processes.first(found)._replace(strength=search.strength)


def fit_one(
    problem: Problem, configuration: str, search: FitOptions, start: Fit | None = None
) -> Fit:
    """One model, without regard to those nested in it. `start` adds its skewness to the starts."""
    if search.distribution == "gaussian":
        return gaussian_fits(problem, [configuration])[configuration]
    return _SkewFitter(problem, search).fit(configuration, start)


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
    fitter, needed = _SkewFitter(problem, search), set(configurations)
    nested = {name: () if search.penalized else inside for name, inside in _NESTED.items()}
    for name, inside in nested.items():  # from the largest down
        if name in needed:
            needed |= {x for x in inside if x in needed or fitter.contends(x, name)}
    fits: dict[str, Fit] = {}

    def fit(name: str) -> Fit:
        rivals = [fits[smaller] for smaller in nested[name] if smaller in fits]
        found = fitter.fit(name, max(rivals, key=_likelihood, default=None), (part, name))
        best = max([found, *rivals], key=_likelihood)
        search.memory[part, name] = best.cholesky, best.a, best.mean
        return best

    for stage in [_NESTED] if search.penalized else [["C4"], ["C2", "C3"], ["C1"]]:
        names = [name for name in stage if name in needed]
        fits |= dict(zip(names, run_jobs(fit, names, threaded=fitter.threaded), strict=True))
    return {name: fits[name] for name in configurations}
