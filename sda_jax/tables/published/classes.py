"""A column of histograms from a table with one column for each class."""

import numpy as np
import pandas as pd

from sda_jax.tables.arguments import PerUnit
from sda_jax.tables.frames import as_table
from sda_jax.tables.grouping import without_columns
from sda_jax.tables.published.closing import Closing, Tail, histograms_of
from sda_jax.tables.published.labels import class_limits
from sda_jax.variables import (
    LARGEST,
    CellNamer,
    HistogramArray,
    Limits,
    Ragged,
    cell_namer,
    label,
    numbers,
    per_row,
    refuse,
)


def _weights_of(frame: pd.DataFrame) -> np.ndarray:
    """The checked numbers of a table of classes. A row that is all blank gives zeros."""

    def where(i: int) -> str:
        unit, column = divmod(i, frame.shape[1])
        return f"Unit {label(frame.index[unit])}, class {label(frame.columns[column])}"

    weights = numbers(frame.to_numpy().ravel(), where).reshape(frame.shape)
    weights[np.isnan(weights).all(axis=1)] = 0
    problem = "its count is missing. Fill it in, as with .fillna(0), or drop the unit."
    refuse(np.isnan(weights).ravel(), where, problem)
    problem = "its count is negative or infinite. Correct it."
    refuse(((weights < 0) | (weights > LARGEST)).ravel(), where, problem)
    return weights


def _counts_of(weights: np.ndarray, given: pd.Series | None, where: CellNamer) -> np.ndarray:
    """Each unit's number of records, which is NaN if the rows hold shares or percentages."""
    totals = weights.sum(axis=1)
    if given is not None:
        counts = numbers(given, where)
        problem = "its count is not a finite number above 0. Correct it, or make it missing."
        refuse((totals > 0) & ((counts <= 0) | (counts > LARGEST)), where, problem)
        return counts
    filled = totals[totals > 0]
    are_shares = any((np.abs(filled / whole - 1) < 0.03).all() for whole in (1, 100))
    return np.where(are_shares and (weights != weights.round()).any(), np.nan, totals)


def from_classes(
    frame: pd.DataFrame,
    *,
    bounds: Limits | None = None,
    tail: Tail | None = None,
    means: PerUnit | None = None,
    counts: PerUnit | None = None,
) -> pd.Series:
    """Histograms from a table with a row for each unit and a column for each class.

    Labels are as offices print them: `Less than $10,000`, `$10,000 to $14,999`, `5k–20k`, `65+`.
    Classes such as `0-4` and `5-9` leave no gap. An open class that holds records must be closed by
    `bounds`, `tail` or `means`.

    Parameters
    ----------
    frame
        Counts, shares or percentages. A row that is blank or all 0 is a missing cell.
    bounds
        The `(lowest, highest)` values at which open classes end. Either may be None.
    tail
        `"pareto"` to fit a Pareto tail to each open top class, or that tail's index α. The fit is
        made for incomes: it keeps α at 2.5 or more, and refuses tails that are clearly heavier.
    means
        Each unit's known mean, or the name of the column that holds them. Each cell then has that
        mean, with no mass outside its class. A unit whose mean is missing falls back on `tail`.
    counts
        Each unit's number of records, or the name of their column. By default it is the row's sum,
        unless all rows add up to 1 or to 100 and are not whole numbers.

    Returns
    -------
    Series
        A histogram for each row.

    Examples
    --------
    >>> ages = pd.DataFrame([[20, 50, 30]], columns=["0-19", "20-64", "65+"])
    >>> from_classes(ages, bounds=(0, 100))[0]
    {[0, 20[, 0.2; [20, 65[, 0.5; [65, 100], 0.3} (n=100)
    """
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(
            f"Expected a DataFrame with a column for each class, not {type(frame).__name__}. For "
            "a Series of one unit's counts, pass .to_frame().T."
        )
    frame, where = as_table(frame), cell_namer(frame.index)
    closing = Closing.of(bounds, tail, means, frame)
    known_counts = None if counts is None else per_row(frame, counts, "counts")
    frame = without_columns(frame, [means, counts])
    if frame.columns.empty:
        raise ValueError("The table has no classes. Give it a column for each.")
    lower, upper = class_limits(frame.columns)
    weights, order = _weights_of(frame), np.lexsort((upper, lower))
    bins = Ragged.of_blocks(*np.broadcast_arrays(lower[order], upper[order], weights[:, order]))
    cells = histograms_of(bins, closing, _counts_of(weights, known_counts, where), where)
    return pd.Series(HistogramArray(cells), frame.index)
