"""Distributions over time: moving windows, forecasts and changes."""
