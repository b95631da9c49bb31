"""The response's mean squared distance to its barycenter, with which R² compares a fit."""

import numpy as np

from sda_jax.stats.covariances import variance_of
from sda_jax.tables.sources.batch import Batch
from sda_jax.tables.sources.source import Source
from sda_jax.variables import flat_bins, shared_weights, tail_levels

# The exact barycenter of cells with their own weights is as large as they are together. Of more
# units than this that are not all at hand, it is held as a mean for each of many stretches.
MOST_COLLECTED = 2**15
STRETCHES = 2**17


def _integral_terms(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """The sums that give a batch's barycenter less its mean, and the sum of the units' weights.

    Between the bins' ends, Σ w ∫₀ᵗ (Ψ − m) = a + bt + ct². The three rows hold the changes of a, b
    and c at each of the `tail_levels`.
    """
    (column,) = batch.complete_columns()
    *_, bin_weights = column.cells.fields
    cells = column.cells.filter(bin_weights > 0)
    start, end, lower, upper, unit = flat_bins(cells, int(cells.offsets[-1]))
    width, centre = end - start, (lower + upper) / 2
    mean = cells.reduce(np.add, width * centre)[unit]
    area = width * (centre - mean)
    area_before = cells.accumulate(np.add, area) - area

    # Each bin holds the levels from `first` up to `stop`.
    first, stop = (
        np.ceil(np.arccos(1 - 2 * t) * STRETCHES / np.pi).astype(int) for t in (start, end)
    )
    c = np.divide(upper - lower, 2 * width, np.zeros(len(width)), where=stop > first)
    b = lower - mean - 2 * c * start
    a = area_before - (b + c * start) * start
    weights, size = np.where(stop > first, batch.weights[unit], 0), STRETCHES + 2
    changes = [
        np.bincount(first, weights * x, size) - np.bincount(stop, weights * x, size)
        for x in (a, b, c)
    ]
    return np.array(changes), batch.weights.sum()


def _squared_shape(response: Source) -> float:
    """The squared norm of the centred barycenter, from sums whose size does not grow with n."""
    changes, total_weight = response.host_total(_integral_terms)
    a, b, c = changes.cumsum(axis=1)[:, :-1] / total_weight
    levels = tail_levels(STRETCHES)
    integrals = a + (b + c * levels) * levels
    return float((np.diff(integrals) ** 2 / np.diff(levels)).sum())


def _has_own_weights(response: Source) -> bool:
    """Whether the cells have their own weights, to judge by the first that are read."""
    (column,) = next(response.batches()).complete_columns()
    return bool(response.summed(int(shared_weights(column.cells) is None)))


def response_variance(response: Source) -> float:
    """The Mallows variance of one complete variable."""
    if not response.in_memory and response.n_units > MOST_COLLECTED and _has_own_weights(response):
        return max(variance_of(response, "billard") - _squared_shape(response), 0)
    return variance_of(response)
