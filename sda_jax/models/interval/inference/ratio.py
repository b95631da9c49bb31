"""The result of a likelihood-ratio test, and p-values by resampling."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import stats

from sda_jax.models.interval.fitting import FitOptions
from sda_jax.models.interval.problem import Problem
from sda_jax.runtime import check_count

# A stack of several resamples holds at most this many coordinates.
STACK_NUMBERS = 2**22


@dataclass(frozen=True)
class LikelihoodRatio:
    """A test by the statistic −2 ln λ.

    `pvalue` holds its level in small samples, by the stated `method`. `pvalue_chi2`, from the χ²
    distribution with `df` degrees of freedom, does not. `resampled` holds the statistics behind a
    resampled p-value, starting with the data's own. They are Welch's for groups that may differ in
    spread, and otherwise −2 ln λ from a shorter search. `at_boundary` and `converged` describe the
    two fits.
    """

    statistic: float
    df: int
    pvalue: float
    method: str
    configuration: str
    hypothesis: str
    at_boundary: bool = False
    converged: bool = True
    resampled: np.ndarray | None = field(default=None, compare=False)

    @property
    def pvalue_chi2(self) -> float:
        """The large-sample p-value."""
        return float(stats.chi2.sf(self.statistic, self.df))

    def __repr__(self) -> str:
        count = "" if self.resampled is None else f", {len(self.resampled) - 1:,} resamples"
        lines = [
            self.hypothesis,
            f"−2 ln λ = {self.statistic:.6g}, df = {self.df}, "
            f"p = {self.pvalue:.4g} ({self.method}{count}); χ² p = {self.pvalue_chi2:.4g}",
        ]
        if self.at_boundary:
            lines.append("A fit ended on the bound of its skewness.")
        if not self.converged:
            lines.append("A fit did not converge.")
        return "\n".join(lines)


def count_of(n_resamples: int | None, costly: bool = False) -> int:
    """Check the number of resamples: by default 999, or 199 if each is a `costly` search."""
    if n_resamples is None:
        return 199 if costly else 999
    check_count("n_resamples", n_resamples)
    return n_resamples


def resample(
    statistics: Callable[[int, bool], np.ndarray],
    problem: Problem,
    options: FitOptions,
    n_resamples: int | None,
) -> tuple[float, np.ndarray]:
    """Give the p-value, and the statistics of the data and of the resamples.

    `statistics(size, first)` gives those of a stack of resamples. The first stack must start with
    the data themselves, so that all statistics come from the same search.
    """
    gaussian = options.distribution == "gaussian"
    count = count_of(n_resamples, costly=not gaussian)
    most_in_memory = max(1, STACK_NUMBERS // (len(problem.values) * problem.width))
    size = min(count + 1, 1000 if gaussian else 4, most_in_memory)
    stacks = [statistics(size, first == 0) for first in range(0, count + 1, size)]
    values = np.concatenate(stacks)[: count + 1]
    # A resample with a singular covariance has an unbounded likelihood.
    values = np.where(np.isnan(values), np.inf, np.maximum(values, 0))
    return float(np.mean(values >= values[0] - 1e-6)), values
