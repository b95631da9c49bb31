"""Names and columns to and from the fields of a text file."""

import contextlib
from collections.abc import Hashable
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from pandas.api.extensions import ExtensionArray
from pandas.arrays import IntervalArray

from sda_jax.io.reading import ReadOptions
from sda_jax.tables.text.casting import MISSING_TEXT, NOT_AVAILABLE, as_dates, as_keys
from sda_jax.tables.text.delimited import TextFile
from sda_jax.tables.text.guards import guarded, map_text, unguarded
from sda_jax.variables import (
    CATEGORY,
    as_floats,
    holds_durations,
    intervals,
    is_notation,
    label,
    parse,
    type_of,
)

_NUMERIC = r"(?i)[-+−]?([\d.,][\d.,'\s]*(e[-+]?\d+)?|inf|infinity)"
# Digits that would not read back as they were written: leading zeros, or too many.
_CODE = r"(0\d+|\d{19,})$"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|"
_DAY += rf"(\d\d?[-/.]\d\d?[-/.]|\d\d?[- ]{_MONTH}[- ]|{_MONTH} \d\d?, )\d{{4}}"
_DATE = rf"({_DAY})([ T]\d\d?:\d\d.*)?"
_PLAIN_INTERVAL = (
    r"^\[(?P<lower>-?\d+\.?\d*(?:e[-+]?\d+)?), ?(?P<upper>-?\d+\.?\d*(?:e[-+]?\d+)?)\]$"
)


def _form(text: pd.Series) -> Literal["notation", "date", "bool", "text", "number"]:
    """What a column of fields holds."""
    known = text.dropna()
    known = known[~known.str.lower().isin(NOT_AVAILABLE)]
    if any(map(is_notation, known[known.str.match(r"[\[\]({]")])):
        return "notation"
    if len(known) and known.str.fullmatch(_DATE).all():
        return "date"
    if len(known) and known.str.lower().isin(["true", "false"]).all():
        return "bool"
    if known.str.match(_CODE).any():
        return "text"
    return "number" if 2 * known.str.fullmatch(_NUMERIC).sum() >= len(known) else "text"


def holds_numbers(text: pd.Series) -> bool:
    """Whether most fields of a column are numbers."""
    return _form(text) == "number"


def names_from(text: pd.Series) -> pd.Index:
    """The names of units. They are numbers only if all print back unchanged."""
    all_dates = _form(text) == "date" and text.str.fullmatch(_DATE).all()
    names = as_dates(text) if all_dates else as_keys(text)
    return pd.Index(map_text(names, unguarded) if names is text else names)


def names_units(header: str, text: pd.Series) -> bool:
    """Whether a first column names the units: by its header, or as text that never repeats."""
    if header.casefold() in ("", "unit", "id", "name", "concept", "unnamed: 0"):
        return True
    return _form(text) in ("text", "date") and text.is_unique and not text.hasnans


def _cells(text: pd.Series, decimal: str, options: ReadOptions) -> ExtensionArray:
    """A column in notation. One of plain intervals is read at once, without a loop."""
    repairs = options.repairs(text.name)
    if text.str.fullmatch(_PLAIN_INTERVAL).all():
        bounds = text.astype(pd.ArrowDtype(pa.string())).str.extract(_PLAIN_INTERVAL)
        lower, upper = (x.astype("double[pyarrow]").rename(text.name) for _, x in bounds.items())
        return intervals(lower, upper, **repairs)
    try:
        return parse(text.astype(object), **repairs)
    except ValueError:
        if decimal == ",":  # a comma between digits is a decimal mark only if it separates nothing
            with contextlib.suppress(ValueError):
                return parse(text.str.replace(r"(\d),(\d)", r"\1.\2", regex=True), **repairs)
        raise


def values_from(
    file: TextFile, key: str, name: Hashable, units: pd.Index, options: ReadOptions
) -> ExtensionArray | np.ndarray:
    """A column as cells, numbers, dates, truth values or text."""
    text = file.text(key).set_axis(units).rename(name)
    form = _form(text)
    if form == "notation":
        return _cells(text, file.decimal, options)
    if form == "number":
        known = text.dropna()
        whole = len(known) and known.str.fullmatch(r"-?\d{1,18}").all()
        if whole and text.hasnans and known.str.len().max() > 15:  # floats would round these
            return pd.array([None if pd.isna(x) else int(x) for x in text], "Int64")
        if whole and not text.hasnans:
            return text.to_numpy(np.int64)
        return file.numbers(key)
    if form == "bool":
        truth = text.str.lower().map({"true": True, "false": False})
        return truth.astype("boolean" if truth.hasnans else bool).array
    return (as_dates(text) if form == "date" else map_text(text, unguarded)).array


def bounds_from(
    file: TextFile, low: str, high: str, name: Hashable, units: pd.Index, options: ReadOptions
) -> IntervalArray:
    """Two columns as intervals."""
    lower = pd.Series(file.numbers(low), units, name=name)
    return intervals(lower, file.numbers(high), **options.repairs(name))


def number_fields(values: ArrayLike) -> pd.Series:
    """Numbers with every digit. NaN is an empty field."""
    return pd.Series(values, dtype=float).astype("str")


def text_fields(text: pd.Series, names: bool = False) -> pd.Series:
    """Text that reads back as that text, as a variable or as the `names` of units."""
    text = text.astype("str")
    fields = map_text(text, lambda x: guarded(x, not names and x in MISSING_TEXT))
    form = _form(fields)
    if names and form != "date":
        reads_as_text = names_from(fields).dtype == "str"
    else:
        reads_as_text = form == "text"
    return fields if reads_as_text else map_text(text, lambda x: guarded(x, True))


def fields_of(series: pd.Series, names: bool = False) -> pd.Series:
    """A variable or the `names` of units as text, in notation if the cells are symbolic."""
    series = series.reset_index(drop=True)
    if holds_durations(series):
        return text_fields(series, names) if names else number_fields(as_floats(series))
    variable_type = type_of(series)
    if variable_type == CATEGORY:
        return text_fields(series, names)
    if variable_type is not None:
        return variable_type.write(series)
    if series.dtype.kind == "M":
        return series.astype("str")
    if names:
        return text_fields(series, names)
    raise TypeError(
        f"Variable {label(series.name)} holds {series.dtype} values, which CSV cannot keep. "
        "Convert them, or write Parquet."
    )
