"""Trees, criteria and distances of fitted models."""

from __future__ import annotations

from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from sklearn.utils.validation import check_is_fitted

from sda_jax.models.clustering.agglomerative import AgglomerativeClustering
from sda_jax.models.clustering.divisive import DivisiveClustering
from sda_jax.models.interval.estimator import IntervalEstimator
from sda_jax.models.interval.robust import RobustIntervalGaussian
from sda_jax.plot.style import (
    BLUE,
    COLOURS,
    GREY,
    PLAIN,
    VERMILION,
    LineStyle,
    axes,
    label_axes,
    legend,
    short_name,
)
from sda_jax.runtime import check_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NAMED_OUTLIERS = 5
MOST_LEAVES = 200
_BIC_LABEL = "BIC (lower is better)"


def dendrogram(
    model: AgglomerativeClustering, *, max_leaves: int = 40, ax: Axes | None = None
) -> Axes:
    """Draw the top of an agglomerative tree, coloured by cluster, and its cut.

    Parameters
    ----------
    model
        A fitted `AgglomerativeClustering`.
    max_leaves
        The most leaves to draw, from 2 to 200. A leaf of several units gives their number.
    ax
        The axes to draw on. By default they are those of a new figure.

    Returns
    -------
    Axes
        The axes with the picture.
    """
    check_is_fitted(model, "linkage_")
    check_count("max_leaves", max_leaves, 2, MOST_LEAVES)
    units = getattr(model._table, "index", pd.RangeIndex(len(model.labels_)))
    k = model.n_clusters_
    n = len(units)
    first_children, _, heights, sizes = model.linkage_.T
    # The nodes are the units and then the merges. Those above the cut are in no cluster.
    colours = [COLOURS[cluster % len(COLOURS)] for cluster in model.labels_]
    for step, child in enumerate(first_children.astype(int)):
        colours.append(colours[child] if step < n - k else GREY)

    def leaf_name(node: int) -> str:
        return short_name(units[node]) if node < n else f"({sizes[node - n]:,.0f} units)"

    ax = axes(ax, (6.4, 1.2 + 0.17 * min(n, max_leaves)))
    drawn = hierarchy.dendrogram(
        model.linkage_,
        max_leaves,
        "lastp",
        no_plot=True,
        leaf_label_func=leaf_name,
        link_color_func=lambda node: colours[node],
    )
    for x, y, colour in zip(drawn["dcoord"], drawn["icoord"], drawn["color_list"], strict=True):
        ax.plot(x, y, color=colour, linewidth=1.2)
    if 1 < k < n:
        ax.axvline(heights[n - k - 1 : n - k + 1].mean(), color=GREY, linestyle=":")
    leaves = drawn["ivl"]  # SciPy puts them at 5, 15, 25 and so on
    ax.set_yticks(5 + 10 * np.arange(len(leaves)), leaves, fontsize="x-small", **PLAIN)
    ax.set(xlim=(0, None), ylim=(10 * len(leaves), 0))
    label_axes(ax, f"height ({model.linkage} linkage)", "")
    return ax


def _vertical_places(nodes: pd.DataFrame) -> pd.Series:
    """Each leaf's cluster number, and for each other node the middle of its two children."""
    places = nodes["cluster"].astype(float)
    for _, children in nodes.sort_values("depth", ascending=False).groupby("parent", sort=False):
        places[children["parent"].iloc[0]] = places[children.index].mean()
    return places


def tree(model: DivisiveClustering, *, ax: Axes | None = None) -> Axes:
    """Draw a divisive tree's questions, with the share of the inertia that each explains.

    Parameters
    ----------
    model
        A fitted `DivisiveClustering` of at most 200 clusters.
    ax
        The axes to draw on. By default they are those of a new figure.

    Returns
    -------
    Axes
        The axes with the picture.
    """
    check_is_fitted(model, "tree_")
    nodes, n_leaves = model.tree_, len(model.rules_)
    if n_leaves > MOST_LEAVES:
        raise ValueError(f"A tree of over {MOST_LEAVES} clusters is unreadable. Use tree_text().")
    total, depth = nodes["inertia"].iloc[0] or 1, nodes["depth"].max()
    ax = axes(ax, (2.4 + 1.9 * depth, 0.8 + 0.6 * n_leaves))
    places = _vertical_places(nodes)
    for node in nodes.itertuples():
        x, y = node.depth, places[node.Index]
        if node.depth:
            ax.plot([x - 1, x - 1, x], [places[node.parent], y, y], color=GREY, linewidth=1)
            ax.annotate(
                fill(node.condition, 26, max_lines=3, placeholder=" …"),
                (x - 1, y),
                (5, 2),
                textcoords="offset points",
                va="bottom",
                fontsize="x-small",
                **PLAIN,
            )
        if pd.isna(node.cluster):
            text, side, colour = f"{node.explained / total:.0%}", "center", GREY
        else:
            text, side, colour = f"cluster {node.cluster}: n = {node.units:,}", "left", BLUE
        box = {"boxstyle": "round", "facecolor": "white", "edgecolor": colour}
        ax.text(x, y, text, ha=side, va="center", fontsize="small", bbox=box)
    ax.set(xlim=(-0.2, depth + 1), ylim=(n_leaves - 0.5, -0.6))
    ax.set_axis_off()
    return ax


