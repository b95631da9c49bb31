"""What modal cells, sets of categories and single categories share: weights on labels.

Their vectors are those weights, cumulative if the categories are ordered, over the scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from jax.tree_util import register_dataclass
from pandas.api.extensions import ExtensionDtype

from sda_jax.variables.arrays.labels import require_in_order, weight_matrix
from sda_jax.variables.arrays.modal import ModalArray, ModalDtype, order_and_scale
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.centres import Members, mean_categories
from sda_jax.variables.column import Column
from sda_jax.variables.errors import label
from sda_jax.variables.types.base import VariableType
from sda_jax.variables.types.basis import Basis
from sda_jax.variables.types.description import Description, merged_variance
from sda_jax.variables.validation import EPS

_BLOCK_NUMBERS = 2**20


def category_vectors(
    cells: Ragged, dtype: ModalDtype, categories: np.ndarray | None = None
) -> np.ndarray:
    """Each cell's weights over the dtype's scale, and cumulative if it has an order.

    Without an order, the coordinates are `categories`, or else all that occur.
    """
    if dtype.order is None:
        vectors, _ = weight_matrix(cells, categories)
    else:
        weights, _ = weight_matrix(cells, dtype.order)
        vectors = weights.cumsum(axis=1)
    vectors /= dtype.scale
    return vectors


def _unordered_variance(
    cells: Ragged, weights: np.ndarray, codes: np.ndarray, shares: np.ndarray
) -> float:
    """The variance about these `shares`, in a time that does not grow with the categories."""
    # These parts of the units' weights add up exactly, so what a category lacks keeps its digits.
    unit = np.spacing(2 * weights.sum())
    coarse = np.floor(weights / unit) * unit
    lacking = sum(
        part.sum() - np.bincount(codes, np.repeat(part, cells.lengths))
        for part in (coarse, weights - coarse)
    )
    squares = weights @ cells.reduce(np.add, (cells.weights - shares[codes]) ** 2)
    return (squares + np.maximum(lacking, 0) @ shares**2) / weights.sum()


def _ordered_variance(
    cells: Ragged, weights: np.ndarray, centre: np.ndarray, dtype: ModalDtype
) -> float:
    """The variance about a `centre` of cumulative weights, for a block of units at a time."""
    step, total = max(_BLOCK_NUMBERS // len(centre), 1), 0.0
    for first in range(0, len(cells), step):
        gaps = category_vectors(cells.between(first, first + step), dtype) - centre
        total += weights[first : first + step] @ np.einsum("ij,ij->i", gaps, gaps)
    return total / weights.sum()


def _require_comparable(column: Column, dtype: ModalDtype) -> None:
    """Refuse categories that cannot be measured as those of `dtype` are."""
    own = ModalDtype.of(column.dtype)
    if not np.isclose(own.scale, dtype.scale, rtol=1e-12, atol=0):
        raise ValueError(
            f"Variable {label(column.name)} has the scale {own.scale:.6g} in one table, and "
            f"{dtype.scale:.6g} in the other or in the fit. Put both through one StandardScaler."
        )
    if dtype.order is None:
        return
    require_in_order(column.cells, dtype.order, column.where)
    own_order = own.order or ()
    shared = set(dtype.order).intersection(own_order)
    if [x for x in own_order if x in shared] != [x for x in dtype.order if x in shared]:
        raise ValueError(
            f"Variable {label(column.name)} has the order {list(own_order)}, and is compared "
            f"with cells of the order {list(dtype.order)}. Give both the same."
        )


def common_dtype(sides: Sequence[Column]) -> ModalDtype:
    """The order and the scale in which one variable of several tables is compared."""
    dtypes = [ModalDtype.of(side.dtype) for side in sides]
    dtype = max(dtypes, key=lambda each: len(each.order or ()))
    for side in sides:
        _require_comparable(side, dtype)
    return dtype


@register_dataclass
@dataclass(frozen=True, eq=False)
class CategoryBasis(Basis):
    """A coordinate for each of the `categories`. They are those of the order, if there is one."""

    categories: np.ndarray
    dtype: ModalDtype = field(metadata={"static": True})
    family = "categorical"

    def names(self) -> list[str]:
        """A coordinate is named for its category, with `up_to_` in front if it is cumulative."""
        prefix = "" if self.dtype.order is None else "up_to_"
        return [prefix + name for name in self.categories]

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return len(self.categories)

    def merge(self, other: Self) -> Self:
        """The basis of two batches has the categories of both."""
        both = np.concatenate([self.categories, other.categories])
        return replace(self, categories=pd.unique(both))

    def _fill(self, column: Column, vectors: np.ndarray) -> np.ndarray:
        _require_comparable(column, self.dtype)
        vectors[:] = category_vectors(column.cells, self.dtype, self.categories)
        labels, weight = column.cells.fields
        unseen = ~pd.Index(labels, object).isin(self.categories)
        return column.cells.reduce(np.add, unseen * (weight / self.dtype.scale) ** 2)


@register_dataclass
@dataclass(frozen=True, eq=False)
class CategoryDescription(Description):
    """The barycenter's `shares` of the `categories` that occur, and the variance about it."""

    categories: np.ndarray
    shares: np.ndarray
    variance: float
    dtype: ModalDtype = field(metadata={"static": True})

    def _merge(self, other: Self, share: float) -> Self:
        barycenters = Ragged.concatenate(
            [Ragged.of_blocks(each.categories[None], each.shares[None]) for each in (self, other)]
        )
        (ours, theirs), categories = weight_matrix(barycenters)
        first, second = category_vectors(barycenters, self.dtype)
        return replace(
            self,
            categories=categories,
            shares=ours + share * (theirs - ours),
            variance=merged_variance(self.variance, other.variance, second - first, share),
        )

    def _rows(self) -> dict[str, float | str]:
        return {
            "std": float(np.sqrt(self.variance)),
            "categories": len(self.categories),
            "top": self.categories[self.shares.argmax()],
            "top_share": self.shares.max(),
        }


