"""Histograms with numbers: moved, stretched and mirrored, or bent by a monotone function."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.errors import CellNamer, refuse
from sda_jax.variables.validation import LARGEST, in_order, too_large

type Function = Callable[[np.ndarray], np.ndarray]

# A bent piece is halved until its Mallows distance from a line is below this share of its cell's
# standard deviation, or until it has this share of its cell's weight.
STRAIGHT, LIGHTEST = 2e-4, 2.0**-40
# Near 0 a logarithm is infinite, though its mean is not. It is taken this far into the bin.
_INSET = 2.0**-44


def _reversed_where(cells: Ragged, flipped: np.ndarray) -> Ragged:
    """Mapped cells in increasing order again, where the map has `flipped` them."""
    if not flipped.any():
        return cells
    lower, upper, weight = cells.fields
    places, is_flipped = np.arange(len(weight)), np.repeat(flipped, cells.lengths)
    mirror = np.repeat(cells.offsets[:-1] + cells.offsets[1:] - 1, cells.lengths) - places
    order = np.where(is_flipped, mirror, places)
    lower, upper = np.minimum(lower, upper), np.maximum(lower, upper)
    return cells.with_fields(lower[order], upper[order], weight[order])


def _require_finite(cells: Ragged, where: CellNamer) -> None:
    lower, upper, _ = cells.fields
    if (bad := too_large(cells) | np.isnan(lower + upper)).any():
        problem = f"the result is not defined, or beyond ±{LARGEST}. Check its values."
        refuse(cells.reduce(np.logical_or, bad), where, problem)


def with_numbers(
    cells: Ragged, operation: np.ufunc, numbers: np.ndarray, where: CellNamer
) -> Ragged:
    """Add, subtract, multiply or divide by one number, or one for each cell. NaN empties a cell."""
    numbers = np.broadcast_to(numbers, len(cells))
    if operation is np.divide:
        refuse((numbers == 0) & (cells.lengths > 0), where, "its divisor is 0. Make that missing.")
    if np.isnan(numbers).any():
        cells = cells.filter(np.repeat(~np.isnan(numbers), cells.lengths))
    (lower, upper, weight), each = cells.fields, np.repeat(numbers, cells.lengths)
    with np.errstate(all="ignore"):
        result = cells.with_fields(operation(lower, each), operation(upper, each), weight)
        _require_finite(result, where)
    return _reversed_where(result, (numbers < 0) & (operation in (np.multiply, np.divide)))


def _mapped(cells: Ragged, function: Function, where: CellNamer) -> Ragged:
    """The bins with the function's values at their bounds, in their old order."""
    lower, upper, weight = cells.fields
    result = cells.with_fields(function(lower), function(upper), weight)
    _require_finite(result, where)
    return result


def _falls(cells: Ragged, where: CellNamer) -> np.ndarray:
    """Whether each mapped cell falls. One that both rises and falls is refused."""
    lower, upper, _ = cells.fields
    values = np.column_stack([lower, upper]).ravel()
    ends = Ragged(2 * cells.offsets, ())
    steps = np.diff(values, prepend=0)
    steps[ends.offsets[:-1][ends.lengths > 0]] = 0
    rounding = 1e-12 * np.abs(values)
    rises, falls = (ends.reduce(np.logical_or, x > rounding) for x in (steps, -steps))
    problem = (
        "the function both rises and falls within the cell. Only a monotone one can be applied."
    )
    refuse(rises & falls, where, problem)
    return falls


class _Pieces(NamedTuple):
    """Parts of bins: the bin that each is of, its bounds and weight, and its mapped bounds."""

    bin: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    weight: np.ndarray
    start: np.ndarray
    end: np.ndarray

    def select(self, keep: np.ndarray) -> Self:
        """The pieces at these positions, or where `keep` is true."""
        return type(self)(*(field[keep] for field in self))

    def halves(self, middle: np.ndarray) -> Self:
        """The two halves of each piece in turn, which meet at the mapped value `middle`."""
        centre, weight = (self.lower + self.upper) / 2, self.weight / 2
        first = self._replace(upper=centre, weight=weight, end=middle)
        second = self._replace(lower=centre, weight=weight, start=middle)
        return type(self)(
            *(np.column_stack(pair).ravel() for pair in zip(first, second, strict=True))
        )


