"""The types of the arguments that many public functions share."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, TypeAlias, Union

import numpy as np
import pandas as pd
from jax import Array
from pandas.api.extensions import ExtensionArray

from sda_jax.core.cells import Cells

if TYPE_CHECKING:
    from sda_jax.tables.sources.parts import TableParts

# One column of cells.
ColumnLike: TypeAlias = pd.Series | ExtensionArray | np.ndarray | Sequence[object]
# A table that pandas holds or can hold.
Frame: TypeAlias = pd.DataFrame | ColumnLike
# Any table: in memory, as core cells of shape (n, p), or from `scan` or `shard`.
Table: TypeAlias = Union[Frame, Cells, "TableParts"]
# A response or a class for each unit.
Target: TypeAlias = Table
# A value for each unit, or the name of the column or index level that holds them.
PerUnit: TypeAlias = Union[Hashable, ColumnLike, Array, "TableParts"]
# What groups units: a key or a list of keys.
Keys: TypeAlias = PerUnit | pd.Grouper | Sequence[PerUnit | pd.Grouper]
RandomState: TypeAlias = int | np.random.Generator | None
