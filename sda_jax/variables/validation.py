"""Checks on the numbers and bins that users give, and the words for what is wrong with them."""

from collections.abc import Callable, Hashable, Sequence
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import infer_dtype

from sda_jax.runtime import check_choice
from sda_jax.variables.arguments import Bounds, Limits, OnInvalid, Values
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.errors import CellNamer, label, refuse

EPS = float(np.finfo(np.float64).eps)
# Sums of squares of larger values could overflow.
LARGEST = 1e100
# Running totals and quantiles may dip by this share: the rounding of a few sums in float32.
DIP = 4 * float(np.finfo(np.float32).eps)
# In files, the names of a cell's count of records and of their mass.
RECORD_FIELDS = ("cell_count", "cell_mass")
_OR_MISSING = "or pass on_invalid='missing' to leave such cells empty"


def holds_durations(values: pd.Series | np.ndarray) -> bool:
    """Whether one-dimensional `values` are lengths of time."""
    if values.dtype == object:
        return infer_dtype(values) in ("timedelta", "timedelta64")
    return values.dtype.kind == "m"


def as_floats(values: object) -> np.ndarray:
    """Numbers of any shape as float64. Durations are seconds, whatever their resolution."""
    array = np.asarray(values)
    if holds_durations(array.ravel()):
        return pd.to_timedelta(array.ravel()).total_seconds().to_numpy().reshape(array.shape)
    if array.dtype.kind == "M":
        raise TypeError(f"{array.dtype} values are not numbers. Subtract a date from them.")
    return array.astype(float)


def check_edges(edges: object, what: str) -> np.ndarray:
    """`edges` as an array, if they are finite and increasing."""
    values = np.zeros(0) if isinstance(edges, str) else as_floats(edges)
    if values.ndim != 1 or len(values) < 2 or not np.isfinite(values).all():
        raise ValueError(f"{what} must be two or more finite numbers, not {edges!r}.")
    if (np.diff(values) <= 0).any():
        raise ValueError(f"{what} must increase, and {edges!r} do not.")
    return values


def numbers(values: Values, where: CellNamer) -> np.ndarray:
    """A float64 copy of one-dimensional `values`, with NaN for the missing ones.

    Durations are seconds.
    """
    array = values if isinstance(values, pd.Series | np.ndarray) else pd.Series(values)
    if array.ndim != 1:
        raise ValueError(f"Expected one number for each unit, not an array of shape {array.shape}.")
    if holds_durations(array):
        return pd.to_timedelta(pd.Series(array)).dt.total_seconds().to_numpy(float, True, np.nan)
    if len(array) and array.dtype.kind in "Mc":
        raise TypeError(f"{where(0)}: {array.dtype} values are not real numbers. Convert them.")
    if array.dtype.kind not in "fiub":
        given = pd.Series(array, dtype=object)
        array = pd.to_numeric(given, errors="coerce")
        bad = (array.isna() & given.notna()).to_numpy()
        if bad.any():
            value = given.iloc[bad.argmax()]
            refuse(bad, where, f"{value!r} is not a number. Correct it, or make it missing.")
    if isinstance(array, pd.Series):
        return array.to_numpy(np.float64, copy=True, na_value=np.nan)
    return array.astype(np.float64)


def _is_incomplete(bins: Ragged) -> np.ndarray:
    lower, upper, weight = bins.fields
    return np.isnan(lower) | np.isnan(upper) | np.isnan(weight)


def _is_open_ended(bins: Ragged) -> np.ndarray:
    lower, upper, _ = bins.fields
    return np.isinf(lower) | np.isinf(upper)


def _has_bad_weight(bins: Ragged) -> np.ndarray:
    _, _, weight = bins.fields
    return (weight < 0) | (weight > LARGEST)


def _is_reversed(bins: Ragged) -> np.ndarray:
    lower, upper, _ = bins.fields
    return lower > upper


