"""The search for the best hard or fuzzy partition of a table's units."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from sda_jax import core
from sda_jax.core.clustering import (
    FEW_UNITS,
    FINALISTS,
    LEAST_GAIN,
    Descent,
    Method,
    Sums,
    Tally,
    coreset_chances,
    from_seeds,
    is_smooth,
    merge_tallies,
    sample_size,
    score_of,
    search_partition,
)
from sda_jax.core.numerics import stack_of_one
from sda_jax.core.solvers import Strays, merge_strays
from sda_jax.models.clustering.checkpoint import Checkpoint
from sda_jax.runtime import (
    DiskMatrix,
    Passes,
    blank_rows,
    by_rows,
    compute,
    even_sample,
    in_float64,
    iterate,
    pad,
    padded_size,
    require_memory,
    run_jobs,
    sampled_rows,
    spans,
    taken,
)
from sda_jax.stats.geometry import Geometry

# With many units, the starts run on the principal axes that miss only a small share, and stop
# early. The best is then finished.
MISSED_SHARE, ROUGH_TOLERANCE = 1e-3, 2e-6
# The starts are compared on this many times the units on which they began.
TRIAL_SAMPLES = 16
# Clusters this tight beside the gaps between them leave a matrix product too few digits.
DOUBTFUL_SHARE = {"float64": 1e-7, "float32": 1e-3}


class KMeansOptions(NamedTuple):
    """An estimator's checked options, the `title` of its bar, and the `memory` of its progress."""

    n_clusters: int
    fuzziness: float | None
    adaptive: str | None
    separate: bool
    n_init: int
    max_iter: int
    tol: float
    seed: int
    title: str
    memory: dict[str, Checkpoint]

    @property
    def size(self) -> int:
        """The clusters, with their padding."""
        return padded_size(self.n_clusters, 8)

    def has_many(self, n: int) -> bool:
        """Whether the starts for `n` units run on a sample."""
        return n > 4 * sample_size(self.size)


class _End(NamedTuple):
    """Where a descent has stopped."""

    sums: Sums
    criterion: float
    converged: bool
    n_iter: int


class Partition(NamedTuple):
    """Each unit's cluster or its fuzzy memberships, any adaptive weights, and the status."""

    shares: np.ndarray
    relevance: np.ndarray | None
    criterion: float
    converged: bool
    n_iter: int


def _at_once(
    method: Method, vectors: Any, weights: Any, limits: Any, seed: Any, n_init: int
) -> Any:
    key = jax.random.key(seed)
    return search_partition(method, core.Points(vectors), weights, limits, key, None, n_init)


def _finalists(
    method: Method, vectors: Any, weights: Any, limits: Any, seed: Any, n_init: int
) -> Any:
    runs = from_seeds(method, core.Points(vectors), weights, limits, jax.random.key(seed), n_init)
    return runs.best(FINALISTS).state


def _tallies(data: Any, weights: Any, method: Method, sums: Sums) -> Tally:
    """Those of a stack of sums. `data` is `Points`, or a block of `Passes`."""
    points = core.Points(*data)
    return jax.vmap(partial(method.tally, points, (points.vectors**2).sum(1), weights))(sums)


def _strays(data: Any, weights: Any, method: Method, sums: Sums) -> Strays:
    return method.strays(data[0], weights, sums)


def _advance(method: Method, state: Descent, tally: Tally, smooth: Any) -> tuple[Descent, Any]:
    state = state._replace(streak=state.streak * smooth)
    following = jax.vmap(Descent.after)(state, jax.vmap(method.refilled)(tally), tally.criterion)
    return following, score_of(tally.criterion)


def _assignment(points: core.Points, method: Method, sums: Sums) -> tuple[Any, Any]:
    """The `shares` and the `relevance` of a partition."""
    found = method.assigned(points, sums)
    shares = found if method.fuzziness is not None else jnp.argmax(found, 1)
    return shares, method.prototypes(points, sums)[1]


def _shares(vectors: Any, method: Method, sums: Sums) -> Any:
    return _assignment(core.Points(vectors), method, sums)[0]


