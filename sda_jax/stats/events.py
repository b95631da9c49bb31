"""Events: conditions on one variable, of which a symbolic object is a conjunction."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from sda_jax.core.cells import lower_median
from sda_jax.variables import Column, ends, exactly, per_cell, write_label

# Weights that differ only by rounding are equal.
ROUNDING = 1e-12
HALF = 0.5 - ROUNDING


def medians_of(column: Column) -> np.ndarray:
    """The least value at or below which each cell has half of its mass."""
    return per_cell(lower_median, column.cells)[:, 0]


def statistics_of(column: Column) -> dict[str, np.ndarray]:
    """By name, each cell's mean and deviation of each component, and correlation of each pair."""
    (moments,), names = column.type.moments([column]), list(enumerate(column.components))
    deviations, correlations = np.sqrt(moments.variances()), moments.correlations()
    found = {f"mean({name})": moments.mean[:, j] for j, name in names}
    found |= {f"sd({name})": deviations[:, j] for j, name in names}
    pairs = combinations(names, 2)
    return found | {f"corr({a}, {b})": correlations[:, i, j] for (i, a), (j, b) in pairs}


def _require_numeric(column: Column) -> None:
    column.require(column.type.numeric, "this event is about numbers")


def _require_categorical(column: Column) -> None:
    column.require(column.type.categorical, "this event is about categories")


def _in_braces(members: Iterable[str | float]) -> str:
    """Categories or numbers in the notation of a set."""
    return "{" + ", ".join(x if isinstance(x, str) else exactly(x) for x in members) + "}"


@dataclass(frozen=True)
class Event:
    """A condition on one variable. No missing cell meets it.

    Parameters
    ----------
    variable
        The name of the variable.
    """

    variable: Hashable

    def holds(self, column: Column) -> np.ndarray:
        """Test the cells of the variable.

        Parameters
        ----------
        column
            The variable's checked cells. A type that the event cannot be about is refused.

        Returns
        -------
        ndarray
            Whether each cell meets the event.
        """
        raise NotImplementedError

    def text(self) -> str:
        """Put the event into the words of a rule.

        Returns
        -------
        str
            The event's notation without its brackets.
        """
        return str(self)[1:-1]

    @property
    def topic(self) -> tuple[object, ...]:
        """What the event is about. Events on one topic can be merged."""
        return type(self), self.variable

    @property
    def impossible(self) -> bool:
        """Whether no cell can meet the event."""
        return False

    def meet(self, other: Self) -> Self:
        """Intersect two events.

        Parameters
        ----------
        other
            An event on the same topic.

        Returns
        -------
        Event
            The event that both hold.
        """
        return self

    def join(self, other: Self) -> Self:
        """Generalise two events.

        Parameters
        ----------
        other
            An event on the same topic.

        Returns
        -------
        Event
            The narrowest event that holds if either does.
        """
        return self


@dataclass(frozen=True)
class Within(Event):
    """The event that all of a cell's values lie in an interval.

    Parameters
    ----------
    variable
        The name of a numeric variable.
    lower, upper
        The ends of the interval, which belong to it.
    """

    lower: float = -np.inf
    upper: float = np.inf

    def holds(self, column: Column) -> np.ndarray:
        _require_numeric(column)
        lower, upper = ends(column.cells)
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
    """The event that a cell has only certain categories or numbers, with bounded weights.

    Parameters
    ----------
    variable
        The name of the variable.
    bounds
        The highest weight of each category or number. These need not add up to 1. A single
        category, as in a record, need only be among them.
    """

    bounds: Mapping[Any, float] = field(hash=False)

    def holds(self, column: Column) -> np.ndarray:
        if any(isinstance(member, str) for member in self.bounds):
            _require_categorical(column)
        if column.type.categorical:
            labels, weights = column.cells.fields
            highest = self._highest_weights([*map(write_label, self.bounds)], labels)
            if column.type.single_valued:
                highest = np.ceil(highest)
            beyond = weights > highest * (1 + ROUNDING)
        else:
            _require_numeric(column)
            lower, upper, weights = column.cells.fields
            highest = self._highest_weights([*self.bounds], lower)
            # A bin that is no point mass has values that are not among the members.
            beyond = (weights > highest * (1 + ROUNDING)) | ((weights > 0) & (lower != upper))
        return column.present & ~column.cells.reduce(np.logical_or, beyond)

    def _highest_weights(self, members: list[str] | list[float], values: np.ndarray) -> np.ndarray:
        """The bound of each value that is one of the `members`, and 0 for all others."""
        return np.array([*self.bounds.values(), 0])[pd.Index(members).get_indexer(values)]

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
            return f"[{self.variable} ⊆ {_in_braces(self.bounds)}]"
        shares = (f"{name} ({100 * bound:.6g}%)" for name, bound in self.bounds.items())
        return f"[{self.variable} ∼ {_in_braces(shares)}]"


