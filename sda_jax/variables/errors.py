"""The names of units and variables in error messages."""

from collections.abc import Callable, Hashable

import numpy as np
import pandas as pd

CellNamer = Callable[[int], str]


def label(value: object) -> str:
    """A unit's or variable's name as a message shows it."""
    if isinstance(value, tuple):
        return f"({', '.join(map(label, value))})"
    return repr(str(value)) if isinstance(value, str) else str(value)


def cell_namer(units: pd.Index | None = None, variable: Hashable = None) -> CellNamer:
    """A function that names the cell at a position."""

    def name(i: int) -> str:
        unit = f"Unit {i if units is None else label(units[i])}"
        return unit if variable is None else f"{unit}, variable {label(variable)}"

    return name


def cell_namer_of(values: object) -> CellNamer:
    """A function that names a cell of `values`, by their index and name if they have any."""
    if isinstance(values, pd.Series):
        return cell_namer(values.index, values.name)
    return cell_namer(values.index if isinstance(values, pd.DataFrame) else None)


def refuse(bad: np.ndarray, where: CellNamer, problem: str) -> None:
    """Raise a `ValueError` that names the first bad cell, if there is one."""
    if bad.any():
        raise ValueError(f"{where(int(bad.argmax()))}: {problem}{_and_others(int(bad.sum()))}")


def refuse_missing(missing: np.ndarray, where: CellNamer) -> None:
    """Raise a `ValueError` that names the first missing cell, if there is one."""
    problem = "the cell is missing. Drop such units with table.dropna(), or fill them in."
    refuse(missing, where, problem)


def _and_others(count: int) -> str:
    return f" ({count:,} in all are like this.)" if count > 1 else ""
