"""The types of variable that are known, and the way from a Series or from text to one of them."""

from collections.abc import Collection, Iterable

import pandas as pd
from pandas.api.extensions import ExtensionArray
from pandas.api.types import is_list_like

from sda_jax.variables.arguments import Bounds, OnInvalid
from sda_jax.variables.column import Column
from sda_jax.variables.constructors import not_cells
from sda_jax.variables.errors import label
from sda_jax.variables.notation.reading import looks_like_cell
from sda_jax.variables.notation.written import Written
from sda_jax.variables.types.base import VariableType
from sda_jax.variables.types.category import CATEGORY
from sda_jax.variables.types.category_set import CATEGORY_SET
from sda_jax.variables.types.histogram import HISTOGRAM
from sda_jax.variables.types.interval import INTERVAL
from sda_jax.variables.types.joint import JOINT
from sda_jax.variables.types.modal import MODAL
from sda_jax.variables.types.number import NUMBER
from sda_jax.variables.types.number_set import NUMBER_SET

# They are asked in this order, and the first that takes a Series or a text has it.
_TYPES: list[VariableType] = [
    JOINT,
    MODAL,
    NUMBER_SET,
    CATEGORY_SET,
    HISTOGRAM,
    INTERVAL,
    NUMBER,
    CATEGORY,
]


def register(variable_type: VariableType) -> None:
    """Make a type known. It is asked before those that are known already."""
    if any(known.name == variable_type.name for known in _TYPES):
        raise ValueError(f"A type named {variable_type.name!r} is registered already. Rename it.")
    _TYPES.insert(0, variable_type)


def unregister(variable_type: VariableType) -> None:
    """Forget a type that was registered."""
    _TYPES.remove(variable_type)


def known_types() -> dict[str, VariableType]:
    """The registered types by name, in the order in which they are asked."""
    return {known.name: known for known in _TYPES}


def type_of(series: pd.Series) -> VariableType | None:
    """The type of a column, or None if it has none, as with dates."""
    classes = set(map(type, series.dropna())) if series.dtype == object else set()
    return next((known for known in _TYPES if known.recognises(series, classes)), None)


def column_of(series: pd.Series, categorical: bool = False) -> Column:
    """The checked cells of a Series. Its type must be numeric, unless `categorical` allows any."""
    found = type_of(series)
    if found is None or not (found.numeric or categorical):
        allowed = "histograms, intervals, categories" if categorical else "histograms, intervals"
        remedy = (found or VariableType).other_form
        raise TypeError(
            f"Variable {label(series.name)} holds {series.dtype} values, not {allowed} or numbers. "
            f"Leave it out, or {remedy}."
        )
    return found.column(series)


def is_notation(text: str) -> bool:
    """Whether text is meant as a cell of any known type, even if it cannot be read."""
    return looks_like_cell(text) or any(known.is_notation(text) for known in _TYPES)


def parse(
    strings: Iterable[object], *, on_invalid: OnInvalid = "raise", bounds: Bounds | None = None
) -> ExtensionArray:
    """A column from the field's notation: of intervals, histograms, sets or weighted categories.

    Intervals among histograms become histograms, and sets among modal cells become modal.

    Parameters
    ----------
    strings
        The text of each unit's cell. Text that cannot be read is always an error.
    on_invalid
        `"raise"`; `"swap"` to exchange reversed bounds; or `"missing"` to empty every bad cell.
    bounds
        The `(lowest, highest)` values that replace infinite ends.

    Returns
    -------
    ExtensionArray
        The cells, in the array of the type that the notation shows.

    Examples
    --------
    >>> parse(["{<10, 25%; [10, 30], 75%}"], bounds=(0, 60))[0]
    {[0, 10[, 0.25; [10, 30], 0.75}
    """
    if not is_list_like(strings):
        raise not_cells(strings)
    written = Written(
        strings if isinstance(strings, Collection) else list(strings), on_invalid, bounds
    )
    readings = (known.parse(written) for known in _TYPES)
    return next(array for array in readings if array is not None)