@dataclass(frozen=True)
class Median(Event):
    """The event that a cell's lower median lies in a range.

    Parameters
    ----------
    variable
        The name of a numeric variable.
    above, at_most
        The ends of the range, of which only the upper one belongs to it.
    digits
        The number of digits to print.
    numbers
        Whether the variable holds plain numbers, so that the text need not say "median".
    """

    above: float = -np.inf
    at_most: float = np.inf
    digits: int = field(default=15, compare=False)
    numbers: bool = field(default=False, compare=False)

    def _values(self, column: Column) -> np.ndarray:
        """The number of each cell that must lie in the range."""
        _require_numeric(column)
        return medians_of(column)

    def _subject(self) -> str:
        return str(self.variable) if self.numbers else f"median {self.variable}"

    def holds(self, column: Column) -> np.ndarray:
        values = self._values(column)
        return (values > self.above) & (values <= self.at_most)

    def negated(self) -> Self:
        """Negate an event that has only `at_most`.

        Returns
        -------
        Median
            The event that the median is above that value.
        """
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
        subject = self._subject()
        low, high = (exactly(float(f"{x:.{self.digits}g}")) for x in (self.above, self.at_most))
        if self.at_most == np.inf:
            return f"[{subject} > {low}]"
        if self.above == -np.inf:
            return f"[{subject} ≤ {high}]"
        return f"[{low} < {subject} ≤ {high}]"


@dataclass(frozen=True)
class Moment(Median):
    """The event that a mean, a deviation or a correlation within a joint cell lies in a range.

    Parameters
    ----------
    variable
        The name of a joint variable.
    above, at_most, digits
        As in `Median`.
    name
        For the components x and y: `"mean(x)"`, `"sd(x)"` or `"corr(x, y)"`. The correlation with
        a constant component counts as 0.
    """

    name: str = field(kw_only=True)

    def _values(self, column: Column) -> np.ndarray:
        found = statistics_of(column)
        column.require(self.name in found, f"it has no {self.name!r}. Name one of {list(found)}")
        return found[self.name]

    def _subject(self) -> str:
        return f"{self.name} of {self.variable}"

    @property
    def topic(self) -> tuple[object, ...]:
        return type(self), self.variable, self.name


@dataclass(frozen=True)
class Mostly(Event):
    """The event that at least half of a cell's weight is on certain categories.

    Parameters
    ----------
    variable
        The name of a variable of categories.
    categories
        The categories whose weights are added up.
    answer
        False for the opposite event, that less than half is on them.
    """

    categories: tuple[str, ...]
    answer: bool = True

    def holds(self, column: Column) -> np.ndarray:
        _require_categorical(column)
        labels, weights = column.cells.fields
        chosen = pd.Index(labels, object).isin([*map(write_label, self.categories)])
        shares = column.cells.reduce(np.add, np.where(chosen, weights, 0))
        return column.present & ((shares >= HALF) == self.answer)

    def negated(self) -> Self:
        """Negate the event.

        Returns
        -------
        Mostly
            The event with the other answer.
        """
        return replace(self, answer=not self.answer)

    @property
    def topic(self) -> tuple[object, ...]:
        return type(self), self.variable, frozenset(self.categories), self.answer

    def __str__(self) -> str:
        relation = "mostly in" if self.answer else "not mostly in"
        return f"[{self.variable} {relation} {_in_braces(self.categories)}]"
