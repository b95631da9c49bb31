"""The choice among configurations, and the reasons why one cannot be fitted."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from sda_jax.core.likelihoods import CONFIGURATIONS
from sda_jax.models.interval.configurations import fit_configurations
from sda_jax.models.interval.fitting import Fit, FitOptions, gaussian_fits
from sda_jax.models.interval.problem import Problem
from sda_jax.models.interval.skew_fitter import SkewFitter
from sda_jax.runtime import check_choice
from sda_jax.variables import label

CRITERIA = ("bic", "aic")
BOUNDARY_NOTE = (
    "The Skew-Normal fit ended on the bound of its skewness. Such a fit has no standard errors and "
    "predicts new units badly. Use penalized=True or 'auto', or the Gaussian model."
)
# Problems that are modelled separately, each under its scope: the words that place it in a
# message, as in " in group 'a'". The scope of a whole table is "".
type Problems = dict[str, Problem]
# A function that fits a problem in some configurations.
type Fitter = Callable[[Problem, Sequence[str]], dict[str, Fit]]


class BoundaryWarning(UserWarning):
    """A Skew-Normal fit ended on the bound of its skewness."""


class Choice(NamedTuple):
    """The `best` candidate, the criteria of all, and their fits: one for each problem.

    A candidate is the name of a configuration, or a mixture's `Candidate`.
    """

    best: Hashable
    table: pd.DataFrame
    candidates: dict[Hashable, list[Fit]]

    @property
    def configuration(self) -> str:
        """The chosen candidate's configuration."""
        return str(getattr(self.best, "configuration", self.best))

    @property
    def fits(self) -> list[Fit]:
        """The chosen candidate's fits."""
        return self.candidates[self.best]

    def warn(self) -> None:
        """Say if the chosen fit did not converge, or ended on the bound."""
        if not all(fit.converged for fit in self.fits):
            message = "The fit did not converge. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        if any(fit.at_boundary for fit in self.fits):
            warnings.warn(BOUNDARY_NOTE, BoundaryWarning, stacklevel=3)


def check_group_sizes(names: np.ndarray | pd.Index, sizes: np.ndarray) -> None:
    """Refuse fewer than two groups, and a group of one unit."""
    if len(names) < 2:
        raise ValueError(f"All units are in the one class {label(names[0])}. Give two or more.")
    if (lone := sizes < 2).any():
        raise ValueError(
            f"Group {label(names[lone.argmax()])} has one unit, which shows nothing of its "
            "spread. Merge it with another group, or leave it out."
        )


def why_singular(problem: Problem, configuration: str, fit: Fit) -> str:
    """Give the cause of a singular covariance matrix, in the user's terms."""
    needed = problem.block(configuration) + problem.n_groups
    if problem.n_units < needed:
        return f"it needs at least {needed} units, and has {problem.n_units}"
    names = [f"the {words.noun} of {label(variable)}" for variable, words in problem.chart.words]
    within = " within groups" if problem.n_groups > 1 else ""
    spread = np.sqrt(np.maximum(np.diag(fit.covariance), 0))
    floor = np.maximum(problem.resolution, 4 * np.finfo(float).eps * np.abs(fit.mean).max(0))
    if (constant := spread <= floor).any():
        rounded = "" if problem.dtype == "float64" else f" in {problem.dtype}"
        return f"{names[constant.argmax()]} is constant{within}{rounded}"
    _, axes = np.linalg.eigh(fit.covariance / np.outer(spread, spread))
    loadings = np.abs(axes[:, 0])  # on the axis of least variance
    involved = [name for name, x in zip(names, loadings, strict=True) if x > 0.05 * loadings.max()]
    return f"{' and '.join(involved)} are collinear{within}"


def singular_reasons(problems: Problems, gaussians: list[dict[str, Fit]]) -> dict[str, str]:
    """Give the cause for each configuration whose Gaussian is singular in some problem."""
    reasons: dict[str, str] = {}
    for (scope, problem), fits in zip(problems.items(), gaussians, strict=True):
        for name, fit in fits.items():
            if fit.singular and name not in reasons:
                reasons[name] = f"singular covariance{scope}: {why_singular(problem, name, fit)}"
    return reasons


