"""The coordinates of one variable's cells in the Mallows geometry."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from jax.tree_util import register_dataclass

from sda_jax import core
from sda_jax.variables.column import Column

# The linear pieces that stand in for cells with own weights, until a result is made exact.
RESOLUTION = 16


class Space(NamedTuple):
    """One variable's cells, padded, with the sort orders that `Knots.sums` takes."""

    cells: core.Embedded | core.Knots
    order: np.ndarray | None = None
    group_order: np.ndarray | None = None


class Basis(ABC):
    """One variable's coordinates, from `VariableType.basis`.

    Each subclass is a pytree of arrays, so that processes can exchange and `merge` their bases.
    `family` is that of the types which it can place. If it is `exact`, its coordinates held all
    of the fitted cells.
    """

    family: str
    exact: bool = True

    @abstractmethod
    def names(self) -> list[str]:
        """A word for each coordinate."""

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return len(self.names())

    @property
    def is_position(self) -> np.ndarray:
        """Whether each coordinate tells where a cell lies, and not how it spreads."""
        return np.ones(self.size, bool)

    @property
    def means(self) -> list[str | None]:
        """For each first coordinate that is a mean of numbers, its component's name or None."""
        return []

    def merge(self, other: Self) -> Self:
        """The basis for the cells of two batches of one variable."""
        return self

    def matches(self, other: "Basis") -> bool:
        """Whether coordinates of the same name mean the same in both bases."""
        return self.family == other.family

    def fill(self, column: Column, vectors: np.ndarray) -> np.ndarray:
        """Write complete cells into `vectors`, and give the squared distance that each misses."""
        column.require(column.type.family == self.family, "in the fit it did not")
        return self._fill(column, vectors)

    @abstractmethod
    def _fill(self, column: Column, vectors: np.ndarray) -> np.ndarray:
        """The work of `fill`, for a column of the right family."""


@register_dataclass
@dataclass(frozen=True, eq=False)
class VectorBasis(Basis):
    """The coordinates of a type whose `vectors` are the same in every table."""

    family: str = field(metadata={"static": True})
    dimension: int = field(metadata={"static": True})

    def names(self) -> list[str]:
        """The coordinates are numbered from 0."""
        return [str(i) for i in range(self.dimension)]

    def _fill(self, column: Column, vectors: np.ndarray) -> np.ndarray:
        vectors[:] = column.type.own_vectors(column)
        return np.zeros(len(vectors))
