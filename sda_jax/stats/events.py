"""Events: conditions on one variable, of which a symbolic object is a conjunction."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from sda_jax.core.cells import lower_median
from sda_jax.variables import Column, ends, exactly, per_cell, refuse_kinds, write_label

# Weights that differ only by rounding are equal.
ROUNDING = 1e-12
HALF = 0.5 - ROUNDING


def medians_of(column: Column) -> np.ndarray:
    """The least value at or below which each cell has half of its mass."""
    return per_cell(lower_median, column.cells)[:, 0]


def _numeric(column: Column) -> Column:
    refuse_kinds([column], ["modal"], "this event is about numbers")
    return column


def _listed(labels: Any) -> str:
    return "{" + ", ".join(x if isinstance(x, str) else exactly(x) for x in labels) + "}"


@dataclass(frozen=True)
class Event:
    """A condition on one variable. No missing cell meets it."""

    variable: Hashable

    def holds(self, column: Column) -> np.ndarray:
        """Whether each cell meets it."""
        raise NotImplementedError

    def text(self) -> str:
        """As a rule says it."""
        return str(self)[1:-1]

    @property
    def topic(self) -> tuple[Any, ...]:
        """Events on one topic can be merged."""
        return type(self), self.variable

    @property
    def impossible(self) -> bool:
        """Whether no cell can meet it."""
        return False

    def meet(self, other: Self) -> Self:
        """The event that both hold."""
        return self

    def join(self, other: Self) -> Self:
        """The narrowest event that holds if either does."""
        return self


@dataclass(frozen=True)
class Within(Event):
    """All of a cell's values lie from `lower` to `upper`."""

    lower: float = -np.inf
    upper: float = np.inf

    def holds(self, column: Column) -> np.ndarray:
        lower, upper = ends(_numeric(column).cells)
        return (lower >= self.lower) & (upper <= self.upper)

    @property
    def impossible(self) -> bool:
        return self.lower > self.upper

    def meet(self, other: Self) -> Self:
        return replace(self, lower=max(self.lower, other.lower), upper=min(self.upper, other.upper))

    def join(self, other: Self) -> Self:
        return replace(self, lower=min(self.lower, other.lower), upper=max(self.upper, other.upper))

    def __str__(self) -> str:
        values = "∅" if self.impossible else f"[{exactly(self.lower)}, {exactly(self.upper)}]"
        return f"[{self.variable} ∈ {values}]"


@dataclass(frozen=True)
class Among(Event):
    """A cell has only these categories or numbers, each with at most its bound as weight.

    The bounds need not add up to 1. A single category, as in a record, need only be among them.
    """

    bounds: Mapping[Any, float] = field(hash=False)

    def holds(self, column: Column) -> np.ndarray:
        values, *upper, weight = column.cells.fields
        keys = [*map(write_label, self.bounds)] if column.kind == "modal" else [*self.bounds]
        if column.kind != "modal" and any(isinstance(key, str) for key in keys):
            refuse_kinds([column], [column.kind], "this event is about categories")
        bounds = np.array([*self.bounds.values(), 0])[pd.Index(keys).get_indexer(values)]
        if column.single:
            bounds = np.ceil(bounds)
        beyond = (weight > bounds * (1 + ROUNDING)) | (
            (weight > 0) & (values != upper[0]) if upper else False
        )
        return column.present & ~column.cells.reduce(np.logical_or, beyond)

    @property
    def impossible(self) -> bool:
        return not self.bounds

    def meet(self, other: Self) -> Self:
        both = {k: min(v, other.bounds[k]) for k, v in self.bounds.items() if k in other.bounds}
        return replace(self, bounds=both)

    def join(self, other: Self) -> Self:
        higher = {k: max(v, self.bounds.get(k, 0)) for k, v in other.bounds.items()}
        return replace(self, bounds={**self.bounds, **higher})

    def __str__(self) -> str:
        if all(bound == 1 for bound in self.bounds.values()):
            return f"[{self.variable} ⊆ {_listed(self.bounds)}]"
        shares = (f"{name} ({100 * bound:.6g}%)" for name, bound in self.bounds.items())
        return f"[{self.variable} ∼ {_listed(shares)}]"


@dataclass(frozen=True)
class Median(Event):
    """A cell's lower median is `above` one value and `at_most` another.

    `digits` are printed. The text says "median" unless the variable holds plain `numbers`.
    """

    above: float = -np.inf
    at_most: float = np.inf
    digits: int = field(default=15, compare=False)
    numbers: bool = field(default=False, compare=False)

    def holds(self, column: Column) -> np.ndarray:
        medians = medians_of(_numeric(column))
        return (medians > self.above) & (medians <= self.at_most)

    def negated(self) -> Self:
        """The opposite of an event that has only `at_most`."""
        return replace(self, above=self.at_most, at_most=np.inf)

    @property
    def impossible(self) -> bool:
        return self.above >= self.at_most

    def _between(self, other: Self, above: float, at_most: float) -> Self:
        return replace(self, above=above, at_most=at_most, digits=max(self.digits, other.digits))

    def meet(self, other: Self) -> Self:
        return self._between(other, max(self.above, other.above), min(self.at_most, other.at_most))

    def join(self, other: Self) -> Self:
        return self._between(other, min(self.above, other.above), max(self.at_most, other.at_most))

    def __str__(self) -> str:
        subject = self.variable if self.numbers else f"median {self.variable}"
        low, high = (exactly(float(f"{x:.{self.digits}g}")) for x in (self.above, self.at_most))
        if self.at_most == np.inf:
            return f"[{subject} > {low}]"
        if self.above == -np.inf:
            return f"[{subject} ≤ {high}]"
        return f"[{low} < {subject} ≤ {high}]"


@dataclass(frozen=True)
class Mostly(Event):
    """At least half of a cell's weight is on these categories, or with `answer=False`, is not."""

    categories: tuple[str, ...]
    answer: bool = True

    def holds(self, column: Column) -> np.ndarray:
        refuse_kinds(
            [column], ["number", "interval", "histogram"], "this event is about categories"
        )
        labels, weight = column.cells.fields
        chosen = pd.Index(labels, object).isin([*map(write_label, self.categories)])
        return column.present & (
            (column.cells.reduce(np.add, weight * chosen) >= HALF) == self.answer
        )

    def negated(self) -> Self:
        """The opposite event."""
        return replace(self, answer=not self.answer)

    @property
    def topic(self) -> tuple[Any, ...]:
        return type(self), self.variable, frozenset(self.categories), self.answer

    def __str__(self) -> str:
        return f"[{self.variable} {'not ' * (not self.answer)}mostly in {_listed(self.categories)}]"
