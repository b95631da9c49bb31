"""The Hausdorff, Ichino–Yaguchi and Gowda–Diday distances on one variable of a table."""

from typing import Any

import numpy as np
import pandas as pd

from sda_jax import core
from sda_jax.runtime import padded_bins
from sda_jax.variables import Column, Ragged, label, weight_matrix

SET_METRICS = ("hausdorff", "ichino_yaguchi", "gowda_diday")


def _form(column: Column, metric: str) -> str:
    if column.kind in ("number", "interval"):
        return "interval"
    if column.weighted:
        raise TypeError(
            f"Variable {label(column.name)} has weights, and metric={metric!r} takes intervals or "
            "sets. Use metric='mallows', or convert it with .sda.to_intervals() or sda.sets."
        )
    return "numbers" if column.kind == "histogram" and metric == "hausdorff" else "set"


def set_vectors(sides: list[Column], metric: str) -> tuple[str, list[np.ndarray]]:
    """One variable's form, and its cells in each table: as bounds, indicators or members."""
    form, *others = (_form(column, metric) for column in sides)
    if others and others[0] != form:
        raise TypeError(
            f"Variable {label(sides[0].name)} must hold sets in both tables or in neither."
        )
    cells = Ragged.concatenate([column.cells for column in sides])
    if form == "interval":
        vectors = np.column_stack(cells.fields[:2])
    elif form == "numbers":
        places = np.minimum(
            np.arange(padded_bins(int(cells.lengths.max()))), cells.lengths[:, None] - 1
        )
        vectors = cells.fields[0][cells.offsets[:-1, None] + places]
    else:
        vectors = np.ceil(
            weight_matrix(Ragged(cells.offsets, (cells.fields[0], cells.fields[-1])))[0]
        )
    return form, np.split(vectors, [len(sides[0].cells)])[: len(sides)]


def domain_of(sides: list[Column]) -> float:
    """The length of the range of an interval variable's values, or 0 for sets."""
    if sides[0].kind not in ("number", "interval"):
        return 0.0
    values = pd.Series(np.concatenate([x for side in sides for x in side.cells.fields[:2]]))
    return float(values.max() - values.min())


def set_terms(
    a: Any, b: Any, same: Any, options: Any, *, metric: str, form: str, power: float
) -> Any:
    """The powers of all distances between two tiles of `set_vectors`."""
    (gamma, domain), x, y = options, a.vector[:, None], b.vector[None]
    if form == "numbers":
        return core.set_hausdorff(x, y) ** power
    if form == "interval":
        x, y = (core.Intervals(v[..., 0], v[..., 1]) for v in (x, y))
    overlap = (core.interval_overlap if form == "interval" else core.set_overlap)(x, y)
    if metric == "hausdorff":  # any two categories are 1 apart
        found = core.hausdorff(x, y) if form == "interval" else 1.0 * (overlap.join > overlap.meet)
    elif metric == "gowda_diday":
        found = core.gowda_diday(overlap, domain)
    else:
        found = core.ichino_yaguchi(overlap, gamma)
    return found**power
