"""`read` and `write`, which tell a file's format from its suffix."""

import os
import secrets
import shutil
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path

import pandas as pd
import pyarrow as pa

from sda_jax.io.parquet import read_parquet, write_parquet
from sda_jax.io.r.tables import read_r
from sda_jax.io.reading import IndexColumns, ReadOptions
from sda_jax.io.sodas.asso import read_asso
from sda_jax.io.sodas.sds import read_sodas
from sda_jax.io.text.excel import read_excel
from sda_jax.io.text.layout import LAYOUTS
from sda_jax.io.text.reader import read_delimited
from sda_jax.io.text.writer import write_delimited
from sda_jax.runtime import (
    COMPRESSIONS,
    PARQUET_SUFFIXES,
    TEXT_SUFFIXES,
    FilePath,
    check_choice,
    suffix_of,
)
from sda_jax.tables.arguments import Frame
from sda_jax.tables.frames import as_table
from sda_jax.tables.text.totals import Totals, check_totals
from sda_jax.variables import Bounds, OnInvalid

_READERS: dict[str, Callable[[Path, ReadOptions], pd.DataFrame]] = {
    **dict.fromkeys(sorted(PARQUET_SUFFIXES), read_parquet),
    **dict.fromkeys(sorted(TEXT_SUFFIXES), read_delimited),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], read_excel),
    **dict.fromkeys([".rda", ".rdata", ".rds"], read_r),
    ".sds": read_sodas,
    ".xml": read_asso,
}


def read(
    path: FilePath,
    encoding: str = "utf-8",
    *,
    layout: str | None = None,
    index: IndexColumns = None,
    name: str | None = None,
    on_invalid: OnInvalid = "raise",
    bounds: Bounds | Mapping[Hashable, Bounds] | None = None,
    totals: Totals = None,
) -> pd.DataFrame:
    """Read a symbolic table from Parquet, CSV, Excel, SODAS, ASSO XML or R data.

    Parameters
    ----------
    path
        The file, whose suffix shows its format.
    encoding
        The encoding of the file's text.
    layout : {"rsda", "long", "bounds", "notation"}, optional
        For CSV and Excel. By default it is the first of these that the header fits.
    index
        For CSV and Excel: the column or columns that name the units, or False for none.
    name
        The sheet or the R object, if there are several.
    on_invalid : {"raise", "swap", "missing"}
        Whether to refuse a bad cell, to exchange reversed bounds, or to empty every bad cell.
    bounds
        The `(lowest, highest)` values that replace infinite ends, or a mapping of them by variable.
    totals : {"drop", "keep"}, optional
        For CSV and Excel: what to do with a last row that is labelled as a total and holds the
        columns' sums. By default it is refused.

    Returns
    -------
    DataFrame
        The table, with a row for each unit.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "cars.csv").write_text("name,price_min,price_max\\nAlfa,27,33\\n")
    ...     read(Path(folder, "cars.csv"))
                 price
    name
    Alfa  [27.0, 33.0]
    """
    path = Path(path).expanduser()
    reader = _READERS.get(suffix_of(path))
    if reader is None:
        raise ValueError(f"{path} must end in one of {', '.join(_READERS)}.")
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    if layout is not None:
        check_choice("layout", layout, LAYOUTS)
    check_totals(totals)
    given = any(option is not None for option in (layout, index, totals))
    if given and reader not in (read_delimited, read_excel):
        raise ValueError("layout=, index= and totals= apply only to CSV and Excel files.")
    check_choice("on_invalid", on_invalid, ("raise", "swap", "missing"))
    try:
        return reader(path, ReadOptions(encoding, layout, index, name, on_invalid, bounds, totals))
    except ValueError as error:
        if str(error).startswith(str(path)):
            raise
        raise ValueError(f"{path}: {error}") from None


@contextmanager
def _replacing(target: Path) -> Iterator[Path]:
    """Give an empty draft, which takes the place of `target` once it is written without error."""
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {target.parent}. Create it first.")
    # If the process is killed, the draft stays. It is hidden, and has no table's suffix.
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    draft.touch(exist_ok=False)
    try:
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write(
    table: Frame, path: FilePath, *, layout: str | None = None, encoding: str = "utf-8"
) -> None:
    """Save a table as Parquet, which keeps everything, or as CSV or TSV.

    The file is replaced only once the new one is whole.

    Parameters
    ----------
    table
        A DataFrame, or a single column.
    path
        The file, whose suffix shows its format. Text may also end in `.gz`, `.bz2` or `.zst`.
    layout : {"notation", "bounds", "long", "rsda"}, optional
        For CSV and TSV; the default is notation. A column that it cannot hold is refused.
    encoding
        For CSV and TSV. Excel needs `"utf-8-sig"` to show letters beyond ASCII.
    """
    table, path = as_table(table), Path(path).expanduser()
    suffix = suffix_of(path)
    if suffix not in TEXT_SUFFIXES and path.suffix.lower() not in PARQUET_SUFFIXES:
        suffixes = sorted(PARQUET_SUFFIXES | TEXT_SUFFIXES)
        raise ValueError(f"{path} must end in one of {', '.join(suffixes)}.")
    if suffix in PARQUET_SUFFIXES and layout is not None:
        raise ValueError("layout= applies only to CSV and TSV files.")
    with _replacing(path.resolve()) as draft:
        if suffix in PARQUET_SUFFIXES:
            write_parquet(table, draft)
        else:
            tabs, compression = suffix in (".tsv", ".tab"), COMPRESSIONS.get(path.suffix)
            with TextIOWrapper(pa.output_stream(draft, compression), encoding, newline="") as text:
                write_delimited(table, text, layout or "notation", tabs)
