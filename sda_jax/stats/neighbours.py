"""Each unit's nearest units, without the matrix of all distances."""

import numpy as np
import pandas as pd

from sda_jax.runtime import check_count, require_memory
from sda_jax.stats.distances import compared_sources, distance_blocks
from sda_jax.tables.arguments import Table


class Neighbours:
    """The `distances` and `positions` of each unit's `k` nearest units so far, nearest first."""

    def __init__(self, n: int, k: int) -> None:
        self.k = k
        self.distances = np.full((n, k), np.inf)
        self.positions = np.zeros((n, k), np.int64)

    def update(self, top: int, left: int, block: np.ndarray) -> None:
        """Take in a block of distances, which starts at row `top` and column `left`."""
        k, (height, width) = self.k, block.shape
        rows = slice(top, top + height)
        limit = self.distances[rows, -1:]
        if np.isinf(limit).any() and width > k:
            limit = np.minimum(limit, np.partition(block, k - 1, axis=1)[:, k - 1 : k])
        row, column = np.divmod(np.flatnonzero(block <= limit), width)

        # Sort the old and the new candidates together, and keep each unit's first k.
        units = np.r_[np.arange(height).repeat(k), row]
        distances = np.r_[self.distances[rows].ravel(), block[row, column]]
        positions = np.r_[self.positions[rows].ravel(), left + column]
        order = np.lexsort((positions, distances, units))
        firsts = np.searchsorted(units[order], np.arange(height))
        kept = order[firsts[:, None] + np.arange(k)]
        self.distances[rows], self.positions[rows] = distances[kept], positions[kept]


def nearest(
    table: Table, other: Table | None = None, *, k: int = 1, metric: str = "mallows"
) -> pd.DataFrame:
    """The `k` nearest units to each unit. Of equally near units, the first wins.

    Parameters
    ----------
    table
        The units whose neighbours are wanted.
    other
        A table with the same variables, in which to look. By default, the rest of `table`.
    k
        The number of neighbours of each unit.
    metric
        Any metric of `pairwise_distances`.

    Returns
    -------
    DataFrame
        `k` rows for each unit, with the `rank` from 1, the `neighbour`'s name and its `distance`.

    Examples
    --------
    >>> import sda_jax as sda
    >>> nearest(sda.datasets.load_airports())["neighbour"].tolist()
    ['B', 'C', 'B']
    """
    sources = compared_sources(table, other)
    units, candidates = sources[0].index, sources[-1].index
    n = len(units)
    check_count("k", k, most=n - 1 if other is None else len(candidates))
    require_memory(8 * n * k, f"{k:,} neighbours of {n:,} units", "Ask for fewer.")
    neighbours = Neighbours(n, k)
    for top, left, block in distance_blocks(sources, metric):
        if other is None and top == left:
            np.fill_diagonal(block, np.inf)
        elif other is None:
            neighbours.update(left, top, block.T)
        neighbours.update(top, left, block)
    columns = {
        "rank": np.tile(np.arange(1, k + 1), n),
        "neighbour": candidates.to_flat_index().take(neighbours.positions.ravel()),
        "distance": neighbours.distances.ravel(),
    }
    return pd.DataFrame(columns, units.repeat(k))
