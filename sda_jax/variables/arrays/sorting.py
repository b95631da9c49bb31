"""Sorting within the rows of a `Ragged`."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sda_jax.runtime import run_jobs
from sda_jax.variables.arrays.ragged import Ragged

# The values that are sorted at once.
_SORTED_AT_ONCE = 2**18


def sort_rows(rows: Ragged) -> None:
    """Sort each row by its first field, in place. Rows of one length are sorted as a matrix."""

    def sort(starts_and_length: tuple[np.ndarray, int]) -> None:
        starts, length = starts_and_length
        windows = [sliding_window_view(field, length, writeable=True) for field in rows.fields]
        if len(starts) == len(windows) == 1:  # a row alone needs no copy
            windows[0][starts[0]].sort()
            return
        block = windows[0][starts]
        if len(windows) == 1:
            block.sort(axis=1)
            windows[0][starts] = block
            return
        order = np.argsort(block, axis=1) + starts[:, None]
        for field, window in zip(rows.fields, windows, strict=True):
            window[starts] = field.take(order)

    jobs = [
        (rows.offsets[same[first : first + step]], length)
        for same, length in rows.length_classes()
        for step in [max(_SORTED_AT_ONCE // length, 1)]
        for first in range(0, len(same), step)
    ]
    run_jobs(sort, jobs, threaded=rows.offsets[-1] > _SORTED_AT_ONCE)
