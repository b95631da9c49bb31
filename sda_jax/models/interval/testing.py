"""The result of a likelihood-ratio test, and p-values by resampling."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import stats

from sda_jax.models.interval.fitting import Search
from sda_jax.models.interval.problem import Problem
from sda_jax.tables.validation import check_count


@dataclass(frozen=True)
class LikelihoodRatio:
    """A test by the statistic −2 ln λ.

    `pvalue` holds its level in small samples, by the stated `method`. `pvalue_chi2`, from the χ²
    distribution with `df` degrees of freedom, does not. `resampled` holds the statistics behind a
    resampled p-value, starting with the data's own, all from one shorter search. `at_boundary` and
    `converged` describe the two fits.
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
        return (
            f"{self.hypothesis}\n−2 ln λ = {self.statistic:.6g}, df = {self.df}, "
            f"p = {self.pvalue:.4g} ({self.method}{count}); χ² p = {self.pvalue_chi2:.4g}"
            + "\nA fit ended on the bound of its skewness." * self.at_boundary
            + "\nA fit did not converge." * (not self.converged)
        )


def resample(
    statistics: Callable[[int, bool], np.ndarray],
    problem: Problem,
    search: Search,
    count: int | None,
) -> tuple[float, np.ndarray]:
    """The p-value, and the statistics of the data and of `count` resamples.

    `statistics(size, first)` gives those of a stack of resamples. The first stack must start with
    the data themselves, so that all statistics come from the same search.
    """
    gaussian = search.distribution == "gaussian"
    count = (999 if gaussian else 199) if count is None else count
    check_count("n_resamples", count)
    size = min(count + 1, 1000 if gaussian else 4, max(1, 2**22 // problem.y.size))
    stacks = [statistics(size, first == 0) for first in range(0, count + 1, size)]
    values = np.concatenate(stacks)[: count + 1]
    # A resample with a singular covariance has an unbounded likelihood.
    values = np.where(np.isnan(values), np.inf, np.maximum(values, 0))
    return float(np.mean(values >= values[0] - 1e-6)), values
