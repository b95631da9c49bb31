"""Hierarchical clustering from the bottom up."""

from typing import Self

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from sklearn.utils.validation import check_is_fitted

from sda_jax.models.clustering.base import Hierarchy, too_few_distinct
from sda_jax.models.summary import Summary
from sda_jax.runtime import check_choice, check_count, require_memory
from sda_jax.stats.distances import METRICS, distance_blocks
from sda_jax.tables.arguments import Table, Target
from sda_jax.tables.sources.source import Source
from sda_jax.tables.sources.whole import whole_frame, whole_source

# The column of SciPy's linkage matrix that holds the merges' heights.
_HEIGHT = 2


def _condensed_distances(source: Source, metric: str) -> np.ndarray:
    """The upper triangle of the distances, row after row, as SciPy takes it."""
    n = source.n_units
    remedy = "Use KMeans or DivisiveClustering, or cluster the prototypes of many small clusters."
    require_memory(n * n, f"Linking {n:,} units", remedy)  # SciPy makes a copy
    condensed = np.empty(n * (n - 1) // 2)
    for top, left, block in distance_blocks([source], metric):
        for i, row in enumerate(block, top):
            first = max(left, i + 1)  # the block's first column above the diagonal
            above = row[first - left :]
            start = n * i - i * (i + 1) // 2 + first - i - 1
            condensed[start : start + len(above)] = above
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
        Any metric of `pairwise_distances`. Ward needs `"mallows"` or `"euclidean"`.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        Each unit's cluster. Clusters are numbered in the order of their first units.
    n_clusters_ : int
        The number of clusters in the cut.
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

    def fit(self, X: Table, y: Target | None = None) -> Self:
        """Build the tree, and cut it.

        Parameters
        ----------
        X
            A table without missing cells, or core cells of shape `(n, p)`.
        y
            Ignored.

        Returns
        -------
        Self
            The fitted model.
        """
        check_choice("linkage", self.linkage, ["ward", "complete", "average", "single"])
        metrics = ("mallows", "euclidean") if self.linkage == "ward" else METRICS
        check_choice("metric", self.metric, metrics)
        _check_cut(self.n_clusters, self.distance_threshold)
        source = whole_source(X)
        distances = _condensed_distances(source, self.metric)
        tree = hierarchy.linkage(distances, self.linkage) if len(distances) else np.empty((0, 4))
        self.labels_ = _cut(tree, self.n_clusters, self.distance_threshold)
        self.linkage_, self.n_clusters_ = tree, int(self.labels_.max()) + 1
        self._table = source.data if next(source.batches()).on_accelerator else whole_frame(source)
        self._remember(source)
        return self

    def cut(self, n_clusters: int | None = None, *, height: float | None = None) -> np.ndarray:
        """Cut the same tree elsewhere, by number or by height.

        Parameters
        ----------
        n_clusters
            The number of clusters.
        height
            Instead of a number, the height from which clusters stay apart.

        Returns
        -------
        ndarray
            Each training unit's cluster.
        """
        check_is_fitted(self)
        _check_cut(n_clusters, height)
        return _cut(self.linkage_, n_clusters, height)

    def summary(self) -> Summary:
        """Describe the clusters and the top of the tree.

        Returns
        -------
        Summary
            The Huygens decomposition by cluster and variable, and the last ten merges' heights.
        """
        check_is_fitted(self)
        heights = ", ".join(f"{height:.6g}" for height in self.linkage_[::-1, _HEIGHT][:10])
        title = f"{self.linkage.capitalize()} linkage"
        return self._summary(title, None, f"Last merges at {heights}")


def _check_cut(count: int | None, height: float | None) -> None:
    if (count is None) == (height is None):
        raise ValueError("Cut by number or by height. For a height, set n_clusters=None.")
    if height is None:
        check_count("n_clusters", count)
    elif not height > 0:
        raise ValueError(f"The height of a cut must be positive, not {height!r}.")


def _cut(tree: np.ndarray, count: int | None, height: float | None) -> np.ndarray:
    """Each unit's cluster, when the tree is cut into `count` clusters or else at `height`."""
    n, heights = len(tree) + 1, tree[:, _HEIGHT]
    distinct = 1 + int(np.count_nonzero(heights))
    if count is None:
        count = 1 + int(np.count_nonzero(heights >= height))
    elif count > distinct:
        raise too_few_distinct(count, distinct)
    if n == 1:
        return np.zeros(1, np.int64)
    # Merges of equal height count in their order, so that every number of clusters is possible.
    steps = tree.copy()
    steps[:, _HEIGHT] = np.arange(1, n)
    return pd.factorize(hierarchy.fcluster(steps, n - count, "distance"))[0]
