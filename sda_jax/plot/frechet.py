"""The effects in a Fréchet regression, and the paths of its selection."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from sda_jax.models.regression.frechet.bands import INTERCEPT
from sda_jax.models.regression.frechet.estimator import FrechetRegression
from sda_jax.plot.style import (
    COLOURS,
    GREY,
    MOST_GROUPS,
    LineStyle,
    axes,
    label_axes,
    legend,
    style_of,
)
from sda_jax.variables import label

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _chosen(known: list[Hashable], names: Hashable | Sequence[Hashable] | None) -> list[Hashable]:
    """The coefficients that `names` give. A category stands for all of its own."""
    if names is None:
        return [name for name in known if name != INTERCEPT]
    chosen = []
    for name in names if isinstance(names, Sequence) and is_list_like(names) else [names]:
        own = [x for x in known if x == name] or [x for x in known if str(x).startswith(f"{name}[")]
        if not own:
            raise ValueError(f"{label(name)} has no effect to draw. Choose among {known}.")
        chosen += own
    return chosen


def effects(
    model: FrechetRegression | pd.DataFrame,
    names: Hashable | Sequence[Hashable] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw covariates' effects against the level of the quantile, each within its band.

    Parameters
    ----------
    model
        A fitted `FrechetRegression`, or the table from its `effects`.
    names
        Covariates such as `"carrier"`, or coefficients such as `"carrier[UA]"`. By default all but
        the intercept are drawn.
    ax
        The axes to draw on. By default they are those of a new figure.

    Returns
    -------
    Axes
        The axes with the picture.
    """
    table = model if isinstance(model, pd.DataFrame) else model.effects()
    chosen = _chosen(list(table.index.unique("covariate")), names)
    if len(chosen) > MOST_GROUPS:
        raise ValueError(
            f"{len(chosen):,} effects cannot be told apart in one picture. Pass the names of at "
            f"most {MOST_GROUPS}."
        )
    ax, styles = axes(ax), [style_of(i) for i in range(len(chosen))]
    ax.axhline(0, color=GREY, linewidth=0.8)
    for name, style in zip(chosen, styles, strict=True):
        rows = table.xs(name, level="covariate")
        ax.plot(rows.index, rows["estimate"], color=style.colour, linestyle=style.dashes)
        ax.fill_between(
            rows.index, rows["lower"], rows["upper"], color=style.colour, alpha=0.15, linewidth=0
        )
    legend(ax, list(zip(chosen, styles, strict=True)))
    label_axes(ax, "level of the quantile", "effect on the quantile")
    return ax


def selection(path: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw a line over τ for each covariate, and name the eight that are highest on average.

    Parameters
    ----------
    path
        The table from `frechet_path` or from `stability_selection`.
    ax
        The axes to draw on. By default they are those of a new figure.

    Returns
    -------
    Axes
        The axes with the picture.
    """
    ax, path = axes(ax), path.sort_index()
    order = np.argsort(-path.mean().to_numpy(), kind="stable")
    named, others = order[: len(COLOURS)], order[len(COLOURS) :]
    entries = [(path.columns[j], style_of(i)) for i, j in enumerate(named)]
    for j, (_, style) in zip(named, entries, strict=True):
        ax.plot(path.index, path.iloc[:, j], ".-", color=style.colour, zorder=3)
    if len(others):
        ax.plot(path.index, path.iloc[:, others].to_numpy(), color=GREY, linewidth=0.5)
        entries.append((f"{len(others):,} others", LineStyle(GREY)))
    ax.set_xscale("log")
    legend(ax, entries)
    are_allowances = np.allclose(path.sum(axis=1), path.index)
    label_axes(ax, "total allowance τ", "λ" if are_allowances else "share of halves that select it")
    return ax
