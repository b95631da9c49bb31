"""Inertia, and its decomposition between and within groups."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sda_jax import core
from sda_jax.runtime import compute, pad, padded_size
from sda_jax.stats.centres import barycenters_by_group
from sda_jax.tables.arguments import Keys, PerUnit, Table
from sda_jax.tables.sources.batch import Batch, GroupedColumn
from sda_jax.tables.sources.opening import open_source
from sda_jax.tables.sources.source import Source
from sda_jax.tables.text.screen import table_text

_PARTS = ["total", "between", "within"]


@dataclass(frozen=True)
class Inertia:
    """Sums of squared Mallows distances, where `total = between + within`.

    `by_variable` and `by_group` hold the same three sums for each variable and for each group.
    `by_group_and_variable` has a row for each group, and columns `(part, variable)`.
    """

    total: float
    between: float
    within: float
    by_variable: pd.DataFrame
    by_group: pd.DataFrame
    by_group_and_variable: pd.DataFrame

    def __repr__(self) -> str:
        return (
            f"Inertia: total {self.total:.6g} = between {self.between:.6g} + within "
            f"{self.within:.6g}\n\n{table_text(self.by_variable)}\n\n{table_text(self.by_group)}"
        )


def _between_and_within(part: GroupedColumn, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Each group's share of one variable's inertia between groups, and its inertia within."""
    between, within = np.zeros((2, n_groups))
    if part.scatter is not None:
        within += np.bincount(part.groups, part.scatter, n_groups)
    column, weights, groups, _ = part.usable()
    if len(weights):
        size = padded_size(len(weights))
        cells, order, group_order = column.type.space(column, groups)
        arguments = cells, pad(weights, size), pad(groups, size), order, group_order
        found = compute(core.huygens, *arguments, n_groups=padded_size(n_groups))
        within += found.within[:n_groups]
        if (groups != groups[0]).any():
            between += found.between[:n_groups]
    return between, within


def inertia_of(source: Source) -> Inertia:
    """The inertia between and within the groups of a source."""
    groups = source.group_names("all")

    def summarise(part: GroupedColumn) -> GroupedColumn:
        centres = barycenters_by_group(part)
        _, within = _between_and_within(part, len(groups))
        return centres._replace(scatter=within[centres.groups])

    parts = source.condensed(summarise, Batch.columns_for_means)
    between, within = np.stack([_between_and_within(part, len(groups)) for part in parts], axis=-1)
    return labelled_inertia(between, within, groups, source.names)


def labelled_inertia(
    between: np.ndarray, within: np.ndarray, groups: pd.Index, variables: pd.Index
) -> Inertia:
    """The decomposition whose parts have a row for each group and a column for each variable."""
    sums = np.stack([between + within, between, within])
    columns = pd.MultiIndex.from_product([_PARTS, variables.to_flat_index()])
    overall = dict(zip(_PARTS, sums.sum((1, 2)).tolist(), strict=True))
    return Inertia(
        **overall,
        by_variable=pd.DataFrame(sums.sum(1).T, variables, _PARTS),
        by_group=pd.DataFrame(sums.sum(2).T, groups, _PARTS),
        by_group_and_variable=pd.DataFrame(np.hstack(list(sums)), groups, columns),
    )


def inertia(table: Table, labels: Keys | None = None, *, weights: PerUnit | None = None) -> Inertia:
    """The Huygens decomposition of a table's inertia, equation (30) of Brito (2018).

    Each variable skips its missing cells.

    Parameters
    ----------
    table : DataFrame, Series, core cells or TableParts
    labels : optional
        A key or a list of keys: the name of a column or index level, or a label for each unit.
    weights : optional
        A column's name, a Series or an array. They multiply the squared distances as they are.

    Returns
    -------
    Inertia
        The total, between and within sums, also by variable and by group.

    Examples
    --------
    >>> found = inertia(pd.Series([0.0, 2.0, 10.0, 12.0]), ["a", "a", "b", "b"])
    >>> round(found.between), round(found.within)
    (100, 4)
    """
    with open_source(table, weights, by=labels, weights_name="weights") as source:
        return inertia_of(source)
