"""Symbolic tables to and from plain frames: pairs of bounds, and one row for each bin."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from sda_jax.runtime import for_variable
from sda_jax.tables.frames import as_table
from sda_jax.variables import (
    NUMBER,
    RECORD_FIELDS,
    Bounds,
    HistogramArray,
    OnInvalid,
    Ragged,
    cell_namer,
    clean,
    column_of,
    intervals,
    label,
    numbers,
    type_of,
    with_repeated_records,
)

LONG = ["unit", "variable", *HistogramArray.field_names]
# The names of pairs of bounds. Only these two words are an error without their partner.
_LOWER_AND_UPPER = (r"(.+)[_. ]lower", r"(.+)[_. ]upper")
_PAIRS = [
    _LOWER_AND_UPPER,
    (r"(.+)[_. ]min", r"(.+)[_. ]max"),
    (r"(.+)[_.]l", r"(.+)[_.]u"),
    (r"lb[_.](.+)", r"ub[_.](.+)"),
]
_LOW_AND_HIGH = (r"(?:(.+)[_. ])?low", r"(?:(.+)[_. ])?high")
# Beside these, or after them, `low` and `high` are the levels of a scale.
_DEGREE = r"very|medium|med|mid|middle|moderate|intermediate"
_LEVEL = rf"{_DEGREE}|normal|neutral|low|high|lower|upper"
_LEVELS = re.compile(rf"((?:{_LEVEL})[-_. ]?){{1,3}}", re.IGNORECASE)
_ENDS_IN_DEGREE = re.compile(rf"(.*[-_. ])?({_DEGREE})", re.IGNORECASE)
_NAME_WITHOUT_PREFIX = "range"


class BoundPair(NamedTuple):
    """For a column of lower bounds, the name of its variable and the column of upper bounds."""

    variable: str
    upper: str


class _Bound(NamedTuple):
    """A column that is named like a bound, and the `stem` that is left without the bound's word."""

    stem: str
    column: str


def _matching(names: pd.Index, pattern: str) -> dict[str, _Bound]:
    """The columns that match, by their stem. That is in lower case, unless two would then agree."""
    bounds = [
        _Bound(match[1] or "", name)
        for name in names
        if isinstance(name, str) and (match := re.fullmatch(pattern, name.strip(), re.IGNORECASE))
    ]
    folded = [bound.stem.casefold() for bound in bounds]
    counts = Counter(folded)
    return {
        key if counts[key] == 1 else bound.stem: bound
        for key, bound in zip(folded, bounds, strict=True)
    }


def is_bound(name: str) -> bool:
    """Whether a column's name could be that of a bound."""
    patterns = [x for pair in [*_PAIRS, _LOW_AND_HIGH] for x in pair]
    return any(re.fullmatch(x, name.strip(), re.IGNORECASE) for x in patterns)


def _levels_by_stem(names: pd.Index) -> defaultdict[str, set[Hashable]]:
    """For each stem in lower case, the columns that add a level to it, as `risk_medium` does."""
    found = defaultdict(set)
    for name in names:
        text = str(name).strip().lower()
        for end_of_stem in [-1, *(i for i, letter in enumerate(text) if i and letter in "_. ")]:
            if _LEVELS.fullmatch(text, end_of_stem + 1):
                found[text[: max(end_of_stem, 0)]].add(name)
    return found


def _low_and_high(
    names: pd.Index, taken: set[str], is_numeric: Callable[[str], bool]
) -> dict[str, BoundPair]:
    """The pairs named `low` and `high`. Those words have other uses, so any doubt rules one out."""
    lows, highs = (_matching(names, pattern) for pattern in _LOW_AND_HIGH)
    pairs, levels = {}, _levels_by_stem(names)
    for key, (stem, low) in lows.items():
        if key not in highs:
            continue
        variable, high = stem or _NAME_WITHOUT_PREFIX, highs[key].column
        is_scale = _ENDS_IN_DEGREE.fullmatch(stem) or levels[stem.lower()] - {low, high}
        if variable in taken or variable in names or is_scale:
            continue
        if is_numeric(low) and is_numeric(high):
            pairs[low] = BoundPair(variable, high)
    return pairs


