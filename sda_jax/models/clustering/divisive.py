"""Hierarchical clustering from the top down, by questions (Brito and Chavent, 2012)."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from sda_jax.models.clustering.base import MOST_CLUSTERS, Hierarchy
from sda_jax.models.clustering.questions import Questions, Shortlist, Split
from sda_jax.models.summary import Summary
from sda_jax.runtime import check_count
from sda_jax.stats.events import Event
from sda_jax.stats.geometry import geometry_of
from sda_jax.stats.objects import Rule
from sda_jax.tables.arguments import PerUnit, Table, Target, UnitArray
from sda_jax.tables.sources.batch import Batch
from sda_jax.tables.sources.whole import whole_columns, whole_frame, whole_source


@dataclass
class _Node:
    """A cluster: those of its parent's units that meet the `condition`.

    `rule` joins all conditions from the root down, and `gain` is the inertia that the node's own
    split explains.
    """

    parent: int = -1
    condition: Event | None = None
    rule: Rule = field(default_factory=Rule)
    gain: float = 0.0


def _best_leaf(
    questions: Questions, shortlists: dict[int, Shortlist], splits: dict[int, Split]
) -> int:
    """The leaf whose split gains most. Only the leaves that could be it are added to `splits`."""

    def most(leaf: int) -> float:
        return splits[leaf].gain if leaf in splits else shortlists[leaf].most

    possible = [leaf for leaf, shortlist in shortlists.items() if shortlist.finalists]
    if not possible:
        raise ValueError(
            f"No question splits any of {len(shortlists):,} clusters, since their units have the "
            f"same medians and main categories. Ask for at most n_clusters={len(shortlists)}."
        )
    while (leaf := max(possible, key=most)) not in splits:
        splits[leaf] = questions.best(shortlists[leaf])
    return leaf


def _grow(questions: Questions, n_units: int, n_clusters: int) -> list[_Node]:
    """The tree's nodes in the order in which they arise: the root, and then yes and no in turn."""
    nodes, new_leaves = [_Node()], {0: np.arange(n_units)}
    shortlists: dict[int, Shortlist] = {}
    splits: dict[int, Split] = {}
    for _ in range(n_clusters - 1):
        shortlists |= {leaf: questions.shortlist(rows) for leaf, rows in new_leaves.items()}
        parent = _best_leaf(questions, shortlists, splits)
        split, rows, new_leaves = splits.pop(parent), shortlists.pop(parent).rows, {}
        nodes[parent].gain = split.gain
        halves = (split.question, rows[split.yes]), (split.question.negated(), rows[~split.yes])
        for condition, half in halves:
            new_leaves[len(nodes)] = half
            nodes.append(_Node(parent, condition, Rule(*nodes[parent].rule.events, condition)))
    return nodes


def _depth_first(nodes: list[_Node]) -> list[int]:
    """The nodes' numbers as the tree is printed: each before its halves, and yes before no."""
    yes_halves = {nodes[i].parent: i for i in range(1, len(nodes), 2)}
    order, waiting = [], [0]
    while waiting:
        node = waiting.pop()
        order.append(node)
        if node in yes_halves:
            waiting += [yes_halves[node] + 1, yes_halves[node]]
    return order


def _tree_table(
    nodes: list[_Node], leaves: list[int], sizes: np.ndarray, within: np.ndarray
) -> pd.DataFrame:
    """The nodes as `tree_` shows them, from the size and the inertia within each of the leaves."""
    parents, gains = [node.parent for node in nodes], np.array([node.gain for node in nodes])
    units, depth, inertia = np.zeros(len(nodes), int), np.zeros(len(nodes), int), gains.copy()
    units[leaves], inertia[leaves] = sizes, within
    for i in reversed(range(1, len(nodes))):
        units[parents[i]] += units[i]
        inertia[parents[i]] += inertia[i]
    for i in range(1, len(nodes)):
        depth[i] = depth[parents[i]] + 1
    conditions = [node.condition.text() if node.condition else "all" for node in nodes]
    columns = {
        "parent": pd.Series(parents, dtype="Int64").iloc[1:],
        "depth": pd.Series(depth),
        "condition": pd.Series(conditions),
        "units": pd.Series(units),
        "inertia": pd.Series(inertia),
        "step": pd.Series(range(1, len(leaves)), parents[1::2], "Int64"),
        "explained": pd.Series(gains),
        "cluster": pd.Series(range(len(leaves)), leaves, "Int64"),
    }
    return pd.DataFrame(columns, pd.Index(_depth_first(nodes), name="node"))


