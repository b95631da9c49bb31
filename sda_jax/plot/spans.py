"""The range of values that a picture of some cells shows."""

from typing import NamedTuple

import numpy as np

from sda_jax import core
from sda_jax.variables import Ragged, per_cell


class Span(NamedTuple):
    """The values at the left and at the right of a variable's boxes."""

    low: float
    high: float


def span_to_show(cells: Ragged, whole: bool = False) -> Span:
    """The values to show: all, unless long tails would squeeze the rest into a corner."""
    if not cells.lengths.any():
        return Span(0, 1)
    quantiles = per_cell(core.quantile, cells, np.array([0, 0.05, 0.95, 1]))
    low, inner_low = np.nanmin(quantiles[:, :2], axis=0)
    inner_high, high = np.nanmax(quantiles[:, 2:], axis=0)
    if not whole and 0 < 2 * (inner_high - inner_low) < high - low:
        return Span(inner_low, inner_high)
    return Span(low, high) if high > low else Span(low - 0.5, high + 0.5)
