"""Symbolic columns from numbers, from Python's containers and from notation."""

from collections.abc import Collection, Iterable, Mapping, Set
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from pandas.arrays import IntervalArray

from sda_jax.variables.alignment import is_name, per_row
from sda_jax.variables.arguments import Bounds, NumberRows, OnInvalid, Values
from sda_jax.variables.arrays.cell import is_missing
from sda_jax.variables.arrays.histogram import HistogramArray, bins_of_scalars
from sda_jax.variables.arrays.labels import labels_of
from sda_jax.variables.arrays.modal import ModalArray, ModalDtype, clean_modal, modal_array
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.arrays.sets import CategorySetArray, NumberSet, NumberSetArray
from sda_jax.variables.errors import CellNamer, cell_namer_of, refuse
from sda_jax.variables.notation.reading import notation_of
from sda_jax.variables.validation import DIP, clean, numbers, with_checked_records


def one_bin_each(lower: np.ndarray, upper: np.ndarray) -> Ragged:
    """The unchecked bins of intervals. One that lacks both bounds is missing."""
    bins = Ragged(np.arange(len(lower) + 1), (lower, upper, np.ones(len(lower))))
    return bins.filter(~(np.isnan(lower) & np.isnan(upper)))


def interval_array(cells: Ragged) -> IntervalArray:
    """The column of cells that have at most one bin."""
    lower, upper = np.full((2, len(cells)), np.nan)
    present = cells.lengths > 0
    lower[present], upper[present], _ = cells.fields
    return IntervalArray.from_arrays(lower, upper, closed="both")


def not_cells(given: object) -> TypeError:
    """The error for an argument that does not hold one cell for each unit."""
    return TypeError(f"Expected one cell for each unit, as in a list, not {type(given).__name__}.")


def _unchecked_cells(cells: Iterable[object], where: CellNamer) -> Ragged:
    values = cells.array if isinstance(cells, pd.Series | pd.Index) else cells
    if isinstance(values, HistogramArray):
        return values.rows
    if isinstance(values, IntervalArray):
        return one_bin_each(*(numbers(x.to_numpy(), where) for x in (values.left, values.right)))
    if not is_list_like(values) or isinstance(values, pd.DataFrame):
        raise not_cells(cells)
    return bins_of_scalars(values, where)


def checked_bins(cells: Iterable[object], on_invalid: OnInvalid, bounds: Bounds | None) -> Ragged:
    """Valid bins from histograms, intervals, numbers, notation and missing values."""
    where = cell_namer_of(cells)
    return clean(_unchecked_cells(cells, where), where, on_invalid, bounds)


def intervals(
    lower: Values,
    upper: Values | None = None,
    *,
    on_invalid: OnInvalid = "raise",
    bounds: Bounds | None = None,
) -> IntervalArray:
    """A column of closed intervals.

    Parameters
    ----------
    lower, upper
        One bound for each unit; a unit that lacks both is missing. Without `upper`, `lower` holds
        the intervals themselves, such as those from `cross_val_predict`.
    on_invalid
        `"raise"`; `"swap"` to exchange reversed bounds; or `"missing"` to empty every bad cell.
    bounds
        The `(lowest, highest)` values that replace infinite ends.

    Returns
    -------
    IntervalArray
        The intervals, closed on both sides.

    Examples
    --------
    >>> intervals([150, 180], [200, 300])[0]
    Interval(150.0, 200.0, closed='both')
    """
    where = cell_namer_of(lower)
    if upper is None:
        bins = _unchecked_cells(lower, where)
        refuse(bins.lengths > 1, where, "it has several bins. Use sda.histograms for this column.")
    else:
        if isinstance(lower, pd.Series) and isinstance(upper, pd.Series):
            _check_same_units(lower, upper)
        lower, upper = numbers(lower, where), numbers(upper, where)
        if len(lower) != len(upper):
            raise ValueError(f"There are {len(lower)} lower bounds but {len(upper)} upper bounds.")
        bins = one_bin_each(lower, upper)
    return interval_array(clean(bins, where, on_invalid, bounds))


def _check_same_units(a: pd.Series | pd.DataFrame, b: pd.Series | pd.DataFrame) -> None:
    if not a.index.equals(b.index):
        raise ValueError(
            "The two arguments have different indexes, so their rows may not be the same units. "
            "Align them, or pass arrays to pair them by position."
        )


