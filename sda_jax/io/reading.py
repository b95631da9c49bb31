"""What all readers share: their options, and how they join their columns."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from sda_jax.runtime import for_variable
from sda_jax.tables.text.totals import Totals
from sda_jax.variables import OnInvalid, label


class ReadOptions(NamedTuple):
    """The arguments of `read`."""

    encoding: str
    layout: str | None
    index: Any
    name: str | None
    on_invalid: OnInvalid
    bounds: Any
    totals: Totals = None

    def repairs(self, variable: Hashable = None) -> dict[str, Any]:
        """The options for a constructor of one variable, or of all."""
        bounds = self.bounds if variable is None else for_variable(self.bounds, variable)
        return {"on_invalid": self.on_invalid, "bounds": bounds}

    def choose(self, names: Sequence[str], what: str) -> str:
        """The one of several things in a file that is asked for, or the only one."""
        if self.name in names or (self.name is None and len(names) == 1):
            return self.name or names[0]
        if not names:
            raise ValueError(f"it has no {what}.")
        raise ValueError(f"it has the {what} {list(names)}. Choose one with name=.")


def assemble(columns: Sequence[tuple[Any, Callable[[], Any]]], units: pd.Index) -> pd.DataFrame:
    """A table from each variable's name and reader. An error names all the faulty variables."""
    if (names := pd.Index([name for name, _ in columns])).has_duplicates:
        raise ValueError(
            f"two variables are named {label(names[names.duplicated()][0])}. Rename one."
        )
    cells, faults = {}, {}
    for name, reader in columns:
        try:
            cells[name] = reader()
        except ValueError as error:
            faults[name] = str(error)
    if faults:
        first, *others = faults
        also = f" There are faults in {', '.join(map(label, others))} too." * bool(others)
        raise ValueError(faults[first] + also)
    return pd.DataFrame(cells, units)
