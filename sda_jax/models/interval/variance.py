"""Analysis of variance for interval data (Brito and Duarte Silva, 2012)."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sda_jax.models.base import seed_of, table_of
from sda_jax.models.interval.configurations import fit_one
from sda_jax.models.interval.fitting import DISTRIBUTIONS, Search
from sda_jax.models.interval.problem import problem_of
from sda_jax.models.interval.selection import CRITERIA, check_group_sizes, choose
from sda_jax.models.interval.testing import LikelihoodRatio, resample
from sda_jax.models.interval.wilks import exact_pvalue, n_regressors
from sda_jax.tables.columns import check_not_empty
from sda_jax.tables.grouping import Groups, groups_of, keys_of, without_columns
from sda_jax.tables.validation import place, refuse

# Beyond this many units, choosing the configuration no longer disturbs Wilks' distribution.
_PERMUTED_UNITS = 5000


def _variables_and_groups(table: Any, groups: Any) -> tuple[pd.DataFrame, Groups]:
    table = table_of(table)
    check_not_empty(*table.shape)
    keys = keys_of(groups, table)
    found = groups_of(table, keys)
    unlabelled = found.names.to_frame().isna().to_numpy().any(1)[found.codes]
    refuse(unlabelled, place(table.index), "it has no group. Leave it out.")
    check_group_sizes(found.names, np.bincount(found.codes))
    return without_columns(table, keys), found


def manova(
    table: Any,
    groups: Any,
    *,
    distribution: str = "gaussian",
    configuration: str = "bic",
    n_resamples: int | None = None,
    n_init: int = 64,
    min_range: Any = None,
    random_state: Any = 0,
) -> LikelihoodRatio:
    """Test whether groups have the same mean midpoints and log-ranges, over all variables.

    For a Gaussian in a given configuration the p-value is exact. Otherwise the groups are permuted,
    and a criterion chooses the configuration without seeing them.

    Parameters
    ----------
    groups
        The name of a column or an index level, or a label for each unit.
    distribution : {"gaussian", "skew_normal"}
    n_resamples
        The number of permutations: by default 999 for the Gaussian, and 199 for the Skew-Normal.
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
    search = Search(distribution, n_init, seed=seed_of(rng))
    pooled, _ = problem_of(table, min_range)
    apart = pooled.grouped(codes)
    choice = choose({"": pooled}, configuration, search, also=apart)
    chosen, (null,) = choice.configuration, choice.fits
    alternative = fit_one(apart, chosen, search, null)
    statistic = 2 * max(float(alternative.log_likelihood - null.log_likelihood), 0)

    def statistics(size: int, first: bool) -> np.ndarray:
        labels = np.zeros((size, len(apart.weights)), codes.dtype)
        labels[:, : apart.n] = rng.permuted(np.tile(codes, (size, 1)), axis=1)
        if first:
            labels[0, : apart.n] = codes
        fits = fit_one(replace(apart, groups=labels), chosen, search.quick(), null)
        return 2 * (fits.log_likelihood - null.log_likelihood)

    if distribution == "gaussian" and (configuration not in CRITERIA or apart.n > _PERMUTED_UNITS):
        fewer, more = (n_regressors(apart.mask(chosen), k) for k in (1, len(names)))
        method, pvalue, values = "exact", exact_pvalue(statistic, apart.n, fewer, more), None
    else:
        method = "permutation"
        pvalue, values = resample(statistics, apart, search, n_resamples)
    return LikelihoodRatio(
        statistic,
        apart.y.shape[1] * (len(names) - 1),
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
