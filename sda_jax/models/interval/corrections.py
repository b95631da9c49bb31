"""The corrections that make robust covariances and limits right on clean Gaussian data."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.stats import chi2

from sda_jax.models.interval.fitting import Fit, gaussian_fits
from sda_jax.models.interval.problem import Problem
from sda_jax.models.interval.trimming import (
    TrimmingOptions,
    reweighted_fit,
    squared_distances,
    trimmed_fit,
)
from sda_jax.runtime import run_jobs
from sda_jax.tables.sources.chart import Chart

# Small-sample corrections come from about this many simulated units.
SIMULATED_UNITS = 2**13
MOST_SIMULATED_TABLES = 280
# They are not needed with this many units for each group and each coordinate that covaries.
LARGE_SAMPLE = 200
# From this many coordinates a start is costly, and on clean data one is nearly as good as another.
MANY_COORDINATES = 24


class RobustFit(NamedTuple):
    """The trimmed and the reweighted estimates, and the squared distance that makes an outlier."""

    raw: Fit
    reweighted: Fit
    threshold: float


class _Corrections(NamedTuple):
    """Factors for the trimmed and the reweighted covariance, and limits of squared distances.

    The limits apply before the factors do. Units within `raw_limit` of the trimmed fit are
    refitted, and those beyond `limit` of that refit are outliers.
    """

    raw_factor: float
    raw_limit: float
    factor: float
    limit: float


class _Design(NamedTuple):
    """What the corrections need of a problem, with its padded arrays as bytes for a cache's key."""

    histograms: tuple[bool, ...]
    n_units: int
    weights: bytes
    groups: bytes | None

    def problem(self) -> Problem:
        """Give a problem of this design, which has no values yet."""
        chart = Chart(tuple(range(len(self.histograms))), self.histograms)
        problem = Problem(
            values=np.empty(0),
            weights=np.frombuffer(self.weights),
            n_own=self.n_units,
            n_units=self.n_units,
            chart=chart,
            resolution=np.zeros(chart.width),
        )
        if self.groups is None:
            return problem
        codes = np.frombuffer(self.groups, np.int64)
        return problem.grouped(codes, int(codes.max()) + 1)


def _design_of(problem: Problem) -> _Design:
    """Sort the units by group and weight. Their order does not matter, so many designs agree."""
    n, weights = problem.n_units, problem.weights
    codes = np.zeros(n, np.int64) if problem.groups is None else problem.groups[:n]
    order = np.lexsort((weights[:n], codes))
    groups = None if problem.groups is None else codes[order].astype(np.int64).tobytes()
    return _Design(
        problem.chart.histograms, n, np.r_[weights[order], weights[n:]].tobytes(), groups
    )


def _effective_units(problem: Problem) -> float:
    """Count the equally weighted units that would give as precise a mean."""
    return problem.n_units**2 / (problem.weights**2).sum()


def consistency(share: float, d: float) -> float:
    """Give the ratio of a Gaussian's covariance to that of its central `share`, in d dimensions."""
    return float(share / chi2.cdf(chi2.ppf(share, d), d + 2))


def _asymptotic(n: int, d: int, options: TrimmingOptions, freedom: float) -> _Corrections:
    """Give the corrections if squared distances are χ² with this `freedom`, scaled to mean d."""
    raw_factor = consistency(options.kept(n) / n, freedom)
    factor = consistency(1 - options.dropped, freedom)
    raw_limit, limit = chi2.isf([options.dropped, options.level], freedom) * d / freedom
    return _Corrections(raw_factor, raw_factor * raw_limit, factor, factor * limit)


def degrees_of_freedom(near: Problem, configuration: str) -> float:
    """Give the degrees of freedom of squared distances, if a configuration misses correlations.

    It is Satterthwaite's: d for uncorrelated blocks, and less the more they are correlated, which
    lengthens the distances' tail. A criterion drops just those correlations that the units leave
    in doubt, so this takes them two standard errors above their estimate.
    """
    mask, covariance = near.mask(configuration), gaussian_fits(near)["C1"].covariance
    spread = np.sqrt(np.diag(covariance))
    correlation, d = covariance / np.outer(spread, spread), len(mask)
    missed = np.linalg.solve(mask * correlation, ~mask * correlation)
    entries, n = np.count_nonzero(~mask), _effective_units(near)
    chance = (entries - 4 * np.sqrt(entries)) / n
    return d**2 / (d + max(float(np.trace(missed @ missed) - chance), 0))


