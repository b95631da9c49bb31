"""Workbooks, whose sheets have the layouts of CSV files."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from sda_jax.io.reading import Options
from sda_jax.io.text import keyed, table_from
from sda_jax.tables.delimited import TextFile, is_title
from sda_jax.tables.extras import optional
from sda_jax.tables.notation import write_label


def read_excel(path: Path, options: Options) -> pd.DataFrame:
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
    rows = [row for row in ([write_label(x).strip() for x in row] for row in cells) if any(row)]
    first = next((i for i, row in enumerate(rows) if not is_title(row)), 0)
    header, *records = rows[first:] or [[""]]
    columns = {
        key: pa.chunked_array([[row[j] or None for row in records]], pa.string())
        for key, j in keyed(header).items()
    }
    return table_from(TextFile(path, ".", header, columns, records[-1] if records else []), options)
