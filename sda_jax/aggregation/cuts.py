"""The options `bins`, `levels` and `keep_mean` of `aggregate`, as a rule for each variable."""

from collections.abc import Hashable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from pandas.api.types import is_integer

from sda_jax.runtime import for_variable, require_memory
from sda_jax.variables import check_edges, check_levels, label

_TAIL = (0, 0.0001, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4)
DEFAULT_LEVELS = (*_TAIL, 0.5, *(round(1 - level, 4) for level in reversed(_TAIL)))
"""The levels at which `aggregate` cuts histograms by default. They crowd towards the tails."""


class Cut(NamedTuple):
    """How a variable's records are cut into bins. `points` are levels, or else the fixed edges."""

    method: Literal["quantiles", "keep_mean", "edges", "exact"]
    points: np.ndarray


def _histogram_cut(name: Hashable, bins: Any, levels: Any, keep_mean: bool | None) -> Cut:
    if bins is not None and levels is not None:
        raise ValueError(f"Variable {label(name)} has both bins and levels. Give one of them.")
    if isinstance(bins, str) and bins == "exact":
        return Cut("exact", np.zeros(0))
    if keep_mean is None:
        keep_mean = bins is None and levels is None
    if bins is None:
        levels = np.union1d(
            check_levels(DEFAULT_LEVELS if levels is None else levels, name), [0, 1]
        )
    elif is_integer(bins) and bins > 0:
        require_memory(8 * bins, f"bins={bins:,}", "Ask for fewer.")
        levels = np.arange(bins + 1) / bins
    else:
        edges = check_edges(bins, f"Unless 'exact' or a positive count, the bins of {label(name)}")
        if keep_mean:
            raise ValueError(
                f"Variable {label(name)} has fixed edges, and bins on those cannot keep the mean. "
                "Give it levels, or give keep_mean as a mapping by column."
            )
        return Cut("edges", edges)
    return Cut("keep_mean" if keep_mean else "quantiles", levels)


def cuts_of(
    intervals: list[Hashable], histograms: list[Hashable], bins: Any, levels: Any, keep_mean: Any
) -> dict[Hashable, Cut]:
    """The rule of each histogram, and of each interval that lies between two quantiles."""
    options = {"bins": bins, "levels": levels, "keep_mean": keep_mean}
    for what, option in options.items():
        allowed = [*intervals, *histograms] if what == "levels" else histograms
        if isinstance(option, Mapping) and (stray := [x for x in option if x not in allowed]):
            raise ValueError(f"{what} names {stray}, which it cannot apply to. Use {allowed}.")
        if option is not None and what != "levels" and not histograms:
            raise ValueError(f"{what} applies to histograms=, which names no column.")
    cuts = {}
    for name in intervals if isinstance(levels, Mapping) or not histograms else []:
        if (pair := for_variable(levels, name)) is not None:
            cuts[name] = Cut("quantiles", check_levels(pair, name))
            if len(cuts[name].points) != 2:
                raise ValueError(
                    f"The interval {label(name)} takes a pair of levels, not {pair!r}."
                )
    for name in histograms:
        cuts[name] = _histogram_cut(name, *(for_variable(x, name) for x in options.values()))
    return cuts
