"""Distributions of the records behind a unit's summary: their likelihoods and their fits."""

from sda_jax.core.records.families import FAMILIES, Family, family_of
from sda_jax.core.records.fitting import RecordsFit, class_bias, fit_records
from sda_jax.core.records.likelihoods import (
    Placed,
    class_log_likelihood,
    quantile_log_likelihood,
    range_log_likelihood,
)

__all__ = [
    "FAMILIES",
    "Family",
    "Placed",
    "RecordsFit",
    "class_bias",
    "class_log_likelihood",
    "family_of",
    "fit_records",
    "quantile_log_likelihood",
    "range_log_likelihood",
]
