"""The fit that maximises the trimmed likelihood, and the refit to the units near it."""

from dataclasses import dataclass

import jax
import numpy as np
import pandas as pd
from jax import Array

from sda_jax import core
from sda_jax.models.interval.fitting import Fit, FitOptions, gaussian_fit
from sda_jax.models.interval.problem import Problem
from sda_jax.runtime import UnitRows, compute

DEFAULT_STARTS = 64


@dataclass(frozen=True)
class TrimmingOptions(FitOptions):
    """The share of units to trim, and the share of clean units to flag as outliers."""

    trimming: float = 0.25
    level: float = 0.025

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.trimming <= 0.5:
            raise ValueError(f"trimming must be from 0 to 0.5, not {self.trimming!r}.")
        if not 0 < self.level <= 0.2:
            raise ValueError(f"level must be above 0 and at most 0.2, not {self.level!r}.")

    def kept(self, n: int) -> int:
        """Count the units in the trimmed fit, out of `n`."""
        return n - int(self.trimming * n + 1e-9)

    @property
    def dropped(self) -> float:
        """The share of clean units that reweighting leaves out.

        It is well above `level`, so that the units near the threshold are not in the fit that
        judges them, just as new units are not.
        """
        return min(4 * self.level, self.trimming)


def _trim(
    rows: UnitRows,
    weights: Array,
    mask: Array,
    seed: Array,
    share: Array,
    max_iter: Array,
    floor: Array,
    n_groups: int,
    n_init: int,
) -> core.TrimmedFit:
    found = core.fit_trimmed(
        rows.values,
        weights,
        mask,
        rows.groups,
        n_groups,
        key=jax.random.key(seed),
        share=share,
        n_init=n_init,
        max_iter=max_iter,
        floor=floor,
    )
    return found._replace(kept=None)  # type: ignore[arg-type]  # it has a value for each unit


def trimmed_fit(problem: Problem, configuration: str, options: TrimmingOptions) -> Fit:
    """Maximise the trimmed likelihood. The fit is singular if every start was."""
    y, groups, n, medians = problem.values, problem.groups, problem.n_units, np.zeros(())
    if groups is not None:
        medians = pd.DataFrame(problem.own_values).groupby(groups[:n]).median().to_numpy()
        y = np.asarray(y) - medians[groups]
    found = compute(
        _trim,
        UnitRows(y, groups),
        problem.weights,
        problem.mask(configuration),
        options.seed,
        options.kept(n) / n,
        int(options.max_iter),
        problem.resolution,
        heavy=True,
        n_groups=problem.n_groups,
        n_init=int(options.n_init or DEFAULT_STARTS),
    )
    return gaussian_fit(found.mean + medians, found.covariance, found)


def _squared_distances(y: Array, groups: Array | None, mean: Array, covariance: Array) -> Array:
    return core.squared_mahalanobis(y, mean[0] if groups is None else mean[groups], covariance)


def squared_distances(problem: Problem, fit: Fit) -> np.ndarray:
    """Give the squared Mahalanobis distance of each unit, or padding, from its group's mean."""
    return compute(_squared_distances, problem.values, problem.groups, fit.mean, fit.covariance)


def reweighted_fit(problem: Problem, configuration: str, raw: Fit, limit: float) -> Fit:
    """Fit the units within the squared distance `limit` of the trimmed fit `raw`."""
    weights = problem.weights * (squared_distances(problem, raw) <= limit)
    mask, groups = problem.mask(configuration), problem.groups
    found = compute(
        core.fit_gaussian, problem.values, weights, mask, groups, n_groups=problem.n_groups
    )
    if found.singular:
        return raw
    mean = found.mean
    if groups is not None:  # a group with no unit left keeps its mean
        mean = np.where(np.bincount(groups, weights)[:, None] > 0, mean, raw.mean)
    return gaussian_fit(mean, found.covariance, raw)
