"""Hierarchical clustering from the top down, by questions (Brito and Chavent, 2012)."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from sda_jax.models.clustering.base import MOST_CLUSTERS, Hierarchy
from sda_jax.models.clustering.questions import Questions, Split
from sda_jax.models.summary import Summary
from sda_jax.runtime import check_count
from sda_jax.stats.events import Event
from sda_jax.stats.geometry import geometry_of
from sda_jax.stats.objects import Rule
from sda_jax.tables.frames import complete_columns
from sda_jax.tables.grouping import weights_of
from sda_jax.tables.pytrees import table_of


@dataclass
class _Node:
    parent: int = -1
    condition: Event | None = None
    rule: Rule = field(default_factory=Rule)
    gain: float = 0.0


def _grow(questions: Questions, n: int, count: int) -> list[_Node]:
    """The nodes in the order in which they arise. The two halves of a split follow each other."""
    nodes, leaves = [_Node()], {0: np.arange(n)}
    splits: dict[int, Split | None] = {}
    while len(leaves) < count:
        splits |= {i: questions.best(rows) for i, rows in leaves.items() if i not in splits}
        possible = {i: split for i in leaves if (split := splits[i]) is not None}
        if not possible:
            raise ValueError(
                f"No question splits any of {len(leaves):,} clusters, since their units have the "
                f"same medians and main categories. Ask for at most n_clusters={len(leaves)}."
            )
        i = max(possible, key=lambda i: possible[i].gain)
        (nodes[i].gain, question, yes), rows = possible[i], leaves.pop(i)
        for condition, part in ((question, rows[yes]), (question.negated(), rows[~yes])):
            leaves[len(nodes)] = part
            nodes.append(_Node(i, condition, Rule(*nodes[i].rule.events, condition)))
    return nodes


def _depth_first(nodes: list[_Node]) -> list[int]:
    halves, order, waiting = {node.parent: i for i, node in enumerate(nodes) if i}, [], [0]
    while waiting:
        order.append(i := waiting.pop())
        waiting += [halves[i], halves[i] - 1] if i in halves else []
    return order


class DivisiveClustering(Hierarchy):
    """Split one cluster at a time, by the question that lowers the inertia most.

    A numeric question is `median variable ≤ c`, where c is an edge of some unit's bin: a unit
    answers yes if at least half of its mass does. A question on categories is a subset of them,
    with the same rule. Columns may be any mix of types.

    Parameters
    ----------
    n_clusters : int

    Attributes
    ----------
    labels_ : ndarray
        Clusters are numbered as they come in the printed tree.
    rules_ : list of Rule
        For each cluster, the symbolic object whose extent it is.
    tree_ : DataFrame
        The nodes, depth first: their `parent`, `depth`, `condition`, `units` and `inertia`. A split
        has its `step` and the inertia that it `explained`, and a leaf has its `cluster`.
    inertia_ : float
        The inertia within the clusters.

    Examples
    --------
    >>> import sda_jax as sda
    >>> DivisiveClustering(2).fit(sda.datasets.load_airports()).rules_
    [median passengers ≤ 200, median passengers > 200]
    """

    def __init__(self, n_clusters: int = 8) -> None:
        self.n_clusters = n_clusters

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to a table, or to core cells of shape `(n, p)`.

        `sample_weight` multiplies the squared distances. The model keeps the table, for `summary`.
        """
        check_count("n_clusters", self.n_clusters, most=MOST_CLUSTERS)
        X, sample_weight = self._split_weights(X, sample_weight)
        table = table_of(X)
        columns = complete_columns(table, True)
        weights = weights_of(table, sample_weight, "sample_weight")
        kept = weights > 0
        geometry = geometry_of([column.select(kept) for column in columns], weights[kept])
        self._nodes = nodes = _grow(Questions(geometry), geometry.n, self.n_clusters)
        self._remember_variables(X, list(table.columns))
        order, parents = _depth_first(nodes), [node.parent for node in nodes]
        self._leaves = list(pd.Index(order).difference(parents, sort=False))
        self.rules_ = [nodes[i].rule for i in self._leaves]
        self._table = table.copy(deep=False)
        self._weights = weights
        self.labels_ = self._labels(columns)
        sums, depth = np.zeros((len(nodes), 2)), np.zeros(len(nodes), int)
        within = self.decomposition().by_group["within"]
        sums[self._leaves] = np.column_stack([np.bincount(self.labels_), within])
        sums[:, 1] += [node.gain for node in nodes]
        for i in range(len(nodes) - 1, 0, -1):
            sums[parents[i]] += sums[i]
        for i in range(1, len(nodes)):
            depth[i] = depth[parents[i]] + 1
        self.inertia_ = float(within.sum())
        tree = {
            "parent": pd.Series(parents, dtype="Int64").iloc[1:],
            "depth": pd.Series(depth),
            "condition": pd.Series(
                [node.condition.text() if node.condition else "all" for node in nodes]
            ),
            "units": pd.Series(sums[:, 0].astype(int)),
            "inertia": pd.Series(sums[:, 1]),
            "step": pd.Series(range(1, len(self._leaves)), parents[1::2], "Int64"),
            "explained": pd.Series([node.gain for node in nodes]),
            "cluster": pd.Series(range(len(self._leaves)), self._leaves, "Int64"),
        }
        self.tree_ = pd.DataFrame(tree, pd.Index(order, name="node"))
        return self

    def _labels(self, columns: list[Any]) -> np.ndarray:
        by_name = {column.name: column for column in columns}
        rows = {0: np.arange(len(columns[0].cells))}
        labels = np.empty(len(columns[0].cells), np.int64)
        for i in range(1, len(self._nodes), 2):
            question, here = self._nodes[i].condition, rows.pop(self._nodes[i].parent)
            assert question is not None
            yes = question.holds(by_name[question.variable].take(here))
            rows[i], rows[i + 1] = here[yes], here[~yes]
        for cluster, i in enumerate(self._leaves):
            labels[rows[i]] = cluster
        return labels

    def predict(self, X: Any) -> np.ndarray:
        """The cluster whose rule each unit meets."""
        return self._labels(complete_columns(self._same_table(X), True))

    def tree_text(self) -> str:
        """The tree, with each split's share of the total inertia."""
        check_is_fitted(self)
        lines, total, stems = [], self.tree_["inertia"].iloc[0] or 1, {0: ""}
        for node in self.tree_.itertuples():
            stem, last = "" if pd.isna(node.parent) else stems[node.parent], node.Index % 2 == 0
            branch = ""
            if node.depth > 0:
                branch = "└─ " if last else "├─ "
                stems[node.Index] = stem + ("   " if last else "│  ")
            what = f"cluster {node.cluster}"
            if pd.isna(node.cluster):
                what = f"split {node.step} explains {node.explained / total:.1%}"
            lines.append(f"{stem}{branch}{node.condition}: {node.units:,} units, {what}")
        return "\n".join(lines)

    def summary(self) -> Summary:
        """The Huygens decomposition by cluster and variable, the tree, and the rules."""
        check_is_fitted(self)
        rules = "\n".join(f"{cluster}: {rule}" for cluster, rule in enumerate(self.rules_))
        return self._summary("Divisive clustering", None, self.tree_text(), f"Rules\n{rules}")
