"""Tables in Parquet files, read in batches whenever they are needed."""

import os
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionDtype

from sda_jax.io.parquet import StoredFile
from sda_jax.runtime import FilePath, check_count, parquet_paths
from sda_jax.tables.frames import as_table
from sda_jax.tables.sources.parts import StoredBatches, TableParts
from sda_jax.variables import RaggedDtype, order_and_scale

# By default, a batch holds about this many numbers.
BATCH_NUMBERS = 2**22


class _Version(NamedTuple):
    """What shows whether a file has changed."""

    size: int
    modified: int


def _version_of(path: Path) -> _Version:
    status = path.stat()
    return _Version(status.st_size, status.st_mtime_ns)


def _type_in_words(dtype: np.dtype | ExtensionDtype) -> str:
    """A variable's type, in the detail in which all files of a table must agree."""
    if isinstance(dtype, RaggedDtype):
        return dtype.name + order_and_scale(dtype)
    name = "number" if dtype.kind in "fiub" else dtype.name.partition("[")[0]
    return name + order_and_scale(dtype)


@dataclass(frozen=True, eq=False)
class _Files(StoredBatches):
    """The files of a stored table, each with the version that was scanned."""

    versions: dict[Path, _Version]
    columns: pd.Index
    n_units: int
    batch_size: int

    def batches_like(self, other: Self) -> bool:
        return list(self.versions) == list(other.versions) and self.batch_size == other.batch_size

    def __len__(self) -> int:
        return self.n_units

    def __getitem__(self, names: list[Hashable]) -> Self:
        return replace(self, columns=self.columns[self.columns.get_indexer(names)])

    def __iter__(self) -> Iterator[pd.DataFrame]:
        for path, version in self.versions.items():
            if _version_of(path) != version:
                raise ValueError(f"{path} has changed since it was scanned. Scan it again.")
            with StoredFile.opened(path) as file:
                yield from file.batches(self.columns, self.batch_size)


def _distinct_paths(files: FilePath | Sequence[FilePath]) -> list[Path]:
    """The Parquet files that one pattern or several name, none of them twice."""
    patterns = [files] if isinstance(files, str | os.PathLike) else list(files)
    found = [parquet_paths(pattern) for pattern in patterns]
    if not found or not all(found):
        raise ValueError(f"scan needs Parquet files, not {files!r}. Convert others with sda.write.")
    paths = [path.resolve() for some in found for path in some]
    if len(set(paths)) < len(paths):
        raise ValueError(f"{files!r} names a file twice. Name each once.")
    return paths


def _default_batch_size(n_units: int, n_numbers: int) -> int:
    """The largest power of 2 of units that hold at most `BATCH_NUMBERS` numbers."""
    most = max(BATCH_NUMBERS * n_units // (n_numbers + 1), 1)
    return 2 ** (most.bit_length() - 1)


def scan(files: FilePath | Sequence[FilePath], batch_size: int | None = None) -> TableParts:
    """Open a table in Parquet files that may be larger than memory. Fits read it in batches.

    Parameters
    ----------
    files
        A path, a glob or a list of them. All files must have the same variables.
    batch_size
        The units in memory at once. By default they hold about four million numbers.

    Returns
    -------
    TableParts
        A table that estimators take in place of a DataFrame. No unit has been read yet.
    """
    if batch_size is not None:
        check_count("batch_size", batch_size)
    paths = _distinct_paths(files)
    versions = {path: _version_of(path) for path in paths}
    first, types, columns = paths[0], {}, {}
    n_units = n_numbers = 0
    for path in paths:
        with StoredFile.opened(path) as file:
            empty = as_table(file.without_units())
            n_units, n_numbers = n_units + file.n_units, n_numbers + file.n_numbers
        columns[path] = empty.columns
        types[path] = {name: _type_in_words(dtype) for name, dtype in empty.dtypes.items()}
        if types[path] != types[first]:
            raise ValueError(
                f"{first} has the variables {types[first]}, and {path} has {types[path]}. "
                "All files must have the same."
            )
    batch_size = batch_size or _default_batch_size(n_units, n_numbers)
    return TableParts(_Files(versions, columns[first], n_units, batch_size))