def bound_pairs(names: pd.Index, is_numeric: Callable[[str], bool]) -> dict[str, BoundPair]:
    """For each column of lower bounds, its variable's name and the column of upper bounds.

    `is_numeric` tells whether the column of a given name holds numbers.
    """
    pairs = {}
    for patterns in _PAIRS:
        lows, highs = (_matching(names, pattern) for pattern in patterns)
        for key, low in lows.items():
            if key in highs:
                pairs[low.column] = BoundPair(low.stem, highs[key].column)
        unmatched = lows.keys() ^ highs.keys()
        if unmatched and patterns == _LOWER_AND_UPPER:
            raise ValueError(
                f"Column {label((lows | highs)[min(unmatched)].column)} has no matching bound. "
                "Add the other one, or rename this column."
            )
    return pairs | _low_and_high(names, {pair.variable for pair in pairs.values()}, is_numeric)


def frame_pairs(frame: pd.DataFrame) -> dict[str, BoundPair]:
    """The pairs of bounds among a frame's columns, by the name of the lower bound."""

    def is_numeric(name: str) -> bool:
        return type_of(frame[name]) == NUMBER and frame[name].dtype.kind != "b"

    return bound_pairs(frame.columns, is_numeric)


def from_bounds(
    frame: pd.DataFrame,
    *,
    on_invalid: OnInvalid = "raise",
    bounds: Bounds | Mapping[Hashable, Bounds] | None = None,
) -> pd.DataFrame:
    """Turn pairs of columns such as `x_lower` and `x_upper` into the interval column `x`.

    The pairs `x_min`/`x_max`, `x_l`/`x_u` and `LB_x`/`UB_x` also count, in any letter case. So
    do numbers in `x_low`/`x_high`, unless there is a column `x`, or a level such as `x_medium`;
    plain `low` and `high` become `range`.

    Parameters
    ----------
    frame
        A frame with at least one such pair.
    on_invalid
        `"raise"`; `"swap"` to exchange reversed bounds; or `"missing"` to empty every bad cell.
    bounds
        The `(lowest, highest)` values that replace infinite ends, or a mapping of them by variable.

    Returns
    -------
    DataFrame
        The frame with each pair as one column of intervals. Other columns stay.

    Examples
    --------
    >>> from_bounds(pd.DataFrame({"x_min": [1], "x_max": [3]}))
                x
    0  [1.0, 3.0]
    """
    frame = as_table(frame)
    if not (pairs := frame_pairs(frame)):
        raise ValueError(
            f"No columns pair up as bounds among {list(frame.columns)}. "
            "Name them as in x_lower and x_upper."
        )
    columns: dict[Hashable, object] = {}
    for name in frame.columns.drop([pair.upper for pair in pairs.values()]):
        variable, values = name, frame[name]
        if name in pairs:
            variable, high = pairs[name]
            limits = for_variable(bounds, variable)
            values = intervals(
                values.rename(variable), frame[high], on_invalid=on_invalid, bounds=limits
            )
        if variable in columns:
            raise ValueError(f"Two variables would be named {label(variable)}. Rename one.")
        columns[variable] = values
    return pd.DataFrame(columns, frame.index)


