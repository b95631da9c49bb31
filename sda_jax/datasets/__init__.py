"""Bundled data and simulators. Nothing is downloaded."""

from sda_jax.datasets.bundled import (
    load_airports,
    load_counties,
    load_flights,
    load_hematocrit,
    load_weather,
)
from sda_jax.datasets.simulated import make_histograms, make_intervals

__all__ = [
    "load_airports",
    "load_counties",
    "load_flights",
    "load_hematocrit",
    "load_weather",
    "make_histograms",
    "make_intervals",
]
