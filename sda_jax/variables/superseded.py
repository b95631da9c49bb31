"""The questions about a column that `VariableType` now answers."""

from collections.abc import Hashable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.column import Column
from sda_jax.variables.registry import known_types, type_of
from sda_jax.variables.types.basis import Basis, Space

Kind = str


def kind_of(series: pd.Series) -> Kind | None:
    """Superseded by `type_of`."""
    found = type_of(series)
    return found.in_words(None) if found and found.numeric else None


def is_categorical(series: pd.Series) -> bool:
    """Superseded by `type_of`."""
    found = type_of(series)
    return found is not None and found.categorical


def wrong_kind(name: Hashable, kind: Kind, why: str) -> TypeError:
    """Superseded by `VariableType.refusal`."""
    return known_types()[kind].refusal(name, why)


def refuse_kinds(columns: Sequence[Column], kinds: Sequence[Kind], why: str) -> None:
    """Superseded by `Column.require`."""
    for column in columns:
        column.require(column.kind not in kinds, why)


def array_of(cells: Ragged, kind: Kind) -> Any:
    """Superseded by `VariableType.array_of`."""
    return known_types()[kind].array_of(cells)


def space_of(column: Column, groups: np.ndarray) -> Space:
    """Superseded by `VariableType.space`."""
    return column.type.space(column, groups)


def common_basis(bases: list[Basis]) -> Basis:
    """Superseded by `Basis.merge`."""
    return reduce(lambda a, b: a.merge(b), bases)


def holds_modal(series: pd.Series) -> bool:
    """Superseded by `type_of`."""
    return series.dtype == object and type_of(series) == known_types()["modal"]
