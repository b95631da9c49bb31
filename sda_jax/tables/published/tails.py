"""Pareto tails for an open top class: their index α, and their bins."""

from typing import NamedTuple

import numpy as np

from sda_jax.tables.columns.levels import centred_bins
from sda_jax.variables import CellNamer, refuse

# The least α that a fit gives. Below the top, incomes fall off more slowly than within it.
INCOME_FLOOR = 2.5
# A table's tail is too heavy for that floor if its α is clearly below the first of these. One
# unit's is if α stays below the second from a quarter of the top's start, with many records there.
HEAVY_TABLE, HEAVY_UNIT, MANY_RECORDS = 2.0, 1.5, 100
# The share of the top class that lies above each edge of its bins.
_SHARES_ABOVE = np.append(0.5 ** np.r_[0:4:0.5, 4:10, 10:21:2], 0)

_REMEDY = "Pass means= with each unit's known mean, or α itself, as in tail=1.2."


class Classes(NamedTuple):
    """The limits and the counts of classes in increasing order, with a row for each unit."""

    lower: np.ndarray
    upper: np.ndarray
    counts: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        """Each class's share of its unit's records."""
        return self.counts / self.counts.sum(axis=1, keepdims=True)


def _at_or_above(counts: np.ndarray) -> np.ndarray:
    """The sum of each class and of all above it."""
    return np.flip(np.flip(counts, -1).cumsum(-1), -1)


def _indices(above: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """The α with which the share `above` falls from the start of each closed class to the top."""
    closed, top = np.split(above, [-1], axis=-1)
    ratios = closed / top
    return np.log(ratios) / spans


def _refuse_heavy_table(classes: Classes, spans: np.ndarray, are_counts: bool) -> None:
    """Refuse a table whose average unit has a low α over its last one, two and three classes.

    Over at least one of those ranges it must be low beyond chance.
    """
    above, spans = _at_or_above(classes.shares.mean(axis=0))[-4:], spans.mean(axis=0)[-3:]
    indices, errors = _indices(above, spans), np.zeros(len(spans))
    if are_counts:
        totals = classes.counts.sum(axis=1)
        n_records = len(totals) ** 2 / np.sum(1 / totals)
        errors = np.sqrt((1 / above[-1] - 1 / above[:-1]) / n_records) / spans
    # No records just below the top say nothing about its shape.
    is_low = indices[-1] > 0 and np.nanmax(indices) < HEAVY_TABLE
    if is_low and np.nanmin(indices + 3 * errors) < HEAVY_TABLE:
        raise ValueError(
            f"The upper classes show a tail with α near {indices[-1]:.2g}, as wealth has. "
            f"tail='pareto' fits none below {INCOME_FLOOR}, which suits incomes, and would lose "
            f"much of this tail's mean. {_REMEDY}"
        )


def _has_heavy_tail(classes: Classes, indices: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Whether each unit keeps a low α over a long range in the upper half of its records."""
    in_upper_half = _at_or_above(classes.shares)[:, :-1] <= 0.5
    is_long = in_upper_half & (spans >= np.log(3.99))
    nearest = spans.shape[1] - 1 - is_long[:, ::-1].argmax(axis=1)
    over_long_range = indices[np.arange(len(spans)), nearest]
    is_low = np.maximum(over_long_range, indices[:, -1]) < HEAVY_UNIT
    return is_long.any(axis=1) & is_low & (classes.counts[:, -1] >= MANY_RECORDS)


def fitted_indices(classes: Classes, are_counts: bool, where: CellNamer) -> np.ndarray:
    """Each unit's α from its top class and the class below. It is infinite if the top is empty."""
    starts, has_top = classes.lower[:, :-1], classes.counts[:, -1] > 0
    positive = np.where(starts > 0, starts, np.nan)
    spans = np.log(classes.lower[:, -1:] / positive)
    problem = (
        f"a tail is fitted from a closed class that starts above 0, and it has none. {_REMEDY}"
    )
    refuse(has_top & np.isnan(spans).all(axis=1), where, problem)
    if not has_top.any():
        return np.full(len(has_top), np.inf)
    usable = ~np.isnan(spans[:, -1])
    _refuse_heavy_table(Classes(*(x[usable] for x in classes)), spans[usable], are_counts)
    with np.errstate(divide="ignore", invalid="ignore"):
        indices = _indices(_at_or_above(classes.counts), spans)
    if are_counts:
        problem = (
            f"its tail is far heavier than the α of {INCOME_FLOOR} that suits incomes. {_REMEDY}"
        )
        refuse(_has_heavy_tail(classes, indices, spans), where, problem)
    fitted = indices[:, -1].clip(min=INCOME_FLOOR)
    return np.where(has_top, fitted, np.inf)


def pareto_classes(start: np.ndarray, index: np.ndarray, count: np.ndarray) -> Classes:
    """Each unit's Pareto tail from `start`, in bins that each have the tail's own mean there."""
    inverse = 1 / index[:, None]
    shares = -np.diff(_SHARES_ABOVE)
    first = start[:, None] * _SHARES_ABOVE[:-1] ** -inverse
    last = np.pad(first[:, 1:], [(0, 0), (0, 1)], constant_values=np.inf)
    totals_above = first * _SHARES_ABOVE[:-1] / (1 - inverse)
    means = -np.diff(totals_above, append=0) / shares
    return Classes(*centred_bins(means, first, last), count[:, None] * shares)
