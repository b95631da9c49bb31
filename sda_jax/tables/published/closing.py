"""Histograms from counts in classes, of which the first and the last may be open."""

from numbers import Real
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from sda_jax.tables.arguments import PerUnit
from sda_jax.tables.published.tails import Classes, fitted_indices, pareto_classes
from sda_jax.variables import (
    CellNamer,
    Limits,
    Ragged,
    cell_namer,
    checked_limits,
    clean,
    numbers,
    per_row,
    refuse,
)

# "pareto" to fit a Pareto tail, or its index α.
type Tail = Literal["pareto"] | float


class Closing(NamedTuple):
    """What closes open classes: the lowest and highest value, a tail, and each unit's mean.

    A limit that is not given is infinite, and a mean NaN.
    """

    limits: np.ndarray
    tail: Tail | None
    means: np.ndarray

    @classmethod
    def of(
        cls, bounds: Limits | None, tail: Tail | None, means: PerUnit | None, units: pd.DataFrame
    ) -> Self:
        """Check the options for these units."""
        limits = checked_limits(bounds)
        is_index = isinstance(tail, Real) and 1 < tail < np.inf
        if not (tail is None or is_index or (isinstance(tail, str) and tail == "pareto")):
            raise ValueError(
                f"tail must be 'pareto', or an α above 1, which has a mean, not {tail!r}."
            )
        if tail is not None and limits[1] < np.inf:
            raise ValueError("A tail has no highest value. Give bounds=(lowest, None), or no tail.")
        if means is None:
            return cls(limits, tail, np.full(len(units), np.nan))
        return cls(limits, tail, numbers(per_row(units, means, "means"), cell_namer(units.index)))


def _within_limits(classes: Classes, closing: Closing, where: CellNamer) -> Classes:
    """The classes with their open ends at the limits. A top that needs a tail stays open."""
    (lowest, highest), filled = closing.limits, classes.counts > 0
    outside = filled & ((classes.upper < lowest) | (classes.lower > highest))
    problem = "it has records in a class outside the bounds. Widen the bounds."
    refuse(outside.any(axis=1), where, problem)
    lower = np.where(np.isinf(classes.lower), np.minimum(lowest, classes.upper), classes.lower)
    upper = np.where(np.isinf(classes.upper), np.maximum(highest, classes.lower), classes.upper)
    open_bottom = filled[:, 0] & np.isinf(lower[:, 0])
    open_top = filled[:, -1] & np.isinf(upper[:, -1]) & np.isnan(closing.means)
    open_top &= closing.tail is None
    remedies = []
    if open_bottom.any():
        remedies.append("Its first class is open: close it, as with bounds=(0, None).")
    if open_top.any():
        remedies.append(
            "Its top class is open: fit it with tail='pareto', give its α as tail=, pass the known "
            "means=, or close it with bounds=(lowest, highest)."
        )
    refuse(
        open_bottom | open_top, where, " ".join(["it has no lowest or highest value.", *remedies])
    )
    return Classes(lower, upper, classes.counts)


def _shortened(classes: Classes, excess: np.ndarray, where: CellNamer) -> Classes:
    """Shorten all of a unit's classes by one share, so that its mean grows by its `excess`."""
    lower, upper, counts = classes
    widths = upper - lower
    most = np.vecdot(classes.shares, widths) / 2
    slack = 1e-12 * np.maximum(np.abs(lower), np.abs(upper)).max(axis=1)
    refuse(
        np.abs(excess) > most + slack,
        where,
        "no values within its classes have the given mean. Check the mean and its unit of measure, "
        "or make it missing.",
    )
    share = np.clip(excess / np.where(most > 0, most, 1), -1, 1)[:, None]
    raised = np.minimum(lower + np.maximum(share, 0) * widths, upper)
    return Classes(raised, np.maximum(upper + np.minimum(share, 0) * widths, raised), counts)


def _tail_indices(
    classes: Classes, closing: Closing, has_tail: np.ndarray, are_counts: bool, where: CellNamer
) -> np.ndarray:
    """The α that `tail` gives to each unit whose mean is unknown. Other units get infinity."""
    indices, units = np.full(len(has_tail), np.inf), np.flatnonzero(np.isnan(closing.means))
    if not has_tail[units].any():
        return indices
    if closing.tail == "pareto":
        own = Classes(*(x[units] for x in classes))
        indices[units] = fitted_indices(own, are_counts, lambda i: where(int(units[i])))
    else:
        indices[units] = closing.tail
    return indices


def _closed_cells(classes: Classes, closing: Closing, are_counts: bool, where: CellNamer) -> Ragged:
    """The histograms of units that each have some records. An empty open class gets no bin."""
    lower, upper, counts = _within_limits(classes, closing, where)
    is_open = np.isinf(lower) | np.isinf(upper)
    has_tail, start = is_open[:, -1] & (counts[:, -1] > 0), lower[:, -1]
    problem = "a Pareto tail must start above 0. Close it with bounds=(lowest, highest)."
    refuse(has_tail & (start <= 0), where, problem)
    indices = _tail_indices(classes, closing, has_tail, are_counts, where)

    # An open class is a point at its one limit, until its tail is known.
    lower, upper = np.where(np.isinf(lower), upper, lower), np.where(np.isinf(upper), lower, upper)
    closed = Classes(lower, upper, counts)
    if not np.isnan(closing.means).all():
        shares = closed.shares
        excess = closing.means - np.vecdot(shares, lower + upper) / 2
        in_tail = has_tail & (excess > 0)
        indices[in_tail] = 1 + (start * shares[:, -1])[in_tail] / excess[in_tail]
        closed = _shortened(closed, np.where(in_tail | np.isnan(excess), 0, excess), where)

    is_pareto = has_tail & np.isfinite(indices)
    keep = ~is_open
    keep[:, -1] |= has_tail & ~is_pareto
    if is_pareto.any():
        tails = pareto_classes(np.where(is_pareto, start, 1), indices, counts[:, -1])
        closed = Classes(*map(np.hstack, zip(closed, tails, strict=True)))
        keep = np.hstack([keep, np.broadcast_to(is_pareto[:, None], tails.counts.shape)])
    return clean(Ragged.of_blocks(*closed).filter(keep.ravel()), where)


def histograms_of(bins: Ragged, closing: Closing, counts: np.ndarray, where: CellNamer) -> Ragged:
    """The histograms of units with any numbers of classes. One without records is missing."""
    totals = bins.reduce(np.add, bins.weights)
    bins = bins.filter(np.repeat(totals > 0, bins.lengths))
    are_counts = np.allclose(counts[totals > 0], totals[totals > 0])

    def of_length(units: np.ndarray, length: int) -> Ragged:
        classes = Classes(*(field.reshape(-1, length) for field in bins.take(units).fields))
        own = closing._replace(means=closing.means[units])
        return _closed_cells(classes, own, are_counts, lambda i: where(int(units[i])))

    groups = list(bins.length_classes())
    if not groups:
        return bins
    cells = Ragged.concatenate([of_length(*group) for group in groups])
    cells = cells.spread(np.concatenate([units for units, _ in groups]), len(bins))
    return cells if np.isnan(counts).all() else cells.with_records(np.column_stack([counts] * 2))