def _unbiasing_factor(fits: list[Fit]) -> float:
    """Give the factor for which the covariances' generalised variances average 1."""
    variances = [np.exp(2 * np.log(np.diag(fit.cholesky)).mean()) for fit in fits]
    return 1 / float(np.mean(variances))


def _limit(tables: list[Problem], fits: list[Fit], share: float) -> float:
    """Give the squared distance from their table's fit that this `share` of the units exceed."""
    squares = [
        squared_distances(table, fit)[: table.n_units]
        for table, fit in zip(tables, fits, strict=True)
    ]
    return float(np.quantile(squares, 1 - share)) if share else np.inf


@lru_cache(maxsize=256)
def _simulated(design: _Design, configuration: str, options: TrimmingOptions) -> _Corrections:
    """Find the corrections that make the same search right on clean Gaussian data of a design.

    The factors make the covariances' generalised variances unbiased. The limit flags at most the
    `level` of the fitted units, and of new ones.
    """
    blank, rng = design.problem(), np.random.default_rng(0)
    count = min(max(-(-SIMULATED_UNITS // design.n_units), 2), MOST_SIMULATED_TABLES)
    draws = rng.normal(size=(count, len(blank.weights), blank.chart.width))
    tables = [replace(blank, values=y) for y in draws]
    if blank.chart.width >= MANY_COORDINATES:
        options = options.quick()
    fits = run_jobs(lambda table: trimmed_fit(table, configuration, options), tables)
    tables = [table for table, fit in zip(tables, fits, strict=True) if not fit.singular]
    raw = [fit for fit in fits if not fit.singular]
    raw_limit = _limit(tables, raw, options.dropped)
    final = [
        reweighted_fit(table, configuration, fit, raw_limit)
        for table, fit in zip(tables, raw, strict=True)
    ]
    # Each table serves as new units for another's fit. They lie further out than its own.
    others = tables[1:] + tables[:1]
    limit = max(_limit(tables, final, options.level), _limit(others, final, options.level))
    return _Corrections(_unbiasing_factor(raw), raw_limit, _unbiasing_factor(final), limit)


def _corrections(
    problem: Problem, configuration: str, options: TrimmingOptions, freedom: float
) -> _Corrections:
    """Give the asymptotic corrections for many units, and simulated ones for few."""
    n, d = problem.n_units, problem.width
    large = _asymptotic(n, d, options, freedom)
    enough = LARGE_SAMPLE * (problem.block(configuration) + problem.n_groups)
    if _effective_units(problem) >= enough:
        return large
    small = _simulated(_design_of(problem), configuration, replace(options, seed=0, memory={}))
    # The simulation knows no missed correlations. They act as they do in a large sample.
    none_missed = _asymptotic(n, d, options, d)
    ratios = np.divide(large, none_missed, out=np.ones(len(large)), where=np.isfinite(large))
    return _Corrections(*(ratios * small))


def _scaled(fit: Fit, factor: float) -> Fit:
    return fit._replace(covariance=factor * fit.covariance, cholesky=factor**0.5 * fit.cholesky)


def corrected(
    problem: Problem, configuration: str, options: TrimmingOptions, raw: Fit, freedom: float
) -> RobustFit:
    """Turn a `trimmed_fit` into estimates that are consistent at the Gaussian and unbiased in size.

    `freedom` is the number of coordinates, or the squared distances' `degrees_of_freedom`.
    """
    corrections = _corrections(problem, configuration, options, freedom)
    reweighted = reweighted_fit(problem, configuration, raw, corrections.raw_limit)
    return RobustFit(
        raw=_scaled(raw, corrections.raw_factor),
        reweighted=_scaled(reweighted, corrections.factor),
        threshold=corrections.limit / corrections.factor,
    )
