"""Cells drawn small, in a grid of units and variables."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from sda_jax import core
from sda_jax.models.clustering.base import Clustering
from sda_jax.models.interval.mixture.estimator import IntervalMixture
from sda_jax.plot.joint_cells import draw_in_grid
from sda_jax.plot.spans import Span, span_to_show
from sda_jax.plot.style import (
    BLUE,
    GREEN,
    GREY,
    PLAIN,
    SKY_BLUE,
    VERMILION,
    LineStyle,
    axes,
    legend,
    matplotlib,
    rows_to_show,
    short_name,
)
from sda_jax.tables.arguments import ColumnLike, Frame
from sda_jax.tables.columns.levels import keeps_mean
from sda_jax.tables.densities.smooth import smooth_cdfs
from sda_jax.tables.frames import as_series, as_table, columns_of
from sda_jax.tables.targets import like_the_table, target_of
from sda_jax.variables import Column, ModalDtype, Ragged, column_of, per_cell, weight_matrix

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A cell is drawn from LEFT to RIGHT and up to HEIGHT, in a box of size 1.
# The box of unit i and variable j has its top left corner at (j, i).
LEFT, RIGHT, HEIGHT = 0.06, 0.94, 0.78
# A histogram is drawn as this many strips of equal width.
STRIPS = 120
# A cell with more than this share at single values keeps its spikes.
HEAVY_TIES = 0.5
MOST_CATEGORIES = 12
MOST_VARIABLES = 40


def _has_heavy_tie(cells: Ragged) -> np.ndarray:
    """Whether single values hold so much of each cell that smoothing would hide them."""
    lower, upper, weight = cells.fields
    return cells.reduce(np.add, weight * (lower == upper)) > HEAVY_TIES


def _densities(column: Column, span: Span) -> np.ndarray:
    """Each cell's weight in each strip of the span.

    The bins of a cell that keeps its mean are uneven and leave gaps, so it is drawn smooth.
    """
    cells, edges = column.cells, np.linspace(*span, STRIPS + 1)
    strips = per_cell(core.bin_weights, cells, edges)
    strips = np.nan_to_num(np.broadcast_to(strips, (len(strips), STRIPS)))
    if (smooth := keeps_mean(cells) & ~_has_heavy_tie(cells)).any():
        strips[smooth] = np.maximum(np.diff(smooth_cdfs(cells.select(smooth), edges)), 0)
    return strips


def _draw_steps(ax: Axes, j: int, heights: np.ndarray, **style: object) -> None:
    """Draw each unit's row of heights, from 0 to 1, as steps of equal width."""
    n, n_steps = heights.shape
    x = j + np.linspace(LEFT, RIGHT, n_steps + 1).repeat(2)
    baselines = np.arange(n)[:, None] + 0.9
    y = baselines - HEIGHT * np.pad(heights.repeat(2, axis=1), [(0, 0), (1, 1)])
    shapes = np.stack(np.broadcast_arrays(x, y), -1)[heights.any(axis=1)]
    ax.add_collection(matplotlib("collections").PolyCollection(shapes, **style))


def _draw_tick(ax: Axes, x: float, n: int, text: str, **style: Any) -> None:
    """Write small text below the last of `n` units."""
    ax.text(x, n + 0.1, text, va="top", fontsize="x-small", color=GREY, **style, **PLAIN)


def _draw_scale(ax: Axes, j: int, n: int, span: Span) -> None:
    """Write the ends of the span, with enough digits to tell them apart."""
    digits = 3 + max(0, int(np.log10(max(map(abs, span)) / (span.high - span.low))))
    for place, value, side in ((LEFT, span.low, "left"), (RIGHT, span.high, "right")):
        rounded = float(f"{value:.{digits}g}")
        _draw_tick(ax, j + place, n, f"{rounded:.12g}", ha=side)


def _draw_numeric(ax: Axes, j: int, column: Column) -> None:
    """Draw histograms as densities, and the bins of other cells as bars or dots."""
    span = span_to_show(column.cells, whole=not column.type.weighted)
    if column.type.weighted:
        heights = _densities(column, span)
        heights = heights / np.maximum(heights.max(axis=1, keepdims=True), 1e-12)
        _draw_steps(ax, j, heights, color=BLUE, linewidth=0.3)
    else:
        lower, upper, _ = column.cells.fields
        left, right = (j + np.interp(x, span, (LEFT, RIGHT)) for x in (lower, upper))
        y = column.cells.owners() + 0.55
        ax.hlines(y, left, right, BLUE, linewidth=4)
        ax.plot(left[left == right], y[left == right], "o", color=BLUE, markersize=4)
    _draw_scale(ax, j, len(column.cells), span)


def _draw_names(ax: Axes, j: int, column: Column) -> None:
    """Write each unit's single category."""
    labels, _ = column.cells.fields
    for i, name in zip(column.cells.owners(), labels, strict=True):
        text = short_name(name, 18)
        ax.text(j + 0.5, i + 0.55, text, ha="center", va="center", fontsize="small", **PLAIN)