def _overlaps_beyond_rounding(bins: Ragged) -> np.ndarray:
    lower, _, _ = bins.fields
    return _overlap(bins) > 4 * EPS * np.abs(lower)


def _first_bad_bin(bins: Ragged, bad: np.ndarray) -> dict[str, str]:
    """The words that name the first bad bin in a message, and the bin before it."""
    i = int(bad.argmax())
    lower, upper, weight = (f"{field[i]:.15g}" for field in bins.fields)
    lower_before, upper_before, _ = (f"{field[i - 1]:.15g}" for field in bins.fields)
    return {
        "lower": lower,
        "upper": upper,
        "weight": weight,
        "bin": f"[{lower}, {upper}]",
        "before": f"[{lower_before}, {upper_before}]",
    }


def clean(
    bins: Ragged, where: CellNamer, on_invalid: OnInvalid = "raise", bounds: Bounds | None = None
) -> Ragged:
    """Valid cells from rows of (lower, upper, weight): sorted, with weights that add up to 1."""
    check_choice("on_invalid", on_invalid, ("raise", "swap", "missing"))

    def reject(bins: Ragged, is_bad: Callable[[Ragged], np.ndarray], problem: str) -> Ragged:
        """Refuse the cells that have a bad bin, or empty them if that was asked for."""
        bad = is_bad(bins)
        if not bad.any():
            return bins
        bad_cells = bins.reduce(np.logical_or, bad)
        if on_invalid != "missing":
            problem = problem.format(**_first_bad_bin(bins, bad))
            refuse(bad_cells, where, f"{problem}, {_OR_MISSING}.")
        return bins.filter(~np.repeat(bad_cells, bins.lengths))

    bins = _close_ends(_without_blanks(bins), bounds)
    bins = reject(
        bins, _is_incomplete, "{bin} with weight {weight} is incomplete. Fill in the missing number"
    )
    bins = reject(
        bins, _is_open_ended, "{bin} is open-ended. Close it with bounds=(lowest, highest)"
    )
    bins = reject(bins, too_large, f"{{bin}} is beyond ±{LARGEST}. Rescale the variable")
    bins = reject(
        bins,
        _has_bad_weight,
        f"{{bin}} has the weight {{weight}}. Give weights from 0 to {LARGEST}",
    )
    if on_invalid == "swap":
        lower, upper, weight = bins.fields
        bins = bins.with_fields(np.minimum(lower, upper), np.maximum(lower, upper), weight)
    bins = reject(
        bins,
        _is_reversed,
        "the lower bound {lower} is above the upper bound {upper}. Check that the bounds are "
        "paired correctly, pass on_invalid='swap' to exchange them",
    )
    if _overlap(bins).any():
        lower, upper, _ = bins.fields
        order = np.lexsort((upper, lower, bins.owners()))
        bins = bins.with_fields(*(field[order] for field in bins.fields))
        problem = "the bins {before} and {bin} overlap. Correct their edges"
        bins = in_order(reject(bins, _overlaps_beyond_rounding, problem))
    return with_normalized_weights(bins)


def too_large(bins: Ragged) -> np.ndarray:
    """Whether each bin has a bound beyond `LARGEST` in size."""
    lower, upper, _ = bins.fields
    return (lower < -LARGEST) | (lower > LARGEST) | (upper < -LARGEST) | (upper > LARGEST)


def _without_blanks(bins: Ragged) -> Ragged:
    """Drop padding, which lacks a bound and a weight, and the cells that have no weight."""
    lower, upper, weight = bins.fields
    light = np.isnan(weight) | (weight == 0)
    if not light.any():
        return bins
    blank = np.repeat(~bins.reduce(np.logical_or, ~light), bins.lengths)
    return bins.filter(~(blank | (light & (np.isnan(lower) | np.isnan(upper)))))


