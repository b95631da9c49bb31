"""Choosing among the eight models of a table, by a criterion or by a test."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from sda_jax.models.base import seed_of
from sda_jax.models.interval.configurations import fit_one
from sda_jax.models.interval.distributions import IntervalDistribution
from sda_jax.models.interval.fitting import DISTRIBUTIONS, FitOptions, Penalized
from sda_jax.models.interval.inference.ratio import LikelihoodRatio, resample
from sda_jax.models.interval.inference.wilks import exact_pvalue, n_regressors
from sda_jax.models.interval.problem import Problem, problem_of
from sda_jax.models.interval.selection import CRITERIA, best_of, choose
from sda_jax.runtime import check_choice, compute
from sda_jax.tables.arguments import PerUnit, RandomState, Table
from sda_jax.tables.sources.coordinates import MinRange
from sda_jax.tables.sources.drawing import draw
from sda_jax.tables.sources.whole import whole_source


def compare_models(
    table: Table,
    criterion: str = "bic",
    *,
    penalized: Penalized = "auto",
    n_init: int | None = None,
    min_range: MinRange = None,
    sample_weight: PerUnit | None = None,
    random_state: RandomState = 0,
) -> pd.DataFrame:
    """Fit the Gaussian and the Skew-Normal in all four configurations.

    Parameters
    ----------
    table : DataFrame or core cells
        A table of intervals and histograms in memory.
    criterion : {"bic", "aic"}
        The criterion that marks the best model.
    penalized : "auto" or bool
        Whether Skew-Normal fits are penalised. A fit on the bound of its skewness could win and yet
        predict new units badly, so by default the penalised fit replaces it.
    n_init, random_state
        The number of starts for each Skew-Normal, and their seed.
    min_range : float or mapping by variable, optional
        Smaller ranges and gaps are raised to this. Without it, one of zero is an error.
    sample_weight : optional
        A column's name, a Series, or an array with a weight for each unit.

    Returns
    -------
    DataFrame
        A row for each distribution and configuration. `best` marks the lowest `criterion`.
    """
    check_choice("criterion", criterion, CRITERIA)
    problem = problem_of(whole_source(table, sample_weight), min_range)
    skew_normal = FitOptions("skew_normal", n_init, penalized, seed=seed_of(random_state))
    tables = {
        options.distribution: choose({"": problem}, criterion, options).table
        for options in (FitOptions(), skew_normal)
    }
    models = pd.concat(tables, names=["distribution"])
    return models.assign(best=models.index.isin([best_of(models[criterion])]))


def _name(model: IntervalDistribution) -> str:
    return f"{DISTRIBUTIONS[model.distribution]} {model.configuration_}"


def _tested_problem(model: IntervalDistribution) -> Problem:
    """Give the units to which a model was fitted. Refuse a model that no test can use."""
    if not isinstance(model, IntervalDistribution):
        raise TypeError(f"Pass a fitted IntervalGaussian or IntervalSkewNormal, not {model!r}.")
    check_is_fitted(model)
    if model._problem is None:
        raise ValueError(
            "A test needs models of a table in one process's memory. Compare their bic_."
        )
    if model.penalized_:
        raise ValueError("A penalised fit is not at the maximum. Fit it with penalized=False.")
    return model._problem


def _nested(
    a: IntervalDistribution, b: IntervalDistribution
) -> tuple[IntervalDistribution, IntervalDistribution]:
    """Put the smaller of two models first. Refuse them unless a test can compare them."""
    one, other = _tested_problem(a), _tested_problem(b)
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
    random_state: RandomState = 0,
) -> LikelihoodRatio:
    """Test a fitted model against one that it is nested in, on the same data.

    Between Gaussians of unweighted units the p-value is exact. Otherwise it is a parametric
    bootstrap from the smaller model.

    Parameters
    ----------
    smaller, larger : IntervalGaussian or IntervalSkewNormal
        The two models, fitted without a penalty to a table in memory.
    n_resamples : int, optional
        The size of the bootstrap: by default 199, or 999 between Gaussians.
    random_state : int, Generator or None
        The seed of the bootstrap.

    Returns
    -------
    LikelihoodRatio
        The statistic, its degrees of freedom and the p-value.

    Examples
    --------
    >>> import sda_jax as sda
    >>> weather = sda.datasets.load_weather()[["temperature", "pressure"]]
    >>> c3, c1 = (sda.IntervalGaussian(name).fit(weather) for name in ("C3", "C1"))
    >>> likelihood_ratio_test(c3, c1).df
    4
    """
    smaller, larger = _nested(smaller, larger)
    problem, rng = replace(_tested_problem(smaller)), np.random.default_rng(random_state)
    smaller_options = replace(smaller._fitted_options, penalized=False)
    larger_options = replace(larger._fitted_options, penalized=False)
    likelihood = larger.log_likelihood_
    if likelihood < smaller.log_likelihood_ and larger.distribution == "skew_normal":
        # Searched with other settings, it has missed the smaller model's maximum.
        again = fit_one(problem, larger.configuration_, larger_options, smaller._fits[0])
        likelihood = float(again.log_likelihood)
    statistic = 2 * max(likelihood - smaller.log_likelihood_, 0)

    def statistics(size: int, first: bool) -> np.ndarray:
        y = compute(draw, seed_of(rng), smaller._free, shape=(size, len(problem.values))).copy()
        if first:
            y[0] = problem.values
        stack = replace(problem, values=y)
        null = fit_one(stack, smaller.configuration_, smaller_options.quick())
        alternative = fit_one(stack, larger.configuration_, larger_options.quick())
        return 2 * (alternative.log_likelihood - null.log_likelihood)

    if larger.distribution == "gaussian" and np.ptp(problem.weights[: problem.n_units]) == 0:
        method, resampled = "exact", None
        fewer = n_regressors(problem.mask(smaller.configuration_))
        more = n_regressors(problem.mask(larger.configuration_))
        pvalue = exact_pvalue(statistic, problem.n_units, fewer, more)
    else:
        method = "parametric bootstrap"
        pvalue, resampled = resample(statistics, problem, larger_options, n_resamples)
    return LikelihoodRatio(
        statistic=statistic,
        df=larger.n_parameters_ - smaller.n_parameters_,
        pvalue=pvalue,
        method=method,
        configuration=larger.configuration_,
        hypothesis=f"{_name(smaller)} against {_name(larger)}",
        at_boundary=smaller.at_boundary_ or larger.at_boundary_,
        converged=smaller.converged_ and larger.converged_,
        resampled=resampled,
    )
