"""Symbolic objects, their extents, and the intent of a set of units (Brito, 2018, section 2)."""

from collections.abc import Hashable, Mapping, Set

import numpy as np
import pandas as pd

from sda_jax.stats.events import Among, Event, Within
from sda_jax.tables.arguments import Frame
from sda_jax.tables.frames import as_table
from sda_jax.variables import (
    NUMBER_SET,
    CategorySet,
    Modal,
    NumberSet,
    column_of,
    ends,
    label,
    parse,
    per_row,
)


def _event(variable: Hashable, value: object) -> Event:
    """The event that a value in a user's mapping stands for."""
    if isinstance(value, str):
        value = parse([value])[0] if value.lstrip().startswith(("[", "{")) else {value}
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
    if isinstance(value, tuple | list) and len(value) == 2:
        lower, upper = value
        if not isinstance(lower, str) and lower <= upper:
            return Within(variable, float(lower), float(upper))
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

    def __init__(self, *parts: Event | Mapping[Hashable, object]) -> None:
        self._events: dict[tuple[object, ...], Event] = {}  # by topic
        for part in parts:
            events = [part] if isinstance(part, Event) else [_event(*x) for x in part.items()]
            for event in events:
                self._events[event.topic] = self._events.get(event.topic, event).meet(event)

    @property
    def events(self) -> tuple[Event, ...]:
        """The events, of which those on one topic are merged."""
        return tuple(self._events.values())

    @property
    def impossible(self) -> bool:
        """Whether some event is one that no cell can meet."""
        return any(event.impossible for event in self.events)

    def extent(self, table: Frame) -> pd.Series:
        """Find the rows that the object describes.

        Parameters
        ----------
        table
            A table of units or of records that has the object's variables.

        Returns
        -------
        Series
            Whether each row meets all the events.
        """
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
        shared = [event for event in self.events if event.topic in other._events]
        return SymbolicObject(*(event.join(other._events[event.topic]) for event in shared))

    def __le__(self, other: "SymbolicObject") -> bool:
        return self.impossible or (self & other)._events == self._events

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SymbolicObject) and self <= other and other <= self

    def __hash__(self) -> int:
        return hash(frozenset(() if self.impossible else self._events))

    def __repr__(self) -> str:
        return " ∧ ".join(map(str, self.events)) or "[anything]"


class Rule(SymbolicObject):
    """A symbolic object that prints as a sentence, such as `median delay ≤ 12 and seats > 90`.

    Parameters
    ----------
    *parts
        Events from `sda.events`, and mappings by variable, as `SymbolicObject` takes them.
    """

    def __repr__(self) -> str:
        return " and ".join(event.text() for event in self.events) or "all units"


def _narrowest(series: pd.Series) -> Event:
    """The most specific event that all cells of a complete column meet."""
    column = column_of(series, categorical=True)
    described = column.type.numeric or column.type.categorical
    column.require(described, "no event describes them. Leave it out")
    if column.type.numeric and column.type != NUMBER_SET:
        lower, upper = ends(column.cells)
        lowest, highest = lower.min(initial=np.inf), upper.max(initial=-np.inf)
        return Within(column.name, float(lowest), float(highest))
    members, *_, weights = column.cells.fields
    bounds = pd.Series(weights).groupby(members, sort=column.type.numeric).max().to_dict()
    return Among(column.name, bounds if column.type.weighted else dict.fromkeys(bounds, 1.0))


def intent(table: Frame) -> SymbolicObject:
    """The most specific object whose extent holds every row of a table.

    Numeric variables get the interval that holds all values, categories and sets their union, and
    modal variables each category's highest weight. A variable with a missing cell gets no event.

    Parameters
    ----------
    table
        The units or the records to describe.

    Returns
    -------
    SymbolicObject
        An object with an event for each complete variable.

    Examples
    --------
    >>> import sda_jax as sda
    >>> intent(sda.datasets.load_airports().loc[["A", "B"]])
    [passengers ∈ [150, 300]] ∧ [delay ∈ [0, 60]]
    """
    events = (_narrowest(series) for _, series in as_table(table).items() if not series.hasnans)
    return SymbolicObject(*events)
