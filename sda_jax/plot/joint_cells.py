"""Joint cells as small maps of their mass."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sda_jax.core.joint import grid_weights
from sda_jax.plot.spans import span_to_show
from sda_jax.plot.style import GREY, PLAIN, axes, rows_to_show, short_name
from sda_jax.tables.arguments import ColumnLike
from sda_jax.tables.frames import as_series
from sda_jax.variables import (
    Column,
    column_of,
    marginals_of,
    per_joint_cell,
    position_of,
    with_components,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A map has this many boxes along each side.
BOXES = 32
MOST_MAPS = 64


class _Maps(NamedTuple):
    """Each cell's shade from 0 to 1 in each box, and the limits of both axes."""

    shades: np.ndarray
    extent: tuple[float, float, float, float]


def _maps(column: Column, chosen: list[int]) -> _Maps:
    """The root of each box's mass, over that of its cell's heaviest box, so that tails show."""
    cells = with_components(column.cells, chosen)
    across, up = (np.linspace(*span_to_show(marginals_of(cells, j)), BOXES + 1) for j in (0, 1))
    masses = np.maximum(np.nan_to_num(per_joint_cell(grid_weights, cells, across, up)), 0)
    heaviest = np.maximum(masses.max((1, 2), keepdims=True), 1e-12)
    return _Maps(np.sqrt(masses / heaviest), (across[0], across[-1], up[0], up[-1]))


def _shade(ax: Axes, shades: np.ndarray, extent: tuple[float, float, float, float]) -> None:
    shown = np.ma.masked_less(shades, 1e-6)
    ax.imshow(shown, "Blues", vmin=0, vmax=1, origin="lower", extent=extent, aspect="auto")


def draw_in_grid(
    ax: Axes, j: int, column: Column, sides: tuple[float, float], height: float
) -> None:
    """Draw the first two components of each cell in column `j` of a table's grid."""
    (left, right), margin = sides, (1 - height) / 2
    for i, shades in enumerate(_maps(column, [0, 1]).shades):
        _shade(ax, shades, (j + left, j + right, i + 1 - margin, i + margin))
    across, up = (short_name(name, 12) for name in column.components[:2])
    place = j + 0.5, len(column.cells) + 0.1
    ax.text(*place, f"{up} by {across}", ha="center", va="top", size="x-small", color=GREY, **PLAIN)


def joint(
    column: ColumnLike,
    x: Hashable = None,
    y: Hashable = None,
    *,
    max_units: int = 12,
    ax: Axes | None = None,
) -> Axes:
    """Draw a map of each joint cell in two of its components. Darker boxes hold more of its mass.

    The maps share their scales. The outer 5% are cut off where they would take most of the room.

    Parameters
    ----------
    column
        A joint column.
    x, y
        The names of the two components. By default they are the first that are not named.
    max_units
        The most units to draw, up to 64. Of a longer column, a sample is drawn.
    ax
        The axes whose room the maps take. By default they are those of a new figure.

    Returns
    -------
    Axes
        The axes, whose `child_axes` hold the maps.
    """
    whole = column_of(as_series(column), categorical=True)
    whole.require(bool(whole.components), "this plot needs joint cells. Use plot.table")
    named = [None if z is None else position_of(z, whole.components, whole.name) for z in (x, y)]
    others = (j for j in range(len(whole.components)) if j not in named)
    chosen = [next(others) if j is None else j for j in named]
    if chosen[0] == chosen[1]:
        raise ValueError(f"x and y are both {x!r}. Name two components.")
    if not 0 < (count := min(len(whole.cells), max_units)) <= MOST_MAPS:
        raise ValueError(f"A picture holds from 1 to {MOST_MAPS} maps, not {count:,}.")
    n_columns = int(np.ceil(np.sqrt(count)))
    n_rows = -(-count // n_columns)
    ax = axes(ax, (1.2 + 1.9 * n_columns, 0.9 + 1.8 * n_rows))
    shown = whole.take(rows_to_show(ax, np.zeros(len(whole.cells)), max_units))
    ax.set_axis_off()
    maps, (across, up) = _maps(shown, chosen), (whole.components[j] for j in chosen)
    for i, (name, shades) in enumerate(zip(shown.units, maps.shades, strict=True)):
        row, place = divmod(i, n_columns)
        corner = place / n_columns, 1 - (row + 1) / n_rows
        panel = ax.inset_axes((*corner, 0.92 / n_columns, 0.8 / n_rows))
        _shade(panel, shades, maps.extent)
        panel.set_title(short_name(name, 22), fontsize="small", pad=3, **PLAIN)
        is_lowest = i + n_columns >= count
        panel.tick_params(labelsize="x-small", labelleft=not place, labelbottom=is_lowest)
        if is_lowest:
            panel.set_xlabel(short_name(across, 22), fontsize="small", **PLAIN)
        if not place:
            panel.set_ylabel(short_name(up, 22), fontsize="small", **PLAIN)
    return ax
