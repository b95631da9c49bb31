"""A row of numbers for each unit, in memory or in a temporary file."""

import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from typing import IO, SupportsIndex

import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from sda_jax.core.numerics import gather
from sda_jax.runtime.compiling import launch
from sda_jax.runtime.memory import TooLargeError
from sda_jax.runtime.padding import aligned, pad, padded_size

# The numbers that one step of a loop over rows holds.
SPAN_NUMBERS = 2**20
_TAKEN_AT_ONCE = 1024
type _Index = SupportsIndex | slice | np.ndarray | tuple[slice | np.ndarray | int, ...]


class DiskMatrix:
    """A float64 matrix in a file without a name. A slice is mapped only while it is in use.

    One that is made `beside` another shares its file, since a process may open only so many.
    """

    ndim = 2
    _lock = threading.Lock()

    def __init__(self, shape: tuple[int, int], beside: "DiskMatrix | None" = None) -> None:
        self.shape = shape
        folder, needed = tempfile.gettempdir(), 8 * shape[0] * shape[1]
        free = shutil.disk_usage(folder).free
        if needed > free:
            raise TooLargeError(
                f"The fit needs {needed / 1e9:,.1f} GB in {folder}, and {free / 1e9:,.1f} GB is "
                "free. Set TMPDIR to a larger disk."
            )
        self._owner = beside  # which closes the file when nothing refers to it
        self._file: IO[bytes]
        if beside is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        else:
            self._file = beside._file
        self._start = self._file.seek(0, os.SEEK_END)
        self._file.truncate(self._start + needed)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: _Index) -> np.ndarray:
        with self._lock:  # mapping moves the file's position
            mapped = np.memmap(self._file, np.float64, "r+", self._start, self.shape)
            return np.asarray(mapped)[index]

    def __setitem__(self, index: _Index, values: ArrayLike) -> None:
        self[:][index] = values


Matrix = np.ndarray | DiskMatrix | Array


def blank_rows(n: int, width: int, on_disk: bool) -> Matrix:
    """A matrix with room for `n` rows, followed by zeros that pad them."""
    if on_disk:
        return DiskMatrix((padded_size(n), width))
    rows = aligned((padded_size(n), width))
    rows[n:] = 0
    return rows


def spans(n: int, width: int) -> Iterator[slice]:
    """Slices that cover `n` rows of this width, a few megabytes at a time."""
    step = max(SPAN_NUMBERS // width, 1)
    return (slice(first, min(first + step, n)) for first in range(0, n, step))


def taken(rows: Matrix, index: np.ndarray, size: int, on_disk: bool = False) -> Matrix:
    """The rows at `index`, padded to `size`. Those on a device stay there."""
    if isinstance(rows, Array):
        return launch(gather, rows, pad(index, size))
    if isinstance(rows, np.ndarray):
        return pad(rows[index], size, rows[index[0]] if len(index) else 0)
    found = DiskMatrix((size, rows.shape[1]), rows) if on_disk else np.zeros((size, rows.shape[1]))
    for first in range(0, len(index), _TAKEN_AT_ONCE):
        some = index[first : first + _TAKEN_AT_ONCE]
        found[first : first + len(some)] = rows[some]
    return found
