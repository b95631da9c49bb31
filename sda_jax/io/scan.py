"""Tables in Parquet files, read in batches whenever they are needed."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from sda_jax.aggregation.records import parquet_paths
from sda_jax.io.parquet import StoredFile
from sda_jax.runtime import check_count
from sda_jax.tables.frames import as_table
from sda_jax.tables.parts import StoredBatches, TableParts
from sda_jax.variables import order_and_scale

# By default, a batch holds about this many numbers.
BATCH_NUMBERS = 2**22


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _type_in_words(dtype: Any) -> str:
    """What must be the same in all files of a table."""
    name = "number" if dtype.kind in "fiub" else dtype.name.partition("[")[0]
    return name + order_and_scale(dtype)


@dataclass(frozen=True, eq=False)
class _Files(StoredBatches):
    """The files of a stored table. `stamps` tell whether a file has changed."""

    stamps: dict[Path, tuple[int, int]]
    columns: pd.Index
    n_units: int
    batch_size: int

    def batches_like(self, other: Any) -> bool:
        return (list(self.stamps), self.batch_size) == (list(other.stamps), other.batch_size)

    def __len__(self) -> int:
        return self.n_units

    def __getitem__(self, names: list[Any]) -> "_Files":
        return replace(self, columns=self.columns[self.columns.get_indexer(names)])

    def __iter__(self) -> Iterator[pd.DataFrame]:
        for path, stamp in self.stamps.items():
            if _stamp(path) != stamp:
                raise ValueError(f"{path} has changed since it was scanned. Scan it again.")
            with StoredFile.opened(path) as file:
                yield from file.batches(self.columns, self.batch_size)


def scan(
    files: str | os.PathLike[str] | Sequence[str | os.PathLike[str]], batch_size: int | None = None
) -> TableParts:
    """A table in Parquet files that may be larger than memory. Fits read it in batches.

    Parameters
    ----------
    files
        A path, a glob or a list of them. All files must have the same variables.
    batch_size
        The units in memory at once. By default they hold about four million numbers.
    """
    if batch_size is not None:
        check_count("batch_size", batch_size)
    patterns = [files] if isinstance(files, str | os.PathLike) else list(files)
    found = [parquet_paths(pattern) for pattern in patterns]
    if not found or not all(found):
        raise ValueError(f"scan needs Parquet files, not {files!r}. Convert others with sda.write.")
    paths = [path.resolve() for some in found for path in some]
    if len(stamps := {path: _stamp(path) for path in paths}) < len(paths):
        raise ValueError(f"{files!r} names a file twice. Name each once.")
    variables, headers, n_units, n_numbers = {}, [], 0, 1
    for path in paths:
        with StoredFile.opened(path) as file:
            empty = as_table(file.without_units())
            n_units, n_numbers = n_units + file.n_units, n_numbers + file.n_numbers
        variables[path] = {name: _type_in_words(dtype) for name, dtype in empty.dtypes.items()}
        if variables[path] != variables[paths[0]]:
            raise ValueError(
                f"{paths[0]} has the variables {variables[paths[0]]}, and {path} has "
                f"{variables[path]}. All files must have the same."
            )
        headers.append(empty.columns)
    size = batch_size or 1 << max(BATCH_NUMBERS * n_units // n_numbers, 1).bit_length() - 1
    return TableParts(_Files(stamps, headers[0], n_units, size))
