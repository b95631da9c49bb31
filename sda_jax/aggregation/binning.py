"""The options `bins`, `levels` and `keep_mean` of `aggregate`, as a binning for each variable."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Literal, NamedTuple, cast

import numpy as np
from pandas.api.types import is_integer

from sda_jax.runtime import for_variable, require_memory
from sda_jax.tables.columns.levels import DEFAULT_LEVELS
from sda_jax.variables import check_edges, check_levels, label

type Levels = float | Sequence[float] | np.ndarray
# A number of bins, their edges, or "exact".
type Bins = int | Sequence[float] | np.ndarray | Literal["exact"]


class Binning(NamedTuple):
    """How a variable's records are cut into bins.

    The methods "quantiles" and "keep_mean" cut at `levels`, and "edges" at fixed `edges`.
    The method "exact" gives a point mass to each value.
    """

    method: Literal["quantiles", "keep_mean", "edges", "exact"]
    levels: np.ndarray = np.zeros(0)
    edges: np.ndarray = np.zeros(0)


def _histogram_binning(
    name: Hashable, bins: Bins | None, levels: Levels | None, keep_mean: bool | None
) -> Binning:
    """The binning that one histogram's options ask for."""
    if bins is not None and levels is not None:
        raise ValueError(f"Variable {label(name)} has both bins and levels. Give one of them.")
    if isinstance(bins, str) and bins == "exact":
        return Binning("exact")
    if keep_mean is None:
        keep_mean = bins is None and levels is None
    method: Literal["keep_mean", "quantiles"] = "keep_mean" if keep_mean else "quantiles"
    if bins is None:
        levels = check_levels(DEFAULT_LEVELS if levels is None else levels, name)
        return Binning(method, levels=np.union1d(levels, [0, 1]))
    if is_integer(bins) and (n_bins := cast(int, bins)) > 0:
        require_memory(8 * n_bins, f"bins={n_bins:,}", "Ask for fewer.")
        return Binning(method, levels=np.arange(n_bins + 1) / n_bins)
    edges = check_edges(bins, f"Unless 'exact' or a positive count, the bins of {label(name)}")
    if keep_mean:
        raise ValueError(
            f"Variable {label(name)} has fixed edges, and bins on those cannot keep the mean. "
            "Give it levels, or give keep_mean as a mapping by column."
        )
    return Binning("edges", edges=edges)


def _interval_binning(name: Hashable, pair: Levels) -> Binning:
    """The one bin between a pair of levels."""
    levels = check_levels(pair, name)
    if len(levels) != 2:
        raise ValueError(f"The interval {label(name)} takes a pair of levels, not {pair!r}.")
    return Binning("quantiles", levels=levels)


def _check_applies(
    what: str, option: object, intervals: list[Hashable], histograms: list[Hashable]
) -> None:
    """Refuse an option that is given for variables to which it cannot apply."""
    allowed = [*intervals, *histograms] if what == "levels" else histograms
    if isinstance(option, Mapping) and (stray := [x for x in option if x not in allowed]):
        raise ValueError(f"{what} names {stray}, which it cannot apply to. Use {allowed}.")
    if option is not None and not allowed and what != "levels":
        raise ValueError(f"{what} applies to histograms=, which names no column.")


def binnings_of(
    intervals: list[Hashable],
    histograms: list[Hashable],
    bins: Bins | Mapping[Hashable, Bins] | None,
    levels: Levels | Mapping[Hashable, Levels] | None,
    keep_mean: bool | Mapping[Hashable, bool] | None,
) -> dict[Hashable, Binning]:
    """The binning of each histogram, and of each interval that lies between two quantiles."""
    _check_applies("bins", bins, intervals, histograms)
    _check_applies("levels", levels, intervals, histograms)
    _check_applies("keep_mean", keep_mean, intervals, histograms)
    binnings = {}
    # Levels that are given once for all variables are those of the histograms, if there are any.
    if isinstance(levels, Mapping) or not histograms:
        for name in intervals:
            if (pair := for_variable(levels, name)) is not None:
                binnings[name] = _interval_binning(name, pair)
    for name in histograms:
        own_bins, own_levels = for_variable(bins, name), for_variable(levels, name)
        binnings[name] = _histogram_binning(
            name, own_bins, own_levels, for_variable(keep_mean, name)
        )
    return binnings
