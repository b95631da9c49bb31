"""Arrays in a few padded sizes, so that similar inputs share their compiled code."""

import math

import numpy as np
from numpy.typing import ArrayLike, DTypeLike


def padded_size(n: int, smallest: int = 32) -> int:
    """One of a few sizes at or above `n`, so that similar inputs share their compiled code."""
    if n <= 4096:
        return max(smallest, 1 << (n - 1).bit_length())
    return _round_up(n)


def padded_bins(k: int) -> int:
    """The size to which `k` bins are padded. The steps are fine, since time may grow as k²."""
    return 1 if k == 1 else max(8, _round_up(k))


def _round_up(n: int) -> int:
    """The next of four evenly spaced sizes between two powers of 2."""
    step = 1 << max(n.bit_length() - 3, 0)
    return -(-n // step) * step


def pad(values: np.ndarray, size: int, fill: ArrayLike = 0) -> np.ndarray:
    """Lengthen the first axis to `size` with `fill`, in memory that JAX can use without a copy."""
    padded = aligned((size, *values.shape[1:]), values.dtype)
    padded[: len(values)] = values
    padded[len(values) :] = fill
    return padded


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
    """An uninitialised array on the 64-byte boundary that JAX needs in order to share it."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
