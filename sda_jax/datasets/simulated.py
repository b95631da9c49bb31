"""Simulated tables."""

from typing import Any

import numpy as np
import pandas as pd

from sda_jax.tables.constructors import histograms


def make_histograms(
    n_units: int = 100,
    n_variables: int = 3,
    n_bins: int = 10,
    *,
    shared_weights: bool = False,
    correlation: float = 0.5,
    random_state: Any = None,
) -> pd.DataFrame:
    """A random table of histograms, with the columns `x0`, `x1` and so on.

    Parameters
    ----------
    shared_weights
        Whether all cells have bins of equal weight, as from `aggregate`, or each has its own.
    correlation
        The correlation, from 0 to 1, between the variables' locations, and between the logarithms
        of their spreads.
    random_state
        A seed or a NumPy generator.
    """
    if min(n_units, n_variables, n_bins) < 1 or not 0 <= correlation <= 1:
        raise ValueError("The three counts must be at least 1, and correlation between 0 and 1.")
    rng = np.random.default_rng(random_state)
    common, columns = rng.normal(size=(2, n_units, 1)), {}
    for j in range(n_variables):
        own = rng.normal(size=common.shape)
        location, log_spread = np.sqrt(correlation) * common + np.sqrt(1 - correlation) * own
        edges = rng.gamma(2, 1 / n_bins, (n_units, n_bins + 1)).cumsum(1)
        edges = location + np.exp(log_spread / 4) * (edges - edges.mean(1, keepdims=True))
        shape = (n_units, n_bins)
        weights = np.ones(shape) if shared_weights else rng.gamma(2, size=shape)
        columns[f"x{j}"] = histograms(edges, weights)
    return pd.DataFrame(columns)
