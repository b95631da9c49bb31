"""Jobs by subject, most of them in families that differ in their size alone."""

from benchmarks.suites import clustering, data

SUITES = clustering.JOBS | data.JOBS
