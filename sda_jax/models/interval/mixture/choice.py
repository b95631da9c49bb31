"""The choice of a mixture, on bounds that are redrawn if they were coarsely rounded.

Rounded intervals are not Gaussian, and with enough units BIC would spend components on the
rounding itself. Bounds that are drawn from a fitted model, given what they were rounded to, have
that model's distribution if it is true, and keep any clusters that it lacks (stochastic EM; Celeux
and Diebolt, 1985).
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from sda_jax import core
from sda_jax.core.likelihoods import (
    EM,
    BlockStatistics,
    MixtureStart,
    MixtureUnits,
    joint_logpdf,
    layout_of,
)
from sda_jax.core.solvers import Status
from sda_jax.models.interval.fitting import FitOptions
from sda_jax.models.interval.mixture.candidates import (
    Candidate,
    few_of,
    mixture_units,
)
from sda_jax.models.interval.mixture.contest import MixtureContest
from sda_jax.models.interval.mixture.rounded_quantiles import QuantileGrid, quantile_grids
from sda_jax.models.interval.mixture.rounding import Examined, Grid, coarse_grid, examine
from sda_jax.models.interval.problem import Problem
from sda_jax.models.interval.selection import CRITERIA, best_of
from sda_jax.runtime import Passes, by_rows, spans, with_progress

SWEEPS = 20
type Grids = Sequence[Grid | QuantileGrid]


class Results(NamedTuple):
    """The criteria of all candidates, the fits of those that have one, and the best."""

    selection: pd.DataFrame
    fits: dict[Candidate, core.MixtureFit]
    best: Candidate


def _sweep(
    drawn: np.ndarray, y: np.ndarray, grids: Grids, mixture: core.Mixture, rng: np.random.Generator
) -> np.ndarray:
    """Draw each unit's component, and make a Metropolis step in each variable of `drawn`.

    `drawn` holds the present draws for the rounded coordinates `y`.
    """
    logs = by_rows(joint_logpdf, drawn, len(drawn), mixture)
    running = np.exp(logs - logs.max(1, keepdims=True)).cumsum(1)
    labels = (running < rng.random((len(drawn), 1)) * running[:, -1:]).sum(1)
    moves = [move for grid in grids for move in grid.moves(y, rng)]
    drawn, allowed = drawn.copy(), rng.exponential(size=(len(y), len(moves)))
    for k in np.flatnonzero(np.bincount(labels)):
        rows, precision = np.flatnonzero(labels == k), np.linalg.inv(mixture.covariances[k])
        own = drawn[rows].T.copy()
        for j, (places, values, rounded) in enumerate(moves):
            change: np.ndarray = values[rows].T - own[places]
            coupling: np.ndarray = precision[places]
            offset: np.ndarray = coupling @ mixture.means[k]
            pull: np.ndarray = coupling @ own - offset[:, None]
            pull += coupling[:, places] @ change / 2
            loss: np.ndarray = (change * pull).sum(0)
            # The density of the bounds is that of the coordinates over the product of the widths.
            loss += change[1:].sum(0)
            accepted: np.ndarray = loss < allowed[rows, j]
            accepted &= rounded[rows]
            own[places] += change * accepted
        drawn[rows] = own.T
    return drawn


def _sums(units: MixtureUnits, weights: Array, em: EM, mixture: core.Mixture) -> BlockStatistics:
    return em.statistics(em.layout.in_blocks(mixture).packed(), units, weights)


def _following(
    em: EM, mixture: core.Mixture, found: BlockStatistics
) -> tuple[core.Mixture, Status]:
    """Give the mixture after one step of EM, from the statistics `found` under this one."""
    start = MixtureStart(em.layout.in_blocks(mixture).packed(), jnp.zeros((), int))
    state, status = em.update(em.start(start), found)
    return em.layout.unpacked(state.following), status


def _redrawn(problem: Problem, grids: Grids, results: Results, options: FitOptions) -> Problem:
    """Give the units bounds drawn from the best model, which is refitted to each draw."""
    k, pooled, configuration = results.best
    em = EM(
        mask=problem.mask(configuration),
        pooled=np.bool_(pooled),
        real=np.ones(k, bool),
        floor=problem.resolution,
        tol=0.0,
        layout=layout_of(None, problem.width),
    )
    mixture = core.Mixture(*(x[:k] for x in results.fits[results.best].mixture))
    rng = np.random.default_rng(problem.distinct_seed(options.seed, k))

    def first_draw(y: np.ndarray) -> np.ndarray:
        drawn = y.copy()
        for places, values, rounded in (move for grid in grids for move in grid.moves(y, rng)):
            is_rounded, given = rounded[:, None], y[:, places]
            chosen = np.where(is_rounded, values, given)
            drawn[:, places] = chosen
        return drawn

    rounded, drawn = problem.host_values, problem.mapped(first_draw, problem.width).host_values
    for _ in with_progress(range(SWEEPS), "Rounding" if options.progress else None):
        for span in spans(problem.n_own, problem.width):
            drawn[span] = _sweep(drawn[span], rounded[span], grids, mixture, rng)
        passes = Passes(replace(problem, values=drawn), mixture_units)
        following, status = passes.call(_following, em, mixture, passes.total(_sums, em, mixture))
        if math.isnan(status.score):
            break
        mixture = following
    return replace(problem, values=drawn)


def _searched(
    problem: Problem,
    candidates: Sequence[Candidate],
    options: FitOptions,
    criterion: str,
    examined: Examined | None = None,
) -> Results:
    """Hold the contest of these candidates on the units as they are."""
    selection, fits = MixtureContest(problem, candidates, options, examined).run(criterion)
    return Results(selection, fits, Candidate(*best_of(selection[criterion])))


def _shifted(selection: pd.DataFrame, gain: float) -> pd.DataFrame:
    """Add one `gain` to all log-likelihoods, and adjust the criteria."""
    criteria = {name: selection[name] - 2 * gain for name in CRITERIA}
    return selection.assign(log_likelihood=selection["log_likelihood"] + gain, **criteria)


def _searched_on_redrawn(
    problem: Problem,
    grids: Grids,
    candidates: Sequence[Candidate],
    options: FitOptions,
    criterion: str,
) -> Results:
    """Choose on bounds drawn from one Gaussian, and again on those from any mixture that wins."""
    singles = sorted({Candidate(1, False, each.configuration) for each in candidates})
    single = _searched(problem, singles, options, criterion)
    first = _searched(_redrawn(problem, grids, single, options), candidates, options, criterion)
    if first.best.n_components == candidates[0].n_components:
        return first
    simpler = [each for each in candidates if each.n_components <= first.best.n_components]
    second = _searched(_redrawn(problem, grids, first, options), simpler, options, criterion)
    gain = (first.selection[criterion].min() - second.selection[criterion].min()) / 2
    larger = _shifted(first.selection.iloc[len(simpler) :], gain)
    return Results(pd.concat([second.selection, larger]), first.fits | second.fits, second.best)


def search_mixtures(
    problem: Problem, candidates: Sequence[Candidate], options: FitOptions, criterion: str
) -> Results:
    """Fit candidates, which come in order of their components, and choose by the `criterion`."""
    examined = examine(few_of(problem))
    found = [coarse_grid(examined, problem.n_units), *quantile_grids(examined, problem.n_units)]
    grids = [grid for grid in found if grid is not None]
    if grids and candidates[-1].n_components > 1:
        selection, fits, _ = _searched_on_redrawn(problem, grids, candidates, options, criterion)
        as_given = MixtureContest(problem, candidates, options, examined)
        while selection[criterion].notna().any():
            best = Candidate(*best_of(selection[criterion]))
            fit = as_given.continued(best, fits[best].mixture, selection["n_starts"][best])
            if not isinstance(fit, str):
                gain = float(fit.log_likelihood) - selection["log_likelihood"][best]
                return Results(_shifted(selection, gain), {best: fit}, best)
            selection.loc[best, ["log_likelihood", *CRITERIA]] = np.nan
            selection.loc[best, ["converged", "reason"]] = False, fit
    return _searched(problem, candidates, options, criterion, examined)
