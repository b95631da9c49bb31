"""What `describe` shows of a variable, as sums that merge across batches."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jax.tree_util import register_dataclass


@dataclass(frozen=True, eq=False)
class Description(ABC):
    """Sums over `count` cells of one variable, whose weights add up to `total`.

    Each subclass is a pytree of arrays, so that processes can exchange and `merge` them.
    """

    count: int
    total: float

    def merge(self, other: Self) -> Self:
        """The description of the cells of both."""
        if not self.count or not other.count:
            return self if self.count else other
        merged = self._merge(other, other.total / (self.total + other.total))
        return replace(merged, count=self.count + other.count, total=self.total + other.total)

    def rows(self) -> dict[str, float | str]:
        """The variable's values in `describe`, by the name of their row.

        Without cells there is only `count`. A numeric variable has no `std` here, since that
        depends on the method of covariance.
        """
        if not self.count:
            return {"count": 0}
        return {"count": int(self.count), **self._rows()}

    @abstractmethod
    def _merge(self, other: Self, share: float) -> Self:
        """Merge the subclass's own fields. `other` has this `share` of the joint weight."""

    @abstractmethod
    def _rows(self) -> dict[str, float | str]:
        """The rows other than `count`, for at least one cell."""


def vector_variance(vectors: np.ndarray, weights: np.ndarray) -> float:
    """The weighted mean squared distance of vectors from their mean."""
    squares = (vectors - np.average(vectors, 0, weights)) ** 2
    return np.average(squares, 0, weights).sum()


def merged_variance(first: float, second: float, gap: np.ndarray, share: float) -> float:
    """The variance of two sets whose means differ by `gap`, and the second of which has `share`."""
    return (1 - share) * first + share * second + share * (1 - share) * (gap @ gap)


@register_dataclass
@dataclass(frozen=True, eq=False)
class VectorDescription(Description):
    """The mean of the cells' vectors, and their mean squared distance from it."""

    mean: np.ndarray
    variance: float

    @classmethod
    def empty(cls) -> Self:
        """The description of no cells."""
        return cls(0, 0.0, np.zeros(0), 0.0)

    @classmethod
    def of(cls, vectors: np.ndarray, weights: np.ndarray) -> Self:
        """The description of at least one weighted vector."""
        mean = np.average(vectors, 0, weights)
        return cls(len(weights), weights.sum(), mean, vector_variance(vectors, weights))

    def _merge(self, other: Self, share: float) -> Self:
        gap = other.mean - self.mean
        variance = merged_variance(self.variance, other.variance, gap, share)
        return replace(self, mean=self.mean + share * gap, variance=variance)

    def _rows(self) -> dict[str, float | str]:
        return {"std": float(np.sqrt(self.variance))}
