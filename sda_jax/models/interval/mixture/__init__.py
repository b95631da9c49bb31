"""Mixtures of Gaussians for intervals."""
