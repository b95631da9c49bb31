"""From a model's curves to valid cells, a block of units at a time."""

from collections.abc import Callable

import numpy as np
from jax import Array

from sda_jax.core.regression import (
    Curves,
    FrechetFit,
    is_invalid,
    linear_prediction,
)
from sda_jax.models.regression.frechet.design import Design
from sda_jax.runtime import compute, pad, require_memory, run_jobs
from sda_jax.variables import Ragged

# For some units' covariates and terms, their curves and whether each is invalid.
type Predict = Callable[[np.ndarray, np.ndarray | None], tuple[np.ndarray, np.ndarray]]


def _linear(fit: FrechetFit, x: Array, terms: Array | None, limits: Array) -> tuple[Curves, Array]:
    curves = linear_prediction(fit, x, terms)
    return curves, is_invalid(curves, limits)


def linear_predictor(fit: FrechetFit, design: Design) -> Predict:
    """Predict from coefficients."""

    def predict(x: np.ndarray, terms: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        return compute(_linear, fit, x, terms, design.limits, heavy=design.grid.is_heavy(len(x)))

    return predict


def predicted_cells(
    predict: Predict, design: Design, x: np.ndarray, predictors: list[Ragged]
) -> Ragged:
    """The valid cells for these covariates and distributions, with a bin for each stretch."""
    n, size, (n_ends, m) = len(x), design.block_units(len(x)), design.grid.shape
    require_memory((n_ends + 1) * n * m, "The predicted column", "Predict fewer units at a time.")
    ends, weights, invalid = np.empty((n_ends, n, m)), np.empty((n, m)), np.empty(n, bool)
    curves = ends.transpose(1, 0, 2)

    def predict_block(first: int) -> None:
        stop = min(first + size, n)
        terms = None
        if predictors:
            terms = pad(design.terms([cells.between(first, stop) for cells in predictors]), size)
        found, flags = predict(pad(x[first:stop], size, x[first]), terms)
        curves[first:stop], invalid[first:stop] = found[: stop - first], flags[: stop - first]
        weights[first:stop] = design.grid.widths

    run_jobs(predict_block, range(0, n, size))
    if invalid.any():
        design.grid.repair(curves, np.flatnonzero(invalid), design.limits)
    return Ragged.of_blocks(ends[0], ends[-1], weights)
