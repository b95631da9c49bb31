"""Linear regressions between cells."""

from sda_jax.core.regression.dsd import (
    RELATIVE_VARIANCE,
    DSDFit,
    WithinDistribution,
    dsd_errors,
    fit_dsd,
    predict_dsd,
    solve_dsd,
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
from sda_jax.core.regression.moments import regression_moments
from sda_jax.core.regression.two_component import (
    TwoComponentFit,
    fit_two_component,
    predict_two_component,
    solve_two_component,
    two_component_errors,
)

__all__ = [
    "RELATIVE_VARIANCE",
    "SIDES",
    "DSDFit",
    "IntervalFit",
    "IntervalMethod",
    "TwoComponentFit",
    "WithinDistribution",
    "dsd_errors",
    "fit_dsd",
    "fit_interval_regression",
    "fit_two_component",
    "interval_moments",
    "predict_dsd",
    "predict_interval_regression",
    "predict_two_component",
    "regression_moments",
    "solve_dsd",
    "solve_interval",
    "solve_two_component",
    "two_component_errors",
]
