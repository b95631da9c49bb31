"""Linear regressions between cells, and Fréchet regression on covariates."""

from sda_jax.core.regression.curves import Curves, curves_of, squared_norms, weighted
from sda_jax.core.regression.dsd import (
    RELATIVE_VARIANCE,
    DSDFit,
    WithinDistribution,
    dsd_errors,
    fit_dsd,
    predict_dsd,
    solve_dsd,
)
from sda_jax.core.regression.frechet import (
    FrechetFit,
    FrechetMoments,
    fit_frechet,
    frechet_moments,
    linear_prediction,
    merge_frechet_moments,
    predict_frechet,
    solve_frechet,
)
from sda_jax.core.regression.interval import (
    SIDES,
    IntervalFit,
    IntervalMethod,
    fit_interval_regression,
    interval_moments,
    predict_interval_regression,
    solve_interval,
)
from sda_jax.core.regression.local import local_prediction
from sda_jax.core.regression.moments import regression_moments
from sda_jax.core.regression.repair import REPAIR_UNITS, is_invalid, nearest_valid, repaired
from sda_jax.core.regression.selection import SelectionData, allowance_path, scaled, shrunken_fit
from sda_jax.core.regression.two_component import (
    TwoComponentFit,
    fit_two_component,
    predict_two_component,
    solve_two_component,
    two_component_errors,
)

__all__ = [
    "RELATIVE_VARIANCE",
    "REPAIR_UNITS",
    "SIDES",
    "Curves",
    "DSDFit",
    "FrechetFit",
    "FrechetMoments",
    "IntervalFit",
    "IntervalMethod",
    "SelectionData",
    "TwoComponentFit",
    "WithinDistribution",
    "allowance_path",
    "curves_of",
    "dsd_errors",
    "fit_dsd",
    "fit_frechet",
    "fit_interval_regression",
    "fit_two_component",
    "frechet_moments",
    "interval_moments",
    "is_invalid",
    "linear_prediction",
    "local_prediction",
    "merge_frechet_moments",
    "nearest_valid",
    "predict_dsd",
    "predict_frechet",
    "predict_interval_regression",
    "predict_two_component",
    "regression_moments",
    "repaired",
    "scaled",
    "shrunken_fit",
    "solve_dsd",
    "solve_frechet",
    "solve_interval",
    "solve_two_component",
    "squared_norms",
    "two_component_errors",
    "weighted",
]
