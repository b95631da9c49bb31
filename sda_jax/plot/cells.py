"""Cells drawn small, in a grid of units and variables."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from sda_jax import core
from sda_jax.plot.style import COLOURS, GREY, PLAIN, axes, legend, matplotlib, shown, words
from sda_jax.tables.frames import as_series, as_table, columns_of
from sda_jax.tables.targets import like_the_table, target_of
from sda_jax.variables import Column, Ragged, column_of, per_cell, weight_matrix

# A cell is drawn from LEFT to RIGHT and up to HEIGHT, in a box of size 1.
LEFT, RIGHT, HEIGHT = 0.06, 0.94, 0.78
STRIPS = 120
MOST_CATEGORIES = 12
MOST_VARIABLES = 40


def _span(cells: Ragged, whole: bool = False) -> tuple[float, float]:
    """The values to show: all, unless long tails would squeeze the rest into a corner."""
    if not cells.lengths.any():
        return 0, 1
    low, inner_low, inner_high, high = np.nanquantile(
        per_cell(core.quantile, cells, np.array([0, 0.05, 0.95, 1])), [0, 0, 1, 1], axis=0
    ).diagonal()
    if not whole and 0 < 2 * (inner_high - inner_low) < high - low:
        return inner_low, inner_high
    return (low, high) if high > low else (low - 0.5, high + 0.5)


def _densities(column: Column, span: tuple[float, float]) -> np.ndarray:
    strips = per_cell(core.bin_weights, column.cells, np.linspace(*span, STRIPS + 1))
    return np.nan_to_num(np.broadcast_to(strips, (len(strips), STRIPS)))


def _outlines(ax: Any, j: int, heights: np.ndarray, **style: Any) -> None:
    """For each unit, the steps over equal strips."""
    x = j + np.linspace(LEFT, RIGHT, heights.shape[1] + 1).repeat(2)
    y = (
        np.arange(len(heights))[:, None]
        + 0.9
        - HEIGHT * np.pad(heights.repeat(2, 1), [(0, 0), (1, 1)])
    )
    shapes = np.stack(np.broadcast_arrays(x, y), -1)[heights.any(1)]
    ax.add_collection(matplotlib("collections").PolyCollection(shapes, **style))


def _ticks(ax: Any, j: int, n: int, places: Any, names: Any, **style: Any) -> None:
    for place, name in zip(places, names, strict=True):
        ax.text(
            j + place, n + 0.1, name, va="top", fontsize="x-small", color=GREY, **style, **PLAIN
        )


def _scale(ax: Any, j: int, n: int, span: tuple[float, float]) -> None:
    digits = 3 + max(0, int(np.log10(max(map(abs, span)) / (span[1] - span[0]))))
    for place, value, side in zip((LEFT, RIGHT), span, ("left", "right"), strict=True):
        _ticks(ax, j, n, [place], [f"{float(f'{value:.{digits}g}'):.12g}"], ha=side)


def _numeric(ax: Any, j: int, column: Column) -> None:
    n, span = len(column.cells), _span(column.cells, not column.weighted)
    if column.weighted:
        heights = _densities(column, span)
        _outlines(
            ax,
            j,
            heights / np.maximum(heights.max(1, keepdims=True), 1e-12),
            color=COLOURS[0],
            linewidth=0.3,
        )
    else:
        lower, upper = (j + np.interp(x, span, (LEFT, RIGHT)) for x in column.cells.fields[:2])
        rows = column.cells.owners() + 0.55
        ax.hlines(rows, lower, upper, COLOURS[0], linewidth=4)
        ax.plot(lower[lower == upper], rows[lower == upper], "o", color=COLOURS[0], markersize=4)
    _scale(ax, j, n, span)


def _categorical(ax: Any, j: int, column: Column) -> None:
    n, (weights, names) = len(column.cells), weight_matrix(column.cells, column.modal_dtype.order)
    if column.single:
        for i, name in zip(column.cells.owners(), column.cells.fields[0], strict=True):
            ax.text(
                j + 0.5,
                i + 0.55,
                words(name, 18),
                ha="center",
                va="center",
                fontsize="small",
                **PLAIN,
            )
        return
    if len(names) > MOST_CATEGORIES:
        top = np.sort(np.argsort(-weights.sum(0), kind="stable")[: MOST_CATEGORIES - 1])
        weights = np.column_stack([weights[:, top], np.delete(weights, top, 1).sum(1)])
        names = np.append(names[top], f"{len(names) - len(top):,} others")
    if len(names):
        heights = weights / weights.max() if column.weighted else (weights > 0) * 0.6
        bars = np.kron(heights, [0, 1, 1, 1, 1, 1, 1, 0])
        _outlines(ax, j, bars, color=COLOURS[2], linewidth=0.3)
        places = LEFT + (RIGHT - LEFT) * (np.arange(len(names)) + 0.5) / len(names)
        _ticks(
            ax,
            j,
            n,
            places,
            [words(x, 12) for x in names],
            ha="center",
            rotation=90 * (len(names) * max(map(len, names)) > 18),
        )


def _frame(ax: Any, units: pd.Index, variables: Any) -> Any:
    n = len(units)
    ax.set(xlim=(0, len(variables)), ylim=(n, 0))
    ax.set_yticks(np.arange(n) + 0.55, [*map(words, units)], fontsize="small", **PLAIN)
    ax.set_xticks(np.arange(len(variables)) + 0.5, [words(x, 20) for x in variables], **PLAIN)
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    ax.hlines(np.arange(n + 1), 0, len(variables), "#DDDDDD", linewidth=0.5)
    return ax


def table(table: Any, *, max_units: int = 25, ax: Any = None) -> Any:
    """A table as small histograms, intervals and bars. Each variable has one scale.

    Of more than `max_units` units a sample is shown. Histograms have the same height, and their
    outer 5% are cut off where they would take most of the room.
    """
    table = as_table(table)
    if (p := table.shape[1]) > MOST_VARIABLES:
        raise ValueError(f"The table has {p:,} variables. Plot at most {MOST_VARIABLES} at a time.")
    ax = axes(ax, (1.6 + 1.7 * p, 1.4 + 0.3 * min(len(table), max_units)))
    table = table.iloc[shown(ax, np.zeros(len(table)), max_units)]
    for j, column in enumerate(columns_of(table, categorical=True)):
        (_categorical if column.kind == "modal" else _numeric)(ax, j, column)
    return _frame(ax, table.index, table.columns)


def prototypes(model: Any, *, ax: Any = None) -> Any:
    """The typical cells of a fitted clustering or mixture, with each cluster's size."""
    check_is_fitted(model)
    centres = model.cluster_centers_
    names = [f"{i} (n = {size:,})" for i, size in zip(centres.index, model._sizes, strict=True)]
    return table(centres.set_axis(names), max_units=60, ax=ax)


def predictions(observed: Any, predicted: Any, *, max_units: int = 15, ax: Any = None) -> Any:
    """Each unit's observed histogram, filled, under the outline of its predicted one."""
    predicted, observed = like_the_table(predicted, observed), as_series(observed)
    predicted = target_of(predicted, observed.index, ("observed", "predicted"))
    ax = axes(ax, (6.4, 1.2 + 0.4 * min(len(observed), max_units)))
    rows = shown(ax, np.zeros(len(observed)), max_units)
    both = [column_of(x.iloc[rows]) for x in (observed, predicted)]
    span = _span(Ragged.concatenate([column.cells for column in both]))
    heights = np.array([_densities(column, span) for column in both])
    heights /= np.maximum(heights.max((0, 2), keepdims=True), 1e-12)
    _outlines(ax, 0, heights[0], color=COLOURS[5], linewidth=0)
    _outlines(ax, 0, heights[1], facecolor="none", edgecolor=COLOURS[1], linewidth=1.2)
    _scale(ax, 0, len(rows), span)
    legend(ax, [("observed", COLOURS[5], "-"), ("predicted", COLOURS[1], "-")])
    return _frame(ax, observed.index[rows], ["" if observed.name is None else observed.name])
