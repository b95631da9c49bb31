"""Dynamic clustering, hard and fuzzy, as scikit-learn estimators."""

import warnings
from collections.abc import Iterator
from typing import Literal, Self

import jax
import numpy as np
import pandas as pd
from numpy.typing import DTypeLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from sda_jax.core.numerics import take_rows
from sda_jax.models.clustering.assignment import between_and_within
from sda_jax.models.clustering.base import (
    MOST_CLUSTERS,
    Clustering,
    in_order_of_appearance,
    titled,
    too_few_distinct,
)
from sda_jax.models.clustering.partition import KMeansOptions, best_partition
from sda_jax.models.clustering.programs import Partition
from sda_jax.models.clustering.prototypes import Assignment, FittedPrototypes
from sda_jax.models.summary import Summary
from sda_jax.runtime import check_choice, check_count, check_tolerance
from sda_jax.stats.centres import barycenters_of, means_of
from sda_jax.stats.geometry import Geometry, embedding_of
from sda_jax.stats.huygens import Inertia, inertia_of, labelled_inertia
from sda_jax.tables.arguments import PerUnit, RandomState, Table, Target, UnitArray
from sda_jax.tables.frames import columns_of
from sda_jax.tables.grouping import Groups
from sda_jax.tables.sources.batch import Batch, count_distinct
from sda_jax.tables.sources.opening import open_source
from sda_jax.tables.sources.source import Source
from sda_jax.variables import Column, Ragged

Adaptation = Literal["global", "cluster"] | None
PARTS = ["position", "dispersion"]


def _require_distinct(source: Source, geometry: Geometry, k: int) -> None:
    """Refuse more clusters than distinct units. The first few vectors usually show enough."""
    values = geometry.units.values
    if isinstance(values, np.ndarray):
        first = values[np.flatnonzero(source.weights)[: 4 * k]]
        if source.in_memory and len({vector.tobytes() for vector in first + 0.0}) >= k:
            return
    if (distinct := int(source.summed(count_distinct(source.batches(), k)))) < k:
        raise too_few_distinct(k, distinct)


def _assignment_from(found: Partition, order: np.ndarray) -> Assignment | None:
    """Give the search's own assignment, unless there are ties, which `predict` must settle."""
    if found.nearest is None or found.nearest.tied.any():
        return None
    labels, costs, shares = found.nearest.assignment
    return Assignment(
        np.argsort(order)[labels], costs, None if shares is None else shares[:, order]
    )


def _inertia_of(
    source: Source, geometry: Geometry, labels: np.ndarray, found: Partition, order: np.ndarray
) -> Inertia:
    """Decompose the inertia, from the vectors if they are exact."""
    grouped = source.grouped_by(pd.Series(labels, name="cluster"))
    if found.centres is None:
        return inertia_of(grouped)
    groups = grouped.group_names("all")
    sums = between_and_within(geometry, order[labels], found.centres)
    return labelled_inertia(*take_rows(sums, order[groups]), groups, source.names)


