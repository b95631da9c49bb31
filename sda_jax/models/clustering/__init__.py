"""Clustering in the Mallows distance."""
