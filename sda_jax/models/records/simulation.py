"""The bias of fits to simulated summaries, whose records have the location 0.

Each function ends with a count and a true log scale. It gives the location's bias as a share of
the mean fitted scale, and the bias of the log scale.
"""

from functools import lru_cache

import numpy as np
import pandas as pd
from scipy import special
from scipy.stats import qmc

from sda_jax.aggregation.keep_mean import CellForm, mean_keeping_cells
from sda_jax.aggregation.sorted_records import SortedRecords
from sda_jax.models.records.fitting import fit_cells, frozen
from sda_jax.models.records.summaries import Kind, Summaries
from sda_jax.variables import EPS, HISTOGRAM, Column, Ragged, tail_levels

N_UNITS = 1024
# The most records of a simulated unit: if they are all known, and if they are in bins.
MOST_KNOWN, MOST_BINNED = 16, 2048
# Coarse and fine bins of the same records differ little by chance, so fewer units show their bias.
_BINNED_UNITS, _FINE_BINS = 128, 254
# Known records are padded to the bins of a default cell, whose compiled code they then share.
_DEFAULT_BINS = 24


def _uniforms(width: int) -> np.ndarray:
    """Half the simulated units' rows of quasi-random numbers. The other half mirrors them."""
    return qmc.Sobol(width, bits=52, rng=0).random(N_UNITS // 2)


def _records(family: str, log_scale: float, uniforms: np.ndarray) -> np.ndarray:
    return frozen(family, np.array([[0, log_scale]])).ppf(np.clip(uniforms, EPS, 1 - EPS))


def _mean_fit(
    family: str, cells: Ragged, kind: Kind, count: int, extremes: tuple[bool, bool] = (True, True)
) -> np.ndarray:
    """The mean location over the mean scale, and the mean log scale."""
    column = Column(None, pd.RangeIndex(len(cells)), HISTOGRAM, cells)
    counts = np.full(len(cells), float(count))
    points = fit_cells(Summaries(column, kind, counts, extremes), family).points
    location, log_scale = points[~np.isnan(points[:, 0])].T
    return np.array([location.mean() / np.exp(log_scale).mean(), log_scale.mean()])


def _levels(weights: tuple[float, ...]) -> np.ndarray:
    return np.append(np.cumsum([0, *weights[:-1]]).round(12), 1)


@lru_cache(maxsize=64)
def _uniform_order_statistics(ranks: tuple[int, ...], count: int) -> np.ndarray:
    """Draw the uniform records that have these ranks, from the gamma variables between them."""
    steps, uniforms = np.diff([0, *ranks, count + 1]), _uniforms(len(ranks) + 1)
    reached = special.gammaincinv(steps, np.vstack([uniforms, uniforms[:, ::-1]])).cumsum(axis=1)
    return reached[:, :-1] / reached[:, -1:]


@lru_cache(maxsize=4096)
def bias_of_quantiles(
    family: str, weights: tuple[float, ...], extremes: tuple[bool, bool], count: int, truth: float
) -> np.ndarray:
    """The bias of fits to NumPy's default quantiles, which have these `weights` between them."""
    positions = 1 + (count - 1) * _levels(weights)
    below, above = np.floor(positions).astype(int), np.ceil(positions).astype(int)
    ranks = np.union1d(below, above)
    records = _records(family, truth, _uniform_order_statistics(tuple(ranks.tolist()), count))
    low, high = (records[:, np.searchsorted(ranks, each)] for each in (below, above))
    edges = low + (positions - below) * (high - low)
    cells = Ragged.of_blocks(edges[:, :-1], edges[:, 1:], np.tile(weights, (len(edges), 1)))
    return _mean_fit(family, cells, "quantiles", count, extremes) - [0, truth]


@lru_cache(maxsize=4096)
def bias_of_known_records(family: str, count: int, truth: float) -> np.ndarray:
    """The bias of fits to the records themselves."""
    uniforms, records = _uniforms(count), np.zeros((N_UNITS, _DEFAULT_BINS))
    records[:, :count] = _records(family, truth, np.vstack([uniforms, 1 - uniforms]))
    weights = np.zeros_like(records)
    weights[:, :count] = 1 / count
    cells = Ragged.of_blocks(records, records, weights)
    return _mean_fit(family, cells, "means", count) - [0, truth]


@lru_cache(maxsize=4096)
def bias_of_binning(
    family: str, weights: tuple[float, ...], count: int, truth: float
) -> np.ndarray:
    """What mean-keeping bins of these `weights` add to the bias, beside bins that lose nothing."""
    values = frozen(family, np.array([[0, truth]])).rvs((_BINNED_UNITS, count), random_state=0)
    records = SortedRecords(Ragged.of_blocks(np.sort(values)))

    def fit_at(levels: np.ndarray) -> np.ndarray:
        cells = mean_keeping_cells(records, levels, CellForm(exact=False))
        return _mean_fit(family, cells, "means", count)

    without_ends = np.delete(_levels(weights), [1, -2])
    return fit_at(without_ends) - fit_at(tail_levels(_FINE_BINS))
