"""Inertia, and its decomposition between and within groups."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sda_jax import core
from sda_jax.runtime import compute, pad, padded_size
from sda_jax.stats.centres import centres_of_parts
from sda_jax.stats.spaces import sample_of
from sda_jax.tables.parts import TableParts, located
from sda_jax.tables.screen import table_text
from sda_jax.variables import space_of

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


def inertia(table: Any, labels: Any = None, *, weights: Any = None) -> Inertia:
    """The Huygens decomposition of a table's inertia, equation (30) of Brito (2018).

    `labels` and `weights` are as `by` and `weights` in `barycenter`. Weights multiply the squared
    distances as they are given. Each variable skips its missing cells.
    """
    sample = sample_of(table, weights, labels, categorical=True)
    groups, n_groups = sample.groups.names, len(sample.groups.names)
    parts = np.zeros((len(_PARTS), n_groups, len(sample.columns)))
    for j, column in enumerate(sample.columns):
        keep = sample.usable(column)
        if keep.any():
            codes, size = sample.groups.codes[keep], padded_size(int(keep.sum()))
            cells, order, group_order = space_of(column.select(keep), codes)
            found = compute(
                core.huygens,
                cells,
                pad(sample.weights[keep], size),
                pad(codes, size),
                order,
                group_order,
                n_groups=padded_size(n_groups),
            )
            between = found.between[:n_groups] if (codes != codes[0]).any() else 0
            parts[1, :, j], parts[2, :, j] = between, found.within[:n_groups]
    return _labelled(parts, groups, sample.names)


def inertia_of_parts(table: TableParts, labels: np.ndarray, weights: np.ndarray, k: int) -> Inertia:
    """The `inertia` of a complete table in parts, whose `k` groups are numbered from 0.

    It is the inertia of the batches' barycenters, and that within the batches.
    """
    within = np.zeros((k, len(table.columns)))

    def batches() -> Iterator[tuple[pd.DataFrame, np.ndarray, np.ndarray]]:
        for span, batch in located(table):
            if weights[span].any():
                found = inertia(batch, pd.Index(labels[span]), weights=weights[span])
                within[found.by_group.index] += found.by_group_and_variable["within"].to_numpy()
            yield batch, labels[span], weights[span]

    centres, codes, totals = centres_of_parts(batches(), table.processes)
    found = inertia(centres, pd.Index(codes, name="cluster"), weights=totals).by_group_and_variable
    parts = np.stack([found[name].to_numpy() for name in _PARTS])
    parts[2] += table.processes.summed(within)[found.index]
    return _labelled(parts, found.index, table.columns)


def _labelled(parts: np.ndarray, groups: pd.Index, names: pd.Index) -> Inertia:
    parts[0] = parts[1] + parts[2]
    total, between, within = parts.sum((1, 2)).tolist()
    columns = pd.MultiIndex.from_product([_PARTS, names.to_flat_index()])
    return Inertia(
        total,
        between,
        within,
        pd.DataFrame(parts.sum(1).T, names, _PARTS),
        pd.DataFrame(parts.sum(2).T, groups, _PARTS),
        pd.DataFrame(np.hstack(list(parts)), groups, columns),
    )
