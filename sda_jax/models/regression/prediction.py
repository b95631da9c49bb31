"""A regression's predictions, from the core's padded cells to a column."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array
from pandas.api.extensions import ExtensionArray

from sda_jax.core.cells import Cells
from sda_jax.models.interval.fitting import Fit
from sda_jax.models.regression.checks import Variable
from sda_jax.models.regression.sums import RegressionFit
from sda_jax.runtime import cast
from sda_jax.variables import HISTOGRAM, INTERVAL, NUMBER, Ragged, padded_batches, tidy


def predicted_cells[Fit: RegressionFit](
    fit: Fit, cells: Cells, grid: Array | None, predict: Callable[..., Cells], **options: str
) -> Cells:
    """The core function `predict` in float64, with all leaves of its result in one shape."""
    predicted = predict(fit, cast(cells, float), grid, **options)
    return type(predicted)(*jnp.broadcast_arrays(*predicted.arrays))


def predicted_bins(
    predict: Callable[[Cells, np.ndarray | None], Cells],
    predictors: list[Ragged],
    grid: np.ndarray | None,
) -> Ragged:
    """The bins that `predict` gives for each unit. Any `grid` holds the predictors' levels."""
    rows, bins = [], []
    for padded in padded_batches(predictors, shared=grid is not None):
        leaves = (leaf[: len(padded.rows)] for leaf in predict(padded.cells, grid).arrays)
        bins.append(tidy(Ragged.of_blocks(*leaves)))
        rows.append(padded.rows)
    return Ragged.concatenate(bins).spread(np.concatenate(rows), len(predictors[0]))


def predicted_array(
    bins: Ragged, predictors: list[Variable], response: Variable
) -> ExtensionArray | np.ndarray:
    """Predicted bins as histograms, intervals or numbers: the simplest type that can hold them."""
    if not all(variable.type.one_bin for variable in predictors):
        return HISTOGRAM.array_of(bins)
    if all(variable.type.single_valued for variable in [*predictors, response]):
        return NUMBER.array_of(bins)
    return INTERVAL.array_of(bins)
