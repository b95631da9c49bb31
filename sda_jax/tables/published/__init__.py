"""Histograms from tables as offices and monitors publish them."""
