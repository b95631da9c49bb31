"""Dynamic clustering, hard and fuzzy, as scikit-learn estimators."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import jax
import numpy as np
import pandas as pd
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from sda_jax.core.clustering import memberships
from sda_jax.models.base import by_batch, in_parts, seed_of, weighted_totals
from sda_jax.models.clustering.base import (
    MOST_CLUSTERS,
    Clustering,
    in_order_of_appearance,
    titled,
    too_few_distinct,
)
from sda_jax.models.clustering.partition import KMeansOptions, Partition, best_partition
from sda_jax.models.summary import Summary
from sda_jax.runtime import by_rows, check_choice, check_count, check_tolerance
from sda_jax.stats.centres import barycenter, centres_of_parts
from sda_jax.stats.distances import distances_by_part, summed_terms
from sda_jax.stats.geometry import geometry_of, geometry_of_parts
from sda_jax.stats.huygens import Inertia, inertia_of_parts
from sda_jax.tables.frames import complete_columns
from sda_jax.tables.parts import TableParts, collected, located, parts_of, unit_weights

PARTS = ["position", "dispersion"]
# The distances to the prototypes that are held at once: usually, and at most.
USUAL_DISTANCES, MOST_DISTANCES = 2**17, 2**24


def _memberships(squares: Any, fuzziness: Any) -> Any:
    return memberships(squares.T, fuzziness).T


def _count_distinct(parts: TableParts, weights: np.ndarray, enough: int) -> int:
    """This process's distinct units that have a weight, counted until they are `enough`."""
    found: list[pd.DataFrame] = []
    for span, batch in located(parts):
        weighted = np.flatnonzero(weights[span])
        for rows in (weighted[: 4 * enough], weighted):
            both = pd.concat([*found, batch.iloc[rows]]) if found else batch.iloc[rows]
            if (count := len(both) - int((repeated := both.duplicated()).sum())) >= enough:
                return count
            found = [both[~repeated]]
    return count


