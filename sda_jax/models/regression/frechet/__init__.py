"""Fréchet regression: distributions on ordinary covariates, with tests and selection."""
