"""The response's mean squared distance to its barycenter, with which R² compares a fit."""

import numpy as np
import pandas as pd

from sda_jax.stats.descriptive import var
from sda_jax.tables.parts import TableParts, located
from sda_jax.variables import Ragged, column_of, flat_bins, shared_weights, tail_levels

# The exact barycenter of cells with their own weights is as large as they are together. For more
# units than this in files or in several processes, it is held as a mean for each of many stretches.
MOST_COLLECTED = 2**15
STRETCHES = 2**17


def _integral_terms(cells: Ragged, weights: np.ndarray) -> np.ndarray:
    """At each of the `tail_levels`, the changes of a, b and c in Σ w ∫₀ᵗ (Ψ − m) = a + bt + ct²."""
    cells = cells.filter(cells.fields[2] > 0)
    start, end, lower, upper, unit = flat_bins(cells, int(cells.offsets[-1]))
    width, centre = end - start, (lower + upper) / 2
    mean = cells.reduce(np.add, width * centre)[unit]
    area = width * (centre - mean)
    before = cells.accumulate(np.add, area) - area
    first, stop = (
        np.ceil(np.arccos(1 - 2 * t) * STRETCHES / np.pi).astype(int) for t in (start, end)
    )
    c = np.divide(upper - lower, 2 * width, np.zeros(len(width)), where=stop > first)
    b = lower - mean - 2 * c * start
    a = before - (b + c * start) * start
    share = weights[unit] * (stop > first)
    return np.array(
        [
            np.bincount(first, share * x, STRETCHES + 2)
            - np.bincount(stop, share * x, STRETCHES + 2)
            for x in (a, b, c)
        ]
    )


def _squared_shape(response: TableParts, weights: np.ndarray) -> float:
    """The squared norm of the centred barycenter, from sums whose size does not grow with n."""
    terms = sum(
        _integral_terms(column_of(batch.iloc[:, 0]).cells, weights[span])
        for span, batch in located(response)
    )
    terms, total = response.processes.summed((terms, weights.sum()))
    levels, (a, b, c) = tail_levels(STRETCHES), terms.cumsum(axis=1)[:, :-1] / total
    return float((np.diff(a + (b + c * levels) * levels) ** 2 / np.diff(levels)).sum())


def response_variance(response: TableParts, weights: np.ndarray) -> float:
    """The Mallows variance of a complete column that may be in parts."""
    if not response.whole:
        first: pd.DataFrame = next(response.batches())
        own = shared_weights(column_of(first.iloc[:, 0]).cells) is None
        n_own, n_units = response.processes.summed((int(own), len(response)))
        if n_own and n_units > MOST_COLLECTED:
            about_the_mean = var(response, "billard", weights=weights).item()
            return max(about_the_mean - _squared_shape(response, weights), 0)
    return var(response, weights=weights).item()
