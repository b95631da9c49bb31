"""Symbolic tables to and from plain frames: pairs of bounds, and one row for each bin."""

import re
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from sda_jax.runtime import for_variable
from sda_jax.tables.frames import as_table
from sda_jax.variables import (
    RECORD_FIELDS,
    Bounds,
    HistogramArray,
    OnInvalid,
    Ragged,
    cell_namer,
    clean,
    column_of,
    intervals,
    kind_of,
    label,
    numbers,
    with_repeated_records,
)

LONG = ["unit", "variable", "lower", "upper", "weight"]
_PAIRS = [
    (r"(.+)[_. ]lower", r"(.+)[_. ]upper"),
    (r"(.+)[_. ]min", r"(.+)[_. ]max"),
    (r"(.+)[_.]l", r"(.+)[_.]u"),
    (r"lb[_.](.+)", r"ub[_.](.+)"),
]
_LOW_AND_HIGH = (r"(?:(.+)[_. ])?low", r"(?:(.+)[_. ])?high")
# Beside these, or after them, `low` and `high` are the levels of a scale.
_DEGREE = r"very|medium|med|mid|middle|moderate|intermediate"
_LEVEL = rf"{_DEGREE}|normal|neutral|low|high|lower|upper"
_NAME_WITHOUT_PREFIX = "range"


def _matching(names: pd.Index, pattern: str) -> dict[str, tuple[str, Hashable]]:
    """For the columns that match, by their stem in lower case: the stem and the column."""
    found: dict[str, tuple[str, Hashable]] = {}
    stems = [
        (match[1] or "", name)
        for name in names
        if isinstance(name, str) and (match := re.fullmatch(pattern, name.strip(), re.IGNORECASE))
    ]
    folded = [stem.casefold() for stem, _ in stems]
    for (stem, name), key in zip(stems, folded, strict=True):
        found[key if folded.count(key) == 1 else stem] = stem, name
    return found


def is_bound(name: str) -> bool:
    """Whether a column's name could be that of a bound."""
    patterns = [x for pair in [*_PAIRS, _LOW_AND_HIGH] for x in pair]
    return any(re.fullmatch(x, name.strip(), re.IGNORECASE) for x in patterns)


def _is_scale(stem: str, others: pd.Index) -> bool:
    """Whether `low` and `high` after this stem are levels, as in `risk_medium`, and no bounds."""
    prefix = re.escape(stem) + "[_. ]" if stem else ""
    sibling = re.compile(rf"{prefix}((?:{_LEVEL})[-_. ]?){{1,3}}", re.IGNORECASE)
    is_degree = re.fullmatch(rf"(.*[-_. ])?({_DEGREE})", stem, re.IGNORECASE)
    return bool(is_degree) or any(sibling.fullmatch(str(name).strip()) for name in others)


def _low_and_high(
    names: pd.Index, taken: set[str], is_numeric: Callable[[Any], bool]
) -> dict[Hashable, tuple[str, Hashable]]:
    """The pairs named `low` and `high`. Those words have other uses, so any doubt rules one out."""
    lows, highs = (_matching(names, pattern) for pattern in _LOW_AND_HIGH)
    pairs: dict[Hashable, tuple[str, Hashable]] = {}
    for key in filter(highs.__contains__, lows):
        (stem, low), (_, high) = lows[key], highs[key]
        variable = stem or _NAME_WITHOUT_PREFIX
        if variable in taken or variable in names or _is_scale(stem, names.drop([low, high])):
            continue
        if is_numeric(low) and is_numeric(high):
            pairs[low] = variable, high
    return pairs


def bound_pairs(names: pd.Index, is_numeric: Callable[[Any], bool]) -> dict[Any, tuple[str, Any]]:
    """For each column of lower bounds, its variable's name and the column of upper bounds.

    `is_numeric` tells whether the column of a given name holds numbers.
    """
    pairs: dict[Hashable, tuple[str, Hashable]] = {}
    for patterns in _PAIRS:
        lows, highs = (_matching(names, pattern) for pattern in patterns)
        pairs |= {low: (stem, highs[key][1]) for key, (stem, low) in lows.items() if key in highs}
        if patterns == _PAIRS[0] and (alone := sorted(lows.keys() ^ highs.keys())):
            raise ValueError(
                f"Column {label((lows | highs)[alone[0]][1])} has no matching bound. "
                "Add the other one, or rename this column."
            )
    return pairs | _low_and_high(names, {variable for variable, _ in pairs.values()}, is_numeric)


def frame_pairs(frame: pd.DataFrame) -> dict[Any, tuple[str, Any]]:
    """The `bound_pairs` of a frame's columns."""
    return bound_pairs(
        frame.columns,
        lambda name: kind_of(frame[name]) == "number" and frame[name].dtype.kind != "b",
    )


def from_bounds(
    frame: pd.DataFrame,
    *,
    on_invalid: OnInvalid = "raise",
    bounds: Bounds | Mapping[Hashable, Bounds] | None = None,
) -> pd.DataFrame:
    """Turn pairs of columns such as `x_lower` and `x_upper` into the interval column `x`.

    The pairs `x_min`/`x_max`, `x_l`/`x_u` and `LB_x`/`UB_x` also count, in any letter case. So
    do numbers in `x_low`/`x_high`, unless there is a column `x`, or a level such as `x_medium`;
    plain `low` and `high` become `range`. Other columns stay.

    `on_invalid` and `bounds` are as for `intervals`; `bounds` may be by variable.
    """
    frame = as_table(frame)
    if not (pairs := frame_pairs(frame)):
        raise ValueError(
            f"No columns pair up as bounds among {list(frame.columns)}. "
            "Name them as in x_lower and x_upper."
        )
    columns: dict[Hashable, object] = {}
    for name in frame.columns.drop([high for _, high in pairs.values()]):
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
    without rows is missing. The optional columns `cell_count` and `cell_mass` repeat the count and
    the mass of each cell's records. `on_invalid` and `bounds` are as for `from_bounds`.
    """
    frame = as_table(frame).rename(columns=lambda name: str(name).strip().lower())
    if absent := [name for name in LONG if name not in frame.columns]:
        raise ValueError(f"The frame lacks the columns {absent}. It needs all of {LONG}.")
    numeric = LONG[2:]
    if not set(RECORD_FIELDS).isdisjoint(frame.columns):
        count, mass = RECORD_FIELDS
        frame = frame.assign(**{count: frame.get(count), mass: frame.get(mass, frame.get(count))})
        numeric = [*numeric, count, mass]
    frame = as_table(frame[[*LONG[:2], *numeric]]).dropna(how="all")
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
        where, repeated = cell_namer(units, name), bins.fields[3:]
        bins = bins.with_fields(*bins.fields[:3])
        if repeated:
            bins = with_repeated_records(bins, repeated, where)
        columns[name] = HistogramArray(clean(bins, where, on_invalid, limits))
    return pd.DataFrame(columns, units)


def to_long(table: pd.DataFrame) -> pd.DataFrame:
    """One row for each bin, unit by unit, as `from_long` reads it.

    An interval or a number is one bin, and a missing cell is one row of NaN. If cells know their
    records, the columns `cell_count` and `cell_mass` repeat those for each bin.
    """
    table = as_table(table)
    if not table.index.is_unique:
        name = table.index[table.index.duplicated()][0]
        raise ValueError(f"Several units are named {label(name)}. Give each its own name.")
    n, p = table.shape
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
