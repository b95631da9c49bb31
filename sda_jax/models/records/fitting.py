"""The most likely distribution of every cell's records, a block of cells at a time."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import PyTree
from scipy import stats
from scipy.stats.distributions import rv_frozen

from sda_jax import core
from sda_jax.core.numerics import block_size, einsum
from sda_jax.core.records import (
    FAMILIES,
    RecordsFit,
    fit_records,
    of_classes,
    of_means,
    of_quantiles,
)
from sda_jax.models.records.summaries import Kind, Summaries
from sda_jax.runtime import by_rows, compute, pad, padded_bins, run_jobs
from sda_jax.variables import PaddedBatch, Ragged, padded_batches

# A cell without a count is fitted as the limit of very many records.
_MANY_RECORDS = 1e9
# A block takes as many steps as its slowest cell. On a CPU it holds about this many bins, which
# are few enough for the quicker way of compiling.
_BLOCK_BINS = 2**13
_FEW_CELLS = 32
_TOO_FEW = {
    "classes": "too few classes: the records must fill a closed one, and two that do not touch",
    "quantiles": "too few distinct quantiles: two are needed",
    "means": "too few distinct values: two are needed",
}


class Fits(NamedTuple):
    """For each cell: a location and a log scale, their covariance, and why there may be none."""

    points: np.ndarray
    covariances: np.ndarray
    log_likelihoods: np.ndarray
    reasons: np.ndarray


def _block_cells(n_bins: int) -> int:
    """The number of cells in a block, which is a power of 2."""
    room = max(1, block_size(_BLOCK_BINS) // max(n_bins, 16))
    return 1 << (room.bit_length() - 1)


def for_each_cell(
    function: Callable[..., PyTree], cells: Ragged, *rows: np.ndarray, **static: str
) -> PyTree:
    """Compute `function(cells, *rows)` on blocks of complete cells, and join its rows."""

    def of_block(batch: PaddedBatch) -> PyTree:
        size, _, k = batch.cells.lower.shape
        if size > _FEW_CELLS:  # few shapes need few programs
            size = max(size, _block_cells(k))
        block = batch.cells, *(each[batch.span] for each in rows)
        padded = jax.tree.map(lambda leaf: pad(leaf, size, leaf[0]), block)
        found = compute(function, *padded, heavy=True, **static)
        return jax.tree.map(lambda leaf: leaf[: len(batch.rows)], found)

    most = _block_cells(padded_bins(int(np.median(cells.lengths))))
    batches = list(padded_batches([cells], most=most))
    places = np.argsort(np.concatenate([batch.rows for batch in batches]), kind="stable")
    found = run_jobs(of_block, batches)
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[places], *found)


def _fit_block(
    cells: core.Histograms, counts: Array, extremes: Array, family: str, kind: Kind
) -> RecordsFit:
    def fit(cell: core.Histograms, count: Array, extremes: Array) -> RecordsFit:
        if kind == "quantiles":
            records = of_quantiles(cell, count, extremes)
        else:
            records = of_classes(cell, count) if kind == "classes" else of_means(cell, count)
        return fit_records(FAMILIES[family], records)

    return jax.vmap(fit)(cells[:, 0], counts, extremes)


def fit_cells(summaries: Summaries, family: str) -> Fits:
    """Maximise each cell's likelihood. Without a count, that is the mean for one record."""
    column, kind, counts, extremes = summaries
    n, rows = len(counts), np.flatnonzero(column.present & ~(counts < 2))
    reasons = np.where(column.present, "too few records: two are needed", "the cell is missing")
    points, covariances, blanks = (np.full(x, np.nan) for x in [(n, 2), (n, 2, 2), (n,)])
    fits = Fits(points, covariances, blanks, reasons.astype(object))
    if not len(rows):
        return fits
    cells = column.cells if len(rows) == n else column.cells.take(rows)
    is_counted = ~np.isnan(counts[rows])
    sizes, ends = np.where(is_counted, counts[rows], _MANY_RECORDS), is_counted[:, None] & extremes
    found = for_each_cell(_fit_block, cells, sizes, ends, family=family, kind=kind)
    causes = {
        "some values are not positive: only the normal family takes those": found.outside,
        "its extremes need a count: pass counts=": found.too_few
        & (kind == "quantiles")
        & ~is_counted
        & (cells.lengths < 3),
        _TOO_FEW[kind]: found.too_few,
        "the fit did not converge": ~found.converged,
        "": found.converged,
    }
    fits.reasons[rows] = np.array(list(causes), object)[np.argmax(list(causes.values()), axis=0)]
    is_fit, has_errors = found.converged, found.converged & is_counted
    fits.points[rows[is_fit]] = found.point[is_fit]
    fits.covariances[rows[has_errors]] = found.covariance[has_errors]
    likelihoods = found.log_likelihood / np.where(is_counted, 1, _MANY_RECORDS)
    fits.log_likelihoods[rows[is_fit]] = likelihoods[is_fit]
    return fits


def _parameters(points: Array, family: str) -> Array:
    return jnp.stack(FAMILIES[family].to_parameters(points[..., 0], points[..., 1]), axis=-1)


def _with_errors(rows: Array, family: str) -> Array:
    points, covariances = rows[:, :2], rows[:, 2:].reshape(-1, 2, 2)
    slopes = jax.vmap(jax.jacfwd(lambda point: _parameters(point, family)))(points)
    variances = einsum("nai,nij,naj->na", slopes, covariances, slopes)
    return jnp.hstack([_parameters(points, family), jnp.sqrt(variances)])


def parameters_with_errors(fits: Fits, family: str) -> np.ndarray:
    """Give a row for each cell: the family's two usual parameters, and their standard errors."""
    rows = np.hstack([fits.points, fits.covariances.reshape(-1, 4)])
    return by_rows(_with_errors, rows, len(rows), family=family)


def frozen(family: str, points: np.ndarray) -> rv_frozen:
    """Give the SciPy distributions that have these rows of a location and a log scale."""
    first, second = by_rows(_parameters, points, len(points), family=family).T
    if family == "normal":
        return stats.norm(first, second)
    if family == "lognormal":
        return stats.lognorm(second, scale=np.exp(first))
    return (stats.gamma if family == "gamma" else stats.weibull_min)(first, scale=second)
