"""Random permutations, and sums over groups in many resamples at once."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from sda_jax.runtime import run_jobs


def in_stacks(
    function: Callable[[int, np.random.Generator], np.ndarray],
    n_resamples: int,
    size: int,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Call `function(count, rng)` for stacks of at most `size` resamples, on all cores."""
    counts = [min(size, n_resamples - first) for first in range(0, n_resamples, size)]
    jobs = list(zip(counts, rng.spawn(len(counts)), strict=True))
    return run_jobs(lambda job: function(*job), jobs, "Resamples")


def permuted(
    labels: np.ndarray, strata: np.ndarray | None, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw `count` rows, each with the labels in a random order within every stratum."""
    rows = np.tile(labels, (count, 1))
    if strata is None:
        return rng.permuted(rows, axis=1, out=rows)
    order = np.argsort(strata + rng.random(rows.shape) / 2, axis=1)
    rows[:, np.argsort(strata, kind="stable")] = labels[order]
    return rows


def stacked_sums(
    values: np.ndarray, labels: np.ndarray, k: int, factors: np.ndarray | float = 1.0
) -> np.ndarray:
    """The sums of `factors` times `values` for each of `k` labels, in each of a stack of resamples.

    `values` is `(n, d)`, `labels` and `factors` broadcast to `(n, count)`, and the result is
    `(k, count, d)`.
    """
    shape = np.broadcast_shapes(np.shape(factors), labels.shape)
    n, count = shape
    # A sparse matrix with a column for each unit, and a row for each label in each resample.
    rows = (labels * count + np.arange(count)).ravel()
    entries = np.broadcast_to(factors, shape).ravel(), rows, np.arange(n + 1) * count
    return (sparse.csc_array(entries, (k * count, n)) @ values).reshape(k, count, -1)


def sums_by(labels: np.ndarray, values: np.ndarray, k: int | None = None) -> np.ndarray:
    """The sum of the rows of `values` for each label: for `k` labels, or up to the largest."""
    sums = stacked_sums(values.reshape(len(labels), -1), labels[:, None], k or labels.max() + 1)
    return sums.reshape(-1, *values.shape[1:])