class _Search:
    """The search on a geometry's vectors. If they only approximate the units, it ends on those."""

    def __init__(self, geometry: Geometry, task: KMeansOptions, direct: bool) -> None:
        self.geometry, self.task, self.where = geometry, task, geometry.where
        self.processes = geometry.where.processes
        self.n_units = int(self.processes.summed(geometry.n))
        real = np.arange(task.size) < task.n_clusters
        self.method = Method(real, task.fuzziness, self._adaptive(False), direct)

    def _adaptive(self, exact: bool) -> core.Adaptive | None:
        """The parts of the vectors, or those of the `exact` points."""
        geometry, sides = self.geometry, 1 + self.task.separate
        if self.task.adaptive is None:
            return None
        parts = geometry.variable * sides + ~geometry.is_position * (sides - 1)
        count = len(geometry.bases) * sides
        total = np.bincount(parts, geometry.spread, count)
        if exact:
            parts = np.r_[parts[geometry.is_exact], (np.array(geometry.own, int) + 1) * sides - 1]
        family = np.arange(count) % sides
        return core.Adaptive(np.eye(count)[parts], family, total, self.task.adaptive == "cluster")

    def _starts(self, search: Any, vectors: Any, weights: Any, tol: float) -> list[Any]:
        """Two halves of the starts keep two cores busier than one search does."""
        task = self.task
        halves = 2 if self.n_units > 2 * FEW_UNITS and task.n_init > 1 else 1
        arguments = self.method, vectors, weights, (task.max_iter, tol)
        shape = {"heavy": len(weights) > 64, "n_init": -(-task.n_init // halves)}
        seeds = range(task.seed, task.seed + halves)
        return run_jobs(lambda seed: compute(search, *arguments, seed, **shape), seeds)

    def _descend(
        self, total: Callable[..., Tally], method: Method, starts: Sums, tol: float, keep: Any
    ) -> _End:
        """The best of a stack of starts. `keep` gets the best sums after each step."""
        smooth, zero = is_smooth(method, self.n_units), np.zeros(len(starts.sizes))

        def step(state: Descent) -> tuple[Descent, Any]:
            state, score = compute(_advance, method, state, total(method, state.ahead), smooth)
            keep(jax.tree.map(itemgetter(state.criterion.argmin()), state.sums))
            return state, score

        limits = self.task.max_iter, tol, self.processes, self.task.title
        state, _, converged, n_iter = iterate(step, Descent(starts, zero, starts, zero), *limits)
        ends = (state.sums, state.criterion, converged, n_iter + zero.astype(int))
        return _End(*jax.tree.map(itemgetter(state.criterion.argmin()), ends))

    def _all_units(self, vectors: Any) -> Passes:
        return Passes(vectors, self.geometry.weights, self.geometry.n, self.where)

    def _in_passes(self, passes: Passes, starts: Sums, tol: float, lift: Any = None) -> _End:
        """`lift` takes sums of the passes' vectors to the geometry's coordinates."""
        total = partial(passes.total, _tallies, merge=merge_tallies)

        def keep(sums: Sums) -> None:
            self.task.memory["last"] = Checkpoint.of(self.geometry, lift(sums) if lift else sums)

        return self._descend(total, self.method, starts, self.where.tolerance(tol), keep)

    def _with_moves(self, passes: Passes, best: _End) -> _End:
        """Move a cluster to any clump of strays that the sample missed, as long as that gains."""
        while best.converged:
            strays = passes.total(_strays, self.method, best.sums, merge=merge_strays)
            move = compute(Method.toward_strays, self.method, best.sums, strays)
            moved, promising = self.processes.first(move)
            if not promising:
                break
            found = self._in_passes(passes, stack_of_one(moved), self.task.tol)
            if not found.criterion < best.criterion * (1 - LEAST_GAIN):
                break
            best = found
        self.task.memory["last"] = Checkpoint.of(self.geometry, best.sums)
        return best

    def _leading(self) -> tuple[Any, np.ndarray | None]:
        """The vectors on their leading principal axes and those, if that is much shorter."""
        geometry, least, d = self.geometry, 2 * self.task.size, len(self.geometry.spread)
        if self.task.adaptive or self.method.direct or not 2 * least <= d <= 2048:
            return geometry.vectors, None
        spread, axes = geometry.principal_axes()
        count = 8 * -(-max(least, (spread[::-1].cumsum() > MISSED_SHARE * spread.sum()).sum()) // 8)
        if 3 * count > 2 * d:
            return geometry.vectors, None
        short = blank_rows(geometry.n, count, isinstance(geometry.vectors, DiskMatrix))
        for span in spans(geometry.n, d):
            short[span] = geometry.vectors[span] @ axes[:, :count]
        return short, axes[:, :count]

    def _through_a_sample(self) -> _End:
        """The best start on a weighted sample, and then roughly on many or all units."""
        (vectors, axes), n, processes = self._leading(), self.geometry.n, self.processes
        weights, tol = self.geometry.weights[:n], max(self.task.tol, ROUGH_TOLERANCE)
        pieces = (vectors[span] for span in spans(n, vectors.shape[1]))
        norms = np.concatenate([np.einsum("nd,nd->n", x, x) for x in pieces])
        chances = coreset_chances(
            weights, norms, *processes.summed((weights.sum(), weights @ norms))
        )
        size = sample_size(self.task.size)
        few, own, drawn = even_sample(chances, size, processes, vectors, weights, chances)
        halves = self._starts(_finalists, few, own / drawn, tol)
        starts = processes.first(jax.tree.map(lambda *leaves: np.concatenate(leaves), *halves))

        def lift(sums: Sums) -> Sums:
            return sums if axes is None else sums._replace(vectors=sums.vectors @ axes.T)

        if self.n_units > 4 * (size := TRIAL_SAMPLES * size):
            rows = sampled_rows(chances, size, processes)[1]
            shares = pad(weights[rows] / chances[rows], padded := padded_size(len(rows)))
            passes = Passes(taken(vectors, rows, padded), shares, len(rows), self.where)
        else:
            passes = self._all_units(vectors)
        end = self._in_passes(passes, starts, tol, lift)
        return end._replace(sums=lift(end.sums))

    def _keep_masses(self, masses: np.ndarray) -> None:
        vectors = self.geometry.vectors
        squares = masses @ vectors**2 if self.task.adaptive else None
        sums = Sums(masses.sum(1), masses @ vectors, squares, None)
        self.task.memory["last"] = Checkpoint.of(self.geometry, sums)

    def _masses(self, shares: np.ndarray) -> np.ndarray:
        weights, fuzziness = self.geometry.weights, self.task.fuzziness
        shares = pad(shares, len(weights))
        clusters = np.arange(self.task.size)[:, None]
        return weights * (shares == clusters if fuzziness is None else shares.T**fuzziness)

    def on_vectors(self, start: Checkpoint | None) -> Partition:
        """The best partition of the vectors."""
        geometry, task, method = self.geometry, self.task, self.method
        if start is None and not task.has_many(self.n_units):
            fits = self._starts(_at_once, geometry.vectors, geometry.weights, task.tol)
            shares, *rest = min(fits, key=lambda fit: fit.criterion)
            shares = shares[: geometry.n] if task.fuzziness else shares[: geometry.n].argmax(1)
            self._keep_masses(self._masses(shares))
            return Partition(shares, *rest)
        if start is None:
            sums, _, _, rough_steps = self._through_a_sample()
        else:
            sums, rough_steps = start.sums(geometry, bool(task.adaptive)), 0
        passes = self._all_units(geometry.vectors)
        end = self._in_passes(passes, stack_of_one(sums), task.tol)
        if task.has_many(self.n_units):
            end = self._with_moves(passes, end)
        sums, criterion, converged, n_iter = end
        shares, relevance = by_rows(_shares, geometry.vectors, geometry.n, method, sums), None
        if task.adaptive:
            relevance = compute(_assignment, core.Points(geometry.vectors[:1]), method, sums)[1]
        return Partition(shares, relevance, criterion, converged, max(n_iter, rough_steps))

    def is_doubtful(self, found: Partition) -> bool:
        """Whether the distances must be found again, by subtracting before squaring."""
        scale = self.geometry.spread.sum()
        if self.method.adaptive is not None and found.relevance is not None:
            scale = (found.relevance[: self.task.n_clusters] @ self.method.adaptive.total).max()
        return bool(
            self.processes.first(found.criterion < DOUBTFUL_SHARE[self.where.dtype] * scale)
        )

    def on_cells(self, start: Partition) -> Partition:
        """The partition finished on cells with their own weights, which are all in memory."""
        method, weights = replace(self.method, adaptive=self._adaptive(True)), self.geometry.weights
        with in_float64():
            points = jax.device_put(self.geometry.points)
        sums = compute(Method.sums, method, points, self._masses(start.shares))
        total, latest = partial(compute, _tallies, points, weights), [sums]
        try:
            sums, criterion, converged, n_iter = self._descend(
                total, method, stack_of_one(sums), self.task.tol, partial(latest.__setitem__, 0)
            )
        finally:
            self._keep_masses(latest[0].masses)
        shares, relevance = compute(_assignment, points, method, sums)
        status = criterion, converged, max(n_iter, start.n_iter)
        return Partition(shares[: self.geometry.n], relevance, *status)


def best_partition(geometry: Geometry, task: KMeansOptions) -> Partition:
    """Search, or continue from the task's memory."""
    if geometry.own or task.fuzziness or not task.has_many(geometry.n):
        need = geometry.n * task.size * (3 + 3 * len(geometry.own))
        require_memory(need, f"Finding {task.n_clusters:,} clusters", "Ask for fewer.")
    start = task.memory.get("last")
    for direct in (False, True):
        search = _Search(geometry, task, direct)
        if not search.is_doubtful(found := search.on_vectors(start)):
            break
    found = search.on_cells(found) if geometry.own else found
    shares = found.shares[:, : task.n_clusters] if task.fuzziness else found.shares
    return found._replace(shares=shares, n_iter=int(found.n_iter))