class DynamicClustering(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clustering):
    """The methods that `KMeans` and `FuzzyCMeans` share."""

    n_clusters: int
    adaptive: Adaptation
    separate: bool
    n_init: int | None
    max_iter: int
    tol: float
    random_state: RandomState
    dtype: DTypeLike
    progress: bool
    _inertia: Inertia | None

    def _fuzziness(self) -> float | None:
        return None

    def _options(self, source: Source) -> KMeansOptions:
        check_count("n_clusters", self.n_clusters, most=MOST_CLUSTERS)
        if self.n_init is not None:
            check_count("n_init", self.n_init)
        check_count("max_iter", self.max_iter)
        check_tolerance(self.tol)
        if self.adaptive is not None:
            check_choice("adaptive", self.adaptive, ["global", "cluster"])
        return KMeansOptions(
            n_clusters=int(self.n_clusters),
            fuzziness=self._fuzziness(),
            adaptive=self.adaptive,
            separate=bool(self.separate),
            n_init=None if self.n_init is None else int(self.n_init),
            max_iter=int(self.max_iter),
            tol=float(self.tol),
            seed=source.seed(self.random_state),
            title="Clusters" if self.progress else "",
            memory=self._memory_for(list(source.names), f"{self.n_clusters} clusters"),
        )

    def fit(self, X: Table, y: Target | None = None, sample_weight: PerUnit | None = None) -> Self:
        """Find the clusters. The model keeps a DataFrame that is in memory, for `summary`.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts
        y : ignored
        sample_weight : optional
            A column's name, a Series, or an array with a weight for each unit.
            The weights multiply the squared distances.

        Returns
        -------
        self
            The fitted estimator.
        """
        with open_source(X, sample_weight, dtype=self.dtype) as given:
            options = self._options(given)
            few = not options.has_many(given.n_units)
            geometry, source, own_rows = embedding_of(given, collect=few)
            _require_distinct(source, geometry, options.n_clusters)
            found = best_partition(geometry, options)
            order = self._store_prototypes(source, found)
            self._remember(given)
            assignment = _assignment_from(found, order) or self._assigned(source)
            self._store_units(source, own_rows, assignment)
            self._table, self._weights, self._inertia = given.held_table(), source.weights, None
            if self._table is None:
                self._weights = None
                self._inertia = _inertia_of(source, geometry, assignment.labels, found, order)
        if not found.converged:
            message = "The clusters were still moving. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _clusters(self, source: Source, shares: np.ndarray) -> Iterator[Source]:
        """Sources whose groups are the clusters in turn, from labels or fuzzy memberships."""
        fuzziness = self._fuzziness()
        if fuzziness is None:
            yield source.grouped(Groups(shares, pd.RangeIndex(self.n_clusters)))
            return
        for column in shares.T:
            yield source.weighted(source.weights * column**fuzziness)

    def _store_centres(self, source: Source, shares: np.ndarray) -> None:
        """Keep the barycenters, and the exact means of the variables in which those are not."""
        centres = pd.concat(map(barycenters_of, self._clusters(source, shares)))
        self.cluster_centers_ = centres.set_axis(pd.RangeIndex(len(centres), name="cluster"))
        self._means: dict[int, Column] = {}
        for j, column in enumerate(columns_of(centres, categorical=True)):
            if not column.type.exact_barycenters:
                parts = [means_of(each)[0] for each in self._clusters(source.select([j]), shares)]
                cells = Ragged.concatenate([part.cells for part in parts])
                self._means[j] = parts[0]._replace(units=self.cluster_centers_.index, cells=cells)

    def _store_prototypes(self, source: Source, found: Partition) -> np.ndarray:
        """Keep the prototypes and weights in the order of their first units, and give that."""
        k, hard = int(self.n_clusters), self._fuzziness() is None
        labels = found.shares if hard else found.shares.argmax(1)
        order = in_order_of_appearance(source.joined(pd.unique(labels[source.weights > 0])), k)
        shares = np.argsort(order)[labels] if hard else found.shares[:, order]
        sizes = np.bincount(shares, source.weights, k) if hard else source.weights @ shares
        if not source.summed(sizes).all():
            raise ValueError(
                f"Fewer than {k} clusters have units, since some units differ only by rounding or "
                "in how they are cut into bins. Lower n_clusters."
            )
        self._store_centres(source, shares)
        self.relevance_, self._n_features_out, self.n_iter_ = None, k, found.n_iter
        if found.relevance is not None:
            names = source.names.to_flat_index()
            names = pd.MultiIndex.from_product([names, PARTS]) if self.separate else names
            self.relevance_ = pd.DataFrame(
                found.relevance[order], self.cluster_centers_.index, names
            )
        return order

    def _store_units(self, source: Source, own_rows: slice, assignment: Assignment) -> None:
        """Keep the labels of the caller's units, and the criterion and cluster sizes of all."""
        labels, costs, shares = assignment
        self.labels_, self.inertia_ = labels[own_rows], float(source.weighted_sum(costs))
        self._cluster_sizes = source.summed(np.bincount(labels, minlength=self._n_features_out))
        if shares is not None:
            self.memberships_ = shares[own_rows]

    def _prototypes(self) -> FittedPrototypes:
        return FittedPrototypes.of(self.cluster_centers_, self._means, self.relevance_)

    def _assigned(self, source: Source) -> Assignment:
        prototypes, fuzziness = self._prototypes(), self._fuzziness()
        found = source.per_unit(lambda batch: prototypes.assign(batch, fuzziness))
        return jax.tree.map(np.array, found)

    def _assigned_rows(self, X: Table, part: str) -> UnitArray:
        """Give one field of the `Assignment` of new units."""

        def rows(batch: Batch) -> UnitArray:
            return getattr(self._prototypes().assign(batch, self._fuzziness()), part)

        return self._for_each_unit(X, rows, rows)

    def predict(self, X: Table) -> UnitArray:
        """Find the nearest prototype to each unit.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts

        Returns
        -------
        array of shape (n,)
            The number of each unit's cluster.
        """
        return self._assigned_rows(X, "labels")

    def transform(self, X: Table) -> UnitArray:
        """Measure each unit's distance to each prototype.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts

        Returns
        -------
        array of shape (n, n_clusters)
            The Mallows distances, with any adaptive weights.
        """

        def distances(batch: Batch) -> UnitArray:
            return self._prototypes().squares(batch) ** 0.5

        return self._for_each_unit(X, distances, distances)

    def score(
        self, X: Table, y: Target | None = None, sample_weight: PerUnit | None = None
    ) -> float:
        """Measure how well the prototypes fit some units.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts
        y : ignored
        sample_weight : optional
            A column's name, a Series, or an array with a weight for each unit.

        Returns
        -------
        float
            Minus the criterion of these units, so that higher is better.
        """
        with self._scored_units(X, sample_weight) as source:
            return -float(source.weighted_sum(self._assigned(source).costs))

    @property
    def _sizes(self) -> np.ndarray:
        return self._cluster_sizes

    def decomposition(self) -> Inertia:
        """Divide the training units' inertia between and within the clusters.

        Returns
        -------
        Inertia
            The sums, also by variable and by cluster.
        """
        check_is_fitted(self)
        return self._inertia or super().decomposition()

    def summary(self) -> Summary:
        """Summarise the fit.

        Returns
        -------
        Summary
            The Huygens decomposition by cluster and variable, the prototypes, and any weights.
        """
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
        The number of k-means++ starts, and their seed. By default, the search stops when more
        starts are unlikely to find better.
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
        adaptive: Adaptation = None,
        separate: bool = False,
        n_init: int | None = None,
        max_iter: int = 1000,
        tol: float = 1e-8,
        random_state: RandomState = 0,
        dtype: DTypeLike = "float64",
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
        adaptive: Adaptation = None,
        separate: bool = False,
        n_init: int | None = None,
        max_iter: int = 1000,
        tol: float = 1e-8,
        random_state: RandomState = 0,
        dtype: DTypeLike = "float64",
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

    def predict_proba(self, X: Table) -> UnitArray:
        """Find each unit's membership in each cluster.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts

        Returns
        -------
        array of shape (n, n_clusters)
            The memberships, which add up to 1 for each unit.
        """
        return self._assigned_rows(X, "memberships")
