"""Cells for tests, in the form that `definitions` takes, and their tables and pytrees."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import sda_jax as sda
from sda_jax import core
from tests import definitions


def awkward(n, seed, most=6):
    """Cells of different lengths, with gaps, point masses and empty bins."""
    rng, cells = np.random.default_rng(seed), []
    for k in rng.integers(1, most + 1, n):
        gaps, widths, weights = rng.uniform(0.2, 2, (3, k)) * (
            rng.random((3, k)) < [[0.3], [0.8], [0.8]]
        )
        weights[rng.integers(k)] = 1
        upper = rng.normal(0, 3) + np.cumsum(gaps + widths)
        lower = np.maximum(upper - widths, np.r_[-np.inf, upper[:-1]])
        cells.append(np.column_stack([lower, upper, weights / weights.sum()]))
    return cells


def sharing(n, seed, weights=(0.1, 0.0, 0.25, 0.65)):
    """Cells that all have these weights."""
    bounds = np.random.default_rng(seed).gamma(2, size=(n, 2 * len(weights))).cumsum(1)
    return [np.column_stack([row.reshape(-1, 2), weights]) for row in bounds]


def points(n, seed):
    return [np.array([[x, x, 1.0]]) for x in np.random.default_rng(seed).normal(size=n)]


def column(cells):
    return sda.histograms([None if cell is None else sda.Histogram(*cell.T) for cell in cells])


def table(*columns):
    return pd.DataFrame({f"x{j}": column(cells) for j, cells in enumerate(columns)})


def mixed(kinds, n, seed=0):
    """A table with the given kinds of column, and its cells by unit and variable."""
    columns, arrays = [], {}
    for j, kind in enumerate(kinds):
        cells = {
            "own": lambda s: awkward(n, s),
            "shared": lambda s: sharing(n, s),
            "thirds": lambda s: sharing(n, s, np.ones(3) / 3),
            "interval": lambda s: sharing(n, s, [1.0]),
            "number": lambda s: points(n, s),
            "long": lambda s: [*sharing(1, s, np.ones(300) / 300), *awkward(n - 1, s)],
        }[kind]([seed, j])
        lower, upper = np.array([cell[0, :2] for cell in cells]).T
        plain = {"interval": sda.intervals(lower, upper), "number": lower}
        arrays[f"x{j}"] = plain[kind] if kind in plain else column(cells)
        columns.append(cells)
    return pd.DataFrame(arrays), list(zip(*columns, strict=True))


MIXES = [
    ("own", "own", "own"),
    ("shared", "shared", "shared"),
    ("shared", "thirds", "interval"),
    ("interval", "number", "interval"),
    ("own", "shared", "number"),
    ("interval", "long", "own"),
]


def pytree(cells, k=7):
    """Core histograms, with NaN bounds in the padding to show that they are ignored."""
    padded = np.full((len(cells), k, 3), [np.nan, np.nan, 0])
    for row, cell in zip(padded, cells, strict=True):
        row[: len(cell)] = cell
    return core.Histograms(*np.moveaxis(padded, -1, 0))


def cell_of(h, *index):
    leaves = np.broadcast_arrays(*(np.asarray(leaf, float) for leaf in h.arrays))
    cell = np.column_stack([leaf[index] for leaf in leaves])
    return cell[cell[:, 2] > 0]


@st.composite
def any_cell(draw):
    """Small whole numbers, so that levels and edges often tie."""
    bins = draw(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1, max_size=6))
    gaps, widths, weights = np.array(bins, float).T
    weights[draw(st.integers(0, len(bins) - 1))] += 1
    upper = draw(st.integers(-9, 9)) + np.cumsum(gaps + widths)
    return np.column_stack([upper - widths, upper, weights / weights.sum()])


def interval_table(y):
    """The table whose midpoints and log-ranges are `y`."""
    midpoint, half = np.hsplit(y, 2)[0], np.exp(np.hsplit(y, 2)[1]) / 2
    bounds = zip((midpoint - half).T, (midpoint + half).T, strict=True)
    return pd.DataFrame({f"x{j}": sda.intervals(*pair) for j, pair in enumerate(bounds)})


def with_categories(kinds, n, seed=0):
    """As `mixed`, with a modal column, sets and single categories; and a point for each unit."""
    (frame, rows), rng = mixed(kinds, n, seed), np.random.default_rng(seed)
    counts = rng.integers(0, 3, (2, n, 4)) + np.eye(4)[rng.integers(4, size=n)]
    members, single = counts[1] > 0, rng.integers(3, size=n)
    frame["modal"] = sda.modal(counts[0], list("abcd"))
    frame["set"] = sda.sets(pd.DataFrame(members, columns=list("wxyz")))
    frame["single"] = np.array(["p", "q", "r"])[single]
    shares = [x / x.sum(1, keepdims=True) for x in (counts[0], members, np.eye(3)[single])]
    return frame, np.hstack([definitions.table_points(rows), *shares])
