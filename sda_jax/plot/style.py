"""Axes, colours, labels and samples, alike in all pictures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sda_jax.runtime import check_count, optional
from sda_jax.tables.grouping import Groups, groups_of, keys_of

# Okabe and Ito's colours, which stay apart in the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000", "#F0E442")
GREY = "#777777"
LINES = ("-", "--", ":")
MOST_GROUPS = len(COLOURS) * len(LINES)
# Users' text is never mathematics.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def matplotlib(module: str) -> Any:
    """A module of matplotlib."""
    return optional(f"matplotlib.{module}", "plot")


def axes(ax: Any, size: tuple[float, float] = (6.4, 4.4)) -> Any:
    """The given axes, or those of a new figure."""
    if ax is None:
        ax = matplotlib("pyplot").subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def words(value: Any, width: int = 32) -> str:
    """A name, shortened if it is long."""
    text = ", ".join(map(words, value)) if isinstance(value, tuple) else str(value)
    text = text.removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else text
    return text if len(text) <= width else text[: width - 1] + "…"


def label_axes(ax: Any, x: Any, y: Any) -> None:
    """Name both axes."""
    ax.set_xlabel(words(x, 60), **PLAIN)
    ax.set_ylabel(words(y, 60), **PLAIN)


def legend(ax: Any, lines: Sequence[tuple[Any, str, str]], title: Any = None) -> None:
    """A key beside the axes, from each line's name, colour and style."""
    line = matplotlib("lines").Line2D
    handles = [
        line([], [], color=colour, linestyle=style, linewidth=2.5) for _, colour, style in lines
    ]
    key = ax.legend(
        handles,
        ["-"] * len(lines),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        title=title and words(title),
    )
    for text, (name, *_) in zip(key.get_texts(), lines, strict=True):
        text.set(text=words(name), **PLAIN)
    key.get_title().set(**PLAIN)


def style_of(group: int) -> tuple[str, str]:
    """A group's colour and line style."""
    return COLOURS[group % len(COLOURS)], LINES[group // len(COLOURS)]


def groups_for(table: pd.DataFrame, by: Any) -> Groups:
    """The groups to colour, as for `barycenter`."""
    if by is None:
        return Groups(np.zeros(len(table), np.int64), pd.Index(["all"]))
    groups = groups_of(table, keys_of(by, table))
    if len(groups.names) > MOST_GROUPS:
        raise ValueError(
            f"{len(groups.names):,} groups cannot be told apart in one picture. Plot at most "
            f"{MOST_GROUPS} at a time."
        )
    return groups


def shown(ax: Any, codes: np.ndarray, most: int) -> np.ndarray:
    """About `most` units in order, with some of each group. A sample is noted in the title."""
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
