"""The Hausdorff, Ichino–Yaguchi and Gowda–Diday distances on one variable of a table."""

from typing import Literal

import numpy as np
from jax import Array

from sda_jax import core
from sda_jax.core.numerics import raised
from sda_jax.runtime import padded_bins
from sda_jax.variables import Column, Ragged, label, weight_matrix

SET_METRICS = ("hausdorff", "ichino_yaguchi", "gowda_diday")
# What a cell's row holds: an interval's bounds, a set's numbers, or a 0 or 1 for each member.
Form = Literal["bounds", "numbers", "indicators"]


def _form(column: Column, metric: str) -> Form:
    if column.type.one_bin:
        return "bounds"
    if column.type.weighted:
        raise TypeError(
            f"Variable {label(column.name)} has weights, and metric={metric!r} takes intervals or "
            "sets. Use metric='mallows', or convert it with .sda.to_intervals() or sda.sets."
        )
    column.require(
        column.type.numeric or column.type.categorical,
        f"metric={metric!r} takes intervals or sets. Use metric='mallows'",
    )
    return "numbers" if column.type.numeric and metric == "hausdorff" else "indicators"


def split_by_table(rows: np.ndarray, sides: list[Column]) -> list[np.ndarray]:
    """The rows for one variable's cells in several tables, as an array for each table."""
    return np.split(rows, np.cumsum([len(side.cells) for side in sides[:-1]], dtype=int))


def set_vectors(sides: list[Column], metric: str) -> tuple[Form, list[np.ndarray]]:
    """The form in which the metric takes one variable, and its cells in each table as rows."""
    form, *others = (_form(column, metric) for column in sides)
    if any(other != form for other in others):
        raise TypeError(
            f"Variable {label(sides[0].name)} must hold sets in both tables or in neither."
        )
    cells = Ragged.concatenate([column.cells for column in sides])
    if form == "bounds":
        lower, upper, _ = cells.fields
        return form, split_by_table(np.column_stack([lower, upper]), sides)
    members, *_, weight = cells.fields
    if form == "numbers":  # a short set repeats its last member
        width = padded_bins(int(cells.lengths.max()))
        places = np.minimum(np.arange(width), cells.lengths[:, None] - 1)
        return form, split_by_table(members[cells.offsets[:-1, None] + places], sides)
    weights, _ = weight_matrix(Ragged(cells.offsets, (members, weight)))
    return form, split_by_table(np.ceil(weights), sides)


def domain_of(sides: list[Column]) -> float:
    """The length of the range of an interval variable's values in all tables, or 0 for sets."""
    if not all(side.type.one_bin for side in sides):
        return 0.0
    lower, upper, _ = Ragged.concatenate([side.cells for side in sides]).fields
    return float(upper.max() - lower.min())


def set_terms(
    a: core.Embedded,
    b: core.Embedded,
    gamma: float,
    domain: Array | float,
    *,
    metric: str,
    form: Form,
    exponent: float,
) -> Array:
    """All distances between two tiles of `set_vectors`, raised to the `exponent`."""
    x, y = a.vector[:, None], b.vector[None]
    if form == "numbers":
        return raised(core.set_hausdorff(x, y), exponent)
    if form == "bounds":
        first, second = (core.Intervals(rows[..., 0], rows[..., 1]) for rows in (x, y))
        if metric == "hausdorff":
            return raised(core.hausdorff(first, second), exponent)
        overlap = core.interval_overlap(first, second)
    else:
        overlap = core.set_overlap(x, y)
        if metric == "hausdorff":  # any two categories are 1 apart
            return (overlap.join > overlap.meet).astype(float)
    if metric == "gowda_diday":
        return raised(core.gowda_diday(overlap, domain), exponent)
    return raised(core.ichino_yaguchi(overlap, gamma), exponent)