class DivisiveClustering(Hierarchy):
    """Split one cluster at a time, by the question that lowers the inertia most.

    A numeric question is `median variable ≤ c`, where c is an edge of some unit's bin: a unit
    answers yes if at least half of its mass does. A question on categories is a subset of them,
    with the same rule. One on a joint variable is about a mean, a deviation or a correlation within
    its cells. Columns may be any mix of types.

    Parameters
    ----------
    n_clusters : int
        The number of leaves.

    Attributes
    ----------
    labels_ : ndarray
        Each unit's cluster. Clusters are numbered as they come in the printed tree.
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

    def fit(self, X: Table, y: Target | None = None, sample_weight: PerUnit | None = None) -> Self:
        """Grow the tree. The model keeps the table, for `summary`.

        Parameters
        ----------
        X
            A table without missing cells, or core cells of shape `(n, p)`.
        y
            Ignored.
        sample_weight
            A factor of each unit's squared distances, or the name of the column that holds them.

        Returns
        -------
        Self
            The fitted model.
        """
        check_count("n_clusters", self.n_clusters, most=MOST_CLUSTERS)
        source = whole_source(X, sample_weight)
        weighted = source.weights > 0
        columns = [column.select(weighted) for column in whole_columns(source)]
        geometry = geometry_of(columns, source.weights[weighted])
        questions = Questions(geometry)
        self._nodes = nodes = _grow(questions, source.n_weighted, self.n_clusters)
        parents = {node.parent for node in nodes}
        self._leaves = [i for i in _depth_first(nodes) if i not in parents]
        self._table, self._weights = whole_frame(source), source.weights
        self._remember(source)
        self.rules_ = [nodes[i].rule for i in self._leaves]
        self.labels_ = source.per_unit(self._labels)
        if geometry.own:
            del questions, geometry  # the decomposition needs as much memory again
            within = self.decomposition().by_group["within"].to_numpy()
        else:
            labels = self.labels_[weighted]
            leaves = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
            within = np.array([questions.inertia(rows) for rows in leaves])
        self.inertia_ = float(within.sum())
        self.tree_ = _tree_table(nodes, self._leaves, np.bincount(self.labels_), within)
        return self

    def _labels(self, batch: Batch) -> np.ndarray:
        """Send a batch's units down the tree, one split after another."""
        columns = {column.name: column for column in batch.complete_columns(categorical=True)}
        n = len(batch.weights)
        rows_at = {0: np.arange(n)}
        for i in range(1, len(self._nodes), 2):
            question, rows = self._nodes[i].condition, rows_at.pop(self._nodes[i].parent)
            assert question is not None
            yes = question.holds(columns[question.variable].take(rows))
            rows_at[i], rows_at[i + 1] = rows[yes], rows[~yes]
        labels = np.empty(n, np.int64)
        for cluster, leaf in enumerate(self._leaves):
            labels[rows_at[leaf]] = cluster
        return labels

    def predict(self, X: Table) -> UnitArray:
        """Find the cluster whose rule each unit meets.

        Parameters
        ----------
        X
            A table with the variables of the fit, or core cells of shape `(n, p)`.

        Returns
        -------
        array
            Each unit's cluster.
        """
        return self._for_each_unit(X, self._labels, self._labels)

    def tree_text(self) -> str:
        """Draw the tree as text.

        Returns
        -------
        str
            A line for each node, with each split's share of the total inertia.
        """
        check_is_fitted(self)
        total = self.tree_["inertia"].iloc[0] or 1
        lines, indents = [], {0: ""}
        for node in self.tree_.itertuples():
            branch = ""
            if node.depth > 0:
                is_last = node.Index % 2 == 0  # the half that answers no
                indent = indents[node.parent]
                branch = indent + ("└─ " if is_last else "├─ ")
                indents[node.Index] = indent + ("   " if is_last else "│  ")
            if pd.isna(node.cluster):
                role = f"split {node.step} explains {node.explained / total:.1%}"
            else:
                role = f"cluster {node.cluster}"
            lines.append(f"{branch}{node.condition}: {node.units:,} units, {role}")
        return "\n".join(lines)

    def summary(self) -> Summary:
        """Describe the clusters and the questions that lead to them.

        Returns
        -------
        Summary
            The Huygens decomposition by cluster and variable, the tree, and the rules.
        """
        check_is_fitted(self)
        rules = "\n".join(f"{cluster}: {rule}" for cluster, rule in enumerate(self.rules_))
        return self._summary("Divisive clustering", None, self.tree_text(), f"Rules\n{rules}")
