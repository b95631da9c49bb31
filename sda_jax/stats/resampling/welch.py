"""A test of equal means that holds its level when the groups differ in size and spread.

The statistic is Welch's, for vectors: Σ w‖m − m̃‖², where a group has the mean m, w is one over the
variance of that mean, and m̃ is the w-weighted mean. Its null distribution comes from flipping the
signs of the residuals, so that each group keeps its own covariance. A group that shows too little
of its spread *borrows*: it takes the pooled variance, and residuals drawn from all groups.

Flips make the residuals symmetric, and so reject too often for small groups of skewed units.
Permutations are exact if all groups have one distribution, and reject too often if their
covariances differ. So small groups are resampled in both ways, and the larger p-value counts.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

from sda_jax.stats.resampling.stacks import in_stacks, permuted, stacked_sums, sums_by

# A group needs this many units to show its own spread.
FEWEST_UNITS = 3
# If most of its units are alike, it needs this many others.
FEWEST_EXCEPTIONS = 10
# If most units are in groups no larger than this, flips have little power, and all groups borrow.
TINY = 4
# The flipped sum of more units than this is Gaussian, and is drawn as such.
MANY_UNITS = 256
# A stratum is flipped whole if it holds at most this share of each of its groups.
MINOR_SHARE = 1 / 32
# The same limit for a stratum that has too few units of some group.
MINOR_SHARE_IF_SPARSE = 1 / 8
# A group may be tight by chance. It gets at least the median variance times this over its size.
LEAST_VARIANCE = 2
# About this many numbers are resampled at once.
STACK_NUMBERS = 2**19
# A sum of squares that is this share of another is only its rounding.
ROUNDING = 1e-20


class MeansTest(NamedTuple):
    """A p-value, the statistic of the data and then of each resample, and how those were drawn."""

    pvalue: float
    statistics: np.ndarray
    method: str


class _Design(NamedTuple):
    """Each unit's weight, group, stratum and block. A block is one group within one stratum."""

    weights: np.ndarray
    groups: np.ndarray
    strata: np.ndarray
    blocks: np.ndarray
    block_groups: np.ndarray
    block_strata: np.ndarray
    group_sizes: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray, groups: np.ndarray, strata: np.ndarray) -> "_Design":
        """Number the groups, strata and blocks that occur."""
        groups, strata = pd.factorize(groups)[0], pd.factorize(strata)[0]
        sizes = np.bincount(groups)
        blocks, pairs = pd.factorize(strata * len(sizes) + groups)
        block_strata, block_groups = np.divmod(pairs, len(sizes))
        weights = np.maximum(weights / weights.max(), 1e-50)  # so that their squares stay above 0
        return cls(weights, groups, strata, blocks, block_groups, block_strata, sizes)

    @property
    def n_blocks(self) -> int:
        """The number of blocks."""
        return len(self.block_groups)

    @property
    def stratified(self) -> bool:
        """Whether there is more than one stratum."""
        return bool(self.block_strata.any())


class _Terms(NamedTuple):
    """What the statistic needs of a unit y with the weight w, or the sums of that over blocks.

    `odd` changes its sign with y. It holds w·y and then w²·y, or just y if all weights are 1.
    `even` holds w, w² and w²‖y‖².
    """

    odd: np.ndarray
    even: np.ndarray

    @classmethod
    def of(cls, vectors: np.ndarray, weights: np.ndarray) -> "_Terms":
        """The terms of each unit."""
        even = np.column_stack([weights, weights**2, weights**2 * _squares(vectors)])
        if (weights == 1).all():
            return cls(vectors, even)
        return cls(np.hstack([even[:, :1] * vectors, even[:, 1:2] * vectors]), even)

    def take(self, units: np.ndarray) -> "_Terms":
        """The terms of the units at these positions."""
        return _Terms(self.odd[units], self.even[units])

    def plus(self, other: "_Terms") -> "_Terms":
        """The sums over two sets of units together."""
        return _Terms(self.odd + other.odd, self.even + other.even)

    def sums(self, blocks: np.ndarray, n_blocks: int) -> "_Terms":
        """The sums for each block and resample, given each unit's block in each resample."""
        return _Terms(*(stacked_sums(part, blocks, n_blocks) for part in self))


