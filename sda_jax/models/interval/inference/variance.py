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
from sda_jax.tables.frames import check_not_empty
from sda_jax.tables.grouping import Groups, groups_of, keys_of, without_columns
from sda_jax.tables.pytrees import table_of
from sda_jax.tables.source import local_source
from sda_jax.variables import cell_namer, refuse

# Beyond this many units, choosing the configuration no longer disturbs Wilks' distribution.
_PERMUTED_UNITS = 5000


def _variables_and_groups(table: Any, groups: Any) -> tuple[pd.DataFrame, Groups]:
    table = table_of(table)
    check_not_empty(*table.shape)
    keys = keys_of(groups, table)
    found = groups_of(table, keys)
    unlabelled = found.names.to_frame().isna().to_numpy().any(1)[found.codes]
    refuse(unlabelled, cell_namer(table.index), "it has no group. Leave it out.")
    check_group_sizes(found.names, np.bincount(found.codes))
    return without_columns(table, keys), found


def _whitened(centred: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Coordinates of equal variance, without the correlations that `mask` leaves free."""
    cholesky = np.linalg.cholesky(mask * (centred.T @ centred) / len(centred))
    return centred @ solve_triangular(cholesky, np.eye(len(mask)), lower=True).T


def manova(
    table: Any,
    groups: Any,
    *,
    distribution: str = "gaussian",
    configuration: str = "bic",
    equal_covariances: bool = False,
    n_resamples: int | None = None,
    n_init: int = 64,
    min_range: Any = None,
    random_state: Any = 0,
) -> LikelihoodRatio:
    """Test whether groups have the same mean midpoints and log-ranges, over all variables.

    The statistic is the likelihood ratio. The p-value comes from flipping the signs of the
    residuals, and holds its level even if the groups differ in size and spread. A criterion
    chooses the configuration without seeing the groups.

    Parameters
    ----------
    groups
        The name of a column or an index level, or a label for each unit.
    distribution : {"gaussian", "skew_normal"}
    equal_covariances
        Whether to assume that the groups differ at most in their means. The p-value is then that
        of the likelihood ratio itself: exact for a Gaussian in a given configuration, and
        otherwise from permutations.
    n_resamples
        By default 999, or 199 permutations of a Skew-Normal.
    configuration, n_init, min_range, random_state
        As for `IntervalSkewNormal`.

    Examples
    --------
    >>> import sda_jax as sda
    >>> manova(sda.datasets.load_weather(), "season", configuration="C1").df
    30
    """
    table, (codes, names) = _variables_and_groups(table, groups)
    rng = np.random.default_rng(random_state)
    search = FitOptions(distribution, n_init, seed=seed_of(rng))
    pooled = problem_of(local_source(table), min_range)
    apart = pooled.grouped(codes, len(names))
    choice = choose({"": pooled}, configuration, search, also=apart)
    chosen, (null,) = choice.configuration, choice.fits
    alternative = fit_one(apart, chosen, search, null)
    statistic = 2 * max(float(alternative.log_likelihood - null.log_likelihood), 0)

    def permuted_ratios(size: int, first: bool) -> np.ndarray:
        labels = np.zeros((size, len(apart.weights)), codes.dtype)
        labels[:, : apart.n_units] = permuted(codes, None, size, rng)
        if first:
            labels[0, : apart.n_units] = codes
        fits = fit_one(replace(apart, groups=labels), chosen, search.quick(), null)
        return 2 * (fits.log_likelihood - null.log_likelihood)

    values: np.ndarray | None
    if not equal_covariances:
        whiten = partial(_whitened, mask=apart.mask(chosen))
        y, count = apart.own_values, count_of(n_resamples)
        pvalue, values, method = equal_means(y, codes, count, rng, whiten=whiten)
    elif distribution == "gaussian" and (
        configuration not in CRITERIA or apart.n_units > _PERMUTED_UNITS
    ):
        fewer, more = (n_regressors(apart.mask(chosen), k) for k in (1, len(names)))
        method, pvalue, values = "exact", exact_pvalue(statistic, apart.n_units, fewer, more), None
    else:
        method = "permutation"
        pvalue, values = resample(permuted_ratios, apart, search, n_resamples)
    return LikelihoodRatio(
        statistic,
        apart.width * (len(names) - 1),
        pvalue,
        method,
        chosen,
        f"Equal means in {len(names)} groups, {DISTRIBUTIONS[distribution]} {chosen}",
        bool(null.at_boundary or alternative.at_boundary),
        bool(null.converged and alternative.converged),
        values,
    )


def anova(table: Any, groups: Any, **options: Any) -> pd.DataFrame:
    """`manova` on each variable alone, with the same options: one row for each variable.

    The p-values are not adjusted for the number of variables.
    """
    table, found = _variables_and_groups(table, groups)
    check_not_empty(*table.shape)
    labels = found.names.to_flat_index().take(found.codes)
    fields = [
        "statistic",
        "df",
        "pvalue",
        "pvalue_chi2",
        "configuration",
        "at_boundary",
        "converged",
    ]
    tests = [manova(table.iloc[:, [j]], labels, **options) for j in range(table.shape[1])]
    return pd.DataFrame(
        [[getattr(test, x) for x in fields] for test in tests], table.columns, fields
    )
