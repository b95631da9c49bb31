"""What all readers share: their options, and how they join their columns."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from sda_jax.runtime import for_variable
from sda_jax.tables.text.totals import Totals
from sda_jax.variables import Bounds, OnInvalid, label

# The column or columns that name the units, False for none, or None to tell from the file.
type IndexColumns = Hashable | list[Hashable]
# A variable's values, as a DataFrame takes them.
type ColumnArray = ExtensionArray | np.ndarray


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `read`."""

    encoding: str
    layout: str | None
    index: IndexColumns
    name: str | None
    on_invalid: OnInvalid
    bounds: Bounds | Mapping[Hashable, Bounds] | None
    totals: Totals = None

    def repairs(self, variable: Hashable = None) -> dict[str, Any]:
        """The keywords with which a constructor repairs the cells of one variable, or of all."""
        bounds = self.bounds if variable is None else for_variable(self.bounds, variable)
        return {"on_invalid": self.on_invalid, "bounds": bounds}

    def choose(self, names: Sequence[str], what: str) -> str:
        """The one of several things in a file that is asked for, or the only one."""
        if self.name in names or (self.name is None and len(names) == 1):
            return self.name or names[0]
        if not names:
            raise ValueError(f"it has no {what}.")
        raise ValueError(f"it has the {what} {list(names)}. Choose one with name=.")


class VariableReader(NamedTuple):
    """A variable's name, and a function that reads its values."""

    name: Hashable
    read: Callable[[], ColumnArray]


def assemble(variables: Sequence[VariableReader], units: pd.Index) -> pd.DataFrame:
    """Read the variables into a table. An error names all those that are faulty."""
    names = pd.Index([variable.name for variable in variables])
    if names.has_duplicates:
        repeated = names[names.duplicated()][0]
        raise ValueError(f"two variables are named {label(repeated)}. Rename one.")
    columns, faults = {}, {}
    for variable in variables:
        try:
            columns[variable.name] = variable.read()
        except ValueError as error:
            faults[variable.name] = str(error)
    if faults:
        first, *others = faults
        message = faults[first]
        if others:
            message += f" There are faults in {', '.join(map(label, others))} too."
        raise ValueError(message)
    return pd.DataFrame(columns, units)
