"""Analysis of variance for interval data (Brito and Duarte Silva, 2012)."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from sda_jax.models.base import seed_of
from sda_jax.models.interval.configurations import fit_one
from sda_jax.models.interval.fitting import DISTRIBUTIONS, FitOptions
from sda_jax.models.interval.inference.ratio import LikelihoodRatio, count_of, resample
from sda_jax.models.interval.inference.wilks import exact_pvalue, n_regressors
from sda_jax.models.interval.problem import problem_of
from sda_jax.models.interval.selection import CRITERIA, check_group_sizes, choose
from sda_jax.stats.resampling.stacks import permuted
from sda_jax.stats.resampling.welch import equal_means
from sda_jax.tables.arguments import Keys, RandomState, Table
from sda_jax.tables.grouping import Groups
from sda_jax.tables.sources.coordinates import MinRange
from sda_jax.tables.sources.source import Source
from sda_jax.tables.sources.whole import whole_frame, whole_source
from sda_jax.variables import cell_namer, refuse

# Beyond this many units, choosing the configuration no longer disturbs Wilks' distribution.
_PERMUTED_UNITS = 5000
_ANOVA_COLUMNS = (
    "statistic",
    "df",
    "pvalue",
    "pvalue_chi2",
    "configuration",
    "at_boundary",
    "converged",
)


def _grouped_source(table: Table, by: Keys) -> tuple[Source, Groups]:
    """Open a table in which every unit has a group, and every group has several units."""
    source = whole_source(table, by=by)
    groups = source.groups
    if groups is None:
        raise ValueError("groups is None. Name a column, or give a label for each unit.")
    unlabelled = groups.names.to_frame().isna().to_numpy().any(1)[groups.codes]
    refuse(unlabelled, cell_namer(source.index), "it has no group. Leave it out.")
    check_group_sizes(groups.names, np.bincount(groups.codes))
    return source, groups


def _whitened(centred: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Give the coordinates equal variances, and remove the correlations that `mask` leaves free."""
    cholesky = np.linalg.cholesky(mask * (centred.T @ centred) / len(centred))
    return centred @ solve_triangular(cholesky, np.eye(len(mask)), lower=True).T


def manova(
    table: Table,
    groups: Keys,
    *,
    distribution: str = "gaussian",
    configuration: str = "bic",
    equal_covariances: bool = False,
    n_resamples: int | None = None,
    n_init: int | None = None,
    min_range: MinRange = None,
    random_state: RandomState = 0,
) -> LikelihoodRatio:
    """Test whether groups have the same mean coordinates, over all variables.

    The statistic is the likelihood ratio. The p-value comes from flipping the signs of the
    residuals, and holds its level even if the groups differ in size and spread.

    Parameters
    ----------
    table : DataFrame or core cells
        A table of intervals and histograms in memory.
    groups
        The name of a column or an index level, or a label for each unit.
    distribution : {"gaussian", "skew_normal"}
        The distribution of the coordinates in each group.
    configuration : {"bic", "aic", "C1", "C2", "C3", "C4"}
        The pattern of zeros in the covariance matrix, or the criterion that chooses it without
        seeing the groups.
    equal_covariances : bool
        Whether to assume that the groups differ at most in their means. The p-value is then that
        of the likelihood ratio itself: exact for a Gaussian in a given configuration, and
        otherwise from permutations.
    n_resamples : int, optional
        The number of resamples: by default 999, or 199 permutations of a Skew-Normal.
    n_init : int, optional
        The number of starts for a Skew-Normal.
    min_range : float or mapping by variable, optional
        Smaller ranges and gaps are raised to this. Without it, one of zero is an error.
    random_state : int, Generator or None
        The seed of the starts and of the resamples.

    Returns
    -------
    LikelihoodRatio
        The statistic, its degrees of freedom and the p-value.

    Examples
    --------
    >>> import sda_jax as sda
    >>> manova(sda.datasets.load_weather(), "season", configuration="C1").df
    30
    """
    source, (codes, names) = _grouped_source(table, groups)
    rng = np.random.default_rng(random_state)
    options = FitOptions(distribution, n_init, seed=seed_of(rng))
    pooled = problem_of(source, min_range)
    apart = pooled.grouped(codes, len(names))
    choice = choose({"": pooled}, configuration, options, also_possible_for=apart)
    chosen, (null,) = choice.configuration, choice.fits
    alternative = fit_one(apart, chosen, options, null)
    statistic = 2 * max(float(alternative.log_likelihood - null.log_likelihood), 0)

    def permuted_ratios(size: int, first: bool) -> np.ndarray:
        labels = np.zeros((size, len(apart.weights)), codes.dtype)
        labels[:, : apart.n_units] = permuted(codes, None, size, rng)
        if first:
            labels[0, : apart.n_units] = codes
        fits = fit_one(replace(apart, groups=labels), chosen, options.quick(), null)
        return 2 * (fits.log_likelihood - null.log_likelihood)

    resampled: np.ndarray | None
    if not equal_covariances:
        whiten = partial(_whitened, mask=apart.mask(chosen))
        y, count = apart.own_values, count_of(n_resamples)
        pvalue, resampled, method = equal_means(y, codes, count, rng, whiten=whiten)
    elif distribution == "gaussian" and (
        configuration not in CRITERIA or apart.n_units > _PERMUTED_UNITS
    ):
        method, resampled = "exact", None
        fewer, more = n_regressors(apart.mask(chosen)), n_regressors(apart.mask(chosen), len(names))
        pvalue = exact_pvalue(statistic, apart.n_units, fewer, more)
    else:
        method = "permutation"
        pvalue, resampled = resample(permuted_ratios, apart, options, n_resamples)
    return LikelihoodRatio(
        statistic=statistic,
        df=apart.width * (len(names) - 1),
        pvalue=pvalue,
        method=method,
        configuration=chosen,
        hypothesis=f"Equal means in {len(names)} groups, {DISTRIBUTIONS[distribution]} {chosen}",
        at_boundary=bool(null.at_boundary or alternative.at_boundary),
        converged=bool(null.converged and alternative.converged),
        resampled=resampled,
    )


def anova(table: Table, groups: Keys, **options: Any) -> pd.DataFrame:
    """Test, for each variable alone, whether groups have the same mean coordinates.

    Parameters
    ----------
    table : DataFrame or core cells
        A table of intervals and histograms in memory.
    groups
        The name of a column or an index level, or a label for each unit.
    **options
        Any keyword arguments of `manova`.

    Returns
    -------
    DataFrame
        The test of each variable. The p-values are not adjusted for the number of variables.
    """
    source, (codes, names) = _grouped_source(table, groups)
    frame, labels = whole_frame(source), names.to_flat_index().take(codes)
    tests = [manova(frame.iloc[:, [j]], labels, **options) for j in range(frame.shape[1])]
    rows = [[getattr(test, column) for column in _ANOVA_COLUMNS] for test in tests]
    return pd.DataFrame(rows, frame.columns, list(_ANOVA_COLUMNS))
