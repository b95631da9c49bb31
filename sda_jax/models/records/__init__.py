"""Models of the records behind a column of class counts, quantiles or extremes."""
