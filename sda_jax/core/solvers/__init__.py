"""Iterative algorithms, the loop and the search that run them, and two solvers."""

from sda_jax.core.solvers.newton import (
    Ascent,
    Climb,
    newton_ascent,
    newton_end,
    newton_start,
    newton_step,
)
from sda_jax.core.solvers.nnls import (
    Solution,
    nonnegative_least_squares,
    nonnegative_quadratic,
    unconstrained_quadratic,
)
from sda_jax.core.solvers.racing import Runs, race
from sda_jax.core.solvers.strays import Strays, best_clump, merge_strays, worst_fitted

__all__ = [
    "Ascent",
    "Climb",
    "Runs",
    "Solution",
    "Strays",
    "best_clump",
    "merge_strays",
    "newton_ascent",
    "newton_end",
    "newton_start",
    "newton_step",
    "nonnegative_least_squares",
    "nonnegative_quadratic",
    "race",
    "unconstrained_quadratic",
    "worst_fitted",
]
