"""The limits of all classes of a table, from their labels."""

import re
from collections.abc import Hashable, Iterable
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from sda_jax.tables.published.wording import Number, Wording, wording_of
from sda_jax.tables.text.totals import is_label
from sda_jax.variables import label

_INFINITY = Decimal("inf")


class _Class(NamedTuple):
    """A class with exact limits, which remember their last printed digit."""

    lower: Decimal
    upper: Decimal
    wording: Wording
    name: str


def _read(name: Hashable) -> Wording:
    """The wording of a label, which may also be a number or one of pandas' intervals."""
    if isinstance(name, pd.Interval):
        text = f"{'[' if name.closed_left else '('}{name.left}; {name.right}"
        text += "]" if name.closed_right else ")"
    else:
        text = str(name)
    if (wording := wording_of(text)) is not None:
        return wording
    if is_label(text.strip()):
        raise ValueError(f"{label(name)} holds totals, and is no class. Leave it out.")
    raise ValueError(
        f"The label {label(name)} cannot be read as a class. Leave it out, move it to the index if "
        "it names the units, or write it like 'under 5', '5 to 9' or '10 or more'."
    )


def _numbers_of(wordings: list[Wording]) -> list[Number]:
    return [x for wording in wordings for x in (wording.lower, wording.upper) if x is not None]


def _require_one_unit(wordings: list[Wording], names: list[str]) -> None:
    """Refuse labels that mix units of measure, as minutes and hours do."""
    first_with = {unit: name for x, name in zip(wordings, names, strict=True) for unit in x.units}
    if len(first_with) > 1:
        raise ValueError(
            f"The labels {' and '.join(dict.fromkeys(first_with.values()))} name the units "
            f"{sorted(first_with)}. Write all limits in one unit."
        )


def _class_of(wording: Wording, name: str, mark: str, in_metres: bool) -> _Class | None:
    """A class read with this decimal mark, or None if its digits do not suit that."""
    limits, powers = [], []
    for number, open_end in ((wording.lower, -_INFINITY), (wording.upper, _INFINITY)):
        if (value := open_end if number is None else number.value(mark)) is None:
            return None
        limits.append(value)
        powers.append(0 if number is None or in_metres else number.power)
    if not powers[0] and limits[0] < limits[1]:  # 5–20k starts at 5k, and 500–1k at 500
        powers[0] = powers[1]
    lower, upper = (value.scaleb(power) for value, power in zip(limits, powers, strict=True))
    return _Class(lower, upper, wording, name)


def _in_order(classes: list[_Class]) -> list[_Class]:
    return sorted(classes, key=lambda x: (x.lower, x.upper))


def _fault(classes: list[_Class]) -> str | None:
    """The reason why these are not the classes of one histogram, if there is one."""
    for each in classes:
        if each.lower > each.upper:
            return f"The class {each.name} ends before it starts. Correct its label."
    for below, above in pairwise(_in_order(classes)):
        if above.lower < below.upper or (below.lower, below.upper) == (above.lower, above.upper):
            return (
                f"The classes {below.name} and {above.name} overlap. Correct their labels, or "
                "leave out the one that is a subtotal."
            )
    return None


def _classes(wordings: list[Wording], names: list[str]) -> list[_Class]:
    """The classes, with the one decimal mark that suits all their labels."""
    numbers = _numbers_of(wordings)
    factors = {x.factor for x in numbers} - {None}
    in_metres = factors == {"m"} and not any(x.is_money for x in numbers)
    readings = []
    for mark in ".,":
        found = [_class_of(*pair, mark, in_metres) for pair in zip(wordings, names, strict=True)]
        if None not in found:
            readings.append([each for each in found if each is not None])
    if not readings:
        raise ValueError(
            f"The labels {', '.join(names)} do not group their digits in one way. Write their "
            "numbers with a decimal point and no separators."
        )
    valid = [classes for classes in readings if _fault(classes) is None]
    if not valid:
        raise ValueError(_fault(readings[0]))
    doubtful = [x.digits for x in numbers if re.search(r"\.\d(00|99)$", x.digits)]
    if len(valid) > 1 and doubtful:
        raise ValueError(
            f"In the labels, the point in {doubtful[0]} may mark decimals or thousands. Write the "
            "numbers without separators of thousands, and without trailing zeros."
        )
    return valid[0]


def _last_place(classes: list[_Class]) -> Decimal:
    """The value of the last digit that any limit other than 0 prints."""
    limits = [x for each in classes for x in (each.lower, each.upper) if x.is_finite() and x]
    return Decimal(1).scaleb(min((int(x.as_tuple().exponent) for x in limits), default=0))


def _rounding(classes: list[_Class]) -> Decimal:
    """The step between classes such as 0–4 and 5–9, or 0 unless all classes touch in that way.

    Single values such as 1, 2, 3 and 4+ are counts, and stay points.
    """
    step, skips = _last_place(classes), False
    for below, above in pairwise(_in_order(classes)):
        left_out = below.wording.excludes_upper + above.wording.excludes_lower
        if above.lower - below.upper != (1 - left_out) * step:
            return Decimal(0)
        skips |= not left_out
    has_ranges = any(0 < x.upper - x.lower < _INFINITY for x in classes)
    return step if skips and has_ranges else Decimal(0)


def class_limits(labels: Iterable[Hashable]) -> tuple[np.ndarray, np.ndarray]:
    """The lower and the upper limit of each class, which are infinite at open ends.

    Classes of rounded values, such as 0–4 and 5–9, each reach up to the start of the next.
    """
    labels = list(labels)
    wordings, names = [_read(name) for name in labels], [label(name) for name in labels]
    _require_one_unit(wordings, names)
    classes = _classes(wordings, names)
    step = _rounding(classes)
    lower = [x.lower + step if x.wording.excludes_lower else x.lower for x in classes]
    upper = [x.upper if x.wording.excludes_upper else x.upper + step for x in classes]
    return np.array(lower, float), np.array(upper, float)
