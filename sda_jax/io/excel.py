"""Workbooks, whose sheets have the layouts of CSV files."""

import re
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from sda_jax.io.reading import ReadOptions
from sda_jax.io.text import keyed, table_from
from sda_jax.runtime import optional
from sda_jax.tables.text.delimited import TextFile, is_title, last_record
from sda_jax.variables import write_label

# A number that is stored as text may be in any country's spelling.
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}\.\d{3}")


def _field(cell: object) -> str:
    return write_label(cell).strip()


def read_excel(path: Path, options: ReadOptions) -> pd.DataFrame:
    """One sheet. A formula gives the value that was saved with it."""
    calamine = optional("python_calamine", "excel")
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            sheets: dict[str, Any] = {
                x: book.get_sheet_by_name(x, load_merged_cells=False) for x in book.sheet_names
            }
            filled = [name for name, sheet in sheets.items() if sheet.height]
            cells = sheets[options.choose(filled, "sheets with data")].to_python()
    except calamine.CalamineError as error:
        raise ValueError(f"{path} cannot be read as a workbook: {error}.") from None
    rows = [row for row in cells if any(map(_field, row))]
    first = next((i for i, row in enumerate(rows) if not is_title([*map(_field, row)])), 0)
    names, *records = rows[first:] or [[""]]
    header, columns, doubtful = [*map(_field, names)], {}, set()
    for key, j in keyed(header).items():
        columns[key] = pa.chunked_array([[_field(x[j]) or None for x in records]], pa.string())
        if any(isinstance(x[j], str) and _THOUSANDS.fullmatch(x[j].strip()) for x in records):
            doubtful.add(key)
    last_row = last_record([*map(_field, row)] for row in reversed(records))
    return table_from(TextFile(path, ".", header, columns, last_row, frozenset(doubtful)), options)
