"""Descriptive statistics and distances on symbolic tables."""