def _deviations(cells: Ragged, middles: np.ndarray) -> np.ndarray:
    """Roughly each mapped cell's standard deviation, from the values in the middle of its bins."""
    start, end, weight = cells.fields
    means = np.repeat(cells.reduce(np.add, weight * middles), cells.lengths)
    below, above = abs(middles - start), abs(end - middles)
    spreads = np.minimum(below, above)
    return np.sqrt(cells.reduce(np.add, weight * ((middles - means) ** 2 + spreads**2 / 3)))


def _bent(cells: Ragged, mapped: Ragged, function: Function) -> Ragged:
    """The mapped bins, halved until each is nearly straight."""
    (lower, upper, weight), (start, end, _) = cells.fields, mapped.fields
    pieces = _Pieces(np.arange(len(weight)), lower, upper, weight, start, end)
    middle, done = function((lower + upper) / 2), []
    allowed = STRAIGHT * np.repeat(_deviations(mapped, middle), cells.lengths)
    while len(pieces.bin):
        bow = middle - (pieces.start + pieces.end) / 2
        # A curve that turns in the middle, as tanh does at 0, has no bow there.
        quarter = function(0.75 * pieces.lower + 0.25 * pieces.upper)
        early_bow = quarter - (pieces.start + middle) / 2
        gap = np.abs([bow, early_bow]).max(axis=0)
        is_flat = gap <= 1e-14 * np.abs(middle)
        is_bent = (gap * np.sqrt(pieces.weight) > 4 * allowed[pieces.bin]) & ~is_flat
        is_bent &= pieces.weight > LIGHTEST
        # Two halves that meet a third further out have the mean of Simpson's rule.
        low, high = np.sort([pieces.start, pieces.end], axis=0)
        meeting = np.where(
            (low <= middle) & (middle <= high), np.clip(middle + bow / 3, low, high), middle
        )
        is_last = ~is_flat & ~is_bent
        done += [pieces.select(is_flat), pieces.select(is_last).halves(meeting[is_last])]
        pieces = pieces.select(is_bent).halves(middle[is_bent])
        middle = function((pieces.lower + pieces.upper) / 2)
    pieces = _Pieces(*map(np.concatenate, zip(*done, strict=True)))
    pieces = pieces.select(np.lexsort((pieces.lower, pieces.bin)))
    offsets = np.searchsorted(pieces.bin, cells.offsets)
    return Ragged(offsets, (pieces.start, pieces.end, pieces.weight), cells.records)


def _inside_poles(cells: Ragged, function: Function) -> Ragged:
    """The bins, with a bound moved just inside where the function is infinite as a logarithm is."""
    lower, upper, weight = cells.fields
    bounds = []
    for bound, inward in ((lower, upper - lower), (upper, lower - upper)):
        poles = np.flatnonzero(np.isinf(function(bound)))
        near, far = (bound[poles] + share * inward[poles] for share in (_INSET, _INSET**0.5))
        middle = function(bound[poles] + inward[poles] / 2)
        is_mild = np.abs(function(near) - middle) < 4 * np.abs(function(far) - middle)
        bounds.append(bound.copy())
        bounds[-1][poles[is_mild]] = near[is_mild]
    return cells.with_fields(*bounds, weight)


def transformed(cells: Ragged, function: Function, where: CellNamer, cut: bool = True) -> Ragged:
    """The distributions of a monotone function of the cells' values.

    Unless bins may be `cut`, each keeps its weight and becomes the range of its values.
    """
    cells = cells.filter(cells.weights > 0)
    if not len(cells.weights):
        return cells
    with np.errstate(all="ignore"):
        cells = _inside_poles(cells, function) if cut else cells
        mapped = _mapped(cells, function, where)
        bent = _bent(cells, mapped, function)
        _require_finite(bent, where)
    return in_order(_reversed_where(bent if cut else mapped, _falls(bent, where)))