def _squares(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...d,...d->...", vectors, vectors)


def _centred(vectors: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The vectors less the weighted mean of those that have the same label."""
    totals = np.bincount(labels, weights)
    sums = stacked_sums(vectors, labels[:, None], len(totals), weights[:, None])[:, 0]
    return vectors - (sums / totals[:, None]).take(labels, axis=0)


def _statistics(sums: _Terms, d: int, design: _Design, borrows: np.ndarray) -> np.ndarray:
    """Welch's statistic in each resample, for `d`-vectors less the means of their strata."""
    strata, groups, sizes = design.block_strata, design.block_groups, design.group_sizes[:, None]
    weights, squared_weights, squares = np.moveaxis(sums.even, -1, 0)
    w_y, w2_y = sums.odd[..., :d], sums.odd[..., -d:]
    fitted = (sums_by(strata, w_y) / sums_by(strata, weights)[..., None])[strata]
    totals = sums_by(groups, weights)
    means = sums_by(groups, w_y - weights[..., None] * fitted) / totals[..., None]
    fitted += means[groups]

    # Σ w²‖y − fitted‖² is about `freedom` times the variance of one unit.
    products = np.einsum("brd,brd->br", w2_y, fitted)
    within = sums_by(groups, squares - 2 * products + squared_weights * _squares(fitted))
    squared_totals = sums_by(groups, squared_weights)
    freedom = squared_totals * (sizes - 1) / sizes
    variances = within / np.where(sizes > 1, freedom, np.inf)
    pooled = ((sizes - 1) * variances).sum(0) / (sizes - 1).sum()
    variances[borrows] = np.maximum(variances[borrows], pooled)
    least = np.minimum(LEAST_VARIANCE / sizes, 0.5) * np.median(variances, axis=0)
    least += 1e-12 * squares.sum(0) / squared_totals.sum(0) + 1e-200

    precisions = totals**2 / squared_totals / np.maximum(variances, least)
    centre = np.einsum("gr,grd->rd", precisions / precisions.sum(0), means)
    return (precisions * _squares(means - centre)).sum(0)


def _mostly_alike(residuals: np.ndarray, design: _Design, rounding: float) -> np.ndarray:
    """Whether most of each group's units are alike, with few others, as with a rare category."""
    squares, groups = _squares(residuals), design.groups
    least = np.full(len(design.group_sizes), np.inf)
    np.minimum.at(least, groups, squares)
    others = np.bincount(groups, squares > least[groups] * (1 + 1e-9) + rounding)
    return others < np.minimum(design.group_sizes / 2, FEWEST_EXCEPTIONS)


def _too_small(design: _Design) -> np.ndarray:
    """Whether each group has too few units. Light units count less, and strata cost one."""
    totals, squares = (np.bincount(design.groups, design.weights**power) for power in (1, 2))
    sizes = np.round(totals**2 / squares)
    mostly_tiny = np.average(sizes <= TINY, weights=design.group_sizes) > 0.5
    fewest = FEWEST_UNITS + 1 if design.stratified else FEWEST_UNITS
    return mostly_tiny | (sizes < fewest)


def _flipped_whole(design: _Design, borrows: np.ndarray) -> np.ndarray:
    """Whether each unit's stratum is flipped as one, about its mean.

    A stratum's few units show little of each group's spread, and this needs none of that. It suits
    a pair of units, and any stratum that is one of many.
    """
    groups, strata, sizes = design.block_groups, design.block_strata, np.bincount(design.blocks)
    is_sparse = np.bincount(strata, sizes < FEWEST_UNITS) > 0
    share = np.where(is_sparse, MINOR_SHARE_IF_SPARSE, MINOR_SHARE)[strata]
    major_blocks = (sizes > share * design.group_sizes[groups]) | borrows[groups]
    is_minor = np.bincount(strata, major_blocks) == 0
    is_pair = np.bincount(design.strata) == 2
    return (is_minor | is_pair)[design.strata]


def _variance_left(weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The share of each unit's variance that `_centred` leaves: 1 − 1/n for equal weights."""
    shares = weights / np.bincount(labels, weights)[labels]
    return np.maximum(1 - 2 * shares + np.bincount(labels, shares**2)[labels], 1e-12)


def _square_root(matrix: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(matrix)
    return axes * np.sqrt(np.maximum(variances, 0)) @ axes.T


class _Resampler:
    """Draws the sums of tables in which all groups have the mean 0.

    Units that have the same number in `signs` are flipped together. A unit whose number is −1
    borrows from its whole stratum: with replacement beside units that flip, and else by a
    permutation.
    """

    def __init__(self, terms: _Terms, design: _Design, signs: np.ndarray) -> None:
        blocks, strata, width = design.blocks, design.strata, terms.odd.shape[1]
        self._terms, self._design, self._n_blocks = terms, design, design.n_blocks
        flips = signs >= 0
        self._even = sums_by(blocks, terms.even * flips[:, None])[:, None]

        # A large block's flipped sum is drawn as a Gaussian, by the root of its covariance.
        flips_alone = flips & (np.bincount(signs + 1)[signs + 1] == 1)
        large = np.bincount(blocks, flips_alone) > max(MANY_UNITS, 2 * width)
        self._roots = {}
        for block in np.flatnonzero(large):
            odd = terms.odd.compress(blocks == block, axis=0)
            self._roots[block] = _square_root(odd.T @ odd)

        # Each other unit is flipped, drawn or permuted.
        stratum_flips = np.bincount(strata, flips)[strata] > 0
        self._flipped = np.flatnonzero(flips & ~large[blocks])
        self._drawn = np.flatnonzero(~flips & stratum_flips)
        self._permuted = np.flatnonzero(~stratum_flips)
        self._signs = pd.factorize(signs[self._flipped])[0]
        self._to_flip, self._to_permute = terms.odd[self._flipped], terms.take(self._permuted)
        self._stratum_sizes = np.bincount(strata)
        self._by_stratum = np.argsort(strata, kind="stable")

        rows = self._n_blocks + len(self._drawn)
        numbers = len(self._flipped) + len(self._permuted) + rows * width
        self.stack_size = max(1, STACK_NUMBERS // numbers)

    def _flips(self, count: int, rng: np.random.Generator) -> _Terms:
        signs = rng.integers(2, size=(self._signs.max(initial=0) + 1, count), dtype=bool)
        blocks = self._design.blocks[self._flipped, None]
        odd = stacked_sums(self._to_flip, blocks, self._n_blocks, 2.0 * signs[self._signs] - 1)
        for block, root in self._roots.items():
            odd[block] = rng.standard_normal((count, len(root))) @ root
        return _Terms(odd, self._even)

    def _draws(self, count: int, rng: np.random.Generator) -> _Terms:
        strata, sizes = self._design.strata[self._drawn, None], self._stratum_sizes
        places = rng.integers(sizes[strata], size=(len(strata), count))
        drawn = self._terms.take(self._by_stratum[(sizes.cumsum() - sizes)[strata] + places])
        blocks = self._design.blocks[self._drawn]
        return _Terms(*(sums_by(blocks, part, self._n_blocks) for part in drawn))

    def _permutations(self, count: int, rng: np.random.Generator) -> _Terms:
        design, units = self._design, self._permuted
        strata = design.strata[units] if design.stratified else None
        blocks = permuted(design.blocks[units], strata, count, rng)
        return self._to_permute.sums(blocks.T, self._n_blocks)

    def sums(self, count: int, rng: np.random.Generator) -> _Terms:
        """The sums of each block, in `count` resamples."""
        sums = self._flips(count, rng)
        if len(self._drawn):
            sums = sums.plus(self._draws(count, rng))
        if len(self._permuted):
            sums = sums.plus(self._permutations(count, rng))
        return sums


def equal_means(
    vectors: np.ndarray,
    groups: np.ndarray,
    n_resamples: int,
    rng: np.random.Generator,
    *,
    weights: np.ndarray | None = None,
    strata: np.ndarray | None = None,
    whiten: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> MeansTest:
    """Test whether groups of `(n, d)` vectors have the same weighted mean within each stratum.

    Parameters
    ----------
    vectors
        A row for each unit.
    groups, strata
        The number of each unit's group and stratum. Every stratum must hold at least two groups.
    n_resamples, rng
        How many resamples to draw, and from what.
    weights
        The units' positive, relative weights.
    whiten
        A change of scale that depends on the centred vectors that it is given. It is applied to
        the data, and anew to the residuals from which the resamples are drawn.

    Returns
    -------
    MeansTest
        The p-value, with the statistics behind it.
    """
    n, d = vectors.shape
    everyone = np.zeros(n, np.int64)
    design = _Design.of(
        np.ones(n) if weights is None else weights, groups, everyone if strata is None else strata
    )
    weights = design.weights
    vectors = whiten(_centred(vectors, weights, everyone))
    centred = vectors if strata is None else _centred(vectors, weights, design.strata)
    rounding = ROUNDING * _squares(vectors).mean()
    if _squares(centred).mean() <= rounding or len(design.group_sizes) == n:
        return MeansTest(1.0, np.zeros(n_resamples + 1), "permutation")

    noise = _centred(centred, weights, design.groups)
    alike = _mostly_alike(noise, design, rounding)
    variance_left = _variance_left(weights, design.groups)
    if strata is not None:
        alike |= _mostly_alike(_centred(vectors, weights, design.groups), design, rounding)
        variance_left *= _variance_left(weights, design.strata)
    noise /= np.sqrt(variance_left)[:, None]
    borrows = alike | _too_small(design)
    whole = np.zeros(n, bool) if strata is None else _flipped_whole(design, borrows)
    sign_numbers = np.where(whole, n + design.strata, np.arange(n))
    if whole.any():  # such strata keep the mean 0 in every resample, and so can count as one
        design = _Design.of(weights, design.groups, np.where(whole, -1, design.strata))
    sums = _Terms.of(centred, weights).sums(design.blocks[:, None], design.n_blocks)
    observed = _statistics(sums, d, design, borrows)

    def test(borrowing: np.ndarray) -> MeansTest:
        """The test in which these units borrow, and the others are flipped."""
        residuals = whiten(np.where((borrowing | whole)[:, None], centred, noise))
        signs = np.where(borrowing, -1, sign_numbers)
        resampler = _Resampler(_Terms.of(residuals, weights), design, signs)

        def resampled(count: int, rng: np.random.Generator) -> np.ndarray:
            return _statistics(resampler.sums(count, rng), d, design, borrows)

        stacks = in_stacks(resampled, n_resamples, resampler.stack_size, rng)
        statistics = np.concatenate([observed, *stacks])
        pvalue = float(np.mean(statistics >= observed * (1 - 1e-9) - 1e-9))
        return MeansTest(pvalue, statistics, "permutation" if borrowing.all() else "sign flips")

    must_borrow = borrows[design.groups] & ~whole
    may_borrow = must_borrow | ((design.group_sizes <= MANY_UNITS)[design.groups] & ~whole)
    if (may_borrow == must_borrow).all():
        return test(must_borrow)
    larger = max(test(must_borrow), test(may_borrow), key=attrgetter("pvalue"))
    return larger._replace(method="sign flips and permutation")