class DynamicClustering(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clustering):
    """The methods of `KMeans` and `FuzzyCMeans`."""

    n_clusters: int
    adaptive: str | None
    separate: bool
    n_init: int
    max_iter: int
    tol: float
    random_state: Any
    dtype: Any
    progress: bool

    def _fuzziness(self) -> float | None:
        return None

    def _task(self, parts: TableParts) -> KMeansOptions:
        check_count("n_clusters", self.n_clusters, most=MOST_CLUSTERS)
        check_count("n_init", self.n_init)
        check_count("max_iter", self.max_iter)
        check_tolerance(self.tol)
        if self.adaptive is not None:
            check_choice("adaptive", self.adaptive, ["global", "cluster"])
        return KMeansOptions(
            int(self.n_clusters),
            self._fuzziness(),
            self.adaptive,
            bool(self.separate),
            int(self.n_init),
            int(self.max_iter),
            float(self.tol),
            seed_of(self.random_state, parts.processes),
            "Clusters" if self.progress else "",
            self._memory_for(list(parts.columns), f"{self.n_clusters} clusters"),
        )

    def _prototypes(
        self, parts: TableParts, weights: np.ndarray, shares: np.ndarray
    ) -> pd.DataFrame:
        """The barycenters, under each unit's cluster or fuzzy memberships."""

        def of(labels: np.ndarray, weights: np.ndarray) -> pd.DataFrame:
            table = parts.source
            if not parts.whole:
                batches = ((batch, labels[x], weights[x]) for x, batch in located(parts))
                table, labels, weights = centres_of_parts(batches, parts.processes)
            return barycenter(table, pd.Index(labels), weights).dropna()

        if shares.ndim == 1:
            return of(shares, weights)
        masses = (weights * x ** self._fuzziness() for x in shares.T)
        labels = np.zeros(len(weights), int)
        return pd.concat([of(labels, x) for x in masses if parts.processes.summed(x.sum())])

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to a table, or to core cells of shape `(n, p)`.

        `sample_weight` multiplies the squared distances. The model keeps a table that is in
        memory, for `summary`.
        """
        X, sample_weight = self._split_weights(X, sample_weight)
        with in_parts(X, self.dtype) as parts:
            task, weights = self._task(parts), unit_weights(parts, sample_weight)
            geometry, own = None, slice(None)
            if not parts.whole and task.has_many(int(parts.processes.summed(len(parts)))):
                geometry = geometry_of_parts(parts, weights)
            if geometry is None:
                parts, weights, own = collected(parts, weights)
                geometry = geometry_of(complete_columns(parts.to_pandas(), True), weights)
            k, processes = task.n_clusters, parts.processes
            if (distinct := int(processes.summed(_count_distinct(parts, weights, k)))) < k:
                raise too_few_distinct(k, distinct)
            found = best_partition(replace(geometry, where=parts.placement), task)
            self._store_prototypes(parts, weights, found)
            self._remember_variables(X, list(parts.columns))
            self._store_units(parts, weights, own)
        if not found.converged:
            message = "The clusters were still moving. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _store_prototypes(self, parts: TableParts, weights: np.ndarray, found: Partition) -> None:
        k, shares = int(self.n_clusters), found.shares
        labels = shares if shares.ndim == 1 else shares.argmax(1)
        order = in_order_of_appearance(parts.processes.joined(pd.unique(labels[weights > 0])), k)
        shares = np.argsort(order)[shares] if shares.ndim == 1 else shares[:, order]
        if len(centres := self._prototypes(parts, weights, shares)) < k:
            raise ValueError(
                f"Fewer than {k} clusters have units, since some units differ only by rounding or "
                "in how they are cut into bins. Lower n_clusters."
            )
        self.cluster_centers_ = centres.set_axis(pd.RangeIndex(k, name="cluster"))
        self.relevance_, self._n_features_out, self.n_iter_ = None, k, found.n_iter
        if found.relevance is not None:
            names = parts.columns.to_flat_index()
            names = pd.MultiIndex.from_product([names, PARTS]) if self.separate else names
            self.relevance_ = pd.DataFrame(
                found.relevance[order], self.cluster_centers_.index, names
            )

    def _store_units(self, parts: TableParts, weights: np.ndarray, own: slice) -> None:
        """Assign the units to the prototypes, and keep the results for this process's `own`."""
        labels, costs, shares = self._assigned(parts.batches())
        k, processes = len(self.cluster_centers_), parts.processes
        self.labels_, self.inertia_ = labels[own], float(processes.summed(weights @ costs))
        self._cluster_sizes = processes.summed(np.bincount(labels, minlength=k))
        if shares is not None:
            self.memberships_ = shares[own]
        self._inertia, self._table, self._weights = None, None, None
        if parts.whole and own == slice(None):
            self._table, self._weights = parts.to_pandas().copy(deep=False), weights
        else:
            self._inertia = inertia_of_parts(parts, labels, weights, k)

    def _assigned(self, tables: Iterable[pd.DataFrame]) -> tuple[Any, Any, Any]:
        """Each unit's nearest prototype, its cost and any fuzzy memberships, a slice at a time."""
        centres = complete_columns(self.cluster_centers_, True)
        fuzziness = self._fuzziness()
        found = []
        # Each slice passes over all bins of the prototypes, so it should have about as many.
        k, bins = len(self.cluster_centers_), max(x.cells.offsets[-1] for x in centres)
        size = int(min(max(USUAL_DISTANCES // k, 4096, bins), MOST_DISTANCES // k))
        for table in tables:
            for first in range(0, max(len(table), 1), size):
                some = table if len(table) <= size else table.iloc[first : first + size]
                squares = self._squares(complete_columns(some, True))
                labels, shares = squares.argmin(1), None
                costs = squares[np.arange(len(squares)), labels]
                if fuzziness:
                    shares = by_rows(_memberships, squares, len(squares), fuzziness)
                    costs = (shares**fuzziness * squares).sum(1)
                found.append((labels, costs, shares))
        return jax.tree.map(lambda *leaves: np.concatenate(leaves), *found)

    def _assigned_anew(self, X: Any) -> tuple[Any, Any, Any]:
        batches = parts_of(X).batches() if isinstance(X, TableParts) else [X]
        check_is_fitted(self)
        return self._assigned(map(self._same_table, batches))

    def _squares(self, columns: list[Any]) -> np.ndarray:
        centres = complete_columns(self.cluster_centers_, True)
        if self.relevance_ is None:
            return summed_terms([columns, centres])
        scales = self.relevance_.to_numpy().reshape(len(self.relevance_), len(columns), -1)
        total = 0
        for j, pair in enumerate(zip(columns, centres, strict=True)):
            position, dispersion = distances_by_part(*pair)
            total += scales[:, j, 0] * position + scales[:, j, -1] * dispersion
        return np.asarray(total)

    def predict(self, X: Any) -> np.ndarray:
        """The nearest prototype to each unit."""
        return self._assigned_anew(X)[0]

    @by_batch
    def transform(self, X: Any) -> np.ndarray:
        """Each unit's distance to each prototype."""
        return np.sqrt(self._squares(complete_columns(self._same_table(X), True)))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the criterion of these units."""
        return -weighted_totals(X, lambda X: self._assigned_anew(X)[1], sample_weight)[0]

    @property
    def _sizes(self) -> np.ndarray:
        return self._cluster_sizes

    def decomposition(self) -> Inertia:
        """The training units' inertia between and within clusters, by variable and by cluster."""
        check_is_fitted(self)
        return self._inertia or super().decomposition()

    def summary(self) -> Summary:
        """The Huygens decomposition by cluster and variable, the prototypes, and any weights."""
        check_is_fitted(self)
        notes = [f"Criterion {self.inertia_:.6g}, after {self.n_iter_} steps"]
        if self.relevance_ is not None:
            notes.insert(0, titled("Adaptive weights", self.relevance_.round(4)))
        what = "Fuzzy c-means" if self._fuzziness() else "Dynamic clustering"
        return self._summary(what, self.cluster_centers_, *notes)


class KMeans(DynamicClustering):
    """Dynamic clustering: k-means whose prototypes are Mallows barycenters.

    Columns may be any mix of types.

    Parameters
    ----------
    n_clusters : int
    adaptive : {None, "global", "cluster"}
        Whether each variable's squared distance gets a weight, for all clusters or for each. The
        weights multiply to 1, and are larger where the clusters are tight.
    separate : bool
        Whether the adaptive weights of position and of dispersion are apart.
    n_init, random_state
        The number of k-means++ starts, and their seed.
    max_iter, tol
        A start stops after this many steps, or when one lowers the criterion by a smaller share.
    dtype : {"float64", "float32"}
        The precision of sums over the units.
    warm_start : bool
        Whether to continue from the last fit's parameters, even if Ctrl-C stopped it.
    progress : bool
        Whether a fit that takes over four seconds shows a bar.

    Attributes
    ----------
    labels_ : ndarray
        Clusters are numbered in the order of their first units.
    cluster_centers_ : DataFrame
        The prototypes, as a table.
    inertia_ : float
        The weighted sum of squared distances to the prototypes, with any adaptive weights.
    relevance_ : DataFrame or None
        The adaptive weights, with a row for each cluster.
    n_iter_ : int

    Examples
    --------
    >>> import sda_jax as sda
    >>> table = pd.DataFrame({"x": sda.intervals([0, 1, 10, 12], [2, 3, 20, 18])})
    >>> KMeans(2).fit(table).cluster_centers_
                        x
    cluster
    0          [0.5, 2.5]
    1        [11.0, 19.0]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        adaptive: str | None = None,
        separate: bool = False,
        n_init: int = 10,
        max_iter: int = 1000,
        tol: float = 1e-8,
        random_state: Any = 0,
        dtype: Any = "float64",
        warm_start: bool = False,
        progress: bool = True,
    ) -> None:
        self.n_clusters = n_clusters
        self.adaptive = adaptive
        self.separate = separate
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.dtype = dtype
        self.warm_start = warm_start
        self.progress = progress


class FuzzyCMeans(DynamicClustering):
    """Fuzzy c-means in the Mallows distance: each unit has a degree of membership in each cluster.

    The other parameters and attributes are those of `KMeans`.

    Parameters
    ----------
    fuzziness : float
        The exponent of the memberships in the criterion. Near 1 they are nearly 0 or 1.

    Attributes
    ----------
    memberships_ : ndarray of shape (n, n_clusters)
        They add up to 1 for each unit.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        fuzziness: float = 1.6,
        adaptive: str | None = None,
        separate: bool = False,
        n_init: int = 10,
        max_iter: int = 1000,
        tol: float = 1e-8,
        random_state: Any = 0,
        dtype: Any = "float64",
        warm_start: bool = False,
        progress: bool = True,
    ) -> None:
        self.n_clusters = n_clusters
        self.fuzziness = fuzziness
        self.adaptive = adaptive
        self.separate = separate
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.dtype = dtype
        self.warm_start = warm_start
        self.progress = progress

    def _fuzziness(self) -> float:
        if not 1 < self.fuzziness <= 50:
            raise ValueError(f"fuzziness must be above 1 and at most 50, not {self.fuzziness!r}.")
        return float(self.fuzziness)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each unit's membership in each cluster."""
        return self._assigned_anew(X)[2]
