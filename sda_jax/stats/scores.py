"""How near a column of predictions is to the observed cells, in the Mallows distance."""

from collections.abc import Hashable

import numpy as np
from jax import Array

from sda_jax import core
from sda_jax.runtime import compute
from sda_jax.stats.huygens import inertia
from sda_jax.tables.arguments import ColumnLike, PerUnit
from sda_jax.tables.frames import as_series
from sda_jax.tables.sources.source import Source
from sda_jax.tables.sources.whole import whole_columns, whole_source
from sda_jax.tables.targets import like_the_table, target_of
from sda_jax.variables import Column, common_type, label, padded_batches


def _between_two_columns(cells: core.Histograms) -> Array:
    first, second = cells[:, 0], cells[:, 1]
    return core.squared_mallows(first, second)


def _squared_errors(observed: Column, predicted: Column) -> np.ndarray:
    """Each unit's squared distance between its cells in the two columns."""
    variable_type = common_type([observed, predicted], "the other column {}")
    if not variable_type.numeric:
        vectors = variable_type.vectors([observed, predicted])
        assert vectors is not None
        return (np.subtract(*vectors) ** 2).sum(axis=1)
    squares = np.empty(len(observed.cells))
    for batch in padded_batches([observed.cells, predicted.cells]):
        squares[batch.span] = compute(_between_two_columns, batch.cells)[: len(batch.rows)]
    return squares


def _observed_and_error(
    y_true: ColumnLike, y_pred: ColumnLike, sample_weight: PerUnit | None
) -> tuple[Source, float]:
    """The observed column with its weights, and the mean squared error of the predictions."""
    series = as_series(y_true)
    predicted = target_of(like_the_table(y_pred, y_true), series.index, ("y_true", "y_pred"))
    frame = series.to_frame("y_true" if series.name is None else series.name)
    observed = whole_source(frame, like_the_table(sample_weight, y_true))
    squares = _squared_errors(*whole_columns(observed), *whole_columns(whole_source(predicted)))
    return observed, float(observed.weights / observed.weights.sum() @ squares)


def explained_share(error: float, variance: float, response: Hashable) -> float:
    """R², from the mean squared distances to the predictions and to the barycenter."""
    if variance > 0:
        return float(1 - error / variance)
    if error > 0:
        raise ValueError(
            f"The response {label(response)} is constant over these units, so R² is not defined. "
            "Score units that differ, or use larger folds."
        )
    return 1.0


def mean_squared_error(
    y_true: ColumnLike, y_pred: ColumnLike, *, sample_weight: PerUnit | None = None
) -> float:
    """The mean squared Mallows distance between observed and predicted cells.

    Parameters
    ----------
    y_true, y_pred
        Columns of any type. Two Series must have the same index.
    sample_weight
        A relative weight for each unit.

    Returns
    -------
    float
        The weighted mean over the units.

    Examples
    --------
    >>> import sda_jax as sda
    >>> mean_squared_error(sda.intervals([0, 0], [2, 2]), sda.intervals([0, 2], [2, 4]))
    2.0
    """
    _, error = _observed_and_error(y_true, y_pred, sample_weight)
    return error


def r2_score(
    y_true: ColumnLike, y_pred: ColumnLike, *, sample_weight: PerUnit | None = None
) -> float:
    """1 − SSE/SST in the Mallows distance, where SST is about the barycenter of `y_true`.

    Parameters
    ----------
    y_true, y_pred
        Columns of any type. Two Series must have the same index.
    sample_weight
        A relative weight for each unit.

    Returns
    -------
    float
        1 for exact predictions, 0 for predicting the barycenter, and negative for worse ones.

    Examples
    --------
    >>> import sda_jax as sda
    >>> r2_score(sda.intervals([0, 4], [2, 6]), sda.intervals([1, 3], [3, 5]))
    0.75
    """
    observed, error = _observed_and_error(y_true, y_pred, sample_weight)
    shares = observed.weights / observed.weights.sum()
    variance = inertia(observed.data, weights=shares).total
    return explained_share(error, variance, observed.names[0])
