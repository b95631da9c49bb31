"""The questions about a column that `VariableType` now answers."""

import pandas as pd

from sda_jax.variables.registry import type_of


def kind_of(series: pd.Series) -> str | None:
    """Superseded by `type_of`."""
    found = type_of(series)
    return found.in_words(None) if found and found.numeric else None


def is_categorical(series: pd.Series) -> bool:
    """Superseded by `type_of`."""
    found = type_of(series)
    return found is not None and found.categorical
