"""Gaussian and Skew-Normal models for the midpoints and log-ranges of intervals."""
