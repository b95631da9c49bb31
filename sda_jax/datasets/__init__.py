"""Bundled data and simulators. Nothing is downloaded."""

from sda_jax.datasets.bundled import load_airports, load_flights, load_hematocrit
from sda_jax.datasets.simulated import make_histograms

__all__ = ["load_airports", "load_flights", "load_hematocrit", "make_histograms"]
