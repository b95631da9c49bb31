"""Jobs by subject, most of them in families that differ in their size alone."""

from benchmarks.suites import (
    clustering,
    data,
    frechet,
    joint,
    kernels,
    mixture,
    published,
    research,
    skew,
)

SUITES = kernels.JOBS | data.JOBS | clustering.JOBS | mixture.JOBS | skew.JOBS | research.JOBS
SUITES |= frechet.JOBS | published.JOBS | joint.JOBS
