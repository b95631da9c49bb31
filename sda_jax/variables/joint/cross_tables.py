"""A joint column from published cross tables."""

from collections.abc import Hashable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from sda_jax.core.joint import JointCells
from sda_jax.variables.arguments import Values
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.constructors import with_counts
from sda_jax.variables.errors import cell_namer, label, refuse
from sda_jax.variables.joint.array import JointArray, JointDtype
from sda_jax.variables.joint.checks import clean_joint, component_names
from sda_jax.variables.validation import LARGEST, check_edges


def _tables_of(weights: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """The weights as an array with a table of this shape for each unit."""
    try:
        tables = np.asarray(weights, float)
    except ValueError, TypeError:
        raise ValueError(
            f"weights needs a table of numbers of shape {shape} for each unit."
        ) from None
    if tables.shape[1:] != shape:
        raise ValueError(
            f"weights has the shape {tables.shape}, and these edges need a table of shape {shape} "
            "for each unit, with its axes in their order. For a single unit, write [table]."
        )
    return tables


def joint_histograms(
    edges: Mapping[Hashable, ArrayLike], weights: ArrayLike, *, counts: Values | None = None
) -> JointArray:
    """A joint column from cross tables on the same classes. A cell is uniform within each box.

    Parameters
    ----------
    edges
        The increasing, finite edges of each component's classes, by its name.
    weights
        A table for each unit, of counts, percentages or shares, with an axis for each component in
        the order of `edges`. A table of zeros, or one of NaN, is a missing cell.
    counts
        The number of records behind each unit, by which `pool` weighs it.

    Returns
    -------
    JointArray
        The cells, with a piece for each box that has a weight.

    Examples
    --------
    >>> joint_histograms({"age": [20, 40, 60], "pay": [0, 1, 3]}, [[[3, 1], [0, 4]]])[0]
    {age: mean 40, sd 11.5; pay: mean 1.44, sd 0.876; corr(age, pay) 0.56}
    """
    if not isinstance(edges, Mapping):
        raise TypeError("edges must map each component's name to its edges, as {'age': [20, 40]}.")
    dtype, where = JointDtype(component_names(edges, "edges")), cell_namer()
    cuts = [check_edges(each, f"The edges of {label(name)}") for name, each in edges.items()]
    shape = tuple(len(each) - 1 for each in cuts)
    rows = _tables_of(weights, shape).reshape(-1, np.prod(shape))
    is_blank = np.isnan(rows).all(1, keepdims=True)
    is_valid = is_blank | ((rows >= 0) & (rows <= LARGEST))
    refuse(~is_valid.all(1), where, f"a weight is missing or not from 0 to {LARGEST}. Correct it.")
    if max(np.abs(each).max() for each in cuts) > LARGEST:
        raise ValueError(f"An edge is beyond ±{LARGEST}. Rescale its component.")

    units, boxes = np.nonzero(rows > 0)
    classes = list(zip(cuts, np.unravel_index(boxes, shape), strict=True))
    lower = np.column_stack([each[i] for each, i in classes])
    upper = np.column_stack([each[i + 1] for each, i in classes])
    covariance = (upper - lower)[:, None] ** 2 / 12 * np.eye(len(cuts))
    pieces = JointCells((lower + upper) / 2, covariance, lower, upper, rows[units, boxes])
    cells = clean_joint(Ragged.of_lengths(np.bincount(units, minlength=len(rows)), pieces), where)
    return JointArray(with_counts(cells, counts, None, where), dtype)
