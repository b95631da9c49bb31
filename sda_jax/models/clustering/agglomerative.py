"""Hierarchical clustering from the bottom up."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from sklearn.utils.validation import check_is_fitted

from sda_jax.models.clustering.base import Hierarchy, too_few_distinct
from sda_jax.models.summary import Summary
from sda_jax.runtime import check_choice, check_count, require_memory
from sda_jax.stats.distances import METRICS, distance_blocks
from sda_jax.tables.pytrees import table_of


def _condensed(table: pd.DataFrame, metric: str) -> np.ndarray:
    """The upper triangle of the distances, row after row, as SciPy takes it."""
    n = len(table)
    remedy = "Use KMeans or DivisiveClustering, or cluster the prototypes of many small clusters."
    require_memory(n * n, f"Linking {n:,} units", remedy)  # SciPy makes a copy
    condensed = np.empty(n * (n - 1) // 2)
    for top, left, block in distance_blocks([table], metric):
        for i, row in enumerate(block, top):
            first = max(left, i + 1)
            start = n * i - i * (i + 1) // 2 + first - i - 1
            condensed[start : start + len(row) - (first - left)] = row[first - left :]
    return condensed


class AgglomerativeClustering(Hierarchy):
    """Merge the two nearest clusters until one is left (Irpino and Verde, 2006).

    Columns may be any mix of types. Time and memory grow with the square of the units.

    Parameters
    ----------
    n_clusters : int or None
        Where to cut the tree.
    linkage : {"ward", "complete", "average", "single"}
        Ward's heights are √(2 × the rise in inertia), as in SciPy.
    distance_threshold : float, optional
        With `n_clusters=None`, the height from which clusters stay apart.
    metric : str
        As for `pairwise_distances`. Ward needs `"mallows"` or `"euclidean"`.

    Attributes
    ----------
    labels_, n_clusters_
        Clusters are numbered in the order of their first units.
    linkage_ : ndarray of shape (n − 1, 4)
        The tree, as SciPy's linkage matrix.

    Examples
    --------
    >>> import sda_jax as sda
    >>> AgglomerativeClustering(2).fit(sda.datasets.load_airports()).labels_
    array([0, 1, 1])
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        linkage: str = "ward",
        *,
        distance_threshold: float | None = None,
        metric: str = "mallows",
    ) -> None:
        self.n_clusters = n_clusters
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.metric = metric

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the tree of a table, or of core cells of shape `(n, p)`, and cut it."""
        check_choice("linkage", self.linkage, ["ward", "complete", "average", "single"])
        check_choice(
            "metric", self.metric, ["mallows", "euclidean"] if self.linkage == "ward" else METRICS
        )
        _check_cut(self.n_clusters, self.distance_threshold)
        table = table_of(X)
        distances = _condensed(table, self.metric)
        tree = hierarchy.linkage(distances, self.linkage) if len(distances) else np.empty((0, 4))
        self.labels_ = _cut(tree, self.n_clusters, self.distance_threshold)
        self.linkage_, self.n_clusters_ = tree, int(self.labels_.max()) + 1
        self._table = table.copy(deep=False)
        self._remember_variables(X, list(table.columns))
        return self

    def cut(self, n_clusters: int | None = None, *, height: float | None = None) -> np.ndarray:
        """The labels from another cut of the same tree, by number or by height."""
        check_is_fitted(self)
        _check_cut(n_clusters, height)
        return _cut(self.linkage_, n_clusters, height)

    def summary(self) -> Summary:
        """The Huygens decomposition by cluster and variable, and the heights of the last merges."""
        check_is_fitted(self)
        heights = ", ".join(f"{x:.6g}" for x in self.linkage_[:-11:-1, 2])
        return self._summary(
            f"{self.linkage.capitalize()} linkage", None, f"Last merges at {heights}"
        )


def _check_cut(count: Any, height: Any) -> None:
    if (count is None) == (height is None):
        raise ValueError("Cut by number or by height. For a height, set n_clusters=None.")
    if height is None:
        check_count("n_clusters", count)
    elif not height > 0:
        raise ValueError(f"The height of a cut must be positive, not {height!r}.")


def _cut(tree: np.ndarray, count: Any, height: Any) -> np.ndarray:
    n, heights = len(tree) + 1, tree[:, 2]
    if height is not None:
        count = 1 + int((heights >= height).sum())
    elif count > (distinct := 1 + int(np.count_nonzero(heights))):
        raise too_few_distinct(count, distinct)
    if n == 1:
        return np.zeros(1, np.int64)
    # Merges of equal height count in their order, so that every number of clusters is possible.
    steps = np.column_stack([tree[:, :2], np.arange(1, n), tree[:, 3]])
    return pd.factorize(hierarchy.fcluster(steps, n - count, "distance"))[0]
