"""The best hard or fuzzy partition of a table's units, by the core's search."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from sda_jax import core
from sda_jax.core.clustering import (
    ClusterModel,
    ClusterSums,
    KMeansStrategy,
    Lloyd,
    kmeans_sizes,
)
from sda_jax.core.numerics import Leaf, take_rows
from sda_jax.core.solvers import Limits, Runs, Schedule, finish, shortlist
from sda_jax.models.clustering.checkpoint import Checkpoint
from sda_jax.models.clustering.programs import (
    Partition,
    nearest_to_vectors,
    points_of,
    relevance_and_centres,
    search_at_once,
    settled,
    shares_of,
    start_at,
    start_from,
    sums_of_groups,
)
from sda_jax.runtime import (
    Passes,
    PassesAtHand,
    Sample,
    compute,
    in_float64,
    pad,
    padded_bins,
    require_memory,
    run_jobs,
)
from sda_jax.stats.geometry import Geometry
from sda_jax.tables.sources.vectors import result_of

# The starts run on the principal axes that miss only this share of the inertia.
MISSED_SHARE = 3e-3
# Finding the axes pays up to this many coordinates, with few units and with many.
MOST_PROJECTED, MOST_PROJECTED_OF_MANY = 256, 2048
# This many units are worth neither a second thread nor principal axes.
FEW_UNITS = 256
# Clusters this tight beside the gaps between them leave a matrix product too few digits.
DOUBTFUL_SHARE = {"float64": 1e-7, "float32": 1e-3}


class KMeansOptions(NamedTuple):
    """An estimator's checked options, the `title` of its bar, and the `memory` of its progress."""

    n_clusters: int
    fuzziness: float | None
    adaptive: str | None
    separate: bool
    n_init: int | None
    max_iter: int
    tol: float
    seed: int
    title: str
    memory: dict[str, Checkpoint]

    @property
    def size(self) -> int:
        """The number of clusters, with their padding."""
        return padded_bins(max(self.n_clusters, 2))

    def has_many(self, n: int) -> bool:
        """Tell whether the starts for `n` units run on a sample."""
        return n > kmeans_sizes(self.size).most_unsampled


def _adaptive(geometry: Geometry, options: KMeansOptions, exact: bool) -> core.Adaptive | None:
    """Give the adaptive parts of a geometry's vectors, or those of its `exact` points."""
    if options.adaptive is None:
        return None
    sides = 2 if options.separate else 1
    parts = geometry.variable * sides + np.where(geometry.is_position, 0, sides - 1)
    count = len(geometry.bases) * sides
    total = np.bincount(parts, geometry.spread, count)
    if exact:
        parts = np.r_[parts[geometry.is_exact], (np.array(geometry.own, int) + 1) * sides - 1]
    family = np.arange(count) % sides
    return core.Adaptive(
        np.eye(count)[parts], family, total, np.bool_(options.adaptive == "cluster")
    )