def _refuse_unless_possible(wanted: Sequence[str], reasons: dict[str, str]) -> None:
    if all(name in reasons for name in wanted):
        others = [repr(name) for name in CONFIGURATIONS if name not in reasons]
        remedy = f"Use configuration={' or '.join(others)}" if others else "No configuration works"
        raise ValueError(
            f"Configuration {wanted[-1]} has a {reasons[wanted[-1]]}. {remedy}. Otherwise add "
            "units, or leave out variables."
        )


def configurations_of(configuration: str) -> list[str]:
    """List the configurations to try: the one that is named, or all for a criterion."""
    check_choice("configuration", configuration, [*CONFIGURATIONS, *CRITERIA])
    return list(CONFIGURATIONS) if configuration in CRITERIA else [configuration]


def criteria(likelihood: float, count: int, n: int) -> dict[str, float]:
    """Give the likelihood and criteria of a candidate with `count` parameters and `n` units."""
    return {
        "log_likelihood": likelihood,
        "n_parameters": count,
        "bic": count * np.log(n) - 2 * likelihood,
        "aic": 2 * count - 2 * likelihood,
    }


def _trimming_reasons(problems: Problems, options: FitOptions) -> dict[str, str]:
    """Give a reason against each configuration for which trimming leaves too few units.

    Trimming few units down to nearly a plane would make any of the others an outlier.
    """
    reasons = {}
    for scope, problem in problems.items():
        kept = options.kept(problem.n_units)
        for name in CONFIGURATIONS:
            needed = 2 * problem.block(name) + problem.n_groups
            if kept < min(problem.n_units, needed):
                cause = f"trimming leaves {kept} units, and it needs {needed}"
                reasons[name] = f"singular covariance{scope}: {cause}"
    return reasons


def choose(
    problems: Problems,
    configuration: str,
    options: FitOptions,
    also_possible_for: Problem | None = None,
    fitter: Fitter | None = None,
) -> Choice:
    """Fit one configuration to all problems, or choose the one that a criterion prefers.

    A configuration is skipped if it is singular for one of them, or for `also_possible_for`. A
    `fitter` replaces the maximum likelihood fits of the options' distribution.
    """
    wanted = configurations_of(configuration)
    gaussians = [gaussian_fits(problem) for problem in problems.values()]
    reasons = _trimming_reasons(problems, options) | singular_reasons(problems, gaussians)
    if also_possible_for is not None:
        further = [gaussian_fits(also_possible_for)]
        reasons = singular_reasons({"": also_possible_for}, further) | reasons
    _refuse_unless_possible(wanted, reasons)
    possible = [name for name in wanted if name not in reasons]
    if fitter is not None:
        found = [fitter(problem, possible) for problem in problems.values()]
    elif options.distribution == "gaussian":
        found = [{name: fits[name] for name in possible} for fits in gaussians]
    else:
        found = [
            fit_configurations(scope, SkewFitter(problem, fits), possible, options)
            for (scope, problem), fits in zip(problems.items(), gaussians, strict=True)
        ]
    for scope, fits in zip(problems, found, strict=True):
        flat = f"singular covariance{scope}: the untrimmed units share a value or lie in a plane"
        reasons |= {name: flat for name, fit in fits.items() if fit.singular}
    _refuse_unless_possible(wanted, reasons)
    candidates: dict[Hashable, list[Fit]] = {
        name: [fits[name] for fits in found] for name in wanted if name not in reasons
    }
    n_units = sum(problem.n_units for problem in problems.values())

    def row(name: str) -> dict[str, float | str]:
        fits = candidates.get(name, [])
        likelihood = float(sum(fit.log_likelihood for fit in fits)) if fits else np.nan
        count = sum(each.n_parameters(options.distribution, name) for each in problems.values())
        return {
            **criteria(likelihood, count, n_units),
            "converged": bool(fits) and all(fit.converged for fit in fits),
            "at_boundary": any(fit.at_boundary for fit in fits),
            "penalized": any(fit.strength for fit in fits),
            "reason": reasons.get(name, ""),
        }

    table = pd.DataFrame(map(row, wanted), pd.Index(wanted, name="configuration"))
    best = best_of(table[configuration]) if len(wanted) > 1 else configuration
    return Choice(best, table, candidates)


def best_of(criterion: pd.Series) -> Any:
    """Give the first candidate that has the lowest criterion. Rounding does not break ties."""
    values = criterion.to_numpy()
    return criterion.index[np.argmax(values <= np.nanmin(values) + 1e-6)]
