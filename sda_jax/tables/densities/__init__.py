"""Cells from parametric distributions, and smooth densities from cells."""
