"""Cells written in the field's notation, with every digit or rounded for the screen."""

import json
import math
from collections.abc import Callable

import numpy as np

from sda_jax.variables.notation.reading import RecordTotals, is_number, is_plain_name

# The screen shows at most this many bins or members of a cell.
SHOWN_BINS = 24
# A function that writes a number.
NumberFormat = Callable[[float], str]


def exactly(value: float | np.floating) -> str:
    """The shortest text that reads back as this number."""
    return repr(float(value) + 0.0).removesuffix(".0")


def rounder(size: float, spread: float, digits: int) -> NumberFormat:
    """A function that writes values of this `size` so that they show `digits` of their `spread`."""
    # Far from zero, such as with timestamps, it takes more digits to tell values apart.
    if size > spread > 1e-15 * size:
        digits += int(math.log10(size / spread))
    elif size > spread:  # a single value shows its whole part
        digits = max(2 * digits, len(f"{size:.0f}"))

    def rounded(value: float) -> str:
        return "0" if abs(value) <= 1e-15 * size else exactly(float(f"{value:.{min(digits, 15)}g}"))

    return rounded


def write_records(records: RecordTotals, number: NumberFormat = exactly) -> str:
    """The text after a cell that knows its records. A mass equal to the count is left out."""
    parts = []
    if not math.isnan(records.n):
        parts.append(f"n={exactly(records.n)}")
    if not math.isnan(records.mass) and records.mass != records.n:
        parts.append(f"mass={number(records.mass)}")
    return f" ({', '.join(parts)})" if parts else ""


def _write_bin(
    fields: tuple[np.ndarray, ...], i: int, edge: NumberFormat, share: NumberFormat
) -> str:
    """One bin of a histogram. It is open on the right, unless it is the last or a point."""
    lower, upper, weight = fields
    bracket = "]" if i == len(lower) - 1 or lower[i] == upper[i] else "["
    return f"[{edge(lower[i])}, {edge(upper[i])}{bracket}, {share(weight[i])}"


def write_histogram(fields: tuple[np.ndarray, ...]) -> str:
    """A histogram with every bin and every digit, as `read_cell` reads it back."""
    lower, _, _ = fields
    bins = [_write_bin(fields, i, exactly, exactly) for i in range(len(lower))]
    return "{" + "; ".join(bins) + "}"


def show_histogram(fields: tuple[np.ndarray, ...]) -> str:
    """A histogram for the screen: rounded, and without its middle bins if it has many."""
    lower, upper, _ = fields
    n_bins, lowest, highest = len(lower), lower[0], upper[-1]
    edge = rounder(max(abs(lowest), abs(highest)), highest - lowest, 6)

    def written(start: int, stop: int) -> list[str]:
        return [_write_bin(fields, i, edge, "{:.6g}".format) for i in range(start, stop)]

    if n_bins <= SHOWN_BINS:
        bins = written(0, n_bins)
    else:
        bins = [*written(0, 3), f"… {n_bins - 6:,} more …", *written(n_bins - 3, n_bins)]
    return "{" + "; ".join(bins) + "}"


def write_range(lower: float, upper: float, closed: bool = True) -> str:
    """A bin as the name of a category."""
    if lower == upper:
        return exactly(lower)
    return f"[{exactly(lower)}, {exactly(upper)}{']' if closed else '['}"


def write_label(value: object) -> str:
    """Any value as the name of a category."""
    return exactly(value) if isinstance(value, float | np.floating) else str(value)


def write_members(
    fields: tuple[np.ndarray, ...], number: NumberFormat, shown: int | None = None
) -> str:
    """A set or a modal cell, or for the screen its first `shown` members.

    A name is quoted if it could be taken for anything else.
    """
    members, *weights = fields

    def name(member: str | float) -> str:
        if not isinstance(member, str):
            return number(member)
        reads_as_number = not weights and is_number(member)
        if is_plain_name(member) and not reads_as_number:
            return member
        return json.dumps(member, ensure_ascii=False)

    parts = [name(member) for member in members[:shown]]
    for weight in weights:
        parts = [f"{part} ({number(x)})" for part, x in zip(parts, weight, strict=False)]
    if hidden := len(members) - len(parts):
        parts.append(f"… {hidden:,} more")
    text = "{" + ", ".join(parts) + "}"
    # A notebook would typeset whatever stands between two dollar signs.
    return text.replace("$", "＄") if shown and text.count("$") > 1 else text
