"""Dynamic clustering, hard and fuzzy, as scikit-learn estimators."""

import warnings
from typing import Any, Self

import jax
import numpy as np
import pandas as pd
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from sda_jax import core
from sda_jax.core.kmeans import FEW_UNITS, memberships
from sda_jax.models.base import Summary, seed_of, table_of
from sda_jax.models.clustering.base import (
    MOST_CLUSTERS,
    Clustering,
    in_order_of_appearance,
    too_few_distinct,
)
from sda_jax.stats.centres import barycenter
from sda_jax.stats.distances import distances_by_part, summed_terms
from sda_jax.stats.geometry import Geometry, geometry_of
from sda_jax.tables.backend import aligned, by_rows, compute, padded_size, require_memory
from sda_jax.tables.columns import complete_columns
from sda_jax.tables.grouping import weights_of
from sda_jax.tables.jobs import run_jobs
from sda_jax.tables.validation import check_choice, check_count, check_tolerance

PARTS = ["position", "dispersion"]
# Above this many units, the starts run on the principal axes that miss only a small share, and
# stop early. The best is then finished.
MANY_UNITS, MISSED_SHARE, ROUGH_TOLERANCE = 2**15, 1e-3, 2e-6
# Clusters this tight beside the gaps between them leave a matrix product too few digits.
DOUBTFUL_SHARE = 1e-7


