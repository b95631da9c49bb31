"""Each unit's nearest units, without the matrix of all distances."""

from typing import Any

import numpy as np
import pandas as pd

from sda_jax.runtime import check_count, require_memory
from sda_jax.stats.distances import distance_blocks, tables_of


def nearest(table: Any, other: Any = None, *, k: int = 1, metric: str = "mallows") -> pd.DataFrame:
    """The `k` nearest units to each unit: among the rest of `table`, or among `other`.

    The result has `k` rows for each unit, with the `rank` from 1, the `neighbour`'s name and its
    `distance`. Of equally near units the first wins. `metric` is as for `pairwise_distances`.

    Examples
    --------
    >>> import sda_jax as sda
    >>> nearest(sda.datasets.load_airports())["neighbour"].tolist()
    ['B', 'C', 'B']
    """
    frames = tables_of(table, other)
    n, m = len(frames[0]), len(frames[-1])
    check_count("k", k, most=max(m - (other is None), 0))
    require_memory(8 * n * k, f"{k:,} neighbours of {n:,} units", "Ask for fewer.")
    best, places = np.full((n, k), np.inf), np.zeros((n, k), np.int64)

    def offer(top: int, left: int, block: np.ndarray) -> None:
        rows = slice(top, top + len(block))
        limit = best[rows, -1:]
        if np.isinf(limit).any() and block.shape[1] > k:
            limit = np.minimum(limit, np.partition(block, k - 1, axis=1)[:, k - 1 : k])
        row, column = np.divmod(np.flatnonzero(block <= limit), block.shape[1])
        owners = np.r_[np.arange(len(block)).repeat(k), row]
        values = np.r_[best[rows].ravel(), block[row, column]]
        named = np.r_[places[rows].ravel(), left + column]
        order = np.lexsort((named, values, owners))
        kept = order[np.searchsorted(owners[order], np.arange(len(block)))[:, None] + np.arange(k)]
        best[rows], places[rows] = values[kept], named[kept]

    for top, left, block in distance_blocks(frames, metric):
        if other is None and top == left:
            np.fill_diagonal(block, np.inf)
        elif other is None:
            offer(left, top, block.T)
        offer(top, left, block)
    columns = {
        "rank": np.tile(np.arange(1, k + 1), n),
        "neighbour": frames[-1].index.to_flat_index().take(places.ravel()),
        "distance": best.ravel(),
    }
    return pd.DataFrame(columns, frames[0].index.repeat(k))
