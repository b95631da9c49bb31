"""Tests and comparisons of interval models."""