class _Partitioner:
    """Partitions a geometry's vectors, and then any cells that those only approximate."""

    def __init__(self, geometry: Geometry, options: KMeansOptions, direct: bool) -> None:
        self.geometry, self.units, self.options = geometry, geometry.units, options
        real = np.arange(options.size) < options.n_clusters
        adaptive = _adaptive(geometry, options, exact=False)
        self.model = ClusterModel(real, options.fuzziness, adaptive, direct)
        # Two halves of the starts keep two cores busier than one race does.
        is_even = (options.n_init or 0) % 2 == 0
        self.n_races = 2 if self.units.n_units > FEW_UNITS and is_even else 1

    def _strategy(self, model: ClusterModel, tol: float) -> KMeansStrategy:
        whole = KMeansStrategy.of(Lloyd(model, tol), self.options.max_iter, self.options.n_init)
        return replace(whole, n_init=whole.n_init // self.n_races)

    def _keep(self, sums: ClusterSums) -> None:
        self.options.memory["last"] = Checkpoint.of(self.geometry, sums)

    def on_vectors(self, start: Checkpoint | None) -> Partition:
        """Find the best partition of the vectors, or go on from a `start`."""
        units, options, model = self.units, self.options, self.model
        many = options.has_many(units.n_units)
        if start is None and not many:
            return self._at_once()
        strategy = self._strategy(model, units.tolerance(options.tol))
        if start is None:
            starts = self._shortlist(strategy)
        else:
            starts = compute(start_at, start.sums(self.geometry, bool(options.adaptive)))
        passes = Passes(units, points_of, options.title, self._keep)
        if many:
            best = finish(strategy, passes, starts).take(0)
        else:
            best = passes.run(
                strategy.algorithm, starts, Limits(options.max_iter), Schedule()
            ).take(0)
        sums, closest = best.parameters, None
        shares = units.per_unit(shares_of, model, sums)
        if options.fuzziness is None and not self.geometry.own:
            sums = units.in_float64().grouped(shares, options.size).total(sums_of_groups, model)
            closest = units.per_unit(nearest_to_vectors, model, sums, self.geometry.origin)
        relevance, centres = compute(relevance_and_centres, model, sums)
        found = _partition_of(best, shares, relevance, int(starts.n_iter[0]))
        return found._replace(centres=centres, nearest=closest)

    def _at_once(self) -> Partition:
        """Search on few units, in one compiled call for each race."""
        units, options = self.units, self.options
        strategy, heavy = self._strategy(self.model, options.tol), len(units.weights) > 64
        origin = None if self.geometry.own else self.geometry.origin
        given = strategy, units.values, units.weights, origin, self._leading_axes()

        def one_race(seed: int) -> tuple[Partition, ClusterSums]:
            return compute(search_at_once, *given, seed, heavy=heavy)

        races = run_jobs(one_race, range(options.seed, options.seed + self.n_races))
        found, sums = min(races, key=lambda race: float(race[0].criterion))
        self._keep(sums)
        shares, closest = take_rows((found.shares, found.nearest), slice(units.n_own))
        return found._replace(shares=shares, nearest=closest, n_iter=int(found.n_iter))

    def _leading_axes(self) -> np.ndarray | None:
        """Give the vectors' leading principal axes, if they are much fewer than the coordinates."""
        least, d = 2 * self.options.size, self.units.width
        if self.options.adaptive or self.model.direct or self.units.n_units <= FEW_UNITS:
            return None
        many = self.options.has_many(self.units.n_units)
        if not 2 * least <= d <= (MOST_PROJECTED_OF_MANY if many else MOST_PROJECTED):
            return None
        spread, axes = self.geometry.principal_axes()
        needed = (spread[::-1].cumsum() > MISSED_SHARE * spread.sum()).sum()
        count = 8 * -(-max(least, needed) // 8)
        return None if 3 * count > 2 * d else axes[:, :count]

    def _shortlist(self, strategy: KMeansStrategy) -> Runs[ClusterSums]:
        """Find the start that is worth finishing, on any leading axes."""
        axes = self._leading_axes()

        def lifted(sums: ClusterSums) -> ClusterSums:
            return sums if axes is None else sums._replace(vectors=sums.vectors @ axes.T)

        units = self.units if axes is None else self.units.projected(axes)
        passes = Passes(
            units,
            points_of,
            self.options.title,
            lambda sums: self._keep(lifted(sums)),
            n_races=self.n_races,
        )
        starts = shortlist(strategy, passes, self.options.seed)
        return starts._replace(parameters=lifted(starts.parameters))

    def is_doubtful(self, found: Partition) -> bool:
        """Tell whether the distances must be found again, by subtracting before squaring."""
        scale = self.geometry.spread.sum()
        if self.model.adaptive is not None and found.relevance is not None:
            scale = (found.relevance[: self.options.n_clusters] @ self.model.adaptive.total).max()
        return bool(self.units.agreed(found.criterion < DOUBTFUL_SHARE[self.units.dtype] * scale))

    def on_cells(self, start: Partition) -> Partition:
        """Finish a partition on cells with their own weights, which are all in memory."""
        units, options = self.units, self.options
        model = replace(self.model, adaptive=_adaptive(self.geometry, options, exact=True))
        with in_float64():
            points = jax.device_put(self.geometry.points)
        shares = pad(start.shares, len(units.weights))
        starts = compute(start_from, points, units.weights, model, shares)
        latest = deque([starts.take(0).parameters], maxlen=1)
        passes = PassesAtHand(
            units, points_of, options.title, latest.append, Sample(points, units.weights)
        )
        algorithm = Lloyd(model, options.tol)
        try:
            best = passes.run(algorithm, starts, Limits(options.max_iter), Schedule()).take(0)
        finally:
            self._keep_masses(latest[0].masses)
        origin = self.geometry.origin[self.geometry.is_exact]
        shares, relevance, closest = compute(
            settled, points, units.weights, model, best.parameters, origin
        )
        shares, closest = take_rows((shares, closest), slice(units.n_own))
        return _partition_of(best, shares, relevance, start.n_iter)._replace(nearest=closest)

    def _keep_masses(self, masses: np.ndarray) -> None:
        """Keep the clusters in which the units have these masses, as sums of their vectors."""
        sums, squares = result_of(_sums_with_masses, self.units, masses)
        self._keep(
            ClusterSums(masses.sum(1), sums, squares if self.options.adaptive else None, None)
        )


def _sums_with_masses(vectors: Leaf, _weights: Leaf, masses: Leaf) -> tuple[Leaf, Leaf]:
    masses = masses[:, : len(vectors)]
    return masses @ vectors, masses @ vectors**2


def _partition_of(
    run: Runs[ClusterSums], shares: np.ndarray, relevance: np.ndarray | None, earlier_steps: int
) -> Partition:
    n_iter = max(int(run.n_iter), earlier_steps)
    return Partition(shares, relevance, float(np.exp(-run.score)), bool(run.converged), n_iter)


def best_partition(geometry: Geometry, options: KMeansOptions) -> Partition:
    """Search for the best partition, or go on from the one in the options' memory."""
    n = geometry.units.n_own
    if geometry.own or options.fuzziness or not options.has_many(n):
        need = n * options.size * (3 + 3 * len(geometry.own))
        require_memory(need, f"Finding {options.n_clusters:,} clusters", "Ask for fewer.")
    start = options.memory.get("last")
    for direct in (False, True):
        partitioner = _Partitioner(geometry, options, direct)
        found = partitioner.on_vectors(start)
        if not partitioner.is_doubtful(found):
            break
    if geometry.own:
        found = partitioner.on_cells(found)
    if options.fuzziness:
        found = found._replace(shares=found.shares[:, : options.n_clusters])
    return found