def _rows_of_numbers(rows: Any, where: CellNamer, what: str) -> Ragged:
    """A matrix, or rows of any lengths, as one field of numbers. Errors call them `what`."""
    if isinstance(rows, pd.DataFrame) or getattr(rows, "ndim", 0) == 2:
        block = np.asarray(rows)
        return Ragged.of_blocks(
            numbers(block.ravel(), lambda i: where(i // block.shape[1])).reshape(block.shape)
        )
    rows = [() if row is None else row for row in rows]
    if not all(map(is_list_like, rows)):
        raise ValueError(f"{what} needs a row for each unit. For a single unit, write [[…]].")
    ragged = Ragged.of_lengths(np.array([len(row) for row in rows], np.int64), [])
    values = np.concatenate([row for row in rows if len(row)] or [np.empty(0)])
    return ragged.with_fields(numbers(values, lambda i: where(ragged.owners()[i])))


def with_counts(cells: Ragged, counts: Values | None, given: object, where: CellNamer) -> Ragged:
    """The cells, made from what a user has `given`, with each unit's number of records."""
    if counts is None:
        return cells
    if is_name(counts):
        raise TypeError(f"counts needs a number for each unit, as in a list, not {counts!r}.")
    if isinstance(given, pd.Series | pd.DataFrame):
        units = given.index
    else:
        units, counts = pd.RangeIndex(len(cells)), np.asarray(counts)
    values = numbers(per_row(pd.DataFrame(index=units), counts, "counts"), where)
    return with_checked_records(cells, np.column_stack([values, values]), where)


def _first_of_each(rows: Ragged, chosen: np.ndarray) -> np.ndarray:
    """Whether each value is the first of a chosen row."""
    first = np.zeros(rows.offsets[-1], bool)
    first[rows.offsets[:-1][chosen & (rows.lengths > 0)]] = True
    return first


def _differences(totals: Ragged, n_edges: np.ndarray, where: CellNamer) -> Ragged:
    """Weights from cumulative weights, which may start with the 0 at the first edge."""
    (values,) = totals.fields
    reached = totals.accumulate(np.fmax, np.maximum(values, 0))
    slack = np.minimum(DIP * np.repeat(totals.reduce(np.fmax, values), totals.lengths), 0.5)
    values = np.where(reached - values <= slack, reached, values)
    before = np.where(_first_of_each(totals, n_edges > 0), 0, np.roll(values, 1))
    leading = _first_of_each(totals, totals.lengths == n_edges)
    refuse(
        totals.reduce(np.logical_or, leading & (np.abs(values) > slack)),
        where,
        "with a cumulative weight at every edge, the first must be 0. Correct or remove it.",
    )
    return Ragged(totals.offsets, (values - before,)).filter(~leading)


def histograms(
    edges: NumberRows,
    weights: NumberRows | None = None,
    cumulative: bool = False,
    *,
    counts: Values | None = None,
    on_invalid: OnInvalid = "raise",
    bounds: Bounds | None = None,
) -> HistogramArray:
    """A column of histograms.

    Parameters
    ----------
    edges
        The edges that all units share, or a row of edges for each. Rows may differ in length, or
        end in NaN. Without `weights`, the cells themselves: histograms, intervals or numbers.
    weights
        A row for each unit, of counts, percentages or shares. A row of zeros is a missing cell.
    cumulative
        Whether the weights are running totals, with or without a leading 0.
    counts
        The number of records behind each unit, by which `pool` weighs it.
    on_invalid
        `"raise"`; `"swap"` to exchange reversed bounds; or `"missing"` to empty every bad cell.
    bounds
        The `(lowest, highest)` values that replace infinite ends.

    Returns
    -------
    HistogramArray
        The histograms, with weights that add up to 1.

    Examples
    --------
    >>> histograms([0, 10, 30, 60], [[25, 65, 10]])[0]
    {[0, 10[, 0.25; [10, 30[, 0.65; [30, 60], 0.1}
    """
    if weights is None:
        cells = checked_bins(edges, on_invalid, bounds)
        return HistogramArray(with_counts(cells, counts, edges, cell_namer_of(edges)))
    where = cell_namer_of(weights)
    shares = _rows_of_numbers(weights, where, "weights")
    is_one_row = getattr(edges, "ndim", 1) == 1 and len(edges) and not any(map(is_list_like, edges))
    if is_one_row:
        edges = np.tile(numbers(edges, lambda _: "The edges"), (len(shares), 1))
    if all(isinstance(rows, pd.Series | pd.DataFrame) for rows in (edges, weights)):
        _check_same_units(edges, weights)
    cuts = _rows_of_numbers(edges, where, "edges")
    if len(cuts) != len(shares):
        raise ValueError(f"There are {len(cuts)} rows of edges but {len(shares)} rows of weights.")
    if cumulative:
        shares = _differences(shares, cuts.lengths, where)
    present = shares.lengths > 0
    refuse(
        present & (cuts.lengths != shares.lengths + 1),
        where,
        "there must be one more edge than there are weights. Correct the longer row.",
    )
    cuts = cuts.filter(np.repeat(present, cuts.lengths))
    first = _first_of_each(cuts, present)
    last = np.roll(first, -1)
    (edge,), (weight,) = cuts.fields, shares.fields
    bins = (edge[~last], edge[~first], weight)
    cells = clean(Ragged(shares.offsets, bins), where, on_invalid, bounds)
    return HistogramArray(with_counts(cells, counts, weights, where))


def _cells_of(cells: Iterable[object]) -> Collection[object]:
    """One cell for each unit, in a form that can be read more than once."""
    if not is_list_like(cells) or isinstance(cells, Mapping | Set):
        raise not_cells(cells)
    return cells if isinstance(cells, Collection) else list(cells)


def modal(
    weights: NumberRows,
    categories: Values | None = None,
    *,
    counts: Values | None = None,
    ordered: bool = False,
) -> ModalArray:
    """A column of weighted categories.

    Parameters
    ----------
    weights
        A row for each unit, of counts, percentages or shares; a row of zeros is a missing cell.
        Without `categories`, a DataFrame whose columns are those, or the cells themselves:
        mappings, notation, sets or single categories.
    categories
        The name of each column of `weights`. Names are text.
    counts
        The number of records behind each unit, by which `pool` weighs it.
    ordered
        Whether the categories run from the lowest to the highest.

    Returns
    -------
    ModalArray
        The cells, with weights that add up to 1.

    Examples
    --------
    >>> modal([[30, 70]], ["Red", "Black"])[0]
    {Red (0.3), Black (0.7)}
    """
    where = cell_namer_of(weights)
    if categories is None and isinstance(weights, pd.DataFrame):
        categories = weights.columns
    if categories is None:
        array = modal_array(_cells_of(weights), where)
        if ordered and array.dtype.order is None:
            raise ValueError(
                "ordered=True needs a column of weights for each category. Give cells an order "
                "with .astype(sda.ModalDtype(order))."
            )
        return ModalArray(with_counts(array.rows, counts, weights, where), array.dtype)
    labels = labels_of(list(categories))
    rows = _rows_of_numbers(weights, where, "weights")
    problem = f"it needs a weight for each of the {len(labels)} categories."
    refuse((rows.lengths > 0) & (rows.lengths != len(labels)), where, problem)
    rows = rows.with_fields(np.tile(labels, np.count_nonzero(rows.lengths)), *rows.fields)
    cells = with_counts(clean_modal(rows, where), counts, weights, where)
    return ModalArray(cells, ModalDtype(labels if ordered else None))


def has_only_numbers(cell: object) -> bool:
    """Whether a container or its notation can stand in a column of sets of numbers."""
    if isinstance(cell, str):
        return notation_of(cell) == "number_set" or not cell.strip()
    members = cell if isinstance(cell, Iterable) and is_list_like(cell) else [cell]
    return is_missing(cell) or all(
        isinstance(x, Real | NumberSet) and not isinstance(x, bool) for x in members
    )


def sets(cells: pd.DataFrame | Iterable[object]) -> CategorySetArray | NumberSetArray:
    """A column of sets: of numbers if every member is one, and else of categories.

    Parameters
    ----------
    cells
        A container or notation for each unit, or a DataFrame of indicators whose columns are the
        categories. An empty set is a missing cell.

    Returns
    -------
    CategorySetArray or NumberSetArray
        The sets, with each member once.

    Examples
    --------
    >>> sets([{1, 2}, [3, 1]])[1]
    {1, 3}
    """
    if isinstance(cells, pd.DataFrame):
        rows = modal(cells).rows
        labels, _ = rows.fields
        return CategorySetArray(Ragged(rows.offsets, (labels,)))

    cells = _cells_of(cells)
    array = NumberSetArray if all(map(has_only_numbers, cells)) else CategorySetArray
    return array(array.rows_from(cells, cell_namer_of(cells)))