def _circle(ax: Axes, x: float, y: float) -> None:
    """Draw a ring around the best candidate."""
    ax.plot(x, y, "o", markersize=13, markerfacecolor="none", markeredgecolor="black")


def _bic_by_name(ax: Axes, values: pd.Series) -> None:
    """Draw a row for each candidate."""
    ax.plot(values.to_numpy(), np.arange(len(values)), "o", color=BLUE)
    ax.set_yticks(np.arange(len(values)), [*map(short_name, values.index)], **PLAIN)
    ax.invert_yaxis()
    _circle(ax, values.min(), values.argmin())
    label_axes(ax, _BIC_LABEL, "")


def _bic_by_components(ax: Axes, values: pd.Series) -> None:
    """Draw a line over the numbers of components for each kind of mixture."""
    entries = []
    for (configuration, pooled), line in values.groupby(["configuration", "pooled"]):
        number = int(configuration.removeprefix("C"))
        style = LineStyle(COLOURS[number - 1], "--" if pooled else "-")
        x, y = line.index.get_level_values("n_components"), line.to_numpy()
        ax.plot(x, y, "o", color=style.colour, linestyle=style.dashes, markersize=4)
        entries.append((f"{configuration}, {'pooled' if pooled else 'separate'}", style))
    legend(ax, entries)
    ax.locator_params("x", integer=True)
    _circle(ax, values.index.get_level_values("n_components")[values.argmin()], values.min())
    label_axes(ax, "components", _BIC_LABEL)


def bic(model: IntervalEstimator | pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the BIC of each candidate model, and circle the best.

    Parameters
    ----------
    model
        A fitted interval model, or the table from `compare_models`.
    ax
        The axes to draw on. By default they are those of a new figure.

    Returns
    -------
    Axes
        The axes with the picture.
    """
    if isinstance(model, pd.DataFrame):
        candidates = model
    else:
        check_is_fitted(model, "selection_")
        candidates = model.selection_
    values, ax = candidates["bic"].dropna(), axes(ax)
    if values.index.names[0] == "n_components":
        _bic_by_components(ax, values)
    else:
        _bic_by_name(ax, values)
    return ax


def distances(model: RobustIntervalGaussian, *, ax: Axes | None = None) -> Axes:
    """Draw the robust distances in the units' order, and name the furthest outliers.

    Parameters
    ----------
    model
        A fitted `RobustIntervalGaussian`.
    ax
        The axes to draw on. By default they are those of a new figure.

    Returns
    -------
    Axes
        The axes with the picture.
    """
    check_is_fitted(model, "outliers_")
    ax, values, flagged = axes(ax), model.distances_, model.outliers_
    size = float(np.clip(60 / np.sqrt(len(values)), 1, 5))
    for own, marker, colour in ((~flagged, "o", BLUE), (flagged, "^", VERMILION)):
        x, y = np.flatnonzero(own), values[own]
        ax.plot(x, y, marker, color=colour, markersize=size, rasterized=len(values) > 5000)
    ax.axhline(model.threshold_, color="black", linestyle="--", linewidth=1)
    rows = np.flatnonzero(flagged)
    _, names = model._flagged
    for i in np.argsort(-values[rows])[:NAMED_OUTLIERS]:
        ax.annotate(
            f" {short_name(names[i])} ",
            (rows[i], values[rows[i]]),
            ha="right" if rows[i] > len(values) / 2 else "left",
            va="center",
            fontsize="x-small",
            **PLAIN,
        )
    if values.max() > 10 * model.threshold_:
        ax.set_yscale("log")
    outliers = f"{len(rows):,} outliers"
    legend(ax, [(outliers, LineStyle(VERMILION)), ("threshold", LineStyle("black", "--"))])
    label_axes(ax, "unit, by position", "robust distance")
    return ax
