"""What a column's cells say of their records. It is read off their structure."""

import math
from collections.abc import Hashable
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from sda_jax.runtime import check_choice
from sda_jax.tables.arguments import PerUnit
from sda_jax.tables.columns.levels import has_ends
from sda_jax.tables.published.labels import class_limits
from sda_jax.tables.targets import one_variable
from sda_jax.variables import (
    HISTOGRAM,
    INTERVAL,
    LARGEST,
    MODAL,
    Column,
    ModalDtype,
    Ragged,
    column_of,
    ends,
    label,
    numbers,
    per_row,
    refuse,
    shared_partition,
    type_of,
)

# The bins of cells are fixed classes, lie between quantiles, or keep the means of their records.
type Kind = Literal["classes", "quantiles", "means"]
# Beyond this many records, their ranks would lose the digits that tell an extreme from the next.
MOST_RECORDS = 10**12


class Summaries(NamedTuple):
    """A `column` whose cells are bins of one `kind`, and each cell's count or NaN.

    Classes touch, and may be open-ended. `extremes` says whether the first and the last edge of
    quantiles are records, and not mere bounds.
    """

    column: Column
    kind: Kind
    counts: np.ndarray
    extremes: tuple[bool, bool] = True, True


def _subject(variable: Hashable) -> str:
    return "The column" if variable is None else f"Variable {label(variable)}"


def _on_one_partition(lower: np.ndarray, upper: np.ndarray, weights: np.ndarray) -> Ragged:
    """Cells that have a column of `weights` for each class, with an empty class for each gap."""
    edges = np.union1d(lower, upper)
    filled = np.zeros((len(weights), len(edges) - 1))
    filled[:, np.searchsorted(edges, lower)] = weights
    rows: np.ndarray = np.tile(edges, (len(filled), 1))
    return Ragged.of_blocks(rows[:, :-1], rows[:, 1:], filled)


