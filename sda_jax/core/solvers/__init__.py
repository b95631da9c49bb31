"""Iterative algorithms, the loop and the search that run them, and two solvers."""

from sda_jax.core.solvers.algorithm import (
    Algorithm,
    Limits,
    Runs,
    Status,
    advance,
    begin,
    end,
    new_runs,
    statistics_of,
    trials_of,
)
from sda_jax.core.solvers.implicit import at_fixed_point
from sda_jax.core.solvers.likelihood import LikelihoodSums, likelihood_sums
from sda_jax.core.solvers.loops import CompiledLoop, Progress, Seed, coreset_chances, explore
from sda_jax.core.solvers.models import (
    Model,
    ModelFit,
    ModelStrategy,
    Start,
    algorithm_of,
    fit_model,
    log_density_of,
)
from sda_jax.core.solvers.newton import Expansion, NewtonState, newton_start, newton_step
from sda_jax.core.solvers.nnls import (
    Solution,
    nonnegative_least_squares,
    nonnegative_quadratic,
    unconstrained_quadratic,
)
from sda_jax.core.solvers.racing import UNLIMITED, Schedule, Stage, race, step_until
from sda_jax.core.solvers.rounds import Rounds, best_of_rounds, play_rounds
from sda_jax.core.solvers.searching import finish, search, shortlist
from sda_jax.core.solvers.strategy import Move, MovingStrategy, Remoteness, Sizes, Strategy
from sda_jax.core.solvers.strays import Strays, best_clump, worst_fitted

__all__ = [
    "UNLIMITED",
    "Algorithm",
    "CompiledLoop",
    "Expansion",
    "LikelihoodSums",
    "Limits",
    "Model",
    "ModelFit",
    "ModelStrategy",
    "Move",
    "MovingStrategy",
    "NewtonState",
    "Progress",
    "Remoteness",
    "Rounds",
    "Runs",
    "Schedule",
    "Seed",
    "Sizes",
    "Solution",
    "Stage",
    "Start",
    "Status",
    "Strategy",
    "Strays",
    "advance",
    "algorithm_of",
    "at_fixed_point",
    "begin",
    "best_clump",
    "best_of_rounds",
    "coreset_chances",
    "end",
    "explore",
    "finish",
    "fit_model",
    "likelihood_sums",
    "log_density_of",
    "new_runs",
    "newton_start",
    "newton_step",
    "nonnegative_least_squares",
    "nonnegative_quadratic",
    "play_rounds",
    "race",
    "search",
    "shortlist",
    "statistics_of",
    "step_until",
    "trials_of",
    "unconstrained_quadratic",
    "worst_fitted",
]