def _close_ends(bins: Ragged, bounds: Bounds | None) -> Ragged:
    if bounds is None:
        return bins
    if np.shape(bounds) != (2,) or not bounds[0] < bounds[1]:
        raise ValueError(f"bounds must be a pair (lowest, highest), not {bounds!r}.")
    lower, upper, weight = bins.fields
    lower = np.where(lower == -np.inf, bounds[0], lower)
    upper = np.where(upper == np.inf, bounds[1], upper)
    return bins.with_fields(lower, upper, weight)


def _overlap(bins: Ragged) -> np.ndarray:
    """How far each bin starts before the previous one ends."""
    lower, upper, _ = bins.fields
    overlap = np.zeros(len(lower) + 1)
    np.subtract(upper[:-1], lower[1:], out=overlap[1 : len(lower)])
    overlap[bins.offsets] = 0
    return np.maximum(overlap[:-1], 0, out=overlap[:-1])


def in_order(bins: Ragged) -> Ragged:
    """Undo the rounding that has left a bound just below the one before it."""
    lower, upper, weight = bins.fields
    if not (_overlap(bins).any() or (lower > upper).any()):
        return bins
    edges = Ragged(2 * bins.offsets, ()).accumulate(
        np.maximum, np.column_stack([lower, upper]).ravel()
    )
    return bins.with_fields(edges[::2].copy(), edges[1::2].copy(), weight)


def with_normalized_weights(bins: Ragged) -> Ragged:
    """Scale each cell's weights to add up to 1. Weights that already do keep every digit."""
    *others, weight = bins.fields
    total = bins.reduce(np.add, weight)
    is_normalized = np.abs(total - 1) <= np.maximum(bins.lengths, 4) * EPS
    total[is_normalized | (bins.lengths == 0)] = 1
    if (total == 1).all():
        return bins
    return bins.with_fields(*others, weight / np.repeat(total, bins.lengths))


def with_checked_records(cells: Ragged, records: ArrayLike, where: CellNamer) -> Ragged:
    """The cells with a pair of count and mass for each. NaN stands for an unknown one."""
    records = np.reshape(np.asarray(records, float), (len(cells), 2))
    if np.isnan(records).all():
        return cells.with_records(None)
    bad = np.any((records <= 0) | (records > LARGEST), axis=1) & (cells.lengths > 0)
    problem = "its count or mass is not a finite number above 0. Correct it, or make it missing."
    refuse(bad, where, problem)
    return cells.with_records(records)


def with_repeated_records(
    cells: Ragged, repeated: Sequence[np.ndarray], where: CellNamer
) -> Ragged:
    """The cells with the count and the mass that a file repeats beside each of their values."""
    records = np.column_stack([cells.reduce(np.fmax, values) for values in repeated])
    lowest = np.column_stack([cells.reduce(np.fmin, values) for values in repeated])
    problem = f"its rows differ in {' or '.join(RECORD_FIELDS)}, which are of the whole cell."
    refuse(np.asarray(np.any(lowest < records, axis=1)), where, f"{problem} Repeat one value.")
    records[cells.lengths == 0] = np.nan
    return with_checked_records(cells, records, where)


def checked_limits(bounds: Limits | None) -> np.ndarray:
    """The lowest and the highest value, which are infinite where `bounds` has None."""
    pair = np.array((None, None) if bounds is None else bounds, object)
    if pair.shape == (2,) and all(x is None or isinstance(x, Real) for x in pair):
        limits = np.where([x is None for x in pair], [-np.inf, np.inf], pair).astype(float)
        if limits[0] < limits[1]:
            return limits
    raise ValueError(f"bounds must be a pair (lowest, highest) of numbers or None, not {bounds!r}.")


def check_levels(levels: ArrayLike, name: Hashable) -> np.ndarray:
    """A variable's quantile levels as an array, if they increase from 0 to 1."""
    values = np.atleast_1d(np.asarray(levels, float))
    if values.ndim > 1 or not ((values >= 0) & (values <= 1)).all() or (np.diff(values) <= 0).any():
        raise ValueError(
            f"The levels of {label(name)} must increase within [0, 1], not {levels!r}."
        )
    return values
