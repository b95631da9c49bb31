"""The types of the arguments from which columns are made."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

# One value or cell for each unit.
type Values = pd.Series | pd.Index | ExtensionArray | np.ndarray | Sequence[object]
# One row of numbers for each unit.
type NumberRows = pd.DataFrame | Values
# What to do about a cell that is not valid.
type OnInvalid = Literal["raise", "swap", "missing"]
# The lowest and the highest value, which replace infinite ends.
type Bounds = tuple[float, float]
# The lowest and the highest value that a variable can take, or None for no limit.
type Limits = tuple[float | None, float | None]
