"""Cells that keep the mean of SciPy's distributions."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from sda_jax.runtime import require_memory, run_jobs
from sda_jax.tables.columns.levels import DEFAULT_LEVELS, centred_bins, level_weights, with_ends
from sda_jax.variables import HistogramArray, Ragged, cell_namer, clean, in_order, refuse

# A discrete distribution with at most so many likely values gets a point mass at each.
MOST_POINTS = 256
# The nodes that find the mean of a stretch, for each tenfold range of its levels.
_NODES = 3

type _Function = Callable[[np.ndarray], np.ndarray]


class _Family(NamedTuple):
    """What is used of distributions, in SciPy's frozen form or in its newer one.

    `from_below` and `from_above` give the quantiles that have a share below or above them.
    `probability` is None unless the distributions are discrete.
    """

    means: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    from_below: _Function
    from_above: _Function
    probability: _Function | None

    @classmethod
    def of(cls, frozen: object) -> Self:
        """Check that these are distributions of one number, each with a finite mean."""
        names = ("ppf", "isf") if hasattr(frozen, "ppf") else ("icdf", "iccdf")
        try:
            mean, support, below, above = (getattr(frozen, x) for x in ("mean", "support", *names))
            limits = support()
        except AttributeError, TypeError:
            raise TypeError(
                "Expected a SciPy distribution of one number with its parameters, such as "
                f"stats.gamma([2, 3], scale=10), not {type(frozen).__name__}."
            ) from None
        means, lowest, highest = np.broadcast_arrays(np.atleast_1d(mean()), *limits)
        if means.ndim > 1:
            raise ValueError(f"The parameters need one value for each unit, not {means.shape}.")
        problem = (
            "its distribution has no finite mean, or its parameters are not valid. Check them."
        )
        refuse(~np.isfinite(means), cell_namer(), problem)
        kinds = type(getattr(frozen, "dist", frozen)).__mro__
        is_discrete = any("discrete" in kind.__name__.lower() for kind in kinds)
        probability = getattr(frozen, "pmf", None) if is_discrete else None
        return cls(means, lowest, highest, below, above, probability)


def _stretch_means(quantiles: _Function, levels: np.ndarray) -> list[np.ndarray]:
    """The mean quantile between each two levels above 0, by quadrature in their logarithm."""

    def mean_between(j: int) -> np.ndarray:
        low, high = np.log(levels[j : j + 2])
        nodes, weights = np.polynomial.legendre.leggauss(
            _NODES * int(np.ceil((high - low) / np.log(10)))
        )
        shares = np.exp(low + (high - low) * (nodes + 1) / 2)
        return np.average(quantiles(shares[:, None]), axis=0, weights=weights * shares)

    return run_jobs(mean_between, range(len(levels) - 1))


def _half(
    quantiles: _Function, ends: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The edges and the means of the stretches from one end up to the median."""
    edges = quantiles(np.append(levels[1] / np.e, levels[1:])[:, None])
    edges[0] = np.where(np.isfinite(ends), ends, edges[0])
    return edges, np.array([edges[0], *_stretch_means(quantiles, levels[1:])])


def _stretches(family: _Family) -> Ragged:
    """A bin for each stretch between the default levels, which are symmetric."""
    levels = with_ends(np.array(DEFAULT_LEVELS))
    weights, half = level_weights(levels), levels[levels <= 0.5]
    low_edges, low_means = _half(family.from_below, family.lowest, half)
    high_edges, high_means = _half(family.from_above, family.highest, half)
    edges = np.vstack([low_edges, high_edges[-2::-1]]).T
    first, last = edges[:, :-1], edges[:, 1:]
    means = np.clip(np.vstack([low_means, high_means[::-1]]).T, first, last)
    # What the quadrature has missed, the inner stretches make up, each as it has room.
    missed = family.means - means @ weights
    room = np.where(missed[:, None] > 0, last - means, means - first)
    room[:, [0, -1]] = 0
    means += room * (missed / np.maximum(room @ weights, np.finfo(float).tiny))[:, None].clip(-1, 1)
    return Ragged.of_blocks(*centred_bins(means, first, last), np.tile(weights, (len(means), 1)))


def _points(family: _Family) -> Ragged | None:
    """The point masses of discrete distributions, unless they have too many likely values."""
    if family.probability is None:
        return None
    first, last = (f(np.array([[1e-14]]))[0] for f in (family.from_below, family.from_above))
    if not (last - first < MOST_POINTS).all():
        return None
    values = first + np.arange((last - first).max() + 1)[:, None]
    weights = np.where(values <= last, family.probability(values), 0)
    # The values need not be whole numbers, and are then not all among these.
    if not np.allclose(weights.sum(axis=0), 1, rtol=1e-10, atol=0):
        return None
    return Ragged.of_blocks(values.T, values.T, weights.T).filter(weights.T.ravel() > 0)


def from_distributions(frozen: object) -> HistogramArray:
    """A column of histograms from SciPy's distributions, which keeps their means.

    The cells are like those of `aggregate`: a bin between each two of `DEFAULT_LEVELS`, centred on
    the mean of that stretch. Discrete distributions with at most 256 likely values give a point
    mass at each.

    Parameters
    ----------
    frozen
        A distribution whose parameters have a value for each unit, such as
        `stats.gamma([2, 3], scale=10)` or `stats.Normal(mu=[0, 1])`. Each needs a finite mean.

    Returns
    -------
    HistogramArray
        A cell for each unit.

    Examples
    --------
    >>> import pandas as pd
    >>> from scipy import stats
    >>> pd.Series(from_distributions(stats.gamma([2, 3], scale=10))).sda.mean().round(9).tolist()
    [20.0, 30.0]
    """
    family = _Family.of(frozen)
    require_memory(400 * len(family.means), "The column", "Convert fewer units at a time.")
    cells = _points(family) or _stretches(family)
    return HistogramArray(clean(in_order(cells), cell_namer()))


def on_unit_interval(frozen: object) -> Ragged:
    """The cells of distributions that have a lowest and a highest value, moved to [0, 1]."""
    family = _Family.of(frozen)
    widths = family.highest - family.lowest
    if not (np.isfinite(widths) & (widths > 0)).all():
        raise ValueError(
            "A distribution within an interval needs a lowest and a highest value, which go to the "
            "interval's ends. Truncate it, as stats.truncnorm(-3, 3) does."
        )
    return ((from_distributions(frozen) - family.lowest) / widths).rows
