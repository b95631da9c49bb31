"""Linear regression between intervals and histograms."""
