"""Axes, colours, labels and samples, alike in all pictures."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from sda_jax.runtime import check_count, optional
from sda_jax.tables.arguments import Keys
from sda_jax.tables.grouping import Groups, groups_of, keys_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay apart in the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000", "#F0E442")
BLUE, VERMILION, GREEN, SKY_BLUE = COLOURS[0], COLOURS[1], COLOURS[2], COLOURS[5]
GREY = "#777777"
DASHES = ("-", "--", ":")
MOST_GROUPS = len(COLOURS) * len(DASHES)
# Users' text is never mathematics.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


class LineStyle(NamedTuple):
    """The colour of a line, and its dashes."""

    colour: str
    dashes: str = "-"


def matplotlib(module: str) -> ModuleType:
    """Import a module of matplotlib, which is optional."""
    return optional(f"matplotlib.{module}", "plot")


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.4)) -> Axes:
    """The given axes, or those of a new figure of this size in inches."""
    if ax is None:
        _, ax = matplotlib("pyplot").subplots(figsize=size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def short_name(name: object, width: int = 32) -> str:
    """A name as text of at most `width` characters."""
    text = ", ".join(map(short_name, name)) if isinstance(name, tuple) else str(name)
    if isinstance(name, pd.Timestamp):
        text = text.removesuffix(" 00:00:00")
    return text if len(text) <= width else text[: width - 1] + "…"


def label_axes(ax: Axes, x: Hashable, y: Hashable) -> None:
    """Name both axes."""
    ax.set_xlabel(short_name(x, 60), **PLAIN)
    ax.set_ylabel(short_name(y, 60), **PLAIN)


def legend(ax: Axes, entries: Sequence[tuple[Hashable, LineStyle]], title: Hashable = None) -> None:
    """Draw a key beside the axes, with a line for each name and style."""
    line = matplotlib("lines").Line2D
    handles = [line([], [], color=x.colour, linestyle=x.dashes, linewidth=2.5) for _, x in entries]
    # The names are set afterwards, since matplotlib gives some of them a meaning of its own.
    key = ax.legend(
        handles,
        ["-"] * len(entries),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        title=short_name(title) if title else None,
    )
    for text, (name, _) in zip(key.get_texts(), entries, strict=True):
        text.set(text=short_name(name), **PLAIN)
    key.get_title().set(**PLAIN)


def style_of(group: int) -> LineStyle:
    """The style of a group's lines. Once the colours run out, the dashes change."""
    return LineStyle(COLOURS[group % len(COLOURS)], DASHES[group // len(COLOURS)])


def groups_for(table: pd.DataFrame, by: Keys | None) -> Groups:
    """The groups to colour. Without keys, all units are one group."""
    if by is None:
        return Groups(np.zeros(len(table), np.int64), pd.Index(["all"]))
    groups = groups_of(table, keys_of(by, table))
    if len(groups.names) > MOST_GROUPS:
        raise ValueError(
            f"{len(groups.names):,} groups cannot be told apart in one picture. Plot at most "
            f"{MOST_GROUPS} at a time."
        )
    return groups


def rows_to_show(ax: Axes, codes: np.ndarray, most: int) -> np.ndarray:
    """The positions of about `most` units in order, with some of each group in `codes`.

    If they are a sample, the title says so.
    """
    check_count("max_units", most)
    if len(codes) <= most:
        return np.arange(len(codes))
    rng, rows = np.random.default_rng(0), []
    for group in np.unique(codes):
        members = np.flatnonzero(codes == group)
        count = min(len(members), max(round(most * len(members) / len(codes)), min(5, most)))
        rows += list(rng.choice(members, count, replace=False))
    ax.set_title(
        f"{len(rows):,} of {len(codes):,} units", loc="right", fontsize="small", color=GREY
    )
    return np.sort(rows)
