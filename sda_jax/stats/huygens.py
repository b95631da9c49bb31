"""Inertia, and its decomposition between and within groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sda_jax import core
from sda_jax.stats.spaces import sample_of, space_of
from sda_jax.tables.backend import compute, pad, padded_size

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
            f"{self.within:.6g}\n\n{self.by_variable}\n\n{self.by_group}"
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
            cells, order, group_order = space_of(column.cells.select(keep), codes)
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
    parts[0] = parts[1] + parts[2]
    total, between, within = parts.sum((1, 2)).tolist()
    columns = pd.MultiIndex.from_product([_PARTS, sample.names.to_flat_index()])
    return Inertia(
        total,
        between,
        within,
        pd.DataFrame(parts.sum(1).T, sample.names, _PARTS),
        pd.DataFrame(parts.sum(2).T, groups, _PARTS),
        pd.DataFrame(np.hstack(list(parts)), groups, columns),
    )
