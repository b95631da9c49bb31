"""Workbooks, whose sheets have the layouts of CSV files."""

import re
from collections.abc import Hashable
from pathlib import Path

import pandas as pd
import pyarrow as pa

from sda_jax.io.reading import ReadOptions
from sda_jax.io.text.reader import distinct_keys, table_from
from sda_jax.runtime import optional
from sda_jax.tables.text.delimited import TextFile, last_record
from sda_jax.tables.text.header import is_title
from sda_jax.variables import write_label

# A number that is stored as text may be in any country's spelling.
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}\.\d{3}")


def _field(cell: object) -> str:
    """A sheet's cell as the field that a CSV file would have."""
    return write_label(cell).strip()


def _fields(row: list[object]) -> list[str]:
    return [_field(cell) for cell in row]


def _rows_of_sheet(path: Path, options: ReadOptions) -> list[list[object]]:
    """The cells of the sheet that is asked for, without its empty rows."""
    calamine = optional("python_calamine", "excel")
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False)
                for name in book.sheet_names
            }
            filled = [name for name, sheet in sheets.items() if sheet.height]
            rows = sheets[options.choose(filled, "sheets with data")].to_python()
    except calamine.CalamineError as error:
        raise ValueError(f"{path} cannot be read as a workbook: {error}.") from None
    return [row for row in rows if any(map(_field, row))]


def read_excel(path: Path, options: ReadOptions) -> pd.DataFrame:
    """The table in one sheet. A formula gives the value that was saved with it."""
    rows = _rows_of_sheet(path, options)
    first = next((i for i, row in enumerate(rows) if not is_title(_fields(row))), 0)
    header, records = _fields(rows[first]) if rows else [""], rows[first + 1 :]
    columns: dict[Hashable, pa.ChunkedArray] = {}
    doubtful = set()
    for key, j in distinct_keys(header).items():
        cells = [row[j] for row in records]
        columns[key] = pa.chunked_array([[_field(x) or None for x in cells]], pa.string())
        if any(isinstance(x, str) and _THOUSANDS.fullmatch(x.strip()) for x in cells):
            doubtful.add(key)
    last_row = last_record(map(_fields, reversed(records)))
    return table_from(TextFile(path, ".", header, columns, last_row, frozenset(doubtful)), options)