class CategoricalType(VariableType):
    """A type whose cells are rows of (label, weight). A `Column` of it has a `ModalDtype`."""

    holds = "categories"
    categorical = True
    family = "categorical"

    def in_words(self, dtype: ExtensionDtype | np.dtype | None) -> str:
        """The parts of a table must agree on the order and the scale of categories."""
        return f"categories{order_and_scale(dtype)}"

    def array_of(self, cells: Ragged, dtype: ExtensionDtype | None = None) -> ModalArray:
        """All weighted categories are modal cells."""
        return ModalArray(cells, ModalDtype.of(dtype))

    def barycenters(self, cells: Ragged, members: Members) -> Ragged:
        """Average each category's weight."""
        return mean_categories(cells, members)

    def mixtures(self, cells: Ragged, members: Members) -> Ragged:
        """A mixture of categories is their barycenter."""
        return mean_categories(cells, members)

    def describe_complete(self, column: Column, weights: np.ndarray) -> Description:
        """Describe the cells by their barycenter, and by their variance about it."""
        dtype = ModalDtype.of(column.dtype)
        if not len(weights):
            return CategoryDescription(0, 0.0, np.zeros(0, object), np.zeros(0), 0.0, dtype)
        cells, (labels, weight) = column.cells, column.cells.fields
        codes, categories = pd.factorize(labels)
        shares = np.bincount(codes, weight * np.repeat(weights, cells.lengths)) / weights.sum()
        if dtype.order is None:
            variance = _unordered_variance(cells, weights, codes, shares) / dtype.scale**2
        else:
            [centre] = category_vectors(Ragged.of_blocks(categories[None], shares[None]), dtype)
            variance = _ordered_variance(cells, weights, centre, dtype)
        return CategoryDescription(len(weights), weights.sum(), categories, shares, variance, dtype)

    def vectors(self, sides: Sequence[Column], metric: str = "mallows") -> list[np.ndarray]:
        """The `"euclidean"` metric ignores any order of the categories."""
        dtype = common_dtype(sides)
        if metric == "euclidean":
            dtype = ModalDtype(None, dtype.scale)
        vectors = category_vectors(Ragged.concatenate([side.cells for side in sides]), dtype)
        return np.split(vectors, np.cumsum([len(side.cells) for side in sides[:-1]], dtype=int))

    def own_vectors(self, column: Column) -> np.ndarray:
        """A single column needs no check of its order and scale."""
        return category_vectors(column.cells, ModalDtype.of(column.dtype))

    def basis(self, column: Column, resolution: int) -> Basis:
        """Use the categories of the order, or else those that occur."""
        dtype = ModalDtype.of(column.dtype)
        if dtype.order is not None:
            return CategoryBasis(np.array(dtype.order, object), dtype)
        labels, _ = column.cells.fields
        return CategoryBasis(pd.unique(labels), dtype)

    def standardized(
        self, column: Column, centre: np.ndarray, scale: np.ndarray, inverse: bool = False
    ) -> ModalArray:
        """The weights stay, and the dtype takes the scale."""
        old = ModalDtype.of(column.dtype)
        new_scale = old.scale / scale if inverse else old.scale * scale
        return ModalArray(column.cells, ModalDtype(old.order, new_scale.item()))

    def least_spread(self, column: Column) -> float:
        """Weights are at most 1, so their rounding is known."""
        return 16 * EPS / ModalDtype.of(column.dtype).scale
