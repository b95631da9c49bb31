"""Local fits: smooth dependence on a few numbers, and the choice of their bandwidths."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from jax import Array

from sda_jax.core.numerics import Leaf, block_size
from sda_jax.core.regression import Curves, is_invalid, local_prediction, squared_norms
from sda_jax.models.regression.frechet.blocks import Blocks
from sda_jax.models.regression.frechet.dependence import Dependence
from sda_jax.models.regression.frechet.design import Design, HeldUnits
from sda_jax.runtime import compute, pad, padded_size, run_jobs
from sda_jax.variables import label

type Bandwidth = float | Sequence[float] | Mapping[Hashable, float] | Literal["cv"]

MOST_COVARIATES = 3
# Of more units than this, those that lie close together are merged.
MOST_NODES = 4096
# Cross-validation stops at the fold in which it has predicted so many units.
HELD_OUT = 2048
# The bandwidths that cross-validation tries, in standard deviations, and its last adjustments.
_WIDTHS = 2.0 ** np.arange(2, -7.1, -0.5)
_ADJUSTMENTS = (0.5, 0.7, 1.4, 2, 4, 16)
_BLOCK_PAIRS = 2**18


def _predicted(at: Array, nodes: Nodes, limits: Array) -> tuple[Curves, Array]:
    at = (at - nodes.center) / nodes.bandwidths
    curves = local_prediction(at, nodes.x, nodes.weights, nodes.curves, nodes.least_variances)
    return curves, is_invalid(curves, limits)


class Nodes(NamedTuple):
    """A local model: padded units, or means of close ones, with `x` measured in bandwidths."""

    x: Leaf
    weights: Leaf
    curves: Leaf
    center: Leaf
    bandwidths: Leaf
    least_variances: Leaf

    def predict(self, at: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The curves `at` some covariates, and whether each is invalid."""
        size = min(padded_size(len(at)), padded_size(block_size(_BLOCK_PAIRS) // len(self.x), 8))
        blocks = (pad(at[i : i + size], size, at[i]) for i in range(0, len(at), size))
        found = [compute(_predicted, block, self, limits, heavy=True) for block in blocks]
        curves, invalid = (np.concatenate(part)[: len(at)] for part in zip(*found, strict=True))
        return curves, invalid


def _spreads(units: HeldUnits) -> np.ndarray:
    return np.sqrt(np.diag(np.atleast_2d(np.cov(units.x.T, aweights=units.weights, bias=True))))


def _merged(x: np.ndarray, weights: np.ndarray, curves: np.ndarray) -> list[np.ndarray]:
    """The means of the units in each small box, which keep any linear relation exactly."""
    for side in (1 / 32, 1 / 8, 1 / 4, 1 / 2):
        boxes = pd.DataFrame(np.floor(x / side))
        codes = boxes.groupby(list(boxes.columns), sort=False).ngroup().to_numpy()
        if codes.max() < MOST_NODES:
            break
    totals, blocks = np.bincount(codes, weights), Blocks(codes, "boxes")
    shares = np.divide(weights, totals[codes], np.zeros(len(x)), where=weights > 0)[:, None]
    return [blocks.sums(shares, x)[:, 0], totals, blocks.sums(shares, curves)[:, 0]]


def nodes_of(units: HeldUnits, bandwidths: np.ndarray) -> Nodes:
    """The local model of these units."""
    center = units.x.mean(0)
    parts = [(units.x - center) / bandwidths, units.weights, units.response]
    if len(units.x) > MOST_NODES:
        parts = _merged(*parts)
    x, weights, curves = (pad(part, padded_size(len(part))) for part in parts)
    least = np.clip(_spreads(units) / bandwidths, 1e-100, 1) ** 2 / 100
    return Nodes(x, weights, curves, center, bandwidths, least)


def _cross_validated(units: HeldUnits, design: Design, dependence: Dependence) -> np.ndarray:
    """The bandwidths that best predict held-out units."""
    folds, rng = dependence.folds(), np.random.default_rng(0)
    held_out = [rng.permutation(np.flatnonzero(folds == fold)) for fold in np.unique(folds)]
    held_out = [rows[:HELD_OUT] for rows in held_out[: -(-HELD_OUT // len(held_out[0]))]]

    def error(bandwidths: np.ndarray) -> float:
        total = 0.0
        for rows in held_out:
            others = units._replace(weights=units.weights * (folds != folds[rows[0]]))
            curves, _ = nodes_of(others, bandwidths).predict(units.x[rows], design.limits)
            squares = squared_norms(curves - units.response[rows], design.grid.widths)
            total += units.weights[rows] @ squares
        return total

    def best_of(candidates: list[np.ndarray]) -> np.ndarray:
        return candidates[int(np.argmin(run_jobs(error, candidates)))]

    p, spreads = units.x.shape[1], _spreads(units)
    # A narrower kernel would hold about one unit.
    widths = _WIDTHS[len(units.x) * _WIDTHS**p >= 0.5]
    best = best_of([width * spreads for width in widths])
    for j in range(p if p > 1 else 0):
        factors = (np.where(np.arange(p) == j, factor, 1) for factor in _ADJUSTMENTS)
        best = best_of([best, *(best * factor for factor in factors)])
    return best


def _given(bandwidth: Bandwidth, names: list[Hashable]) -> np.ndarray:
    """A checked bandwidth for each covariate."""
    values: object = bandwidth
    if isinstance(bandwidth, Mapping | pd.Series):
        values = [bandwidth.get(name, np.nan) for name in names]
    array = np.asarray(values)
    is_usable = array.dtype.kind in "fiu" and array.shape in ((), (len(names),))
    if not (is_usable and ((array > 0) & np.isfinite(array)).all()):
        raise ValueError(
            f"bandwidth must be 'cv', a positive number, or one for each of {names}, not "
            f"{bandwidth!r}."
        )
    return np.broadcast_to(array, len(names)).astype(float)


def check_local(design: Design) -> None:
    """Refuse predictors that a local fit cannot take."""
    why = "a local fit takes only numbers. Leave it out, or fit without a bandwidth."
    design.refuse_kind("categories", why)
    design.refuse_kind("distributions", why)
    if len(design.columns) > MOST_COVARIATES:
        raise ValueError(
            f"A local fit takes at most {MOST_COVARIATES} numbers, since few units are near a "
            f"point in more dimensions, and X has {len(design.columns)}. Leave some out."
        )


def fit_local(
    units: HeldUnits, design: Design, dependence: Dependence, bandwidth: Bandwidth
) -> Nodes:
    """Choose or check the bandwidths, and keep what predictions need."""
    if (constant := np.ptp(units.x, axis=0) == 0).any():
        name = design.columns[int(constant.argmax())]
        raise ValueError(f"Variable {label(name)} is constant. Leave it out.")
    if isinstance(bandwidth, str) and bandwidth == "cv":
        return nodes_of(units, _cross_validated(units, design, dependence))
    return nodes_of(units, _given(bandwidth, design.columns))
