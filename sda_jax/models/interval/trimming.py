"""Robust fits: the trimmed likelihood, its corrections, and the reweighted estimates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from scipy.stats import chi2

from sda_jax import core
from sda_jax.models.interval.fitting import Fit, FitOptions, gaussian_fit, gaussian_fits
from sda_jax.models.interval.problem import Problem
from sda_jax.models.interval.selection import CRITERIA, Choice, best_of, choose
from sda_jax.runtime import compute, run_jobs

# Small-sample corrections come from about this many simulated units. They are not needed with
# `LARGE` units for each coordinate that covaries.
SIMULATED_UNITS = 2**13
MOST_SIMULATED_TABLES = 280
LARGE = 200
WIDE = 12


@dataclass(frozen=True)
class Trimming(FitOptions):
    """The share of units to trim, and the share of clean units to flag as outliers."""

    trimming: float = 0.25
    level: float = 0.025

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.trimming <= 0.5:
            raise ValueError(f"trimming must be from 0 to 0.5, not {self.trimming!r}.")
        if not 0 < self.level <= 0.2:
            raise ValueError(f"level must be above 0 and at most 0.2, not {self.level!r}.")

    def kept(self, n: int) -> int:
        """The units in the trimmed fit."""
        return n - int(self.trimming * n + 1e-9)

    @property
    def dropped(self) -> float:
        """The share of clean units that reweighting leaves out.

        It is well above `level`, so that the units near the threshold are not in the fit that
        judges them, just as new units are not.
        """
        return min(4 * self.level, self.trimming)


class Robust(NamedTuple):
    """The trimmed and the reweighted estimates, and the squared distance that makes an outlier."""

    raw: Fit
    fit: Fit
    threshold: float


def consistency(share: float, d: float) -> float:
    """The covariance of a Gaussian, beside that of its central `share`."""
    return float(share / chi2.cdf(chi2.ppf(share, d), d + 2))


def _trim(data: tuple, seed: Any, options: dict[str, Any], n_groups: int, n_init: int) -> Any:
    key = jax.random.key(seed)
    return core.fit_trimmed(*data, n_groups, key=key, n_init=n_init, **options)._replace(kept=None)


def trimmed_fit(problem: Problem, configuration: str, search: Trimming) -> Fit:
    """The maximum of the trimmed likelihood. It is singular if every start was."""
    y, groups, n, medians = problem.values, problem.groups, problem.n_units, 0
    if groups is not None:
        medians = pd.DataFrame(problem.own_values).groupby(groups[:n]).median().to_numpy()
        y = np.asarray(y) - medians[groups]
    options = {
        "share": search.kept(n) / n,
        "max_iter": int(search.max_iter),
        "floor": problem.resolution,
    }
    data = y, problem.weights, problem.mask(configuration), groups
    shape = {"n_groups": problem.n_groups, "n_init": int(search.n_init)}
    found = compute(_trim, data, search.seed, options, heavy=True, **shape)
    return gaussian_fit(found.mean + medians, found.covariance, *found[3:])


def _trimmed_fits(
    part: str, problem: Problem, configurations: Sequence[str], search: Any
) -> dict[str, Fit]:
    fits = run_jobs(lambda c: trimmed_fit(problem, c, search), configurations)
    return dict(zip(configurations, fits, strict=True))


def _squares(y: Any, groups: Any, mean: Any, covariance: Any) -> Any:
    return core.squared_mahalanobis(y, mean[0] if groups is None else mean[groups], covariance)


def squares_of(problem: Problem, fit: Fit) -> np.ndarray:
    """Each unit's squared distance from its mean, with the padding."""
    return compute(_squares, problem.values, problem.groups, fit.mean, fit.covariance)


def _scaled(fit: Fit, factor: float) -> Fit:
    return fit._replace(covariance=factor * fit.covariance, cholesky=factor**0.5 * fit.cholesky)


