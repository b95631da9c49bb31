"""Symbolic objects, their extents, and the intent of a set of units (Brito, 2018, section 2)."""

from collections.abc import Hashable, Mapping, Set
from typing import Any

import numpy as np
import pandas as pd

from sda_jax.stats.events import Among, Event, Within
from sda_jax.tables.frames import as_table
from sda_jax.variables import (
    CategorySet,
    Modal,
    NumberSet,
    NumberSetArray,
    column_of,
    ends,
    label,
    parse,
    per_row,
)


def _event(variable: Hashable, value: Any) -> Event:
    if isinstance(value, str):
        value = parse([value])[0] if value.lstrip()[:1] in ("[", "{") else {value}
    if isinstance(value, Modal):
        value = value.to_dict()
    elif isinstance(value, CategorySet | NumberSet):
        value = dict.fromkeys(value.members, 1.0)
    elif isinstance(value, Set):
        value = dict.fromkeys(sorted(value), 1.0)
    elif isinstance(value, pd.Interval):
        value = value.left, value.right
    elif isinstance(value, int | float | np.number):
        value = value, value
    if isinstance(value, Mapping) and all(0 <= bound <= 1 for bound in value.values()):
        return Among(variable, {name: float(bound) for name, bound in value.items() if bound})
    if (
        isinstance(value, tuple | list)
        and len(value) == 2
        and not isinstance(value[0], str)
        and value[0] <= value[1]
    ):
        return Within(variable, float(value[0]), float(value[1]))
    raise ValueError(
        f"Variable {label(variable)}: {value!r} is no event. Give a pair (lower, upper), a set of "
        "categories, or a mapping from categories to their highest weights, from 0 to 1."
    )


class SymbolicObject:
    """A description by a conjunction of events.

    `a & b` is the intersection of two objects, `a | b` their generalisation, and `a <= b` says
    that `a` is at least as specific as `b` in every event.

    Parameters
    ----------
    *parts
        Events from `sda.events`, and mappings by variable. In those, a pair or an interval bounds
        the values, a set lists the categories, and a mapping bounds their weights.

    Examples
    --------
    >>> SymbolicObject({"Price": (27806, 33596), "Colour": {"Red": 0.3, "Black": 0.7}})
    [Price ∈ [27806, 33596]] ∧ [Colour ∼ {Red (30%), Black (70%)}]
    """

    def __init__(self, *parts: Event | Mapping[Hashable, Any]) -> None:
        self._events: dict[Hashable, Any] = {}
        for part in parts:
            for event in [part] if isinstance(part, Event) else [_event(*x) for x in part.items()]:
                self._events[event.topic] = self._events.get(event.topic, event).meet(event)

    @property
    def events(self) -> tuple[Event, ...]:
        """The events, of which those on one topic are merged."""
        return tuple(self._events.values())

    @property
    def impossible(self) -> bool:
        """Whether some event is one that no cell can meet."""
        return any(event.impossible for event in self.events)

    def extent(self, table: Any) -> pd.Series:
        """Whether each row of a table, of units or of records, meets all the events."""
        table = as_table(table)
        inside = np.ones(len(table), bool)
        for event in self.events:
            series = per_row(table, event.variable, "The object's variables")
            inside &= event.holds(column_of(series, categorical=True))
        return pd.Series(inside, table.index)

    def __and__(self, other: "SymbolicObject") -> "SymbolicObject":
        return SymbolicObject(*self.events, *other.events)

    def __or__(self, other: "SymbolicObject") -> "SymbolicObject":
        if self.impossible or other.impossible:
            return other if self.impossible else self
        theirs = other._events
        return SymbolicObject(*(x.join(theirs[k]) for k, x in self._events.items() if k in theirs))

    def __le__(self, other: "SymbolicObject") -> bool:
        return self.impossible or (self & other)._events == self._events

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SymbolicObject) and self <= other and other <= self

    def __hash__(self) -> int:
        return hash(frozenset(() if self.impossible else self._events))

    def __repr__(self) -> str:
        return " ∧ ".join(map(str, self.events)) or "[anything]"


class Rule(SymbolicObject):
    """A symbolic object that prints as a sentence, such as `median delay ≤ 12 and seats > 90`."""

    def __repr__(self) -> str:
        return " and ".join(event.text() for event in self.events) or "all units"


def _narrowest(series: pd.Series) -> Event:
    column = column_of(series, categorical=True)
    if column.kind != "modal" and not isinstance(series.array, NumberSetArray):
        lower, upper = ends(column.cells)
        return Within(
            column.name, float(lower.min(initial=np.inf)), float(upper.max(initial=-np.inf))
        )
    labels, *_, weight = column.cells.fields
    highest = pd.Series(weight).groupby(labels, sort=column.kind != "modal").max()
    weighted = series.dtype.name == "modal"
    return Among(column.name, highest.to_dict() if weighted else dict.fromkeys(highest.index, 1.0))


def intent(table: Any) -> SymbolicObject:
    """The most specific object whose extent holds every row of a table.

    Numeric variables get the interval that holds all values, categories and sets their union, and
    modal variables each category's highest weight. A variable with a missing cell gets no event.

    Examples
    --------
    >>> import sda_jax as sda
    >>> intent(sda.datasets.load_airports().loc[["A", "B"]])
    [passengers ∈ [150, 300]] ∧ [delay ∈ [0, 60]]
    """
    events = (_narrowest(series) for _, series in as_table(table).items() if not series.hasnans)
    return SymbolicObject(*events)
