"""The `.sda` methods of joint columns."""

from collections.abc import Callable, Hashable, Mapping

import numpy as np
import pandas as pd

from sda_jax.core.joint import JointMoments, joint_probability
from sda_jax.tables.columns.methods import ColumnMethods
from sda_jax.variables import (
    JOINT,
    Column,
    HistogramArray,
    Limits,
    as_floats,
    column_of,
    label,
    marginals_of,
    per_joint_cell,
    position_of,
    type_of,
)


def _checked_limits(name: Hashable, pair: Limits) -> tuple[float, float]:
    """A component's limits, which are infinite in place of None."""
    problem = f"The limits of {label(name)} must be a pair (low, high) of numbers or None"
    try:
        low, high = pair
        lowest = -np.inf if low is None else as_floats(low).item()
        highest = np.inf if high is None else as_floats(high).item()
    except TypeError, ValueError:
        raise ValueError(f"{problem}, not {pair!r}.") from None
    if not lowest <= highest:
        raise ValueError(f"{problem}, with low ≤ high, not {pair!r}.")
    return lowest, highest


class JointMethods(ColumnMethods):
    """Statistics within the cells of a joint column."""

    def _has_components(self) -> bool:
        return type_of(self._series) is JOINT

    def _joint_column(self) -> Column:
        column = column_of(self._series, categorical=True)
        why = "this method needs joint cells. Make those with sda.aggregate(..., joint=)"
        column.require(column.type is JOINT, why)
        return column

    def _by_component(self, statistic: Callable[[JointMoments], np.ndarray]) -> pd.DataFrame:
        """A column for each component, of a statistic of the cells' moments."""
        column = self._joint_column()
        (moments,) = JOINT.moments([column])
        return pd.DataFrame(statistic(moments), column.units, list(column.components), copy=True)

    def cov(self) -> pd.DataFrame:
        """The covariance matrix within each joint cell, with the divisor n.

        Returns
        -------
        DataFrame
            A row for each unit and component, and a column for each component, as pandas' own
            `groupby(...).cov()` has.
        """
        column = self._joint_column()
        (moments,), names = JOINT.moments([column]), list(column.components)
        units = column.units.repeat(len(names))
        levels = [units.get_level_values(i) for i in range(units.nlevels)]
        index = pd.MultiIndex.from_arrays([*levels, np.tile(names, len(column.units))])
        return pd.DataFrame(moments.covariance.reshape(-1, len(names)), index, names)

    def corr(self, a: Hashable, b: Hashable) -> pd.Series:
        """The correlation of two components within each joint cell.

        Parameters
        ----------
        a, b
            The names of the components.

        Returns
        -------
        Series
            A value for each unit, or NaN if its cell is missing or either component is constant.
        """
        column = self._joint_column()
        i, j = (position_of(name, column.components, column.name) for name in (a, b))
        (moments,) = JOINT.moments([column])
        both_vary = (moments.variances()[:, [i, j]] > 0).all(1)
        found: np.ndarray = moments.correlations()[:, i, j]
        found[~both_vary] = np.nan
        return self._like(found)

    def marginal(self, name: Hashable) -> pd.Series:
        """The distribution of one component within each joint cell.

        Parameters
        ----------
        name
            The name of the component.

        Returns
        -------
        Series
            A column of histograms, with the mean, the deviation and the count of each cell.
        """
        column = self._joint_column()
        j = position_of(name, column.components, column.name)
        return self._like(HistogramArray(marginals_of(column.cells, j))).rename(name)

    def probability(self, limits: Mapping[Hashable, Limits]) -> pd.Series:
        """Each joint cell's mass within limits on some of its components.

        Parameters
        ----------
        limits
            By a component's name, the pair `(low, high)` that stands for low < x ≤ high. None is
            no limit.

        Returns
        -------
        Series
            A share for each unit, or NaN if its cell is missing.
        """
        column = self._joint_column()
        if not isinstance(limits, Mapping):
            raise TypeError(f"limits must map components to pairs (low, high), not {limits!r}.")
        low, high = np.outer([-np.inf, np.inf], np.ones(len(column.components)))
        for name, pair in limits.items():
            j = position_of(name, column.components, column.name)
            low[j], high[j] = _checked_limits(name, pair)
        shares = np.asarray(per_joint_cell(joint_probability, column.cells, low, high))
        return self._like(shares.clip(0, 1))