def _leading(geometry: Geometry, least: int) -> np.ndarray:
    """The vectors on at least `least` of their principal axes, if that is much shorter."""
    vectors = geometry.vectors
    if not 2 * least <= vectors.shape[1] <= 2048:
        return vectors
    spread, axes = geometry.principal_axes()
    count = 8 * -(-max(least, (spread[::-1].cumsum() > MISSED_SHARE * spread.sum()).sum()) // 8)
    if 3 * count > 2 * len(spread):
        return vectors
    return np.matmul(vectors, axes[:, :count], out=aligned((len(vectors), count)))


def _search(points: Any, weights: Any, seed: Any, options: Any, **static: Any) -> Any:
    return core.fit_kmeans(points, weights, key=jax.random.key(seed), **options, **static)


def _finish(points: Any, weights: Any, start: Any, options: Any, **static: Any) -> Any:
    return core.fit_kmeans(points, weights, start=start, **options, **static)


def _memberships(squares: Any, fuzziness: Any) -> Any:
    return memberships(squares.T, fuzziness).T


class DynamicClustering(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clustering):
    """The methods of `KMeans` and `FuzzyCMeans`."""

    n_clusters: int
    adaptive: str | None
    separate: bool
    n_init: int
    max_iter: int
    tol: float
    random_state: Any

    def _fuzziness(self) -> float | None:
        return None

    def _adaptive(self, geometry: Geometry, exact: bool) -> core.Adaptive | None:
        """The parts of the vectors, or those of the `exact` points."""
        if self.adaptive is None:
            return None
        check_choice("adaptive", self.adaptive, ["global", "cluster"])
        sides = 1 + bool(self.separate)
        parts, count = (
            geometry.variable * sides + ~geometry.is_position * (sides - 1),
            len(geometry.bases) * sides,
        )
        total = np.bincount(parts, geometry.spread, count)
        if exact:
            parts = np.r_[parts[geometry.is_exact], (np.array(geometry.own, int) + 1) * sides - 1]
        family = np.arange(count) % sides
        return core.Adaptive(np.eye(count)[parts], family, total, self.adaptive == "cluster")

    def _solve(self, geometry: Geometry, direct: bool = False) -> Any:
        """Search on the vectors. If they only approximate the units, finish on those."""
        size, weights = padded_size(int(self.n_clusters), 8), geometry.weights
        need = len(weights) * size * (3 + 3 * len(geometry.own))
        require_memory(need, f"Finding {self.n_clusters:,} clusters", "Ask for fewer.")
        adaptive = self._adaptive(geometry, False)
        options = {
            "n_clusters": int(self.n_clusters),
            "fuzziness": self._fuzziness(),
            "adaptive": adaptive,
            "max_iter": int(self.max_iter),
            "tol": float(self.tol),
        }
        many = geometry.n > MANY_UNITS
        vectors = (
            _leading(geometry, 2 * size)
            if many and not (self.adaptive or direct)
            else geometry.vectors
        )
        rough = options | {"tol": max(float(self.tol), ROUGH_TOLERANCE * many)}
        # Two halves of the starts keep two cores busier than one search does.
        halves = 2 if geometry.n > 2 * FEW_UNITS and self.n_init > 1 else 1
        static = {"max_clusters": size, "direct": direct}
        shape = static | {"heavy": len(weights) > 64, "n_init": -(-int(self.n_init) // halves)}

        def search(seed: int) -> Any:
            return compute(_search, core.Points(vectors), weights, seed, rough, **shape)

        seeds = [seed_of(self.random_state) + half for half in range(halves)]
        fit = min(run_jobs(search, seeds), key=lambda fit: fit.criterion)
        scale = geometry.spread.sum()
        if adaptive is not None:
            scale = (fit.relevance[: self.n_clusters] @ adaptive.total).max()
        if not direct and fit.criterion < DOUBTFUL_SHARE * scale:
            return self._solve(geometry, direct=True)
        if not geometry.own and not many:
            return fit
        options["adaptive"] = self._adaptive(geometry, True)
        exact = compute(_finish, geometry.points, weights, fit.memberships, options, **static)
        return exact._replace(n_iter=np.maximum(fit.n_iter, exact.n_iter))

    def _prototypes(self, shares: np.ndarray) -> pd.DataFrame:
        return barycenter(self._table, pd.Index(shares.argmax(1)), self._weights)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to a table, or to core cells of shape `(n, p)`.

        `sample_weight` multiplies the squared distances. The model keeps the table, for `summary`.
        """
        check_count("n_clusters", self.n_clusters, most=MOST_CLUSTERS)
        check_count("n_init", self.n_init)
        check_count("max_iter", self.max_iter)
        check_tolerance(self.tol)
        table, k = table_of(X), self.n_clusters
        columns, weights = (
            complete_columns(table, True),
            weights_of(table, sample_weight, "sample_weight"),
        )
        weighted = np.flatnonzero(weights)
        for rows in (weighted[: 4 * k], weighted):
            if (distinct := len(rows) - int(table.iloc[rows].duplicated().sum())) >= k:
                break
        else:
            raise too_few_distinct(k, distinct)
        fit = self._solve(geometry_of(columns, weights))
        shares = fit.memberships[: len(table), :k]
        order = in_order_of_appearance(shares.argmax(1)[weighted], k)
        self._table, self._weights = table.copy(deep=False), weights
        centres = self._prototypes(shares[:, order])
        if len(centres) < k or centres.isna().any(axis=None):
            raise ValueError(
                f"Fewer than {k} clusters have units, since some units differ only by rounding or "
                "in how they are cut into bins. Lower n_clusters."
            )
        self._remember_variables(X, list(table.columns))
        self.cluster_centers_ = centres.set_axis(pd.RangeIndex(k, name="cluster"))
        self.relevance_, self._n_features_out, self.n_iter_ = None, k, int(fit.n_iter)
        if fit.relevance is not None:
            names = table.columns.to_flat_index()
            parts = pd.MultiIndex.from_product([names, PARTS]) if self.separate else names
            self.relevance_ = pd.DataFrame(fit.relevance[order], self.cluster_centers_.index, parts)
        squares = self._squares(columns)
        self.labels_, self.inertia_ = squares.argmin(1), float(weights @ self._costs(squares))
        self._assigned(squares)
        if not fit.converged:
            message = "The clusters were still moving. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _assigned(self, squares: np.ndarray) -> None:
        """Keep what else is needed of the training units' squared distances."""

    def _costs(self, squares: np.ndarray) -> np.ndarray:
        return squares.min(1)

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

    def _new_squares(self, X: Any) -> np.ndarray:
        return self._squares(complete_columns(self._same_table(X), True))

    def predict(self, X: Any) -> np.ndarray:
        """The nearest prototype to each unit."""
        return self._new_squares(X).argmin(1)

    def transform(self, X: Any) -> np.ndarray:
        """Each unit's distance to each prototype."""
        return np.sqrt(self._new_squares(X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the criterion of these units."""
        costs = self._costs(self._new_squares(X))
        return -float(weights_of(table_of(X), sample_weight, "sample_weight") @ costs)

    def summary(self) -> Summary:
        """The Huygens decomposition by cluster and variable, the prototypes, and any weights."""
        check_is_fitted(self)
        notes = [f"Criterion {self.inertia_:.6g}, after {self.n_iter_} steps"]
        if self.relevance_ is not None:
            notes.insert(0, f"Adaptive weights\n{self.relevance_.round(4).to_string()}")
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
    ) -> None:
        self.n_clusters = n_clusters
        self.adaptive = adaptive
        self.separate = separate
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state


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
    ) -> None:
        self.n_clusters = n_clusters
        self.fuzziness = fuzziness
        self.adaptive = adaptive
        self.separate = separate
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _fuzziness(self) -> float:
        if not 1 < self.fuzziness <= 50:
            raise ValueError(f"fuzziness must be above 1 and at most 50, not {self.fuzziness!r}.")
        return float(self.fuzziness)

    def _prototypes(self, shares: np.ndarray) -> pd.DataFrame:
        masses = shares.T ** self._fuzziness() * self._weights
        return pd.concat([barycenter(self._table, weights=x) for x in masses if x.any()])

    def _shares(self, squares: np.ndarray) -> np.ndarray:
        return by_rows(_memberships, squares, len(squares), self._fuzziness())

    def _assigned(self, squares: np.ndarray) -> None:
        self.memberships_ = self._shares(squares)

    def _costs(self, squares: np.ndarray) -> np.ndarray:
        return (self._shares(squares) ** self._fuzziness() * squares).sum(1)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each unit's membership in each cluster."""
        return self._shares(self._new_squares(X))
