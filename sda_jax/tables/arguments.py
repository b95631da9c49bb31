"""The types of the arguments that many public functions share."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from jax import Array
from pandas.api.extensions import ExtensionArray

from sda_jax.core.cells import Cells

if TYPE_CHECKING:
    from sda_jax.tables.sources.parts import TableParts

# One column of cells.
type ColumnLike = pd.Series | ExtensionArray | np.ndarray | Sequence[object]
# A table that pandas holds or can hold.
type Frame = pd.DataFrame | ColumnLike
# Any table: in memory, as core cells of shape (n, p), or from `scan` or `shard`.
type Table = Frame | Cells | TableParts
# A response or a class for each unit.
type Target = Table
# A value for each unit, or the name of the column or index level that holds them.
type PerUnit = Hashable | ColumnLike | Array | TableParts
# What groups units: a key or a list of keys.
type Keys = PerUnit | pd.Grouper | Sequence[PerUnit | pd.Grouper]
# A number or a row of numbers for each unit: a JAX array for core cells, and else NumPy's.
type UnitArray = np.ndarray | Array
type RandomState = int | np.random.Generator | None
