"""The options of `aggregate` that say how records become cells."""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from sda_jax.aggregation.binning import Binning
from sda_jax.aggregation.loading import RequiredColumns
from sda_jax.tables.arguments import PerUnit
from sda_jax.tables.grouping import named_column
from sda_jax.variables import component_names, is_name, label

# The name of one column, or those of several.
type Names = Hashable | Iterable[Hashable]
type Key = PerUnit | pd.Grouper


class AggregationOptions(NamedTuple):
    """The keys of the groups, the columns to summarise in each way, and the records' weights.

    Every histogram has a binning, and so has an interval that lies between two quantiles.
    """

    keys: list[Key]
    intervals: list[Hashable]
    histograms: list[Hashable]
    modal: list[Hashable]
    sets: list[Hashable]
    joint: dict[Hashable, list[Hashable]]
    binnings: dict[Hashable, Binning]
    weights: PerUnit | None

    @property
    def key_names(self) -> list[Hashable]:
        """The column that each key names, or None for a key that holds its own values."""
        return [named_column(key) for key in self.keys]

    @property
    def components(self) -> list[Hashable]:
        """The columns that are components of joint variables."""
        return [name for names in self.joint.values() for name in names]

    @property
    def required_columns(self) -> RequiredColumns:
        """The columns that the records must have."""
        groupers = [key for key in self.keys if isinstance(key, pd.Grouper)]
        numbers = [*self.intervals, *self.histograms, *self.components]
        if self.weights is not None and is_name(self.weights):
            numbers.append(cast(Hashable, self.weights))
        return RequiredColumns(
            keys=[name for name in self.key_names if name is not None],
            dates=[grouper.key for grouper in groupers if grouper.freq and grouper.key],
            numbers=numbers,
            categories=[*self.modal, *self.sets],
        )


def list_of_names(names: Names) -> list[Hashable]:
    """One name, several names or None as a list."""
    if names is None:
        return []
    if isinstance(names, str) or not np.iterable(names):
        return [names]
    return list(names)


def joint_variables(joint: Mapping[Hashable, Names] | None) -> dict[Hashable, list[Hashable]]:
    """The checked list of columns of each joint variable."""
    if joint is None:
        return {}
    if not isinstance(joint, Mapping):
        raise TypeError(
            "joint must map each new variable's name to its columns, as in "
            f"{{'delays': ['departure', 'arrival']}}, not {joint!r}."
        )
    variables = {name: list_of_names(names) for name, names in joint.items()}
    for name, names in variables.items():
        component_names(names, f"The joint variable {label(name)}")
    return variables


def check_variables(names: list[Hashable]) -> None:
    """Refuse an aggregation without variables, or with one that is named twice."""
    variables = pd.Index(names, tupleize_cols=False)
    if variables.empty:
        raise ValueError(
            "Name the columns to summarise in intervals=, histograms=, modal=, sets= or joint=."
        )
    if not variables.is_unique:
        name = variables[variables.duplicated()][0]
        raise ValueError(f"Column {label(name)} is named twice. Copy it to summarise it both ways.")
