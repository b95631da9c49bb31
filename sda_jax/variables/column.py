"""One checked variable of a table."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray, ExtensionDtype

from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.errors import CellNamer, cell_namer, refuse_missing

if TYPE_CHECKING:
    from sda_jax.variables.types.base import VariableType


class Column(NamedTuple):
    """One variable of a table, as `column_of` gives it.

    Only the `type` says what the fields of the `cells` mean. `dtype` holds the type's options for
    this variable, such as the order and the scale of categories.
    """

    name: Hashable
    units: pd.Index
    type: "VariableType"
    cells: Ragged
    dtype: ExtensionDtype | None = None

    def take(self, rows: np.ndarray) -> "Column":
        """The same variable, for the units at these positions."""
        return self._replace(units=self.units[rows], cells=self.cells.take(rows))

    def select(self, keep: np.ndarray) -> "Column":
        """The same variable, for the units where `keep` is true."""
        return self if keep.all() else self.take(np.flatnonzero(keep))

    @property
    def where(self) -> CellNamer:
        """A function that names a cell of this column."""
        return cell_namer(self.units, self.name)

    @property
    def present(self) -> np.ndarray:
        """Whether each unit has a cell."""
        return self.cells.lengths > 0

    @property
    def components(self) -> tuple[str, ...]:
        """The names of the numbers that a cell is a distribution of, if they are several."""
        return self.type.components(self.dtype)

    def array_of(self, cells: Ragged) -> ExtensionArray | np.ndarray:
        """Other cells of this variable, such as barycenters, as a pandas array."""
        return self.type.array_of(cells, self.dtype)

    def require(self, suitable: bool, why: str) -> None:
        """Refuse this variable unless its type is `suitable`.

        The error reads "Variable 'x' holds intervals, and `why`."
        """
        if not suitable:
            raise self.type.refusal(self.name, why)

    def require_complete(self) -> None:
        """Refuse missing cells."""
        refuse_missing(~self.present, self.where)


def require_components(column: Column, components: tuple[str, ...], elsewhere: str) -> None:
    """Refuse a column unless it has the components that its variable has `elsewhere`."""
    why = f"its components are {list(column.components)} here, but {list(components)} {elsewhere}"
    column.require(column.components == components, f"{why}. Give both the same, in one order")
