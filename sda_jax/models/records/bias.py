"""Each cell's location and log scale, without the bias that depends on its number of records.

For class counts the bias has a formula. Other summaries are simulated with quasi-random records,
at a few counts and scales between which the bias is interpolated.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import jax
import numpy as np
import pandas as pd
from jax import Array
from scipy import special
from scipy.stats import qmc

from sda_jax import core
from sda_jax.core.records import FAMILIES, class_bias, of_classes
from sda_jax.models.records.fitting import fit_cells, for_each_cell, frozen
from sda_jax.models.records.summaries import Kind, Summaries, level_signatures
from sda_jax.variables import EPS, HISTOGRAM, Column, Ragged, label

SIMULATED_UNITS = 1024
MOST_LEVEL_SETS, MOST_LEVELS = 16, 1001
# A column with more distinct counts than this is simulated at the nearest of the usual counts.
_FEW_COUNTS = 6
_USUAL_COUNTS = np.array([*range(2, 9), 10, 12, 16, 23, *(2.0 ** np.arange(5, 41))])
_LOG_SCALES = np.log([0.03, 0.125, 0.25, 0.5, 0.7, 1, 1.4, 2, 3])
# Of records that are all known, at most this many are simulated.
_MOST_SIMULATED_RECORDS = 16
# For a count and a true log scale: the location's bias over the mean fitted scale, and the bias of
# the log scale.
type Bias = Callable[[int, float], np.ndarray]


def _uniforms(width: int) -> np.ndarray:
    """Half the simulated units' rows of quasi-random numbers. The other half mirrors them."""
    return qmc.Sobol(width, bits=52, rng=0).random(SIMULATED_UNITS // 2)


def _bias_of(
    cells: Ragged, kind: Kind, count: int, extremes: tuple[bool, bool], family: str, truth: float
) -> np.ndarray:
    """Fit simulated cells, whose location is 0 and whose log scale is the `truth`."""
    column = Column(None, pd.RangeIndex(len(cells)), HISTOGRAM, cells)
    counts = np.full(len(cells), float(count))
    points = fit_cells(Summaries(column, kind, counts, extremes), family).points
    location, log_scale = points[~np.isnan(points[:, 0])].T
    return np.array([location.mean() / np.exp(log_scale).mean(), log_scale.mean() - truth])


def _records(family: str, log_scale: float, uniforms: np.ndarray) -> np.ndarray:
    return frozen(family, np.array([[0, log_scale]])).ppf(np.clip(uniforms, EPS, 1 - EPS))


@lru_cache(maxsize=64)
def _uniform_order_statistics(ranks: tuple[int, ...], count: int) -> np.ndarray:
    """Draw the uniform records that have these ranks, from the gamma variables between them."""
    steps, uniforms = np.diff([0, *ranks, count + 1]), _uniforms(len(ranks) + 1)
    reached = special.gammaincinv(steps, np.vstack([uniforms, uniforms[:, ::-1]])).cumsum(axis=1)
    return reached[:, :-1] / reached[:, -1:]


@lru_cache(maxsize=4096)
def _quantile_bias(
    family: str, weights: tuple[float, ...], extremes: tuple[bool, bool], count: int, truth: float
) -> np.ndarray:
    positions = 1 + (count - 1) * np.minimum(np.cumsum([0, *weights]).round(12), 1)
    below, above = np.floor(positions).astype(int), np.ceil(positions).astype(int)
    ranks = np.union1d(below, above)
    records = _records(family, truth, _uniform_order_statistics(tuple(ranks.tolist()), count))
    low, high = (records[:, np.searchsorted(ranks, each)] for each in (below, above))
    edges = low + (positions - below) * (high - low)
    cells = Ragged.of_blocks(edges[:, :-1], edges[:, 1:], np.tile(weights, (len(edges), 1)))
    return _bias_of(cells, "quantiles", count, extremes, family, truth)


@lru_cache(maxsize=4096)
def _known_records_bias(family: str, count: int, truth: float) -> np.ndarray:
    uniforms = _uniforms(count)
    records = np.zeros((SIMULATED_UNITS, _MOST_SIMULATED_RECORDS))  # all counts share one shape
    records[:, :count] = _records(family, truth, np.vstack([uniforms, 1 - uniforms]))
    weights = np.broadcast_to((np.arange(records.shape[1]) < count) / count, records.shape)
    cells = Ragged.of_blocks(records, records, weights)
    return _bias_of(cells, "means", count, (True, True), family, truth)


def _neighbours(nodes: np.ndarray, values: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The positions of the nodes below and above each value, with their weights in a mean."""
    place = np.interp(values, nodes, np.arange(len(nodes)))
    below = place.astype(int)
    return [(below, 1 - (place - below)), (np.ceil(place).astype(int), place - below)]


def _interpolated(bias: Bias, counts: np.ndarray, log_scales: np.ndarray | None) -> np.ndarray:
    """Give each unit's bias, which is simulated only at the nodes that some unit is beside."""
    distinct = np.unique(counts.round())
    count_nodes = distinct if len(distinct) <= _FEW_COUNTS else _USUAL_COUNTS
    if log_scales is None:
        log_scales = np.zeros(len(counts))
    table = np.full((len(count_nodes), len(_LOG_SCALES), 2), np.nan)
    found = np.zeros((len(counts), 2))
    for rows, row_weights in _neighbours(np.log(count_nodes), np.log(counts)):
        for columns, column_weights in _neighbours(_LOG_SCALES, log_scales):
            is_needed = np.zeros(table.shape[:2], bool)
            is_needed[rows, columns] = True
            for i, j in np.argwhere(is_needed):
                table[i, j] = bias(int(count_nodes[i]), float(_LOG_SCALES[j]))
            found += (row_weights * column_weights)[:, None] * table[rows, columns]
    return found


def _simulated(bias: Bias, points: np.ndarray, counts: np.ndarray, by_scale: bool) -> np.ndarray:
    """Give each unit's bias. If that depends on the true scale, a first correction estimates it."""
    if not by_scale:
        return _interpolated(bias, counts, None)
    first = _interpolated(bias, counts, points[:, 1])
    return _interpolated(bias, counts, points[:, 1] - first[:, 1])


def _normal_bias(counts: np.ndarray) -> np.ndarray:
    """The exact bias of the log scale of normal records that are all known."""
    return (special.digamma((counts - 1) / 2) + np.log(2 / counts)) / 2


def _of_means(points: np.ndarray, counts: np.ndarray, family: str) -> np.ndarray:
    """Beyond the counts that are simulated, any family's bias falls as the normal's does."""
    if family in ("normal", "lognormal"):
        return np.column_stack([np.zeros(len(counts)), _normal_bias(counts)])
    fewer = np.minimum(counts, _MOST_SIMULATED_RECORDS)
    found = _simulated(partial(_known_records_bias, family), points, fewer, family == "gamma")
    return found * (_normal_bias(counts) / _normal_bias(fewer))[:, None]


def _of_quantiles(summaries: Summaries, points: np.ndarray, family: str) -> np.ndarray:
    """A quantile between two records depends on the scale of a family that takes its logarithm."""
    column, _, counts, extremes = summaries
    codes, level_sets = pd.factorize(level_signatures(column.cells))
    if len(level_sets) > MOST_LEVEL_SETS or column.cells.lengths.max() >= MOST_LEVELS:
        raise ValueError(
            f"The quantiles of {label(column.name)} have over {MOST_LEVELS:,} levels, or over "
            f"{MOST_LEVEL_SETS} different sets of them. Give all units the same few levels."
        )
    found = np.empty_like(points)
    for code in range(len(level_sets)):
        rows = np.flatnonzero(codes == code)
        *_, weights = column.cells.row(rows[0])
        bias = partial(_quantile_bias, family, tuple(weights.tolist()), extremes)
        by_scale = family == "gamma" or (FAMILIES[family].positive and len(weights) > 1)
        found[rows] = _simulated(bias, points[rows], counts[rows], by_scale)
    return found


def _class_biases(cells: core.Histograms, points: Array, counts: Array, family: str) -> Array:
    def of_cell(cell: core.Histograms, point: Array, count: Array) -> Array:
        return class_bias(FAMILIES[family], point, of_classes(cell, count).edges) / count

    return jax.vmap(of_cell)(cells[:, 0], points, counts)


def unbiased(summaries: Summaries, points: np.ndarray, family: str) -> np.ndarray:
    """Correct the `points` that `fit_cells` has found. One without a count stays as it is."""
    known = ~np.isnan(summaries.counts + points[:, 0])
    if not known.any():
        return points
    column, counts, own = summaries.column.select(known), summaries.counts[known], points[known]
    if summaries.kind == "classes":
        bias = for_each_cell(_class_biases, column.cells, own, counts, family=family)
    else:
        if summaries.kind == "means":
            bias = _of_means(own, counts, family)
        else:
            bias = _of_quantiles(summaries._replace(column=column, counts=counts), own, family)
        bias[:, 0] *= np.exp(own[:, 1])
    corrected = points.copy()
    corrected[known] -= bias
    return corrected
