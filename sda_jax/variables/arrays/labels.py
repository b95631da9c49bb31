"""The names of categories, and the weights that cells have on them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sda_jax.runtime import require_memory
from sda_jax.variables.arguments import Values
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.errors import CellNamer, refuse
from sda_jax.variables.notation.writing import write_label


def labels_of(values: Values) -> np.ndarray:
    """Categories as an array of text. Numbers are written as in `1` and `2.5`."""
    if not hasattr(values, "dtype"):
        values = pd.Series(values, dtype=object)
    codes, distinct = pd.factorize(values)
    if (codes < 0).any():
        raise ValueError("A category has no name. Name it, or leave it out.")
    return np.array([write_label(value) for value in distinct], object)[codes]


def weight_matrix(
    cells: Ragged, categories: Sequence[str] | np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """A matrix of each cell's weight on each category, and the categories of its columns.

    Unless `categories` are given, they are all that occur, in order of first appearance.
    """
    labels, weight = cells.fields
    codes, found = pd.factorize(labels)
    if categories is not None:
        codes = pd.Index(categories, object).get_indexer(found)[codes]
        found = np.asarray(categories, object)
    what = f"A table of {len(cells):,} units by {len(found):,} categories"
    require_memory(2 * len(cells) * len(found), what, "Leave out variables that name the units.")
    matrix, known = np.zeros((len(cells), len(found))), codes >= 0
    matrix[cells.owners()[known], codes[known]] = weight[known]
    return matrix, found


def weights_by_value(
    groups: np.ndarray, n: int, values: Values, weights: np.ndarray | None, sort: bool = False
) -> Ragged:
    """For each of `n` groups, its distinct values that are not missing, and their weights."""
    codes, distinct = pd.factorize(values, sort=sort)
    known = codes >= 0 if weights is None else (codes >= 0) & (weights > 0)
    places, pairs = pd.factorize((groups * len(distinct) + codes)[known], sort=True)
    totals = np.bincount(places, None if weights is None else weights[known]).astype(float)
    group, code = np.divmod(pairs, max(len(distinct), 1))
    offsets = np.searchsorted(group, np.arange(n + 1))
    return Ragged(offsets, (np.asarray(distinct, object)[code], totals))


def require_in_order(cells: Ragged, order: Sequence[str], where: CellNamer) -> None:
    """Refuse a category that has no place in the order."""
    labels, _ = cells.fields
    unknown = ~pd.Index(labels, object).isin(order)
    if unknown.any():
        refuse(
            cells.reduce(np.logical_or, unknown),
            where,
            f"the category {labels[unknown.argmax()]!r} has no place in the order "
            f"{list(order)}. Correct it, or add it to the order.",
        )