def _draw_categories(ax: Axes, j: int, column: Column) -> None:
    """Draw a bar for each category of modal cells or of sets. The rarest ones share a bar."""
    weights, names = weight_matrix(column.cells, ModalDtype.of(column.dtype).order)
    if not len(names):
        return
    if len(names) > MOST_CATEGORIES:
        top = np.sort(np.argsort(-weights.sum(0), kind="stable")[: MOST_CATEGORIES - 1])
        weights = np.column_stack([weights[:, top], np.delete(weights, top, 1).sum(1)])
        names = np.append(names[top], f"{len(names) - len(top):,} others")
    heights = weights / weights.max() if column.type.weighted else np.where(weights > 0, 0.6, 0)
    bars = np.kron(heights, [0, 1, 1, 1, 1, 1, 1, 0])  # with a gap on either side
    _draw_steps(ax, j, bars, color=GREEN, linewidth=0.3)
    places = LEFT + (RIGHT - LEFT) * (np.arange(len(names)) + 0.5) / len(names)
    rotation = 90 if len(names) * max(map(len, names)) > 18 else 0
    for place, name in zip(places, names, strict=True):
        text = short_name(name, 12)
        _draw_tick(ax, j + place, len(column.cells), text, ha="center", rotation=rotation)


def _draw_variable(ax: Axes, j: int, column: Column) -> None:
    """Draw the cells of the variable at position `j`."""
    if column.type.numeric:
        _draw_numeric(ax, j, column)
        return
    if column.components:
        draw_in_grid(ax, j, column, (LEFT, RIGHT), HEIGHT)
        return
    column.require(column.type.categorical, "they cannot be drawn. Leave it out")
    if column.type.single_valued:
        _draw_names(ax, j, column)
    else:
        _draw_categories(ax, j, column)


def _draw_grid(ax: Axes, units: pd.Index, variables: Sequence[Hashable]) -> None:
    """Name the units and the variables, and draw a line between each two units."""
    n, p = len(units), len(variables)
    ax.set(xlim=(0, p), ylim=(n, 0))
    ax.set_yticks(np.arange(n) + 0.55, [*map(short_name, units)], fontsize="small", **PLAIN)
    ax.set_xticks(np.arange(p) + 0.5, [short_name(x, 20) for x in variables], **PLAIN)
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    ax.hlines(np.arange(n + 1), 0, p, "#DDDDDD", linewidth=0.5)


def table(table: Frame, *, max_units: int = 25, ax: Axes | None = None) -> Axes:
    """Draw a table as small histograms, intervals and bars. Each variable has one scale.

    Histograms have the same height, and their outer 5% are cut off where they would take most of
    the room. The default cells of `aggregate` are drawn as their smooth densities.

    Parameters
    ----------
    table
        A table of at most 40 variables, or one column.
    max_units
        The most units to show. Of a larger table, a sample is shown.
    ax
        The axes to draw on. By default they are those of a new figure.

    Returns
    -------
    Axes
        The axes with the picture.
    """
    frame = as_table(table)
    n, p = frame.shape
    if p > MOST_VARIABLES:
        raise ValueError(f"The table has {p:,} variables. Plot at most {MOST_VARIABLES} at a time.")
    ax = axes(ax, (1.6 + 1.7 * p, 1.4 + 0.3 * min(n, max_units)))
    frame = frame.iloc[rows_to_show(ax, np.zeros(n), max_units)]
    for j, column in enumerate(columns_of(frame, categorical=True)):
        _draw_variable(ax, j, column)
    _draw_grid(ax, frame.index, frame.columns)
    return ax


def prototypes(model: Clustering | IntervalMixture, *, ax: Axes | None = None) -> Axes:
    """Draw each cluster's typical cells, and give its size.

    Parameters
    ----------
    model
        A fitted clustering or mixture.
    ax
        The axes to draw on. By default they are those of a new figure.

    Returns
    -------
    Axes
        The axes with the picture.
    """
    check_is_fitted(model)
    centres = model.cluster_centers_
    names = [f"{i} (n = {size:,})" for i, size in zip(centres.index, model._sizes, strict=True)]
    return table(centres.set_axis(names), max_units=60, ax=ax)


def predictions(
    observed: ColumnLike, predicted: ColumnLike, *, max_units: int = 15, ax: Axes | None = None
) -> Axes:
    """Draw each unit's observed histogram, filled, under the outline of its predicted one.

    Parameters
    ----------
    observed, predicted
        Two columns of numeric cells for the same units.
    max_units
        The most units to show. Of longer columns, a sample is shown.
    ax
        The axes to draw on. By default they are those of a new figure.

    Returns
    -------
    Axes
        The axes with the picture.
    """
    predicted, actual = like_the_table(predicted, observed), as_series(observed)
    fitted = target_of(predicted, actual.index, ("observed", "predicted"))
    ax = axes(ax, (6.4, 1.2 + 0.4 * min(len(actual), max_units)))
    rows = rows_to_show(ax, np.zeros(len(actual)), max_units)
    both = [column_of(series.iloc[rows]) for series in (actual, fitted)]
    span = span_to_show(Ragged.concatenate([column.cells for column in both]))
    heights = np.array([_densities(column, span) for column in both])
    filled, outlined = heights / np.maximum(heights.max((0, 2), keepdims=True), 1e-12)
    _draw_steps(ax, 0, filled, color=SKY_BLUE, linewidth=0)
    _draw_steps(ax, 0, outlined, facecolor="none", edgecolor=VERMILION, linewidth=1.2)
    _draw_scale(ax, 0, len(rows), span)
    legend(ax, [("observed", LineStyle(SKY_BLUE)), ("predicted", LineStyle(VERMILION))])
    _draw_grid(ax, actual.index[rows], ["" if actual.name is None else actual.name])
    return ax
