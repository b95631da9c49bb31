"""Arrays in a few padded sizes, so that similar inputs share their compiled code."""

from typing import Any

import numpy as np


def padded_size(n: int, smallest: int = 32) -> int:
    """One of a few sizes at or above `n`, so that similar inputs share their compiled code."""
    if n <= 4096:
        return max(smallest, 1 << (n - 1).bit_length())
    return _round_up(n)


def padded_bins(k: int) -> int:
    """As `padded_size`, in finer steps: time grows as fast as the square of the bins."""
    return 1 if k == 1 else max(8, _round_up(k))


def _round_up(n: int) -> int:
    step = 1 << max(n.bit_length() - 3, 0)
    return -(-n // step) * step


def pad(values: np.ndarray, size: int, fill: Any = 0) -> np.ndarray:
    """`values`, lengthened to `size` along the first axis, where JAX can use it without a copy."""
    padded = aligned((size, *values.shape[1:]), values.dtype)
    padded[: len(values)], padded[len(values) :] = values, fill
    return padded


def aligned(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """An uninitialised array on the 64-byte boundary that JAX needs in order to share it."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
