"""Names and columns to and from the fields of a text file."""

import contextlib
import math
import re
from collections.abc import Hashable
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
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

type Form = Literal["notation", "date", "bool", "text", "number"]

_NUMERIC = re.compile(r"(?i)[-+−]?([\d.,][\d.,'\s]*(e[-+]?\d+)?|inf|infinity)")
_WHOLE = re.compile(r"-?\d{1,18}")
# Digits that would not read back as they were written: leading zeros, or too many.
_CODE = re.compile(r"(0\d+|\d{19,})$")
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|"
_DAY += rf"(\d\d?[-/.]\d\d?[-/.]|\d\d?[- ]{_MONTH}[- ]|{_MONTH} \d\d?, )\d{{4}}"
_DATE = re.compile(rf"({_DAY})([ T]\d\d?:\d\d.*)?")
_NOT_AVAILABLE = frozenset(NOT_AVAILABLE)
_PLAIN_INTERVAL = (
    r"^\[(?P<lower>-?\d+\.?\d*(?:e[-+]?\d+)?), ?(?P<upper>-?\d+\.?\d*(?:e[-+]?\d+)?)\]$"
)


def _form_of(fields: list[str]) -> Form:
    """What a column holds, from its fields that are not empty.

    The first field settles most of these tests, so they loop in Python: pandas would take
    milliseconds to set them up for each of a wide file's columns.
    """
    known = [x for x in fields if x.lower() not in _NOT_AVAILABLE]
    if any(x[0] in "[]({" and is_notation(x) for x in known):
        return "notation"
    if known and all(map(_DATE.fullmatch, known)):
        return "date"
    if known and all(x.lower() in ("true", "false") for x in known):
        return "bool"
    if any(map(_CODE.match, known)):
        return "text"
    return "number" if 2 * sum(map(bool, map(_NUMERIC.fullmatch, known))) >= len(known) else "text"


def _form(text: pd.Series) -> Form:
    """What a column of fields holds."""
    return _form_of(text.dropna().to_numpy().tolist())


def holds_numbers(file: TextFile, key: Hashable) -> bool:
    """Whether most fields of a column are numbers."""
    return _form_of(file.known_fields(key)) == "number"


def names_from(text: pd.Series) -> pd.Index:
    """The names of units. They are numbers only if all print back unchanged."""
    all_dates = _form(text) == "date" and text.str.fullmatch(_DATE.pattern).all()
    names = as_dates(text) if all_dates else as_keys(text)
    return pd.Index(map_text(names, unguarded) if names is text else names)


def names_units(header: str, text: pd.Series) -> bool:
    """Whether a first column names the units: by its header, or as text that never repeats."""
    if header.casefold() in ("", "unit", "id", "name", "concept", "unnamed: 0"):
        return True
    return _form(text) in ("text", "date") and text.is_unique and not text.hasnans


def _cells(
    file: TextFile, key: Hashable, name: Hashable, units: pd.Index, options: ReadOptions
) -> ExtensionArray:
    """A column in notation. One of plain intervals is read at once, without a loop."""
    repairs, column = options.repairs(name), file.columns[key]
    bounds = pc.extract_regex(column, _PLAIN_INTERVAL)
    if bounds.null_count == column.null_count:
        lower, upper = (x.cast(pa.float64()).to_numpy() for x in bounds.flatten())
        return intervals(pd.Series(lower, units, name=name), upper, **repairs)
    text = pd.Series(column.to_numpy(), units, object, name)
    try:
        return parse(text, **repairs)
    except ValueError:
        # A comma between digits is a decimal mark only if it separates nothing.
        if file.decimal == ",":
            with contextlib.suppress(ValueError):
                return parse(text.str.replace(r"(\d),(\d)", r"\1.\2", regex=True), **repairs)
        raise


def _numbers(file: TextFile, key: Hashable, known: list[str]) -> ExtensionArray | np.ndarray:
    """A column as floats, or as integers if none is missing or if floats would round them."""
    if known and all(map(_WHOLE.fullmatch, known)):
        column = file.columns[key]
        if not column.null_count:
            return np.fromiter(map(int, known), np.int64, len(known))
        if max(map(len, known)) > 15:
            return pd.array([x and int(x) for x in column.to_pylist()], "Int64")
    return file.numbers(key)


def values_from(
    file: TextFile, key: Hashable, name: Hashable, units: pd.Index, options: ReadOptions
) -> ExtensionArray | np.ndarray:
    """A column as cells, numbers, dates, truth values or text."""
    known = file.known_fields(key)
    form = _form_of(known)
    if form == "notation":
        return _cells(file, key, name, units, options)
    if form == "number":
        return _numbers(file, key, known)
    text = file.text(key).rename(name)
    if form == "bool":
        truth = text.str.lower().map({"true": True, "false": False})
        return truth.astype("boolean" if truth.hasnans else bool).array
    return (as_dates(text) if form == "date" else map_text(text, unguarded)).array


def bounds_from(
    file: TextFile,
    low: Hashable,
    high: Hashable,
    name: Hashable,
    units: pd.Index,
    options: ReadOptions,
) -> IntervalArray:
    """Two columns as intervals."""
    lower = pd.Series(file.numbers(low), units, name=name)
    return intervals(lower, file.numbers(high), **options.repairs(name))


def number_fields(values: ArrayLike) -> pd.Series:
    """Numbers with every digit. NaN is an empty field."""
    floats = np.asarray(values, float).tolist()
    return pd.Series([None if math.isnan(x) else repr(x) for x in floats], dtype="str")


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
