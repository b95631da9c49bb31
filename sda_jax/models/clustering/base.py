"""What the clustering estimators share."""

import numpy as np
import pandas as pd
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from sda_jax.core.cells import Cells
from sda_jax.models.base import SymbolicEstimator
from sda_jax.models.summary import Summary, brief
from sda_jax.stats.centres import barycenters_of
from sda_jax.stats.huygens import Inertia, inertia
from sda_jax.tables.arguments import PerUnit, Table, Target, UnitArray
from sda_jax.tables.pytrees import like_given
from sda_jax.tables.sources.opening import open_source
from sda_jax.tables.text.screen import table_text

MOST_CLUSTERS = 10_000


def too_few_distinct(wanted: int, found: int) -> ValueError:
    """The error for more clusters than the units allow."""
    return ValueError(
        f"n_clusters={wanted} is more than the {found:,} distinct units that have a weight. "
        f"Ask for at most {found:,}."
    )


def in_order_of_appearance(labels: np.ndarray, count: int) -> np.ndarray:
    """The `count` clusters in the order of their first units. Empty clusters come last."""
    return pd.unique(np.r_[labels, np.arange(count)])


def titled(title: str, table: pd.DataFrame) -> str:
    """A table under its title, continued below where it is wider than a screen."""
    return f"{title}\n{table_text(table)}"


class Clustering(ClusterMixin, SymbolicEstimator):
    """An estimator that gives `labels_` to its training units, and keeps them for summaries."""

    labels_: np.ndarray
    _table: pd.DataFrame | Cells
    _weights: np.ndarray | None = None

    def fit_predict(self, X: Table, y: Target | None = None, **options: PerUnit) -> UnitArray:
        """Fit the model, and give its `labels_`.

        Parameters
        ----------
        X, y, **options
            The arguments of `fit`.

        Returns
        -------
        array of shape (n,)
            Each unit's cluster.
        """
        return like_given(self.fit(X, y, **options).labels_, X)

    def decomposition(self) -> Inertia:
        """Divide the training units' inertia between and within the clusters.

        Returns
        -------
        Inertia
            The sums, also by variable and by cluster.
        """
        check_is_fitted(self)
        labels = pd.Index(self.labels_, name="cluster")
        return inertia(self._table, labels, weights=self._weights)

    @property
    def _sizes(self) -> np.ndarray:
        return np.bincount(self.labels_)

    def _summary(self, what: str, cells: pd.DataFrame | None, *notes: str) -> Summary:
        parts = self.decomposition()
        table = parts.by_group.copy()
        table.insert(0, "units", self._sizes[table.index])
        by_variable = parts.by_variable.assign(explained=lambda x: x["between"] / x["total"])
        tables = {
            "By variable": by_variable,
            "Within, by cluster and variable": parts.by_group_and_variable["within"],
        }
        if cells is not None:
            tables["Prototypes"] = brief(cells)
        shown = [titled(title, each) for title, each in tables.items()]
        heading = (
            f"{what} of {self._sizes.sum():,} units into {len(table):,} clusters\n"
            f"Inertia {parts.total:.6g} = between {parts.between:.6g} + within {parts.within:.6g}"
        )
        return Summary(heading, table, "\n\n".join([*shown, *notes]))


class Hierarchy(Clustering):
    """A clustering that is a cut through a tree."""

    @property
    def cluster_centers_(self) -> pd.DataFrame:
        """Each cluster's barycenter."""
        check_is_fitted(self)
        labels = pd.Index(self.labels_, name="cluster")
        with open_source(self._table, self._weights, by=labels) as source:
            return barycenters_of(source)
