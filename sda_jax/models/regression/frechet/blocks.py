"""Blocks of units, and sums over each."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

# A unit or a block whose leverage is this near 1 has no residual to learn from.
SATURATED = 1e-8


def enlargement(leverages: np.ndarray) -> np.ndarray:
    """1/√(1 − h), which gives a residual the size of its error, or 0 where the fit is exact."""
    is_free = leverages < 1 - SATURATED
    return is_free / np.sqrt(np.where(is_free, 1 - leverages, 1))


class Blocks(NamedTuple):
    """Each unit's block, numbered from 0, and what the blocks are in words."""

    codes: np.ndarray
    name: str

    @property
    def n_blocks(self) -> int:
        """The number of blocks."""
        return int(self.codes.max()) + 1

    def _summing_matrix(self, factors: np.ndarray) -> sparse.csc_array:
        n, k = factors.shape
        rows = self.codes[:, None] * k + np.arange(k)
        parts = factors.ravel(), rows.ravel(), np.arange(n + 1) * k
        return sparse.csc_array(parts, shape=(self.n_blocks * k, n))

    def sums(self, factors: np.ndarray, values: np.ndarray) -> np.ndarray:
        """For each block and each column of `factors`, that weighted sum of the units' values."""
        sums = self._summing_matrix(factors) @ values.reshape(len(values), -1)
        return sums.reshape(self.n_blocks, factors.shape[1], *values.shape[1:])

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The sum of the values of each block's units."""
        return self.sums(np.ones((len(values), 1)), values)[:, 0]

    def enlarged(self, columns: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """Residuals from orthonormal columns, times (I − H)^(−1/2) for their block's part of H."""
        leverages, axes = np.linalg.eigh(self.sums(columns, columns))
        gains = (enlargement(leverages) - 1) / np.maximum(leverages, SATURATED)
        added = (axes * gains[:, None]) @ axes.mT @ self.sums(columns, residuals)
        return residuals + self._summing_matrix(columns).T @ added.reshape(-1, residuals.shape[1])
