"""Distributions of the records behind a unit's summary: their likelihoods and their fits."""

from sda_jax.core.records.coordinates import (
    COORDINATE_LEVELS,
    N_GAPS,
    PROFILE_LEVELS,
    coordinate_quantiles,
    edges_at,
    median_and_log_gaps,
    profiles,
)
from sda_jax.core.records.families import FAMILIES, Family, family_of
from sda_jax.core.records.fitting import RecordsFit, class_bias, fit_records
from sda_jax.core.records.likelihoods import (
    Placed,
    class_log_likelihood,
    quantile_log_likelihood,
    range_log_likelihood,
)

__all__ = [
    "COORDINATE_LEVELS",
    "FAMILIES",
    "N_GAPS",
    "PROFILE_LEVELS",
    "Family",
    "Placed",
    "RecordsFit",
    "class_bias",
    "class_log_likelihood",
    "coordinate_quantiles",
    "edges_at",
    "family_of",
    "fit_records",
    "median_and_log_gaps",
    "profiles",
    "quantile_log_likelihood",
    "range_log_likelihood",
]
