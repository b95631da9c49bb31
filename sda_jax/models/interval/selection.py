"""The choice among configurations, and the reasons why one cannot be fitted."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from sda_jax.core.likelihoods import CONFIGURATIONS
from sda_jax.models.interval.configurations import fit_configurations
from sda_jax.models.interval.fitting import Fit, FitOptions, gaussian_fits
from sda_jax.models.interval.problem import Problem
from sda_jax.runtime import check_choice
from sda_jax.variables import label

CRITERIA = ("bic", "aic")


class BoundaryWarning(UserWarning):
    """A Skew-Normal fit ended on the bound of its skewness."""


class Choice(NamedTuple):
    """Every candidate, and the fits of each: one for each part of the data."""

    best: Any
    table: pd.DataFrame
    candidates: dict[Any, list[Fit]]

    @property
    def configuration(self) -> str:
        """The chosen candidate's configuration."""
        return getattr(self.best, "configuration", self.best)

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


BOUNDARY_NOTE = (
    "The Skew-Normal fit ended on the bound of its skewness. Such a fit has no standard errors and "
    "predicts new units badly. Use penalized=True or 'auto', or the Gaussian model."
)


def check_group_sizes(names: Any, sizes: np.ndarray) -> None:
    """Refuse fewer than two groups, and a group of one unit."""
    if len(names) < 2:
        raise ValueError(f"All units are in the one class {label(names[0])}. Give two or more.")
    if (lone := sizes < 2).any():
        raise ValueError(
            f"Group {label(names[lone.argmax()])} has one unit, which shows nothing of its "
            "spread. Merge it with another group, or leave it out."
        )


def why_singular(problem: Problem, configuration: str, fit: Fit) -> str:
    """The cause of a singular covariance matrix, in the user's terms."""
    needed = problem.block(configuration) + problem.n_groups
    if problem.n_units < needed:
        return f"it needs at least {needed} units, and has {problem.n_units}"
    names = [f"the {x} of {label(v)}" for x in ("midpoint", "log-range") for v in problem.variables]
    within = " within groups" if problem.n_groups > 1 else ""
    spread = np.sqrt(np.maximum(np.diag(fit.covariance), 0))
    floor = np.maximum(problem.resolution, 4 * np.finfo(float).eps * np.abs(fit.mean).max(0))
    if (constant := spread <= floor).any():
        rounded = f" in {problem.dtype}" * (problem.dtype != "float64")
        return f"{names[constant.argmax()]} is constant{within}{rounded}"
    loadings = np.abs(np.linalg.eigh(fit.covariance / np.outer(spread, spread))[1][:, 0])
    involved = [name for name, x in zip(names, loadings, strict=True) if x > 0.05 * loadings.max()]
    return f"{' and '.join(involved)} are collinear{within}"


def singular_reasons(parts: dict[str, Problem], gaussians: list[dict[str, Fit]]) -> dict[str, str]:
    """Why each configuration that is singular in some part is so."""
    reasons: dict[str, str] = {}
    for (where, problem), fits in zip(parts.items(), gaussians, strict=True):
        for name, fit in fits.items():
            if fit.singular and name not in reasons:
                reasons[name] = f"singular covariance{where}: {why_singular(problem, name, fit)}"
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
    """The one that is named, or all for a criterion."""
    check_choice("configuration", configuration, [*CONFIGURATIONS, *CRITERIA])
    return list(CONFIGURATIONS) if configuration in CRITERIA else [configuration]


def criteria(likelihood: float, count: int, n: int) -> dict[str, Any]:
    """The first columns of a candidate that has `count` parameters and `n` units."""
    return {
        "log_likelihood": likelihood,
        "n_parameters": count,
        "bic": count * np.log(n) - 2 * likelihood,
        "aic": 2 * count - 2 * likelihood,
    }


def _trimming_reasons(parts: dict[str, Problem], search: FitOptions) -> dict[str, str]:
    """Trimming few units down to nearly a plane would make any of the others an outlier."""
    return {
        name: f"singular covariance{where}: trimming leaves {kept} units, and it needs {needed}"
        for where, problem in parts.items()
        for name in CONFIGURATIONS
        if problem.n_units > (kept := search.kept(problem.n_units))
        and kept < (needed := 2 * problem.block(name) + problem.n_groups)
    }


def choose(
    parts: dict[str, Problem],
    configuration: str,
    search: FitOptions,
    also: Problem | None = None,
    fitter: Callable[..., dict[str, Fit]] | None = None,
) -> Choice:
    """Fit one configuration, or choose by a criterion, for parts that are modelled separately.

    Each part's key says where it is, as in " in group 'a'". A configuration must `also` be
    possible for that further problem, if it is given. A `fitter` replaces `fit_configurations`.
    """
    wanted = configurations_of(configuration)
    gaussians = [gaussian_fits(problem) for problem in parts.values()]
    reasons = _trimming_reasons(parts, search) | singular_reasons(parts, gaussians)
    if also is not None:
        reasons = singular_reasons({"": also}, [gaussian_fits(also)]) | reasons
    _refuse_unless_possible(wanted, reasons)
    possible = [name for name in wanted if name not in reasons]
    found = [{name: fits[name] for name in possible} for fits in gaussians]
    if fitter or search.distribution != "gaussian":
        found = [(fitter or fit_configurations)(*part, possible, search) for part in parts.items()]
    for where, fits in zip(parts, found, strict=True):
        flat = f"singular covariance{where}: the untrimmed units share a value or lie in a plane"
        reasons |= {name: flat for name, fit in fits.items() if fit.singular}
    _refuse_unless_possible(wanted, reasons)
    candidates = {name: [fits[name] for fits in found] for name in wanted if name not in reasons}

    def row(name: str) -> dict[str, Any]:
        fits, problems = candidates.get(name, []), parts.values()
        likelihood = float(sum(fit.log_likelihood for fit in fits)) if fits else np.nan
        count = sum(problem.n_parameters(search.distribution, name) for problem in problems)
        return criteria(likelihood, count, sum(problem.n_units for problem in problems)) | {
            "converged": bool(fits) and all(fit.converged for fit in fits),
            "at_boundary": any(fit.at_boundary for fit in fits),
            "penalized": any(fit.strength for fit in fits),
            "reason": reasons.get(name, ""),
        }

    table = pd.DataFrame(map(row, wanted), pd.Index(wanted, name="configuration"))
    return Choice(
        best_of(table[configuration]) if len(wanted) > 1 else configuration, table, candidates
    )


def best_of(criterion: pd.Series) -> Any:
    """The first candidate that has the lowest criterion. Rounding does not break ties."""
    values = criterion.to_numpy()
    return criterion.index[np.argmax(values <= np.nanmin(values) + 1e-6)]
