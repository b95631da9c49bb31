"""Many units on shared axes."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from sda_jax import core
from sda_jax.plot.style import (
    GREY,
    PLAIN,
    axes,
    groups_for,
    label_axes,
    legend,
    matplotlib,
    rows_to_show,
    short_name,
    style_of,
)
from sda_jax.tables.arguments import ColumnLike, Frame, Keys
from sda_jax.tables.frames import as_series, as_table
from sda_jax.tables.grouping import Groups
from sda_jax.variables import Ragged, column_of, ends, per_cell, per_row, tail_levels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEVELS = tail_levels(100)
NAMED_UNITS = 30
_UNITS_AT_ONCE = 2**14


def _barycenter_quantiles(cells: Ragged, groups: Groups) -> dict[int, np.ndarray]:
    """For each group that has any cell, the mean of their quantiles at the `LEVELS`."""
    totals = np.zeros((len(groups.names), len(LEVELS)))
    for first in range(0, len(cells), _UNITS_AT_ONCE):
        stop = min(first + _UNITS_AT_ONCE, len(cells))
        values = per_cell(core.quantile, cells.between(first, stop), LEVELS)
        membership = np.eye(len(groups.names))[groups.codes[first:stop]]
        totals += membership.T @ np.nan_to_num(values)
    counts = np.bincount(groups.codes, cells.lengths > 0)
    return {int(g): totals[g] / counts[g] for g in np.flatnonzero(counts)}


def _quantile_curves(cells: Ragged) -> list[np.ndarray]:
    """For each cell, the points (level, quantile) at both ends of each of its bins."""
    lower, upper, weight = cells.fields
    end = cells.accumulate(np.add, weight)
    corners = np.column_stack([end - weight, lower, end, upper]).reshape(-1, 2)
    return np.split(corners, 2 * cells.offsets[1:-1])


def _cut_long_tails(ax: Axes, cells: Ragged) -> None:
    """Leave the outer 2% of the cells off the vertical axis, if they would flatten the rest."""
    lower, upper, _ = cells.fields
    if not len(lower):
        return
    inner = per_cell(core.quantile, cells, np.array([0.02, 0.98]))
    low, high = np.nanmin(inner), np.nanmax(inner)
    if 0 < 3 * (high - low) < upper.max() - lower.min():
        ax.set_ylim(low, high)


def quantiles(
    column: ColumnLike, by: Keys | None = None, *, max_units: int = 200, ax: Axes | None = None
) -> Axes:
    """Draw the cells' quantile functions, and in bold their barycenter or that of each group.

    Parameters
    ----------
    column
        A column of numeric cells.
    by
        The keys of the groups: a value for each unit, or the name of a level of the index.
    max_units
        The most units to draw. Of more, a sample is drawn, but the barycenters are those of all.
    ax
        The axes to draw on. By default they are those of a new figure.

    Returns
    -------
    Axes
        The axes with the picture.
    """
    series, ax = as_series(column), axes(ax)
    cells, groups = column_of(series).cells, groups_for(series.to_frame(), by)
    rows = rows_to_show(ax, groups.codes, max_units)
    shown = cells.take(rows)
    *_, weights = shown.fields
    shown = shown.filter(weights > 0)
    curves = matplotlib("collections").LineCollection(
        _quantile_curves(shown),
        colors=GREY if by is None else [style_of(code).colour for code in groups.codes[rows]],
        linewidths=0.7,
        alpha=min(0.7, 3 / np.sqrt(len(rows) + 1)),
    )
    ax.add_collection(curves)
    entries = []
    for group, values in _barycenter_quantiles(cells, groups).items():
        style = style_of(group)
        ax.plot(LEVELS, values, color="white", linewidth=4)
        ax.plot(LEVELS, values, color=style.colour, linestyle=style.dashes, linewidth=2.5)
        entries.append(("barycenter" if by is None else groups.names[group], style))
    legend(ax, entries, groups.names.name)
    ax.set_xlim(0, 1)
    _cut_long_tails(ax, shown)
    label_axes(ax, "level", "quantile" if series.name is None else series.name)
    return ax


def _name_boxes(ax: Axes, names: pd.Index, corners: np.ndarray) -> None:
    """Write each name in the top left corner of its box, unless an earlier name is in the way."""
    room = np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1) * [0.14, 0.035]
    taken: list[np.ndarray] = []
    for name, corner in zip(names, corners, strict=True):
        if any((np.abs(other - corner) < room).all() for other in taken):
            continue
        taken.append(corner)
        ax.annotate(
            short_name(name, 20),
            tuple(corner),
            (2, -2),
            textcoords="offset points",
            va="top",
            fontsize="x-small",
            **PLAIN,
        )


def rectangles(
    table: Frame,
    x: Hashable = None,
    y: Hashable = None,
    by: Keys | None = None,
    *,
    max_units: int = 1000,
    ax: Axes | None = None,
) -> Axes:
    """Draw each unit's box in two interval variables. Numbers are points.

    Up to 30 units are named where there is room.

    Parameters
    ----------
    table
        The units. For principal components, pass the result of `PCA(method="centers")`.
    x, y
        The names of the two variables. By default they are the first two.
    by
        The keys of the groups to colour: the names of columns, or a value for each unit.
    max_units
        The most units to draw. Of a larger table, a sample is drawn.
    ax
        The axes to draw on. By default they are those of a new figure.

    Returns
    -------
    Axes
        The axes with the picture.
    """
    frame, ax = as_table(table), axes(ax)
    if frame.shape[1] < 2:
        raise ValueError("Rectangles need two variables.")
    names = [frame.columns[j] if name is None else name for j, name in enumerate((x, y))]
    groups = groups_for(frame, by)
    rows = rows_to_show(ax, groups.codes, max_units)
    codes = groups.codes[rows]
    sides = [column_of(per_row(frame, name, "x and y").iloc[rows]) for name in names]
    for side in sides:
        why = "a box needs intervals. Convert it with .sda.to_intervals()"
        side.require(side.type.one_bin, why)
    (left, right), (bottom, top) = (ends(side.cells) for side in sides)
    boxes = np.stack([[left, right, right, left], [bottom, bottom, top, top]]).T
    order = np.argsort(-(right - left) * (top - bottom))  # small boxes lie on top
    order = order[~np.isnan(left + bottom)[order]]
    styles = [style_of(code) for code in codes[order]]
    alpha = min(0.9, 7 / np.sqrt(len(rows) + 1))
    ax.add_collection(
        matplotlib("collections").PolyCollection(
            boxes[order],
            facecolors=[(style.colour, alpha / 10) for style in styles],
            edgecolors=[(style.colour, alpha) for style in styles],
            linestyles=[style.dashes for style in styles] or "-",
            linewidths=0.9,
        )
    )
    for group in np.unique(codes):
        points = (codes == group) & (left == right) & (bottom == top)
        ax.plot(left[points], bottom[points], "o", color=style_of(group).colour, markersize=3)
    ax.autoscale_view()
    if len(frame) <= NAMED_UNITS:
        _name_boxes(ax, frame.index[rows[order]], np.column_stack([left, top])[order])
    if by is not None:
        entries = [(name, style_of(group)) for group, name in enumerate(groups.names)]
        legend(ax, entries, groups.names.name)
    label_axes(ax, *names)
    return ax
