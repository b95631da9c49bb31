"""The one reader of delimited text. Every field is read as text, and then cast without loss."""

import contextlib
import csv
import itertools
import os
import re
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from io import TextIOWrapper
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from sda_jax.runtime import in_database

_SAMPLE_LINES = 200
_LONGEST_LINE = 2**27
_TAIL_BYTES = 2**16
NOT_AVAILABLE = ["", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"]
# Text can be a real category, as `None` and `Na` are, so fewer words are missing in text columns.
MISSING_TEXT = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan")
# In RSDA's files these open the variables, and the header may lack the units' column.
MARKERS = ("$C", "$I", "$H", "$M", "$S")
_WEEKDAY = r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_DAY_AND_MONTH = re.compile(r"(?<![\d:])\d\d?([-/., ]+)\d\d?(?![\d:])")
_FAULTS = {
    "MISSING COLUMNS": "has fewer fields than the header",
    "TOO MANY COLUMNS": "has more fields than the header",
    "UNQUOTED VALUE": "has a quotation mark that is not closed, or text after one",
}


@dataclass(frozen=True)
class TextFile:
    """Chosen columns of a file, as text without surrounding spaces. Empty fields are null.

    `decimal` is the mark that such a file usually has, and the columns in `doubtful` may have
    commas instead. `last_row` has all fields of the last row that is not a footnote.
    """

    path: Path
    decimal: str
    header: list[str]
    columns: dict[str, pa.ChunkedArray]
    last_row: list[str]
    doubtful: frozenset[str] = frozenset()

    def text(self, column: str | int) -> pd.Series:
        """A chosen column, by its name or its position among them."""
        name = column if isinstance(column, str) else list(self.columns)[column]
        return self.columns[name].to_pandas().astype("str").rename(name)

    def _refuse(self, name: str, bad: pa.ChunkedArray, problem: str) -> None:
        if (row := pc.index(bad, True).as_py()) >= 0:
            value = self.columns[name][row].as_py()
            raise ValueError(
                f"{self.path}, record {row + 1:,}, column {name!r}: {value!r} {problem}"
            )

    def numbers(self, name: str) -> np.ndarray:
        """A column as float64, with the decimal mark that fits all of it."""
        text = self.columns[name]
        usual, other = (",", ".") if self.decimal == "," or name in self.doubtful else (".", ",")
        has_other = pc.any(pc.match_substring(text, other)).as_py()
        if not has_other:
            with contextlib.suppress(pa.ArrowInvalid):
                plain = text if usual == "." else pc.replace_substring(text, usual, ".")
                return plain.cast(pa.float64()).to_numpy()
        text = _numerals(text)
        misfits = {m: pc.invert(pc.match_substring_regex(text, _number(m))) for m in (usual, other)}
        mark = min(misfits, key=lambda m: pc.sum(misfits[m], min_count=0).as_py())
        self._refuse(
            name,
            misfits[mark],
            f"is not a number with the decimal mark {mark!r}. Write it so, without units, or leave "
            "it empty.",
        )
        if mark == usual and not pc.any(misfits[other]).as_py():
            self._refuse(
                name,
                pc.match_substring(text, other),
                "may have a decimal mark or a thousands separator. Save the file with commas "
                "between fields and without thousands separators; in a workbook, convert the text "
                "to numbers.",
            )
        return _cast(text, mark)


def _numerals(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Fields with plain digits, spaces and signs. Words for a missing value become null."""
    text = pc.replace_substring(pc.utf8_lower(pc.utf8_normalize(text, "NFKC")), "−", "-")
    return pc.if_else(pc.is_in(text, pa.array(NOT_AVAILABLE)), None, text)


def _cast(numerals: pa.ChunkedArray, mark: str) -> np.ndarray:
    digits = pc.replace_substring_regex(numerals, _separators(mark), "")
    return pc.replace_substring(digits, mark, ".").cast(pa.float64()).to_numpy()


def numbers_among(text: pa.ChunkedArray, mark: str) -> np.ndarray:
    """The fields that are numbers with this decimal mark, and NaN for all others."""
    text = _numerals(text)
    return _cast(pc.if_else(pc.match_substring_regex(text, _number(mark)), text, None), mark)


def _separators(mark: str) -> str:
    return "[ ',]" if mark == "." else "[ '.]"


def _number(mark: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}({_separators(mark)}\d{{3}})+)"
    return rf"^[-+]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|inf|infinity)$"


def is_title(row: list[str]) -> bool:
    """Whether a row above the header is no part of the table: at most its first field is filled."""
    return not any(field.strip() for field in row[1:])


def last_record(rows_from_the_end: Iterable[list[str]]) -> list[str]:
    """The fields of the last row that is not a footnote. Footnotes look like titles."""
    return [x.strip() for x in next(itertools.filterfalse(is_title, rows_from_the_end), [])]


def wrong_encoding(path: Path, encoding: str, error: UnicodeError) -> ValueError:
    """The error for bytes that are not text."""
    return ValueError(
        f"{path} is not {encoding} text ({error}). Pass its encoding=, such as 'cp1252' "
        "or 'utf-16'."
    )


def _layout(lines: list[str], delimiter: str) -> tuple[int, list[str], int]:
    """How many rows are as wide as the header with this delimiter; the header; its last line."""
    short = (line if len(line) < csv.field_size_limit() else "\n" for line in lines)
    reader = csv.reader(short, delimiter=delimiter, skipinitialspace=True)
    header = next((row for row in reader if not is_title(row)), [])
    end, widths = reader.line_num, [len(row) for row in reader]
    if header and header[0].strip().upper() in MARKERS and len(header) + 1 in widths[:1]:
        header = ["", *header]
    return bool(header) + widths.count(len(header)), header, end


def _find_header(lines: list[str]) -> tuple[str, list[str], int]:
    """The delimiter, the column names, and the number of lines before the records."""
    # Commas come last, and lose ties, because they also occur within numbers and titles.
    layouts = {delimiter: _layout(lines, delimiter) for delimiter in "\t;|,"}
    delimiter = max(layouts, key=lambda each: layouts[each][0])
    _, header, end = layouts[delimiter]
    if not header:
        end = next((i for i, line in enumerate(lines) if line.strip()), len(lines)) + 1
        header, delimiter = next(csv.reader(lines[end - 1 : end]), []), ","
    return delimiter, [name.strip() for name in header], end


def read_text(
    path: Path, choose: Callable[[list[str]], dict[str, int]], encoding: str = "utf-8"
) -> TextFile:
    """Read the columns that `choose` picks from the header, by name and position.

    Empty rows are skipped. Any other row that does not fit the header is an error.
    """
    with TemporaryDirectory(prefix="sda_jax-") as folder:
        # DuckDB reads a copy of the records in UTF-8, with one kind of line ending.
        records = Path(folder, "records.csv")
        try:
            with (
                TextIOWrapper(pa.input_stream(path), encoding) as source,
                records.open("w", encoding="utf-8", newline="") as copy,
            ):
                lines = [source.readline().removeprefix("\ufeff")]
                lines += itertools.islice(source, _SAMPLE_LINES)
                if "\0" in lines[0]:
                    raise UnicodeError("it holds null bytes")
                delimiter, header, skipped = _find_header(lines)
                if not header:
                    raise ValueError(f"{path} is empty. It needs a header and records.")
                chosen = choose(header)
                copy.writelines(lines[skipped:])
                shutil.copyfileobj(source, copy)
        except UnicodeError as error:
            raise wrong_encoding(path, encoding, error) from None
        except csv.Error as error:
            raise ValueError(f"{path} is not delimited text: {error}.") from None
        table, fault = _scan(records, delimiter, len(header), list(chosen.values()))
        last_row = _last_row(records, delimiter)
    if fault:
        line, kind, text = fault
        raise ValueError(
            f"{path}, line {line + skipped:,} {_FAULTS.get(kind, 'cannot be read')}: "
            f"{text.strip()[:80]!r}. Correct that line."
        )
    return TextFile(
        path,
        "," if delimiter == ";" else ".",
        header,
        dict(zip(chosen, table.columns, strict=True)),
        last_row,
    )


def _last_row(records: Path, delimiter: str) -> list[str]:
    """The `last_record` of a file, from its end alone."""
    with records.open("rb") as file:
        file.seek(-min(_TAIL_BYTES, records.stat().st_size), os.SEEK_END)
        lines = file.read().decode(errors="replace").split("\n")
    rows = (next(csv.reader([x], delimiter=delimiter, skipinitialspace=True)) for x in lines[::-1])
    return last_record(rows)


def _scan(
    records: Path, delimiter: str, width: int, positions: list[int], longest: int = 2**21
) -> tuple[pa.Table, tuple[int, str, str] | None]:
    """The fields at `positions`, and the first line that was rejected and is not blank."""
    fields = [f"nullif(trim(c{i}), '')" for i in range(width)]
    query = f"""
        SELECT {", ".join(fields[i] for i in positions)}
        FROM read_csv($path, auto_detect = false, header = false, delim = $delimiter, quote = '"',
                      escape = '"', new_line = '\\n', columns = $columns, store_rejects = true,
                      max_line_size = {longest}, buffer_size = {max(2 * longest, 2**25)})
        WHERE coalesce({", ".join(fields)}) IS NOT NULL
    """
    columns = {f"c{i}": "VARCHAR" for i in range(width)}

    def read(database: Any) -> tuple[pa.Table, tuple[int, str, str] | None]:
        table = database.sql(
            query, params={"path": str(records), "delimiter": delimiter, "columns": columns}
        ).to_arrow_table()
        fault = database.execute(
            "SELECT line, error_type, csv_line FROM reject_errors WHERE trim(csv_line, ?) <> '' "
            "ORDER BY line LIMIT 1",
            [f" \t\n{delimiter}"],
        ).fetchone()
        return table, fault

    table, fault = in_database(read)
    if fault and fault[1] not in _FAULTS and longest < _LONGEST_LINE:  # large buffers are slow
        return _scan(records, delimiter, width, positions, _LONGEST_LINE)
    return table, fault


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


def _spellings(date: str) -> list[str]:
    """The formats that a date may have, with the month before the day and after it."""
    # pandas warns where the day comes first, so it sees a date that can be read either way.
    guess = guess_datetime_format(_DAY_AND_MONTH.sub(r"01\g<1>02", date, count=1))
    guesses = [guess] if guess else []
    if not date or re.match(r"\d{4}", date):  # a leading year is followed by the month
        return ["ISO8601", *guesses]
    return guesses + [re.sub("%m(.*)%d", r"%d\1%m", x) for x in guesses]


def as_dates(text: pd.Series) -> pd.Series:
    """Text as dates, in the one spelling that fits all of it."""
    codes, distinct = pd.factorize(text.mask(text.str.lower().isin(NOT_AVAILABLE)))
    distinct = distinct.str.replace(_WEEKDAY, "", regex=True)
    readings, example = [], distinct[0] if len(distinct) else ""
    for spelling in _spellings(example):
        # Offsets change with summer time, so times that have one are compared in UTC.
        mixed = distinct.str.extract(r":\d\d(?:\.\d+)?\s*(Z|[-+][\d:]+)$")[0].nunique() > 1
        readings.append(pd.to_datetime(distinct, format=spelling, errors="coerce", utc=mixed))
    complete = [dates for dates in readings if not dates.hasnans]
    remedy = "Write the dates as in 2013-01-31, or convert them and pass a DataFrame."
    if not complete:
        if readings:
            example = distinct[min(readings, key=lambda dates: dates.isna().sum()).isna()][0]
        raise ValueError(f"Column {text.name!r}: cannot read {example!r} as a date. {remedy}")
    if (differ := complete[0] != complete[-1]).any():
        raise ValueError(
            f"Column {text.name!r}: {distinct[differ][0]!r} is ambiguous, as the day or the month "
            f"may come first. {remedy}"
        )
    return pd.Series(complete[0].array.take(codes, allow_fill=True), name=text.name)
