"""Joint cells as text: JSON with every digit, and a few words for the screen."""

import json
import math
from itertools import combinations

import numpy as np

from sda_jax.core.joint import JointCells, JointMoments
from sda_jax.variables.joint.checks import component_names
from sda_jax.variables.notation.display import CELL_WIDTH, count_in_brief
from sda_jax.variables.notation.reading import split_records
from sda_jax.variables.notation.writing import rounder

# No other notation starts so.
OPENING = '{"components":'


def piece_shapes(d: int) -> JointCells:
    """The shape of each field of one piece."""
    return JointCells(mean=(d,), covariance=(d, d), lower=(d,), upper=(d,), weight=())


def write_joint(components: tuple[str, ...], pieces: JointCells) -> str:
    """A cell with every piece and every digit, as `read_joint` reads it back."""
    fields = {name: values.tolist() for name, values in pieces._asdict().items()}
    return json.dumps({"components": components} | fields, ensure_ascii=False)


def read_joint(text: str) -> tuple[tuple[str, ...], JointCells]:
    """The components and the unchecked pieces in a cell's notation."""
    cell, _ = split_records(text)
    try:
        found = json.loads(cell)
        names = list(found["components"])
        pieces = JointCells(*(np.array(found[name], float) for name in JointCells._fields))
        expected = [(len(pieces.weight), *shape) for shape in piece_shapes(len(names))]
    except ValueError, TypeError, KeyError, OverflowError, RecursionError:
        expected = None
    if expected is None or [field.shape for field in pieces] != expected:
        raise ValueError(
            f"cannot read {text[:40]!r}. A joint cell is JSON with its components, and with a "
            f"list for each of {', '.join(JointCells._fields)}."
        )
    return component_names(names, "A joint cell"), pieces


def _means_and_correlations(moments: JointMoments) -> tuple[list[str], list[str], list[float]]:
    """The rounded means and deviations, and the correlation of each pair, which may be NaN."""
    deviations = np.sqrt(np.diag(moments.covariance)).tolist()
    means = [
        rounder(max(abs(mean), deviation), deviation, 3)(mean)
        for mean, deviation in zip(moments.mean.tolist(), deviations, strict=True)
    ]
    correlations = [
        moments.covariance[i, j] / (deviations[i] * deviations[j] or math.nan)
        for i, j in combinations(range(len(means)), 2)
    ]
    return means, [rounder(x, x, 3)(x) for x in deviations], correlations


def show_joint(components: tuple[str, ...], moments: JointMoments) -> str:
    """A cell for the screen: each component's mean and deviation, and any correlations."""
    means, deviations, correlations = _means_and_correlations(moments)
    parts = [
        f"{name}: mean {mean}, sd {deviation}"
        for name, mean, deviation in zip(components, means, deviations, strict=True)
    ]
    for (a, b), value in zip(combinations(components, 2), correlations, strict=True):
        if not math.isnan(value):
            parts.append(f"corr({a}, {b}) {value:.2f}")
    return "{" + "; ".join(parts) + "}"


def joint_in_brief(moments: JointMoments, count: float) -> str:
    """The means that fit a printed table, the correlation of two components, and any count."""
    means, _, (correlation, *others) = _means_and_correlations(moments)
    ending = "" if others or math.isnan(correlation) else f", corr {correlation:.2f}"
    ending += count_in_brief(count)
    for shown in range(len(means), 0, -1):
        listed = means if shown == len(means) else [*means[:shown], "…"]
        text = f"mean ({', '.join(listed)}){ending}"
        if len(text) <= CELL_WIDTH:
            break
    return text
