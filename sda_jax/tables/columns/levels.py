"""The levels and bins of cells that keep their mean."""

import numpy as np

from sda_jax.variables import EPS, Ragged

_TAIL = (0, 0.0001, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4)
DEFAULT_LEVELS = (*_TAIL, 0.5, *(round(1 - level, 4) for level in reversed(_TAIL)))
"""The levels at which `aggregate` cuts histograms by default. They crowd towards the tails."""
# The weight of the two stretches that hold the lowest and the highest record.
END_WEIGHT = 1e-9


def with_ends(levels: np.ndarray) -> np.ndarray:
    """The levels, and those of two very light stretches that keep the extremes."""
    return np.union1d(levels, [END_WEIGHT, 1 - END_WEIGHT])


def like_default_levels(count: int) -> np.ndarray:
    """The levels of `count` stretches, which crowd towards the tails as the default ones do."""
    places = np.linspace(0, len(DEFAULT_LEVELS) - 1, count + 1)
    return np.interp(places, np.arange(len(DEFAULT_LEVELS)), DEFAULT_LEVELS)


def keeps_mean(cells: Ragged) -> np.ndarray:
    """Whether each cell has such a light stretch, which shows that its bins keep the mean."""
    return cells.reduce(np.logical_or, np.isclose(cells.weights, END_WEIGHT, rtol=1e-4, atol=0))


def level_weights(levels: np.ndarray) -> np.ndarray:
    """The weights between levels, without the rounding error of 0.3 − 0.2 where there is one."""
    weights = np.diff(levels)
    rounded = weights.round(12)
    return np.where(np.abs(rounded - weights) <= EPS, rounded, weights)


def centred_bins(
    mean: np.ndarray, first: np.ndarray, last: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The bounds of the widest bins that have these means and stay within `first` to `last`."""
    mean = np.clip(mean, first, last)
    radius = np.minimum(mean - first, last - mean)
    return np.maximum(mean - radius, first), np.minimum(mean + radius, last)
