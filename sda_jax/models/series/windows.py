"""Moving windows over a long series, a block of whole segments at a time."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sda_jax.core.series import Windows, window_sums
from sda_jax.runtime import compute, pad, padded_size, run_jobs

# A block has about so many times of its own, or else one long segment.
_BLOCK_TIMES = 2**13


class Block(NamedTuple):
    """Some times, of which the first `n_lent` only serve the windows of the others.

    `segments` numbers each time's segment from 0.
    """

    times: slice
    n_lent: int
    segments: np.ndarray
    windows: Windows

    @property
    def own_times(self) -> slice:
        """The times whose windows lie within this block."""
        return slice(self.times.start + self.n_lent, self.times.stop)

    def sums(self, own: np.ndarray, lent: np.ndarray | None = None) -> np.ndarray:
        """The sums over the windows at `own_times`; see `window_sums`."""
        n, size = len(own), padded_size(len(own))
        own = pad(own, size)
        windows = Windows(*(pad(field, size) for field in self.windows))
        sums = compute(window_sums, own, own if lent is None else pad(lent, size), windows)
        return sums[self.n_lent : n]


def _segment_starts(starts: np.ndarray) -> np.ndarray:
    """Open a new segment at the first time whose window leaves out the last one's start."""
    following = np.searchsorted(starts, np.arange(len(starts)), side="right").tolist()
    found = [0]
    while (first := following[found[-1]]) < len(starts):
        found.append(first)
    return np.array(found)


def over_blocks[Result](function: Callable[[Block], Result], starts: np.ndarray) -> list[Result]:
    """Call a function on each block. The window that ends at time t begins at `starts[t]`."""
    firsts = _segment_starts(starts)
    limits = np.append(firsts, len(starts))
    cuts = np.append(np.flatnonzero(np.diff(firsts // _BLOCK_TIMES, prepend=-1)), len(firsts))

    def of_block(segments: tuple[int, int]) -> Result:
        own, stop = segments
        edges = limits[max(own - 1, 0) : stop + 1]
        first, lengths = int(edges[0]), np.diff(edges)
        times, segment_starts = slice(first, int(edges[-1])), edges[:-1].repeat(lengths)
        opens = np.arange(first, times.stop) == segment_starts
        windows = Windows(
            opens, np.maximum(starts[times] - first, 0), starts[times] < segment_starts
        )
        return function(Block(times, int(limits[own]) - first, opens.cumsum() - 1, windows))

    return run_jobs(of_block, list(pairwise(cuts.tolist())))
