"""Each cell's location and log scale, without the bias that depends on its number of records.

For class counts the bias has a formula. Other summaries are simulated at a few counts and
scales, between which the bias is interpolated.
"""

from collections.abc import Callable, Iterator
from functools import partial

import jax
import numpy as np
import pandas as pd
from jax import Array
from scipy import special

from sda_jax import core
from sda_jax.core.records import FAMILIES, class_bias, of_classes
from sda_jax.models.records.fitting import for_each_cell
from sda_jax.models.records.simulation import (
    MOST_BINNED,
    MOST_KNOWN,
    bias_of_binning,
    bias_of_known_records,
    bias_of_quantiles,
)
from sda_jax.models.records.summaries import Summaries, level_signatures
from sda_jax.tables.columns.levels import has_ends
from sda_jax.variables import Column

MOST_LEVEL_SETS, MOST_LEVELS = 16, 1001
# A column with more distinct counts than this is simulated at the nearest of the usual counts.
_FEW_COUNTS = 6
_USUAL_COUNTS = np.array([*range(2, 9), 10, 12, 16, 23, *(2.0 ** np.arange(5, 41))])
_LOG_SCALES = np.log(np.array([0.03, 0.125, 0.25, 0.5, 0.7, 1, 1.4, 2, 3]))
# A function of `simulation`, which still needs a count and a true log scale.
type Bias = Callable[[int, float], np.ndarray]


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


def _by_levels(column: Column) -> Iterator[tuple[np.ndarray, tuple[float, ...]]]:
    """Each set of weights that a column's cells have, after the positions of those cells."""
    codes, level_sets = pd.factorize(level_signatures(column.cells))
    if len(level_sets) > MOST_LEVEL_SETS or column.cells.lengths.max() >= MOST_LEVELS:
        raise ValueError(
            f"The cells have over {MOST_LEVELS:,} levels, or over "
            f"{MOST_LEVEL_SETS} different sets of them. Give all units the same few levels."
        )
    for code in range(len(level_sets)):
        rows = np.flatnonzero(codes == code)
        *_, weights = column.cells.row(int(rows[0]))
        yield rows, tuple(weights.tolist())


def _of_known_records(points: np.ndarray, counts: np.ndarray, family: str) -> np.ndarray:
    """Beyond the counts that are simulated, any family's bias falls as the normal's does."""
    if family in ("normal", "lognormal"):
        return np.column_stack([np.zeros(len(counts)), _normal_bias(counts)])
    fewer = np.minimum(counts, MOST_KNOWN)
    found = _simulated(partial(bias_of_known_records, family), points, fewer, family == "gamma")
    return found * (_normal_bias(counts) / _normal_bias(fewer))[:, None]


def _of_means(summaries: Summaries, points: np.ndarray, family: str) -> np.ndarray:
    """Bins that are not the records themselves add a bias of their own."""
    column, counts = summaries.column, summaries.counts
    found, binned = (
        _of_known_records(points, counts, family),
        np.flatnonzero(has_ends(column.cells)),
    )
    for rows, weights in _by_levels(column.take(binned)) if len(binned) else []:
        own, bias = binned[rows], partial(bias_of_binning, family, weights)
        fewer = np.minimum(counts[own], MOST_BINNED)
        found[own] += _simulated(bias, points[own], fewer, FAMILIES[family].positive)
    return found


def _of_quantiles(summaries: Summaries, points: np.ndarray, family: str) -> np.ndarray:
    """A quantile between two records depends on the scale of a family that takes its logarithm."""
    found = np.empty_like(points)
    for rows, weights in _by_levels(summaries.column):
        bias = partial(bias_of_quantiles, family, weights, summaries.extremes)
        by_scale = family == "gamma" or (FAMILIES[family].positive and len(weights) > 1)
        found[rows] = _simulated(bias, points[rows], summaries.counts[rows], by_scale)
    return found


def _class_biases(cells: core.Histograms, points: Array, counts: Array, family: str) -> Array:
    def of_cell(cell: core.Histograms, point: Array, count: Array) -> Array:
        return class_bias(FAMILIES[family], point, of_classes(cell, count).edges) / count

    return jax.vmap(of_cell)(cells[:, 0], points, counts)


def unbiased(summaries: Summaries, points: np.ndarray, family: str) -> np.ndarray:
    """Correct the `points` that `fit_cells` has found. One without a count stays as it is."""
    locations, _ = points.T
    known = ~np.isnan(summaries.counts + locations)
    if not known.any():
        return points
    column, counts, own = summaries.column.select(known), summaries.counts[known], points[known]
    if summaries.kind == "classes":
        bias = for_each_cell(_class_biases, column.cells, own, counts, family=family)
    else:
        of_kind = _of_means if summaries.kind == "means" else _of_quantiles
        bias = of_kind(summaries._replace(column=column, counts=counts), own, family)
        bias[:, 0] *= np.exp(own[:, 1])
    corrected = points.copy()
    corrected[known] -= bias
    return corrected
