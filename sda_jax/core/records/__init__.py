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
    class_log_likelihood,
    quantile_log_likelihood,
    range_log_likelihood,
)
from sda_jax.core.records.placing import Placed, of_classes, of_means, of_quantiles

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
    "of_classes",
    "of_means",
    "of_quantiles",
    "profiles",
    "quantile_log_likelihood",
    "range_log_likelihood",
]
