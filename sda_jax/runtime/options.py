"""Checks of the options that users pass."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from pandas.api.types import is_integer


def check_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    """Refuse an option that is not one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def for_variable(option: Any, variable: Hashable) -> Any:
    """An option that is given once for all variables, or as a mapping by variable."""
    return option.get(variable) if isinstance(option, Mapping) else option


def check_tolerance(tol: Any) -> None:
    """Refuse a negative tolerance."""
    if not tol >= 0:
        raise ValueError(f"tol must not be negative, and is {tol!r}.")


def check_count(name: str, value: Any, least: int = 1, most: float = np.inf) -> None:
    """Refuse anything but a whole number from `least` to `most`."""
    if not is_integer(value) or not least <= value <= most:
        limits = f"of at least {least}" if most == np.inf else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be a whole number {limits}, not {value!r}.")
