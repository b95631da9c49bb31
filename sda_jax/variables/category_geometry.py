"""Categorical cells as vectors, whose Euclidean distances are the cells' Mallows distances."""

import numpy as np

from sda_jax.variables.categories import ModalDtype, require_in_order, weight_matrix
from sda_jax.variables.columns import Column
from sda_jax.variables.errors import label
from sda_jax.variables.ragged import Ragged


def category_vectors(
    cells: Ragged, dtype: ModalDtype, categories: np.ndarray | None = None
) -> np.ndarray:
    """Each cell's weights over the dtype's scale, and cumulative if it has an order.

    Without an order, the coordinates are `categories`, or else all that occur.
    """
    if dtype.order is None:
        vectors = weight_matrix(cells, categories)[0]
    else:
        vectors = weight_matrix(cells, dtype.order)[0].cumsum(axis=1)
    vectors /= dtype.scale
    return vectors


def require_comparable(column: Column, dtype: ModalDtype) -> None:
    """Refuse categories that cannot be measured as those of `dtype` are."""
    own = column.modal_dtype
    if not np.isclose(own.scale, dtype.scale, rtol=1e-12, atol=0):
        raise ValueError(
            f"Variable {label(column.name)} has the scale {own.scale:.6g} in one table, and "
            f"{dtype.scale:.6g} in the other or in the fit. Put both through one StandardScaler."
        )
    if dtype.order is None:
        return
    require_in_order(column.cells, dtype.order, column.where)
    shared = set(dtype.order).intersection(own.order or ())
    if [x for x in own.order or () if x in shared] != [x for x in dtype.order if x in shared]:
        raise ValueError(
            f"Variable {label(column.name)} has the order {list(own.order or ())}, and is compared "
            f"with cells of the order {list(dtype.order)}. Give both the same."
        )


def common_dtype(sides: list[Column]) -> ModalDtype:
    """The order and the scale in which one variable of several tables is compared."""
    dtype = max((column.modal_dtype for column in sides), key=lambda x: len(x.order or ()))
    for column in sides:
        require_comparable(column, dtype)
    return dtype