def _reweighted(problem: Problem, configuration: str, raw: Fit, limit: float) -> Fit:
    """The fit to the units within the squared distance `limit` of `raw`."""
    weights = problem.weights * (squares_of(problem, raw) <= limit)
    data = problem.values, weights, problem.mask(configuration), problem.groups
    found = compute(core.fit_gaussian, *data, n_groups=problem.n_groups)
    if found.singular:
        return raw
    mean = found.mean
    if problem.groups is not None:  # a group with no unit left keeps its mean
        mean = np.where(np.bincount(problem.groups, weights)[:, None] > 0, mean, raw.mean)
    return gaussian_fit(mean, found.covariance, raw.log_likelihood, raw.converged, raw.n_iter)


class _Corrections(NamedTuple):
    """Factors for the two covariances, and limits of the squared distances without them."""

    raw_factor: float
    raw_limit: float
    factor: float
    limit: float


def _asymptotic(n: int, d: int, search: Trimming, freedom: float) -> _Corrections:
    """The corrections if squared distances are χ² with this `freedom`, scaled to the mean d."""
    raw, final = consistency(search.kept(n) / n, freedom), consistency(1 - search.dropped, freedom)
    raw_limit, limit = chi2.isf([search.dropped, search.level], freedom) * d / freedom
    return _Corrections(raw, raw * raw_limit, final, final * limit)


def _freedom(near: Problem, configuration: str) -> float:
    """The degrees of freedom of the squared distances, if a configuration misses correlations.

    It is Satterthwaite's: d for uncorrelated blocks, and less the more they are correlated, which
    lengthens the distances' tail. A criterion drops just those correlations that the units leave
    in doubt, so this takes them two standard errors above their estimate.
    """
    mask, covariance = near.mask(configuration), gaussian_fits(near)["C1"].covariance
    spread = np.sqrt(np.diag(covariance))
    correlation, d = covariance / np.outer(spread, spread), len(mask)
    missed = np.linalg.solve(mask * correlation, ~mask * correlation)
    entries, n = np.count_nonzero(~mask), near.n_units**2 / (near.weights**2).sum()
    chance = (entries - 4 * np.sqrt(entries)) / n
    return d**2 / (d + max(np.trace(missed @ missed) - chance, 0))


