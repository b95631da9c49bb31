"""Columns of text as numbers, keys or dates, without loss and without guessing."""

import contextlib
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

NOT_AVAILABLE = ["", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"]
# Text can be a real category, as `None` and `Na` are, so fewer words are missing in text columns.
MISSING_TEXT = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan")
_WEEKDAY = r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_UTC_OFFSET = r":\d\d(?:\.\d+)?\s*(Z|[-+][\d:]+)$"
_DAY_AND_MONTH = re.compile(r"(?<![\d:])\d\d?([-/., ]+)\d\d?(?![\d:])")


def plain_numerals(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Fields with plain digits, spaces and signs. Words for a missing value become null."""
    text = pc.replace_substring(pc.utf8_lower(pc.utf8_normalize(text, "NFKC")), "−", "-")
    return pc.if_else(pc.is_in(text, pa.array(NOT_AVAILABLE)), None, text)


def _separator_pattern(mark: str) -> str:
    """The pattern of a thousands separator beside this decimal mark."""
    return "[ ',]" if mark == "." else "[ '.]"


def are_numbers(numerals: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    """Whether each of these plain numerals is a number with this decimal mark."""
    whole = rf"(\d+|[1-9]\d{{0,2}}({_separator_pattern(mark)}\d{{3}})+)"
    number = rf"^[-+]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|inf|infinity)$"
    return pc.match_substring_regex(numerals, number)


def cast_numerals(numerals: pa.ChunkedArray, mark: str) -> np.ndarray:
    """Plain numerals that all are numbers with this decimal mark, as float64."""
    digits = pc.replace_substring_regex(numerals, _separator_pattern(mark), "")
    return pc.replace_substring(digits, mark, ".").cast(pa.float64()).to_numpy()


def numbers_among(text: pa.ChunkedArray, mark: str) -> np.ndarray:
    """The fields that are numbers with this decimal mark, and NaN for all others."""
    numerals = plain_numerals(text)
    return cast_numerals(pc.if_else(are_numbers(numerals, mark), numerals, None), mark)


def as_keys(text: pd.Series) -> pd.Series:
    """Text as numbers if every value prints back unchanged, so that `007` and `1.10` stay text."""
    codes, distinct = pd.factorize(text)
    given = distinct.tolist()
    for kind, dtype in ((int, "Int64" if (codes < 0).any() else "int64"), (float, "float64")):
        with contextlib.suppress(ValueError, OverflowError, TypeError):
            parsed = list(map(kind, given))
            values = pd.array(parsed, dtype)
            exact = list(map(str, parsed)) == given and len(set(parsed)) == len(parsed)
            if exact and np.isfinite(values).all():
                return pd.Series(values.take(codes, allow_fill=True), name=text.name)
    return text


def _date_formats(date: str) -> list[str]:
    """The formats that a date may have, with the month before the day and after it."""
    # pandas warns where the day comes first, so it sees a date that can be read either way.
    guess = guess_datetime_format(_DAY_AND_MONTH.sub(r"01\g<1>02", date, count=1))
    guesses = [guess] if guess else []
    if not date or re.match(r"\d{4}", date):  # a leading year is followed by the month
        return ["ISO8601", *guesses]
    return guesses + [re.sub("%m(.*)%d", r"%d\1%m", x) for x in guesses]


def as_dates(text: pd.Series) -> pd.Series:
    """Text as dates, in the one format that fits all of it."""
    codes, distinct = pd.factorize(text.mask(text.str.lower().isin(NOT_AVAILABLE)))
    distinct = distinct.str.replace(_WEEKDAY, "", regex=True)
    example = distinct[0] if len(distinct) else ""
    readings = []
    for date_format in _date_formats(example):
        # Offsets change with summer time, so times that have one are compared in UTC.
        mixed = distinct.str.extract(_UTC_OFFSET, expand=False).nunique() > 1
        readings.append(pd.to_datetime(distinct, format=date_format, errors="coerce", utc=mixed))
    complete = [dates for dates in readings if not dates.hasnans]
    remedy = "Write the dates as in 2013-01-31, or convert them and pass a DataFrame."
    if not complete:
        if readings:
            best = min(readings, key=lambda dates: dates.isna().sum())
            example = distinct[best.isna()][0]
        raise ValueError(f"Column {text.name!r}: cannot read {example!r} as a date. {remedy}")
    differ = complete[0] != complete[-1]
    if differ.any():
        raise ValueError(
            f"Column {text.name!r}: {distinct[differ][0]!r} is ambiguous, as the day or the month "
            f"may come first. {remedy}"
        )
    return pd.Series(complete[0].array.take(codes, allow_fill=True), name=text.name)
