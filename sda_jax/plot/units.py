"""Many units on shared axes."""

from typing import Any

import numpy as np

from sda_jax import core
from sda_jax.plot.style import (
    GREY,
    PLAIN,
    axes,
    groups_for,
    label_axes,
    legend,
    matplotlib,
    shown,
    style_of,
    words,
)
from sda_jax.tables.frames import as_series, as_table
from sda_jax.variables import column_of, ends, per_cell, per_row, refuse_kinds, tail_levels

LEVELS = tail_levels(100)
NAMED_UNITS = 30


def quantiles(column: Any, by: Any = None, *, max_units: int = 200, ax: Any = None) -> Any:
    """The cells' quantile functions, and in bold their barycenter, or that of each group in `by`.

    Of more than `max_units` units a sample is drawn. The barycenters are those of all units.
    """
    series, ax = as_series(column), axes(ax)
    cells, (codes, names) = column_of(series).cells, groups_for(series.to_frame(), by)
    rows = shown(ax, codes, max_units)
    totals, counts = np.zeros((len(names), len(LEVELS))), np.bincount(codes, cells.lengths > 0)
    for first in range(0, len(cells), 2**14):
        values = per_cell(
            core.quantile, cells.between(first, min(first + 2**14, len(cells))), LEVELS
        )
        totals += np.eye(len(names))[codes[first : first + 2**14]].T @ np.nan_to_num(values)
    some = cells.take(rows)
    some = some.filter(some.fields[2] > 0)
    end, lines = some.accumulate(np.add, some.fields[2]), []
    corners = np.column_stack([end - some.fields[2], some.fields[0], end, some.fields[1]])
    curves = np.split(corners.reshape(-1, 2), 2 * some.offsets[1:-1])
    colours = GREY if by is None else [style_of(code)[0] for code in codes[rows]]
    alpha = min(0.7, 3 / np.sqrt(len(rows) + 1))
    ax.add_collection(
        matplotlib("collections").LineCollection(
            curves, colors=colours, linewidths=0.7, alpha=alpha
        )
    )
    for g in np.flatnonzero(counts):
        colour, style = style_of(int(g))
        ax.plot(LEVELS, totals[g] / counts[g], color="white", linewidth=4)
        ax.plot(LEVELS, totals[g] / counts[g], color=colour, linestyle=style, linewidth=2.5)
        lines.append(("barycenter" if by is None else names[g], colour, style))
    legend(ax, lines, names.name)
    ax.set_xlim(0, 1)
    if len(corners):
        inner = np.nanquantile(per_cell(core.quantile, some, np.array([0.02, 0.98])), [0, 1])
        if 0 < 3 * np.ptp(inner) < np.ptp(corners[:, 1::2]):  # long tails would flatten the rest
            ax.set_ylim(*inner)
    label_axes(ax, "level", "quantile" if series.name is None else series.name)
    return ax


def rectangles(
    table: Any,
    x: Any = None,
    y: Any = None,
    by: Any = None,
    *,
    max_units: int = 1000,
    ax: Any = None,
) -> Any:
    """Each unit's box in two interval variables, by default the first two, coloured by group.

    For principal components, pass the result of `PCA(method="centers")`. Numbers are points. Of
    more than `max_units` units a sample is drawn, and up to 30 are named where there is room.
    """
    table, ax = as_table(table), axes(ax)
    if table.shape[1] < 2:
        raise ValueError("Rectangles need two variables.")
    names = [table.columns[j] if name is None else name for j, name in enumerate((x, y))]
    codes, groups = groups_for(table, by)
    rows = shown(ax, codes, max_units)
    sides = [column_of(per_row(table, name, "x and y").iloc[rows]) for name in names]
    refuse_kinds(sides, ["histogram"], "a box needs intervals. Convert it with .sda.to_intervals()")
    (left, right), (bottom, top) = (ends(side.cells) for side in sides)
    boxes = np.stack([[left, right, right, left], [bottom, bottom, top, top]]).T
    alpha, collections = min(0.9, 7 / np.sqrt(len(rows) + 1)), matplotlib("collections")
    order = np.argsort(-(right - left) * (top - bottom))  # small boxes lie on top
    order = order[~np.isnan(left + bottom)[order]]
    styles = [style_of(g) for g in codes[rows][order]]
    ax.add_collection(
        collections.PolyCollection(
            boxes[order],
            facecolors=[(colour, alpha / 10) for colour, _ in styles],
            edgecolors=[(colour, alpha) for colour, _ in styles],
            linestyles=[line for _, line in styles] or "-",
            linewidths=0.9,
        )
    )
    for g in np.unique(codes[rows]):
        points = (codes[rows] == g) & (left == right) & (bottom == top)
        ax.plot(left[points], bottom[points], "o", color=style_of(g)[0], markersize=3)
    ax.autoscale_view()
    room = np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1) * [0.14, 0.035]
    taken: list[tuple[float, float]] = []
    for i in order if len(table) <= NAMED_UNITS else ():
        if any((np.abs(np.subtract(x, (left[i], top[i]))) < room).all() for x in taken):
            continue
        taken.append((left[i], top[i]))
        ax.annotate(
            words(table.index[rows[i]], 20),
            (left[i], top[i]),
            (2, -2),
            textcoords="offset points",
            va="top",
            fontsize="x-small",
            **PLAIN,
        )
    if by is not None:
        legend(ax, [(name, *style_of(g)) for g, name in enumerate(groups)], groups.name)
    label_axes(ax, *names)
    return ax
