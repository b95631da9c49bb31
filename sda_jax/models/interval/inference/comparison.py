"""Choosing among the eight models of a table, by a criterion or by a test."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from sda_jax.models.base import seed_of
from sda_jax.models.interval.configurations import fit_one
from sda_jax.models.interval.distributions import IntervalDistribution
from sda_jax.models.interval.fitting import DISTRIBUTIONS, FitOptions, Penalized
from sda_jax.models.interval.inference.ratio import LikelihoodRatio, resample
from sda_jax.models.interval.inference.wilks import exact_pvalue, n_regressors
from sda_jax.models.interval.problem import in_memory_table, problem_of
from sda_jax.models.interval.selection import CRITERIA, best_of, choose
from sda_jax.runtime import check_choice, compute
from sda_jax.tables.coordinates import draw
from sda_jax.tables.source import open_source


def compare_models(
    table: Any,
    criterion: str = "bic",
    *,
    penalized: Penalized = "auto",
    n_init: int = 64,
    min_range: Any = None,
    sample_weight: Any = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Both distributions in all four configurations, with `best` marking the lowest `criterion`.

    A Skew-Normal fit on the bound of its skewness could win and yet predict new units badly, so by
    default it is replaced by the `penalized` one. The parameters are those of `IntervalSkewNormal`.
    """
    check_choice("criterion", criterion, CRITERIA)
    with open_source(in_memory_table(table), sample_weight) as source:
        problem = problem_of(source, min_range)
    searches = (
        FitOptions(),
        FitOptions("skew_normal", n_init, penalized, seed=seed_of(random_state)),
    )
    tables = {x.distribution: choose({"": problem}, criterion, x).table for x in searches}
    models = pd.concat(tables, names=["distribution"])
    return models.assign(best=models.index.isin([best_of(models[criterion])]))


def _name(model: IntervalDistribution) -> str:
    return f"{DISTRIBUTIONS[model.distribution]} {model.configuration_}"


def _nested(a: IntervalDistribution, b: IntervalDistribution) -> tuple[Any, Any]:
    """The two models, the smaller first, if a test can compare them."""
    for model in (a, b):
        if not isinstance(model, IntervalDistribution):
            raise TypeError(f"Pass a fitted IntervalGaussian or IntervalSkewNormal, not {model!r}.")
        check_is_fitted(model)
        if model._problem is None:
            raise ValueError(
                "A test needs models of a table in one process's memory. Compare their bic_."
            )
        if model.penalized_:
            raise ValueError("A penalised fit is not at the maximum. Fit it with penalized=False.")
    one: Any = a._problem
    other: Any = b._problem
    if not (
        np.array_equal(one.own_values, other.own_values)
        and np.array_equal(one.weights, other.weights)
    ):
        raise ValueError(
            "The models were fitted to different data or weights. Fit both to the same."
        )
    smaller, larger = sorted((a, b), key=lambda model: model.n_parameters_)
    inside = (one.mask(smaller.configuration_) <= one.mask(larger.configuration_)).all()
    if not inside or (smaller.distribution, larger.distribution) == ("skew_normal", "gaussian"):
        raise ValueError(
            f"{_name(a)} and {_name(b)} are not nested, so no likelihood-ratio test compares them. "
            "Compare their bic_, as compare_models does."
        )
    if smaller.n_parameters_ == larger.n_parameters_:
        raise ValueError(f"{_name(a)} and {_name(b)} are the same model for this table.")
    return smaller, larger


def likelihood_ratio_test(
    smaller: IntervalDistribution,
    larger: IntervalDistribution,
    *,
    n_resamples: int | None = None,
    random_state: Any = 0,
) -> LikelihoodRatio:
    """Test a fitted model against one that it is nested in, on the same data.

    Between Gaussians of unweighted units the p-value is exact. Otherwise it is a parametric
    bootstrap from the smaller model, of 199 resamples by default, or 999 between Gaussians.

    Examples
    --------
    >>> import sda_jax as sda
    >>> weather = sda.datasets.load_weather()[["temperature", "pressure"]]
    >>> c3, c1 = (sda.IntervalGaussian(c).fit(weather) for c in ("C3", "C1"))
    >>> likelihood_ratio_test(c3, c1).df
    4
    """
    smaller, larger = _nested(smaller, larger)
    problem, rng = replace(smaller._problem), np.random.default_rng(random_state)
    searches = [replace(model._fitted_search, penalized=False) for model in (smaller, larger)]
    likelihood = larger.log_likelihood_
    if likelihood < smaller.log_likelihood_ and larger.distribution == "skew_normal":
        # Searched with other settings, it has missed the smaller model's maximum.
        again = fit_one(problem, larger.configuration_, searches[1], smaller._fits[0])
        likelihood = float(again.log_likelihood)
    statistic = 2 * max(likelihood - smaller.log_likelihood_, 0)

    def statistics(size: int, first: bool) -> np.ndarray:
        y = compute(draw, seed_of(rng), smaller._free, shape=(size, len(problem.values))).copy()
        if first:
            y[0] = problem.values
        null, alternative = (
            fit_one(replace(problem, values=y), model.configuration_, search.quick())
            for model, search in zip((smaller, larger), searches, strict=True)
        )
        return 2 * (alternative.log_likelihood - null.log_likelihood)

    if larger.distribution == "gaussian" and np.ptp(problem.weights[: problem.n_units]) == 0:
        fewer, more = (n_regressors(problem.mask(x.configuration_)) for x in (smaller, larger))
        method, pvalue, values = (
            "exact",
            exact_pvalue(statistic, problem.n_units, fewer, more),
            None,
        )
    else:
        method = "parametric bootstrap"
        pvalue, values = resample(statistics, problem, larger._fitted_search, n_resamples)
    return LikelihoodRatio(
        statistic,
        larger.n_parameters_ - smaller.n_parameters_,
        pvalue,
        method,
        larger.configuration_,
        f"{_name(smaller)} against {_name(larger)}",
        smaller.at_boundary_ or larger.at_boundary_,
        smaller.converged_ and larger.converged_,
        values,
    )
