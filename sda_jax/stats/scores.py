"""How near a column of predictions is to the observed cells, in the Mallows distance."""

from typing import Any

import numpy as np
import pandas as pd
from jax import Array

from sda_jax import core
from sda_jax.runtime import compute
from sda_jax.stats.huygens import inertia
from sda_jax.tables.frames import as_series, complete_columns
from sda_jax.tables.grouping import weights_of
from sda_jax.tables.targets import like_the_table, target_of
from sda_jax.variables import (
    Column,
    Ragged,
    category_vectors,
    common_dtype,
    label,
    padded_batches,
    refuse_kinds,
)


def _between_two_columns(cells: core.Histograms) -> Array:
    first, second = (core.Histograms(*(leaf[:, j] for leaf in cells)) for j in (0, 1))
    return core.squared_mallows(first, second)


def _squared_errors(observed: Column, predicted: Column) -> np.ndarray:
    """Each unit's squared distance between its cells in the two columns."""
    if "modal" in (observed.kind, predicted.kind):
        sides = [observed, predicted]
        refuse_kinds(sides, ["number", "interval", "histogram"], "the other column categories")
        cells = Ragged.concatenate([column.cells for column in sides])
        first, second = np.split(category_vectors(cells, common_dtype(sides)), 2)
        return ((first - second) ** 2).sum(axis=1)
    squares = np.empty(len(observed.cells))
    for batch in padded_batches([observed.cells, predicted.cells]):
        squares[batch.span] = compute(_between_two_columns, batch.cells)[: len(batch.rows)]
    return squares


def _error(y_true: Any, y_pred: Any, sample_weight: Any) -> tuple[pd.Series, np.ndarray, float]:
    """The observed column, the units' shares of the weight, and the mean squared error."""
    observed = as_series(y_true)
    predicted = target_of(like_the_table(y_pred, y_true), observed.index, ("y_true", "y_pred"))
    frame = observed.to_frame("y_true" if observed.name is None else observed.name)
    weights = weights_of(frame, like_the_table(sample_weight, y_true), "sample_weight")
    columns = [*complete_columns(frame, True), *complete_columns(predicted.to_frame(), True)]
    shares = weights / weights.sum()
    return frame.iloc[:, 0], shares, float(shares @ _squared_errors(*columns))


def explained_share(error: float, variance: float, response: Any) -> float:
    """R², from the mean squared distances to the predictions and to the barycenter."""
    if variance > 0:
        return float(1 - error / variance)
    if error > 0:
        raise ValueError(
            f"The response {label(response)} is constant over these units, so R² is not defined. "
            "Score units that differ, or use larger folds."
        )
    return 1.0


def mean_squared_error(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """The mean squared Mallows distance between observed and predicted cells.

    Parameters
    ----------
    y_true, y_pred
        Columns of any type. Two Series must have the same index.
    sample_weight
        A relative weight for each unit.

    Examples
    --------
    >>> import sda_jax as sda
    >>> mean_squared_error(sda.intervals([0, 0], [2, 2]), sda.intervals([0, 2], [2, 4]))
    2.0
    """
    return _error(y_true, y_pred, sample_weight)[2]


def r2_score(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """1 − SSE/SST in the Mallows distance, where SST is about the barycenter of `y_true`.

    It is 1 for exact predictions, 0 for predicting the barycenter, and negative for worse ones.
    The parameters are those of `mean_squared_error`.

    Examples
    --------
    >>> import sda_jax as sda
    >>> r2_score(sda.intervals([0, 4], [2, 6]), sda.intervals([1, 3], [3, 5]))
    0.75
    """
    observed, shares, error = _error(y_true, y_pred, sample_weight)
    return explained_share(error, inertia(observed, weights=shares).total, observed.name)
