"""The order and the names of the coordinates by which Gaussian models describe a table."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from sda_jax.core.likelihoods import free_entries
from sda_jax.core.records import COORDINATE_LEVELS, N_GAPS


class CoordinateWords(NamedTuple):
    """What a coordinate is called in a label and in a sentence, and if it is too low or high."""

    suffix: str
    noun: str
    low: str
    high: str


def _gap_words(start: float, end: float) -> CoordinateWords:
    gap = f"gap from {start:.0%} to {end:.0%}"
    suffix = f"log_gap_{100 * start:.0f}_{100 * end:.0f}"
    return CoordinateWords(suffix, f"log-{gap}", f"narrow {gap}", f"wide {gap}")


_INTERVAL_WORDS = [
    CoordinateWords("midpoint", "midpoint", "low midpoint", "high midpoint"),
    CoordinateWords("log_range", "log-range", "narrow range", "wide range"),
]
_HISTOGRAM_WORDS = [
    CoordinateWords("median", "median", "low median", "high median"),
    *(_gap_words(*levels) for levels in pairwise(COORDINATE_LEVELS)),
]


@cache
def _mask(configuration: str, owners: tuple[int, ...]) -> np.ndarray:
    """Give each coordinate the place in `free_entries` of its variable's midpoint or log-range."""
    p = max(owners) + 1
    places = np.add(owners, p * (np.arange(len(owners)) >= p))
    mask = np.array(free_entries(configuration, p))[np.ix_(places, places)]
    return np.eye(len(owners), dtype=bool) if configuration == "C4" else mask


@dataclass(frozen=True)
class Chart:
    """A table's variables, and whether each holds histograms or else intervals.

    The coordinates are first each variable's *centre*: a midpoint or a median. Then come the
    logarithms of each variable's *widths*: one range, or the four gaps between its quantiles.
    """

    variables: tuple[Hashable, ...]
    histograms: tuple[bool, ...]

    @cached_property
    def owners(self) -> np.ndarray:
        """For each coordinate, the position of its variable."""
        positions = np.arange(len(self.variables))
        return np.append(positions, positions.repeat(np.where(self.histograms, N_GAPS, 1)))

    @property
    def width(self) -> int:
        """The number of coordinates."""
        return len(self.owners)

    def places(self, variable: int) -> np.ndarray:
        """The positions of the coordinates of the variable at this position."""
        return np.flatnonzero(self.owners == variable)

    @property
    def pairs(self) -> np.ndarray:
        """Two rows: for each width, the position of its variable's centre, and its own."""
        widths = np.arange(len(self.variables), self.width)
        return np.stack([self.owners[widths], widths])

    @property
    def members(self) -> np.ndarray:
        """A row of each variable's `places`, padded with −1."""
        rows = [self.places(j) for j in range(len(self.variables))]
        longest = max(map(len, rows))
        return np.array([np.append(row, np.full(longest - len(row), -1)) for row in rows])

    @property
    def words(self) -> list[tuple[Hashable, CoordinateWords]]:
        """Each coordinate's variable, and what it is called."""
        kinds = [_HISTOGRAM_WORDS if each else _INTERVAL_WORDS for each in self.histograms]
        named = list(zip(self.variables, kinds, strict=True))
        centres = [(name, words[0]) for name, words in named]
        return centres + [(name, each) for name, words in named for each in words[1:]]

    @property
    def names(self) -> pd.Index:
        """The labels of the coordinates."""
        return pd.Index([f"{name}_{words.suffix}" for name, words in self.words])

    def mask(self, configuration: str) -> np.ndarray:
        """The free entries of the covariance matrix. Configurations treat gaps as ranges."""
        return _mask(configuration, tuple(self.owners.tolist()))
