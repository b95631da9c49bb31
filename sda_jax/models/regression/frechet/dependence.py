"""Which units may have dependent errors: those of one group, and those that are near in time."""

import math
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from sda_jax.models.regression.frechet.blocks import Blocks
from sda_jax.tables.grouping import holds_times
from sda_jax.tables.sources.source import Source

FEWEST_TIME_BLOCKS = 8
# More blocks than this are merged at random, which keeps them independent and bounds the work.
MOST_BLOCKS = 512
N_FOLDS = 5


def _dealt(codes: np.ndarray, most: int) -> np.ndarray:
    """Deal blocks into at most `most`, in a fixed random order."""
    count = int(codes.max()) + 1
    return codes if count <= most else np.random.default_rng(0).permutation(count)[codes] % most


def _is_time(level: pd.Index) -> bool:
    if isinstance(level, pd.CategoricalIndex | pd.IntervalIndex):
        return _is_time(level.categories if isinstance(level, pd.CategoricalIndex) else level.left)
    return holds_times(level)


def _codes(levels: list[pd.Index]) -> np.ndarray:
    """Number the distinct rows of these levels of an index, in their order."""
    frame = pd.DataFrame({j: level.array for j, level in enumerate(levels)})
    return frame.groupby(list(frame.columns), dropna=False).ngroup().to_numpy()


def _lag_one(vectors: np.ndarray, series: np.ndarray, times: np.ndarray) -> float:
    """The correlation of each vector with the next in time of the same series."""
    order = np.lexsort((times, series))
    earlier, later = order[:-1], order[1:]
    follows = series[earlier] == series[later]
    before, after = (vectors[rows][follows] for rows in (earlier, later))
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

    @property
    def n_times(self) -> int:
        """The number of distinct times."""
        assert self.times is not None
        return int(self.times.max()) + 1

    def autocorrelation(self, vectors: np.ndarray) -> float:
        """The larger lag-one autocorrelation: of the totals at each time, or within the series."""
        assert self.times is not None
        totals = Blocks(self.times, "times").totals(vectors)
        rho = _lag_one(totals, np.zeros(self.n_times), np.arange(self.n_times))
        if self.series is not None:
            rho = max(rho, _lag_one(vectors, self.series, self.times))
        return min(max(rho, 0), 0.999)

    def schemes(self, residuals: np.ndarray, errors: np.ndarray) -> list[Scheme]:
        """The ways to part the units into independent blocks: by group, and by time.

        A block of times is long beside the memory of the `residuals` that will be flipped. The
        `errors` are the full model's residuals.
        """
        found = []
        if self.groups is not None:
            name = f"{self.groups.max() + 1:,} groups"
            found.append(Scheme(Blocks(_dealt(self.groups, MOST_BLOCKS), name), self))
        if self.times is not None:
            rho = self.autocorrelation(residuals)
            length = math.ceil(5 * (1 + rho) / (1 - rho))
            count = min(max(self.n_times // length, FEWEST_TIME_BLOCKS), MOST_BLOCKS)
            blocks = Blocks(self.times * count // self.n_times, f"{count} blocks of time")
            found.append(Scheme(blocks, self, self.autocorrelation(errors)))
        return found or [
            Scheme(Blocks(_dealt(np.arange(self.n_units), MOST_BLOCKS), "units"), self)
        ]

    def _kept_together(self) -> np.ndarray:
        """Codes for the units that a split must not part: a group, or a run of times."""
        if self.groups is not None:
            return self.groups
        if self.times is None:
            return np.arange(self.n_units)
        return self.times * min(FEWEST_TIME_BLOCKS * N_FOLDS, self.n_times) // self.n_times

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


class Scheme(NamedTuple):
    """Blocks to flip, and the errors' autocorrelation if they are blocks of time."""

    blocks: Blocks
    dependence: Dependence
    autocorrelation: float = 0.0

    def share_within_blocks(self, regressors: np.ndarray) -> float:
        """The share of a coefficient's variance that is left if the blocks count as independent.

        The rest lies across their borders. The products of the errors and these `(n, k)`
        regressors are taken to be autoregressive.
        """
        if not self.autocorrelation:
            return 1.0
        rho = self.autocorrelation * self.dependence.autocorrelation(regressors)
        length = self.dependence.n_times / self.blocks.n_blocks
        return 1 - 2 * rho * (1 - rho**length) / (length * (1 - rho**2))
