"""Which units may have dependent errors: those of one group, and those that are near in time."""

import math
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from sda_jax.tables.sources.source import Source

FEWEST_TIME_BLOCKS = 8
# More blocks than this are merged at random, which keeps them independent and bounds the work.
MOST_BLOCKS = 512
N_FOLDS = 5
_TIMES = ("datetime64", "datetime", "date", "period", "timedelta64", "timedelta")


class Blocks(NamedTuple):
    """Each unit's block, numbered from 0, and what the blocks are in words."""

    codes: np.ndarray
    name: str

    @property
    def n_blocks(self) -> int:
        """The number of blocks."""
        return int(self.codes.max()) + 1

    def sums(self, factors: np.ndarray, values: np.ndarray) -> np.ndarray:
        """For each block and each column of `factors`, that weighted sum of the units' values."""
        (n, k), flat = factors.shape, values.reshape(len(values), -1)
        rows = self.codes[:, None] * k + np.arange(k)
        parts = factors.ravel(), rows.ravel(), np.arange(n + 1) * k
        matrix = sparse.csc_array(parts, shape=(self.n_blocks * k, n))
        return (matrix @ flat).reshape(self.n_blocks, k, *values.shape[1:])


def _dealt(codes: np.ndarray, most: int) -> np.ndarray:
    """Deal blocks into at most `most`, in a fixed random order."""
    count = int(codes.max()) + 1
    return codes if count <= most else np.random.default_rng(0).permutation(count)[codes] % most


def _is_time(level: pd.Index) -> bool:
    if isinstance(level, pd.CategoricalIndex | pd.IntervalIndex):
        return _is_time(level.categories if isinstance(level, pd.CategoricalIndex) else level.left)
    return infer_dtype(level) in _TIMES


def _codes(levels: list[pd.Index]) -> np.ndarray:
    """Number the distinct rows of these levels of an index, in their order."""
    frame = pd.DataFrame({j: level.array for j, level in enumerate(levels)})
    return frame.groupby(list(frame.columns), dropna=False).ngroup().to_numpy()


def _lag_one(vectors: np.ndarray, series: np.ndarray, times: np.ndarray) -> float:
    """The correlation of each vector with the next in time of the same series."""
    order = np.lexsort((times, series))
    follows = series[order[1:]] == series[order[:-1]]
    before, after = vectors[order[:-1][follows]], vectors[order[1:][follows]]
    size = np.vdot(before, before) + np.vdot(after, after)
    return float(2 * np.vdot(before, after) / size) if size > 0 else 0.0


class Dependence(NamedTuple):
    """The number of units, and the codes of their groups, their times and their series in time."""

    n_units: int
    groups: np.ndarray | None
    times: np.ndarray | None
    series: np.ndarray | None

    @classmethod
    def of(cls, source: Source) -> Self:
        """Read the groups and the index of the units that have a weight."""
        keep = source.weights > 0
        index, groups = source.index[keep], None
        if source.groups is not None:
            groups = pd.factorize(source.groups.codes[keep])[0]
        levels = [index.get_level_values(j) for j in range(index.nlevels)]
        in_time = [level for level in levels if _is_time(level)]
        if not in_time:
            return cls(len(index), groups, None, None)
        others = [level for level in levels if not _is_time(level)]
        times, series = _codes(in_time), _codes(others) if others else None
        if times.max() + 1 < FEWEST_TIME_BLOCKS:
            # A short panel has too few times to flip, and its series take their place.
            is_panel = series is not None and series.max() > times.max()
            return cls(len(index), series if groups is None and is_panel else groups, None, None)
        return cls(len(index), groups, times, series)

    def _time_blocks(self, times: np.ndarray, residuals: np.ndarray) -> Blocks:
        """Runs of times that are long beside the residuals' memory."""
        n_times = int(times.max()) + 1
        totals = Blocks(times, "times").sums(np.ones((len(times), 1)), residuals)[:, 0]
        rho = _lag_one(totals, np.zeros(n_times), np.arange(n_times))
        if self.series is not None:
            rho = max(rho, _lag_one(residuals, self.series, times))
        rho = min(max(rho, 0), 0.999)
        length = math.ceil(5 * (1 + rho) / (1 - rho))
        count = min(max(n_times // length, FEWEST_TIME_BLOCKS), MOST_BLOCKS)
        return Blocks(times * count // n_times, f"{count} blocks of time")

    def blocks(self, residuals: np.ndarray) -> list[Blocks]:
        """The ways to part the units so that the parts are independent: by group, and by time."""
        found = []
        if self.groups is not None:
            name = f"{self.groups.max() + 1:,} groups"
            found.append(Blocks(_dealt(self.groups, MOST_BLOCKS), name))
        if self.times is not None:
            found.append(self._time_blocks(self.times, residuals))
        return found or [Blocks(_dealt(np.arange(self.n_units), MOST_BLOCKS), "units")]

    def _kept_together(self) -> np.ndarray:
        """Codes for the units that a split must not part: a group, or a run of times."""
        if self.groups is not None:
            return self.groups
        if self.times is None:
            return np.arange(self.n_units)
        n_times = int(self.times.max()) + 1
        return self.times * min(FEWEST_TIME_BLOCKS * N_FOLDS, n_times) // n_times

    def folds(self) -> np.ndarray:
        """Each unit's fold for cross-validation. Runs of times take turns, to leave short gaps."""
        codes = self._kept_together()
        if not codes.any():
            raise ValueError("Cross-validation needs at least 2 groups. Pass finer groups.")
        in_turns = self.groups is None and self.times is not None
        return codes % N_FOLDS if in_turns else _dealt(codes, N_FOLDS)

    def halves(self, n_pairs: int, rng: np.random.Generator) -> np.ndarray:
        """Whether each unit is in each of `2 * n_pairs` halves, which come in opposite pairs."""
        codes = self._kept_together()
        if (count := int(codes.max()) + 1) < 4:
            raise ValueError(f"Half-samples need at least 4 units or groups, not {count}.")
        sides = rng.permuted(np.tile(np.arange(count) % 2 == 0, (n_pairs, 1)), axis=1)
        return np.vstack([sides, ~sides])[:, codes]
