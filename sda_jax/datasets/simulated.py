"""Simulated tables."""

import numpy as np
import pandas as pd

from sda_jax.core import FreeParameters
from sda_jax.core.likelihoods import free_entries
from sda_jax.tables.arguments import RandomState
from sda_jax.tables.sources.drawing import interval_maker
from sda_jax.variables import histograms


def make_histograms(
    n_units: int = 100,
    n_variables: int = 3,
    n_bins: int = 10,
    *,
    shared_weights: bool = False,
    correlation: float = 0.5,
    random_state: RandomState = None,
) -> pd.DataFrame:
    """Draw a random table of histograms.

    Parameters
    ----------
    n_units, n_variables, n_bins
        The numbers of rows, of columns, and of bins in each cell.
    shared_weights
        Whether all cells have bins of equal weight, as from `aggregate`, or each has its own.
    correlation
        The correlation, from 0 to 1, between the variables' locations, and between the logarithms
        of their spreads.
    random_state
        A seed or a NumPy generator.

    Returns
    -------
    DataFrame
        The histograms `x0`, `x1` and so on.

    Examples
    --------
    >>> make_histograms(5, 2, random_state=0).shape
    (5, 2)
    """
    if min(n_units, n_variables, n_bins) < 1 or not 0 <= correlation <= 1:
        raise ValueError("The three counts must be at least 1, and correlation between 0 and 1.")
    rng = np.random.default_rng(random_state)
    # The part of each unit's location and log-spread that all variables share.
    common = rng.normal(size=(2, n_units, 1))
    columns = {}
    for j in range(n_variables):
        own = rng.normal(size=common.shape)
        location, log_spread = np.sqrt(correlation) * common + np.sqrt(1 - correlation) * own
        edges = rng.gamma(2, 1 / n_bins, (n_units, n_bins + 1)).cumsum(1)
        edges = location + np.exp(log_spread / 4) * (edges - edges.mean(1, keepdims=True))
        shape = (n_units, n_bins)
        weights = np.ones(shape) if shared_weights else rng.gamma(2, size=shape)
        columns[f"x{j}"] = histograms(edges, weights)
    return pd.DataFrame(columns)


def make_intervals(
    n_units: int = 100,
    n_variables: int = 4,
    n_groups: int = 1,
    *,
    configuration: str = "C1",
    correlation: float = 0.5,
    alpha_star: float = 0.0,
    separation: float = 1.0,
    random_state: RandomState = None,
) -> pd.DataFrame:
    """Draw a random table of intervals, with Skew-Normal midpoints and log-ranges.

    Within groups, every coordinate has variance 1.

    Parameters
    ----------
    n_units, n_variables
        The numbers of rows and of interval columns.
    n_groups
        With more than one, units take turns among the groups, and a column `group` names them.
    configuration, correlation
        Which coordinates are correlated, and how much, from 0 to below 1.
    alpha_star
        The overall skewness. At 0 the coordinates are Gaussian.
    separation
        The standard deviation of the groups' means, which are drawn at random.
    random_state
        A seed or a NumPy generator.

    Returns
    -------
    DataFrame
        The intervals `x0`, `x1` and so on, and with several groups the column `group`.
    """
    if min(n_units, n_variables, n_groups) < 1 or not 0 <= correlation < 1:
        raise ValueError("The three counts must be at least 1, and correlation from 0 to below 1.")
    rng, d = np.random.default_rng(random_state), 2 * n_variables
    covariance = correlation * np.array(free_entries(configuration, n_variables))
    np.fill_diagonal(covariance, 1)
    groups = np.arange(n_units) % n_groups
    mean = rng.normal(0, separation, (n_groups, d))[groups] if n_groups > 1 else np.zeros(d)
    parameters = FreeParameters(
        mean, np.linalg.cholesky(covariance), np.full(d, alpha_star / d**0.5)
    )
    names = [f"x{j}" for j in range(n_variables)]
    table = interval_maker(names).drawn(parameters, n_units, int(rng.integers(2**31)))
    return table.assign(group=groups) if n_groups > 1 else table
