"""Checks of the options that users pass."""

from collections.abc import Hashable, Mapping, Sequence
from typing import cast

import numpy as np
from pandas.api.types import is_integer


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    """Refuse an option that is not one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def for_variable[Option](
    option: Option | Mapping[Hashable, Option], variable: Hashable
) -> Option | None:
    """A variable's value of an option that is given once for all, or as a mapping by variable."""
    return option.get(variable) if isinstance(option, Mapping) else option


def check_tolerance(tol: float) -> None:
    """Refuse a negative tolerance."""
    if not tol >= 0:
        raise ValueError(f"tol must not be negative, and is {tol!r}.")


def check_count(name: str, value: object, least: int = 1, most: float = np.inf) -> None:
    """Refuse anything but a whole number from `least` to `most`."""
    if not is_integer(value) or not least <= cast(int, value) <= most:
        limits = f"of at least {least}" if most == np.inf else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be a whole number {limits}, not {value!r}.")
