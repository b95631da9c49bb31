"""A column of text that is about to be parsed."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from sda_jax.variables.arguments import Bounds, OnInvalid
from sda_jax.variables.errors import CellNamer, cell_namer_of
from sda_jax.variables.notation.reading import among_pairs, as_set, has_pairs, notation_of


@dataclass(frozen=True, eq=False)
class Written:
    """The arguments of `parse`, and what several types want to know about them."""

    cells: Collection[object]
    on_invalid: OnInvalid
    bounds: Bounds | None

    @property
    def where(self) -> CellNamer:
        """A function that names one of the cells."""
        return cell_namer_of(self.cells)

    @cached_property
    def texts(self) -> list[str]:
        """The cells that are text. Others may be missing, or be cells already."""
        return [cell for cell in self.cells if isinstance(cell, str)]

    @cached_property
    def notations(self) -> set[str]:
        """The names of the built-in types that any of the texts starts as."""
        return {name for name in map(notation_of, self.texts) if name is not None}

    @property
    def lists_members(self) -> bool:
        """Whether the texts are sets or modal cells, with no interval or histogram among them."""
        return bool(self.notations) and self.notations.isdisjoint({"histogram", "interval"})

    @cached_property
    def member_lists(self) -> pd.Series:
        """The cells, with those that could be misread rewritten as sets or modal cells."""
        cells = pd.Series(self.cells, dtype=object)
        if any(map(has_pairs, self.texts)):
            cells = cells.map(among_pairs)
        return cells.map(as_set)
