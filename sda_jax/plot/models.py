"""Trees, criteria and distances of fitted models."""

from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from sklearn.utils.validation import check_is_fitted

from sda_jax.plot.style import COLOURS, GREY, PLAIN, axes, label_axes, legend, words
from sda_jax.runtime import check_count

NAMED_OUTLIERS = 5
MOST_LEAVES = 200


def dendrogram(model: Any, *, max_leaves: int = 40, ax: Any = None) -> Any:
    """The top of an `AgglomerativeClustering`'s tree, coloured by cluster, and its cut."""
    check_is_fitted(model, "linkage_")
    check_count("max_leaves", max_leaves, 2, MOST_LEAVES)
    merges, units, k = model.linkage_, model._table.index, model.n_clusters_
    n, cluster = len(units), list(model.labels_)
    for step, a in enumerate(merges[:, 0].astype(int)):
        cluster.append(cluster[a] if step < n - k else -1)
    ax = axes(ax, (6.4, 1.2 + 0.17 * min(n, max_leaves)))
    drawn = hierarchy.dendrogram(
        merges,
        max_leaves,
        "lastp",
        no_plot=True,
        leaf_label_func=lambda i: words(units[i]) if i < n else f"({merges[i - n, 3]:,.0f} units)",
        link_color_func=lambda i: GREY if cluster[i] < 0 else COLOURS[cluster[i] % len(COLOURS)],
    )
    for heights, places, colour in zip(
        drawn["dcoord"], drawn["icoord"], drawn["color_list"], strict=True
    ):
        ax.plot(heights, places, color=colour, linewidth=1.2)
    if 1 < k < n:
        ax.axvline(merges[n - k - 1 : n - k + 1, 2].mean(), color=GREY, linestyle=":")
    ax.set_yticks(5 + 10 * np.arange(len(drawn["ivl"])), drawn["ivl"], fontsize="x-small", **PLAIN)
    ax.set(xlim=(0, None), ylim=(10 * len(drawn["ivl"]), 0))
    label_axes(ax, f"height ({model.linkage} linkage)", "")
    return ax


def tree(model: Any, *, ax: Any = None) -> Any:
    """A `DivisiveClustering`'s questions, with the share of the inertia that each explains."""
    check_is_fitted(model, "tree_")
    nodes, total = model.tree_, model.tree_["inertia"].iloc[0] or 1
    if len(model.rules_) > MOST_LEAVES:
        raise ValueError(f"A tree of over {MOST_LEAVES} clusters is unreadable. Use tree_text().")
    depth, place = nodes["depth"].max(), nodes["cluster"].astype(float)
    ax = axes(ax, (2.4 + 1.9 * depth, 0.8 + 0.6 * len(model.rules_)))
    for _, halves in nodes.sort_values("depth", ascending=False).groupby("parent", sort=False):
        place[halves["parent"].iloc[0]] = place[halves.index].mean()
    for node in nodes.itertuples():
        x, y = node.depth, place[node.Index]
        if node.depth:
            ax.plot([x - 1, x - 1, x], [place[node.parent], y, y], color=GREY, linewidth=1)
            ax.annotate(
                fill(node.condition, 26, max_lines=3, placeholder=" …"),
                (x - 1, y),
                (5, 2),
                textcoords="offset points",
                va="bottom",
                fontsize="x-small",
                **PLAIN,
            )
        leaf = not pd.isna(node.cluster)
        text = (
            f"cluster {node.cluster}: n = {node.units:,}"
            if leaf
            else f"{node.explained / total:.0%}"
        )
        box = {"boxstyle": "round", "facecolor": "white", "edgecolor": COLOURS[0] if leaf else GREY}
        ax.text(
            x, y, text, ha="left" if leaf else "center", va="center", fontsize="small", bbox=box
        )
    ax.set(xlim=(-0.2, depth + 1), ylim=(len(model.rules_) - 0.5, -0.6))
    ax.set_axis_off()
    return ax


def bic(model: Any, *, ax: Any = None) -> Any:
    """The BIC of each candidate of an interval model, or of each row of `compare_models`."""
    if not isinstance(model, pd.DataFrame):
        check_is_fitted(model, "selection_")
    values, ax = getattr(model, "selection_", model)["bic"].dropna(), axes(ax)
    best = values.argmin()
    if values.index.names[0] != "n_components":
        ax.plot(values.to_numpy(), np.arange(len(values)), "o", color=COLOURS[0])
        ax.set_yticks(np.arange(len(values)), [*map(words, values.index)], **PLAIN)
        ax.invert_yaxis()
        chosen, names = (values.iloc[best], best), ("BIC (lower is better)", "")
    else:
        lines = []
        for (name, pooled), line in values.groupby(["configuration", "pooled"]):
            colour, style = COLOURS[int(name[1]) - 1], "--" if pooled else "-"
            ax.plot(
                line.index.get_level_values(0),
                line.to_numpy(),
                "o",
                color=colour,
                linestyle=style,
                markersize=4,
            )
            lines.append((f"{name}, {'pooled' if pooled else 'separate'}", colour, style))
        legend(ax, lines)
        ax.locator_params("x", integer=True)
        chosen = (values.index[best][0], values.iloc[best])
        names = ("components", "BIC (lower is better)")
    ax.plot(*chosen, "o", markersize=13, markerfacecolor="none", markeredgecolor="black")
    label_axes(ax, *names)
    return ax


def distances(model: Any, *, ax: Any = None) -> Any:
    """A `RobustIntervalGaussian`'s distances in the units' order, with the furthest named."""
    check_is_fitted(model, "outliers_")
    ax, values, flagged = axes(ax), model.distances_, model.outliers_
    size = float(np.clip(60 / np.sqrt(len(values)), 1, 5))
    for own, marker, colour in ((~flagged, "o", COLOURS[0]), (flagged, "^", COLOURS[1])):
        points = np.flatnonzero(own), values[own]
        ax.plot(*points, marker, color=colour, markersize=size, rasterized=len(values) > 5000)
    ax.axhline(model.threshold_, color="black", linestyle="--", linewidth=1)
    rows, names = np.flatnonzero(flagged), model._flagged[1]
    for i in np.argsort(-values[rows])[:NAMED_OUTLIERS]:
        side = "right" if rows[i] > len(values) / 2 else "left"
        ax.annotate(
            f" {words(names[i])} ",
            (rows[i], values[rows[i]]),
            ha=side,
            va="center",
            fontsize="x-small",
            **PLAIN,
        )
    if values.max() > 10 * model.threshold_:
        ax.set_yscale("log")
    legend(ax, [(f"{len(rows):,} outliers", COLOURS[1], "-"), ("threshold", "black", "--")])
    label_axes(ax, "unit, by position", "robust distance")
    return ax