@lru_cache(maxsize=256)
def _simulated(
    p: int, n: int, weights: bytes, groups: bytes | None, configuration: str, search: Trimming
) -> _Corrections:
    """The corrections for which the same search is right on clean Gaussian data of this design.

    The factors make the covariances' generalised variances unbiased. The limit flags at most the
    `level` of the fitted units, and of new ones.
    """
    padded, rng = np.frombuffer(weights), np.random.default_rng(0)
    design = Problem(
        values=np.empty(0),
        weights=padded,
        n_own=n,
        n_units=n,
        variables=list(range(p)),
        resolution=np.zeros(2 * p),
    )
    if groups is not None:
        codes = np.frombuffer(groups, np.int64)
        design = design.grouped(codes, int(codes.max()) + 1)
    count = min(max(-(-SIMULATED_UNITS // n), 2), MOST_SIMULATED_TABLES)
    tables = [replace(design, values=y) for y in rng.normal(size=(count, len(padded), 2 * p))]
    # With many variables a start is costly, and on clean data one is nearly as good as another.
    quick = search.quick() if p >= WIDE else search
    fits = run_jobs(lambda x: trimmed_fit(x, configuration, quick), tables)
    pairs = [pair for pair in zip(tables, fits, strict=True) if not pair[1].singular]
    tables, raw = [table for table, _ in pairs], [fit for _, fit in pairs]

    def factor(fits: list[Fit]) -> float:
        return 1 / float(np.mean([np.exp(2 * np.log(np.diag(x.cholesky)).mean()) for x in fits]))

    def limit(tables: list[Problem], fits: list[Fit], share: float) -> float:
        squares = [squares_of(*pair)[:n] for pair in zip(tables, fits, strict=True)]
        return float(np.quantile(squares, 1 - share)) if share else np.inf

    raw_limit = limit(tables, raw, search.dropped)
    final = [_reweighted(x, configuration, fit, raw_limit) for x, fit in pairs]
    # Each table serves as new units for another's fit. They lie further out than its own.
    limits = [limit(units, final, search.level) for units in (tables, tables[1:] + tables[:1])]
    return _Corrections(factor(raw), raw_limit, factor(final), max(limits))


def corrected(
    problem: Problem, configuration: str, search: Trimming, raw: Fit, freedom: float
) -> Robust:
    """The estimates from a `trimmed_fit`, consistent at the Gaussian and unbiased in size.

    `freedom` is that of the squared distances: the number of coordinates, or their `_freedom`.
    """
    n, weights, p = problem.n_units, problem.weights, len(problem.variables)
    large = _asymptotic(n, 2 * p, search, freedom)
    if n**2 / (weights**2).sum() >= LARGE * (problem.block(configuration) + problem.n_groups):
        found = large
    else:  # the order of the units does not matter, so many designs are the same
        codes = np.zeros(n, np.int64) if problem.groups is None else problem.groups[:n]
        order = np.lexsort((weights[:n], codes))
        groups = None if problem.groups is None else codes[order].astype(np.int64).tobytes()
        design = np.r_[weights[order], weights[n:]].tobytes(), groups
        found = _simulated(p, n, *design, configuration, replace(search, seed=0, memory={}))
        # The simulation knows no missed correlations. They act as they do in a large sample.
        without = _asymptotic(n, 2 * p, search, 2 * p)
        ratios = np.divide(large, without, out=np.ones(4), where=np.isfinite(large))
        found = _Corrections(*(ratios * found))
    fit = _reweighted(problem, configuration, raw, found.raw_limit)
    return Robust(
        _scaled(raw, found.raw_factor), _scaled(fit, found.factor), found.limit / found.factor
    )


def _only(problem: Problem, kept: np.ndarray) -> Problem:
    weights = problem.weights * kept
    n = int(np.count_nonzero(weights))
    return replace(problem, weights=weights * n / weights.sum(), n_units=n)


def _without_far_units(problem: Problem, search: Trimming, raw: Fit) -> Problem:
    """The units within twice the squared distance that would make an outlier in a large sample.

    That is from the trimmed fit, or else from the unrestricted fit to the units near it. A trimmed
    fit with too many zeros puts those units far away that best show the correlations.
    """
    if not search.trimming:
        return problem
    d = problem.width
    limit = 2 * chi2.isf(search.level, d)
    kept = squares_of(problem, raw) <= limit * consistency(
        search.kept(problem.n_units) / problem.n_units, d
    )
    near = _only(problem, kept)
    if near.n_units == problem.n_units or (unrestricted := gaussian_fits(near)["C1"]).singular:
        return near
    return _only(problem, kept | (squares_of(problem, unrestricted) <= limit))


def choose_robust(
    parts: dict[str, Problem], configuration: str, search: Trimming
) -> tuple[Choice, list[Robust]]:
    """As `choose`, on the units that are not far from the best trimmed fit.

    The trimmed likelihoods alone would choose badly. A configuration with too many zeros trims the
    very units that show its correlations, and then flags them.
    """
    trimmed = choose(parts, configuration, search, fitter=_trimmed_fits)
    near = {
        where: _without_far_units(problem, search, raw)
        for (where, problem), raw in zip(parts.items(), trimmed.fits, strict=True)
    }
    table = choose(near, configuration, FitOptions()).table
    failed = trimmed.table["reason"] != ""
    table.loc[failed] = trimmed.table.loc[failed]
    table["converged"] = trimmed.table["converged"]
    table.insert(1, "trimmed_log_likelihood", trimmed.table["log_likelihood"])
    best = best_of(table[configuration]) if len(table) > 1 else configuration
    choice = Choice(best, table.drop(columns=["at_boundary", "penalized"]), trimmed.candidates)
    found = []
    for (where, problem), raw in zip(parts.items(), choice.fits, strict=True):
        doubtful = configuration in CRITERIA and not problem.mask(best).all()
        freedom = _freedom(near[where], best) if doubtful else problem.width
        found.append(corrected(problem, best, search, raw, freedom))
    return choice._replace(candidates={best: [each.fit for each in found]}), found
