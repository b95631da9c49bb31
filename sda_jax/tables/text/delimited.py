"""The one reader of delimited text. Every field is read as text, and then cast without loss."""

import contextlib
import csv
import itertools
import os
import shutil
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from io import TextIOWrapper
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sda_jax.runtime import in_database
from sda_jax.tables.text.casting import are_numbers, cast_numerals, plain_numerals
from sda_jax.tables.text.header import Header, find_header, is_title

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# Picks columns from a header, and gives the position of each under the key that it shall have.
type ColumnChooser = Callable[[list[str]], Mapping[str, int] | Mapping[Hashable, int]]

_SAMPLE_LINES = 200
_LONGEST_USUAL_LINE, _LONGEST_LINE = 2**21, 2**27
_TAIL_BYTES = 2**16
_EMPTY = pa.scalar("")
# DuckDB's reasons to reject a line, in our words.
_FAULTS = {
    "MISSING COLUMNS": "has fewer fields than the header",
    "TOO MANY COLUMNS": "has more fields than the header",
    "UNQUOTED VALUE": "has a quotation mark that is not closed, or text after one",
}


class _RejectedLine(NamedTuple):
    """A line that DuckDB could not read. Its `number` counts from the first record."""

    number: int
    reason: str
    text: str


@dataclass(frozen=True)
class TextFile:
    """Chosen columns of a file, as text without surrounding spaces. Empty fields are null.

    `decimal` is the mark that such a file usually has, and the columns in `doubtful` may have
    commas instead. `last_row` has all fields of the last row that is not a footnote.
    """

    path: Path
    decimal: str
    header: list[str]
    columns: dict[Hashable, pa.ChunkedArray]
    last_row: list[str]
    doubtful: frozenset[str] = frozenset()

    @cached_property
    def keys(self) -> list[Hashable]:
        """The names of the chosen columns."""
        return list(self.columns)

    def known_fields(self, name: Hashable) -> list[str]:
        """The fields of a chosen column that are not empty."""
        return self.columns[name].drop_null().to_numpy().tolist()

    def text(self, name: Hashable) -> pd.Series:
        """The chosen column that has this name."""
        return self.columns[name].to_pandas().astype("str").rename(name)

    def text_at(self, position: int) -> pd.Series:
        """The column at this position among the chosen ones."""
        return self.text(self.keys[position])

    def _refuse(self, name: Hashable, bad: pa.ChunkedArray, problem: str) -> None:
        """Raise an error that names the first bad field of a column, if there is one."""
        row = pc.index(bad, True).as_py()
        if row >= 0:
            value = self.columns[name][row].as_py()
            raise ValueError(
                f"{self.path}, record {row + 1:,}, column {name!r}: {value!r} {problem}"
            )

    def numbers(self, name: Hashable) -> np.ndarray:
        """A column as float64, with the decimal mark that fits all of it."""
        text = self.columns[name]
        usual, other = (",", ".") if self.decimal == "," or name in self.doubtful else (".", ",")
        has_other = pc.any(pc.match_substring(text, other)).as_py()
        if not has_other:
            with contextlib.suppress(pa.ArrowInvalid):
                plain = text if usual == "." else pc.replace_substring(text, usual, ".")
                return plain.cast(pa.float64()).to_numpy()
        text = plain_numerals(text)
        misfits = {m: pc.invert(are_numbers(text, m)) for m in (usual, other)}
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
        return cast_numerals(text, mark)


def last_record(rows_from_the_end: Iterable[list[str]]) -> list[str]:
    """The fields of the last row that is not a footnote. Footnotes look like titles."""
    return [x.strip() for x in next(itertools.filterfalse(is_title, rows_from_the_end), [])]


def wrong_encoding(path: Path, encoding: str, error: UnicodeError) -> ValueError:
    """The error for bytes that are not text."""
    return ValueError(
        f"{path} is not {encoding} text ({error}). Pass its encoding=, such as 'cp1252' "
        "or 'utf-16'."
    )


def read_text(path: Path, choose: ColumnChooser, encoding: str = "utf-8") -> TextFile:
    """Read the columns that `choose` picks from the header.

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
                header = find_header(lines)
                if not header.names:
                    raise ValueError(f"{path} is empty. It needs a header and records.")
                chosen = choose(header.names)
                copy.writelines(lines[header.n_lines :])
                shutil.copyfileobj(source, copy)
        except UnicodeError as error:
            raise wrong_encoding(path, encoding, error) from None
        except csv.Error as error:
            raise ValueError(f"{path} is not delimited text: {error}.") from None
        table, rejected = _read_fields(records, header, list(chosen.values()))
        last_row = _last_row(records, header.delimiter)
    if rejected:
        fault = _FAULTS.get(rejected.reason, "cannot be read")
        raise ValueError(
            f"{path}, line {header.n_lines + rejected.number:,} {fault}: "
            f"{rejected.text.strip()[:80]!r}. Correct that line."
        )
    return TextFile(
        path=path,
        decimal="," if header.delimiter == ";" else ".",
        header=header.names,
        columns=dict(zip(chosen, map(_null_if_empty, table.columns), strict=True)),
        last_row=last_row,
    )


def _null_if_empty(text: pa.ChunkedArray) -> pa.ChunkedArray:
    is_empty = pc.equal(text, _EMPTY)
    return pc.if_else(is_empty, None, text) if pc.any(is_empty).as_py() else text


def _last_row(records: Path, delimiter: str) -> list[str]:
    """The fields of a file's last row that is not a footnote, from its end alone."""
    with records.open("rb") as file:
        file.seek(-min(_TAIL_BYTES, records.stat().st_size), os.SEEK_END)
        lines = file.read().decode(errors="replace").split("\n")
    rows = (next(csv.reader([x], delimiter=delimiter, skipinitialspace=True)) for x in lines[::-1])
    return last_record(rows)


def _read_fields(
    records: Path, header: Header, positions: list[int], longest: int = _LONGEST_USUAL_LINE
) -> tuple[pa.Table, _RejectedLine | None]:
    """The fields at `positions`, and the first line that was rejected and is not blank."""
    columns = {f"c{i}": "VARCHAR" for i in range(len(header.names))}
    # DuckDB plans `nullif` and `coalesce` in a time that grows as the square of their number.
    query = f"""
        SELECT {", ".join(f"trim(c{i})" for i in positions)}
        FROM read_csv($path, auto_detect = false, header = false, delim = $delimiter, quote = '"',
                      escape = '"', new_line = '\\n', columns = $columns, store_rejects = true,
                      max_line_size = {longest}, buffer_size = {max(2 * longest, 2**25)})
        WHERE trim(c0) <> '' OR trim(concat({", ".join(columns)})) <> ''
    """
    parameters = {"path": str(records), "delimiter": header.delimiter, "columns": columns}

    def read(database: "DuckDBPyConnection") -> tuple[pa.Table, _RejectedLine | None]:
        table = database.sql(query, params=parameters).to_arrow_table()
        first = database.execute(
            "SELECT line, error_type, csv_line FROM reject_errors WHERE trim(csv_line, ?) <> '' "
            "ORDER BY line LIMIT 1",
            [f" \t\n{header.delimiter}"],
        ).fetchone()
        return table, None if first is None else _RejectedLine(*first)

    table, rejected = in_database(read)
    # Large buffers are slow, so they are tried only when a line may have been too long.
    if rejected and rejected.reason not in _FAULTS and longest < _LONGEST_LINE:
        return _read_fields(records, header, positions, _LONGEST_LINE)
    return table, rejected
