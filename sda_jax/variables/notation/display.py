"""Cells in the few characters that a printed table has for each."""

import math

import numpy as np

from sda_jax.variables.notation.writing import rounder, write_members

# By default, pandas cuts off anything longer.
CELL_WIDTH = 48
# The notation of more bins than this never fits.
MOST_BINS_SHOWN = 3
_MOST_MEMBERS_SHOWN = 12


def count_in_brief(count: float) -> str:
    """The end of a cell's text, with its number of records if it knows that."""
    return "" if math.isnan(count) else f", n={count:,.0f}"


def histogram_in_brief(fields: tuple[np.ndarray, ...], count: float) -> str:
    """A histogram's median, standard deviation and any count.

    Where the median could be anywhere in a gap between bins, it is the gap's middle.
    """
    *_, weight = fields
    lower, upper, weight = (field[weight > 0] for field in fields)
    end = np.cumsum(weight)
    sides = np.searchsorted(end, [0.5 - 1e-12, 0.5 + 1e-12])
    beyond: np.ndarray = end[sides] - 0.5
    past = (beyond / weight.take(sides)).clip(0, 1)
    median = np.mean(upper[sides] - past * (upper - lower)[sides])
    centre = (lower + upper) / 2 - median
    spread = math.sqrt(weight @ ((centre - weight @ centre) ** 2 + (upper - lower) ** 2 / 12))
    middle, deviation = rounder(max(abs(median), spread), spread, 3), rounder(spread, spread, 3)
    return f"median {middle(median)}, sd {deviation(spread)}{count_in_brief(count)}"


def members_in_brief(fields: tuple[np.ndarray, ...], count: float) -> str:
    """The members of a set that fit, or the heaviest categories of a modal cell; and any count."""
    members, *weights = fields
    number = "{:.3g}".format if weights else "{:.6g}".format
    whole = write_members(fields, number, _MOST_MEMBERS_SHOWN) + count_in_brief(count)
    if len(whole) <= CELL_WIDTH:
        return whole
    if weights:
        heaviest = np.argsort(-weights[0], kind="stable")
        fields = tuple(field[heaviest] for field in fields)
    for shown in range(min(len(members), _MOST_MEMBERS_SHOWN), 0, -1):
        text = write_members(fields, number, shown) + count_in_brief(count)
        if len(text) <= CELL_WIDTH:
            break
    return text