def _first_appearance(values: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """A code for each value, and the distinct values in order of first appearance."""
    codes, names = pd.factorize(values, use_na_sentinel=False)
    return codes, pd.Index(list(names)) if names.dtype == object else names


def from_long(
    frame: pd.DataFrame,
    *,
    on_invalid: OnInvalid = "raise",
    bounds: Bounds | Mapping[Hashable, Bounds] | None = None,
) -> pd.DataFrame:
    """A table of histograms from one row for each bin: `unit, variable, lower, upper, weight`.

    Units and variables keep their order of first appearance, and bins may come in any order. A cell
    without rows is missing.

    Parameters
    ----------
    frame
        The bins. The optional columns `cell_count` and `cell_mass` repeat the count and the mass
        of each cell's records.
    on_invalid
        `"raise"`; `"swap"` to exchange reversed bounds; or `"missing"` to empty every bad cell.
    bounds
        The `(lowest, highest)` values that replace infinite ends, or a mapping of them by variable.

    Returns
    -------
    DataFrame
        A row for each unit, and a column of histograms for each variable.
    """
    frame = as_table(frame).rename(columns=lambda name: str(name).strip().lower())
    if absent := [name for name in LONG if name not in frame.columns]:
        raise ValueError(f"The frame lacks the columns {absent}. It needs all of {LONG}.")
    numeric = list(HistogramArray.field_names)
    if not set(RECORD_FIELDS).isdisjoint(frame.columns):
        count, mass = RECORD_FIELDS
        frame = frame.assign(**{count: frame.get(count), mass: frame.get(mass, frame.get(count))})
        numeric = [*numeric, count, mass]
    frame = as_table(frame[["unit", "variable", *numeric]]).dropna(how="all")
    unit, units = _first_appearance(frame["unit"])
    variable, variables = _first_appearance(frame["variable"])
    if (nameless := frame["variable"].isna()).any():
        raise ValueError(f"Row {label(nameless.idxmax())} names no variable. Fill it in.")
    fields = [
        numbers(frame[name], lambda i: cell_namer(units, variables[variable[i]])(unit[i]))
        for name in numeric
    ]
    n, cell = len(units), variable * len(units) + unit
    order = np.argsort(cell, kind="stable")
    lengths = np.bincount(cell, minlength=n * len(variables))
    cells = Ragged.of_lengths(lengths, [field[order] for field in fields])
    columns = {}
    for j, name in enumerate(variables):
        bins, limits = cells.between(j * n, (j + 1) * n), for_variable(bounds, name)
        lower, upper, weight, *repeated = bins.fields
        bins, where = bins.with_fields(lower, upper, weight), cell_namer(units, name)
        if repeated:
            bins = with_repeated_records(bins, repeated, where)
        columns[name] = HistogramArray(clean(bins, where, on_invalid, limits))
    return pd.DataFrame(columns, units)


def to_long(table: pd.DataFrame) -> pd.DataFrame:
    """One row for each bin, unit by unit, as `from_long` reads it.

    Parameters
    ----------
    table
        A table of numeric variables. An interval or a number is one bin.

    Returns
    -------
    DataFrame
        The columns `unit, variable, lower, upper, weight`. A missing cell is one row of NaN. If
        cells know their records, `cell_count` and `cell_mass` repeat those for each bin.
    """
    table = as_table(table)
    if not table.index.is_unique:
        name = table.index[table.index.duplicated()][0]
        raise ValueError(f"Several units are named {label(name)}. Give each its own name.")
    n, p = table.shape
    # All cells variable by variable, and then a blank one that stands in for the missing.
    blank = Ragged.of_blocks(*np.full((3, 1, 1), np.nan))
    cells = Ragged.concatenate([*(column_of(series).cells for _, series in table.items()), blank])
    by_unit = np.arange(n * p).reshape(p, n).T.ravel()
    cells = cells.take(np.where(cells.lengths[by_unit] > 0, by_unit, n * p))
    unit, variable = np.divmod(cells.owners(), max(p, 1))
    names = table.index.to_flat_index().take(unit), table.columns.to_flat_index().take(variable)
    columns = dict(zip(LONG, (*names, *cells.fields), strict=True))
    if cells.records is not None:
        columns |= dict(zip(RECORD_FIELDS, cells.records[cells.owners()].T, strict=True))
    return pd.DataFrame(columns)