def _limits(names: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """The limits of labelled classes, some of whose neighbours may be absent since they are empty.

    One pair such as 10–19 and 20–29 then shows how far each class reaches beyond its label.
    """
    lower, upper = class_limits(list(names))
    order: np.ndarray = np.argsort(lower)
    starts: np.ndarray = lower[order]
    stops: np.ndarray = upper[order]
    next_starts: np.ndarray = np.append(starts[1:], np.inf)
    gaps: np.ndarray = next_starts[:-1] - stops[:-1]
    if np.count_nonzero(gaps > 0) < 2:
        return lower, upper
    first = int(np.where(gaps > 0, gaps, np.inf).argmin())
    pair: np.ndarray = order[first : first + 2]
    _, (reached, _) = class_limits(list(names[pair]))
    step = float(reached - stops[first])
    # "Less than 10" already ends where the next class would start.
    moves: np.ndarray = np.isfinite(starts)
    moves[0] |= math.isclose(gaps[0], step)
    moved: np.ndarray = stops + step * moves
    upper[order] = moved.clip(max=next_starts)
    return lower, upper


def _labelled_classes(column: Column, cells: Ragged) -> Ragged:
    """The bins of complete modal cells whose labels are classes."""
    labels, weights = cells.fields
    codes, used = pd.factorize(labels)
    names = pd.Index(ModalDtype.of(column.dtype).order or used)
    try:
        lower, upper = _limits(names)
    except ValueError as error:
        raise ValueError(f"{_subject(column.name)}: {error}") from None
    if (is_point := lower == upper).any():
        raise ValueError(
            f"{_subject(column.name)}: the class {label(names[is_point.argmax()])} is a "
            "single value, which has no probability. Give it the limits of what rounds to it."
        )
    matrix = np.zeros((len(cells), len(names)))
    matrix[cells.owners(), names.get_indexer(used)[codes]] = weights
    return _on_one_partition(lower, upper, matrix)


def _keep_means(cells: Ragged) -> bool:
    lower, upper, _ = cells.fields
    return bool((has_ends(cells) | cells.reduce(np.logical_and, lower == upper)).all())


def _have_gaps(cells: Ragged) -> np.ndarray:
    lower, upper, _ = cells.fields
    after_gap = lower != np.roll(upper, 1)
    after_gap[cells.offsets[:-1]] = False
    return cells.reduce(np.logical_or, after_gap)


def signatures(cells: Ragged, values: np.ndarray) -> np.ndarray:
    """A number for each cell, which all but surely differs between cells whose `values` do."""
    places = np.arange(len(values)) - np.repeat(cells.offsets[:-1], cells.lengths)
    factors = np.random.default_rng(0).uniform(1, 2, cells.lengths.max())
    return cells.reduce(np.add, values * factors[places])


def level_signatures(cells: Ragged) -> np.ndarray:
    """A number for each cell, which is the same for cells that have the same levels."""
    return signatures(cells, cells.weights.round(12))


def _is_round(values: np.ndarray, digits: int) -> bool:
    return all(float(f"{x:.{digits}g}") == float(f"{x:.12g}") for x in values)


def _look_like_quantiles(lower: np.ndarray, upper: np.ndarray, weight: np.ndarray) -> bool:
    """Judge one cell by what someone has chosen: that is round or evenly spaced."""

    def is_chosen(steps: np.ndarray, points: np.ndarray) -> bool:
        return np.allclose(steps, steps[0], 1e-9, 0) or _is_round(points, 4)

    has_ties = bool((lower == upper)[:-1].any())
    return has_ties or (is_chosen(weight, weight) and not is_chosen(upper - lower, upper))


def _are_quantiles(cells: Ragged) -> bool:
    """Whether bins that touch lie between quantiles: the cells repeat their weights, not edges."""
    lower, upper, weight = cells.fields
    if cells.width == 1:
        return True
    n_levels = len(pd.unique(level_signatures(cells)))
    if not weight.all() or n_levels > max(1, len(cells) // 4):
        return False
    n_edges = len(pd.unique(signatures(cells, lower + np.pi * upper)))
    return _look_like_quantiles(*cells.row(0)) if n_edges == n_levels else n_edges > n_levels


def _extremes(cells: Ragged) -> tuple[bool, bool]:
    """Whether each end is the cells' extreme. One that most cells share is taken as a bound."""

    def is_own(end: np.ndarray) -> bool:
        n_sharing = int(np.count_nonzero(end == np.median(end)))
        return int(cells.lengths.min()) == 1 or n_sharing <= max(1, len(cells) // 2)

    lowest, highest = ends(cells)
    return is_own(lowest), is_own(highest)


def _bins_and_kind(column: Column, kind: Kind | None) -> tuple[Ragged, Kind]:
    """Read a complete column of histograms, and refuse bins that are of no kind."""
    cells = column.cells
    if kind == "means" or (kind is None and _keep_means(cells)):
        return cells, "means"
    lower, upper, weight = cells.fields
    is_odd = _have_gaps(cells)
    if not is_odd.any() and (kind == "quantiles" or (kind is None and _are_quantiles(cells))):
        return cells, "quantiles"
    has_points = cells.reduce(np.logical_or, (lower == upper) & (weight > 0))
    if kind != "quantiles" and is_odd.any() and (partition := shared_partition(cells)):
        starts, stops, _ = partition  # cells may leave out the classes that are empty
        if (starts[1:] == stops[:-1]).all() and (starts < stops).all():
            return _on_one_partition(*partition), "classes"
    refuse(
        is_odd | has_points,
        column.where,
        "its bins leave gaps or are single values, so they are not class counts or quantiles. "
        "For published classes, fit the counts themselves, as sda.modal(counts), and not cells "
        "with a fitted tail. For records, aggregate with levels= or with edges in bins=.",
    )
    return cells, "classes"


def _checked_counts(column: Column, counts: PerUnit | None) -> np.ndarray:
    """Each unit's number of records, or NaN: the given one, or else the cell's own."""
    if counts is None:
        return np.minimum(column.cells.counts(), MOST_RECORDS)
    given = per_row(pd.DataFrame(index=column.units), one_variable(counts), "counts")
    values = numbers(given, column.where)
    problem = f"its count is negative or beyond {LARGEST}. Correct counts."
    refuse((values < 0) | (values > LARGEST), column.where, problem)
    return np.minimum(values, MOST_RECORDS)


def summaries_of(series: pd.Series, counts: PerUnit | None, kind: Kind | None) -> Summaries:
    """Read a column. Missing cells stay missing. Without a `kind`, the cells' structure decides."""
    if kind is not None:
        check_choice("kind", kind, ["classes", "quantiles", "means"])
    held = type_of(series)
    if held not in (HISTOGRAM, INTERVAL, MODAL):
        raise TypeError(
            f"{_subject(series.name)} holds {series.dtype} values, and not histograms, "
            "intervals or modal cells. Summarise records with sda.aggregate."
        )
    column = column_of(series, categorical=True)
    found, present = _checked_counts(column, counts), column.select(column.present)
    extremes = True, True
    if not len(present.units):
        return Summaries(column, kind or "classes", found)
    if held is MODAL:
        if kind not in (None, "classes"):
            raise ValueError(f"Modal cells hold classes, and not {kind}. Leave out kind=.")
        cells, kind = _labelled_classes(column, present.cells), "classes"
    else:
        cells, kind = _bins_and_kind(present, kind or ("quantiles" if held is INTERVAL else None))
        if kind == "quantiles":
            extremes = _extremes(cells)
    cells = cells.spread(np.flatnonzero(column.present), len(found))
    return Summaries(column._replace(cells=cells), kind, found, extremes)
