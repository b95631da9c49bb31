"""Slow, direct definitions in NumPy and SciPy, which share no code with the package.

A cell is an array with a row (lower, upper, weight) for each bin. Integrals use Gauss–Legendre
nodes between all levels of their arguments, which is exact for polynomials up to degree 5.
"""

import itertools

import numpy as np
from scipy import optimize, special, stats


def levels(cell):
    return np.r_[0, np.cumsum(cell[:, 2])] / cell[:, 2].sum()


def quantile(cell, t):
    cell = cell[cell[:, 2] > 0]
    cuts = levels(cell)
    i = np.clip(np.searchsorted(cuts, t, side="right") - 1, 0, len(cell) - 1)
    return cell[i, 0] + (t - cuts[i]) / (cuts[i + 1] - cuts[i]) * (cell[i, 1] - cell[i, 0])


def cdf(cell, x):
    parts = [1 if x >= b else 0 if x <= a else (x - a) / (b - a) for a, b, _ in cell]
    return np.average(parts, weights=cell[:, 2])


def nodes(cells):
    """Levels t and weights w, for which Σ w·f(t) is ∫ f."""
    cuts = np.unique(np.concatenate([levels(cell) for cell in cells]))
    x, w = np.polynomial.legendre.leggauss(3)
    half = np.diff(cuts)[:, None] / 2
    return (cuts[:-1, None] + half * (1 + x)).ravel(), (half * w).ravel()


def points(cells):
    """A vector for each cell, whose dot products are the Mallows inner products."""
    t, w = nodes(cells)
    return np.array([quantile(cell, t) * np.sqrt(w) for cell in cells])


def moment(cell, power, about=0.0):
    t, w = nodes([cell])
    return w @ (quantile(cell, t) - about) ** power


def inner(a, b):
    return np.dot(*points([a, b]))


def mallows(a, b):
    return np.linalg.norm(np.subtract(*points([a, b])))


def wasserstein(a, b):
    """The area between the CDFs, which is also that between the quantile functions."""
    edges, area = np.unique(np.r_[a[:, :2].ravel(), b[:, :2].ravel()]), 0.0
    for x, width in zip(edges, np.diff(edges), strict=False):
        left, middle = (cdf(a, at) - cdf(b, at) for at in (x, x + width / 2))
        right = 2 * middle - left
        crossing = left * right < 0
        area += width * (
            (left**2 + right**2) / (2 * abs(left - right)) if crossing else abs(middle)
        )
    return area


def symmetric(cell):
    return cell[::-1, [1, 0, 2]] * [-1, -1, 1]


def covariance(rows, weights=None):
    """The Mallows covariance of `rows[unit][variable]`."""
    vectors = points([cell for row in rows for cell in row]).reshape(len(rows), len(rows[0]), -1)
    vectors -= np.average(vectors, 0, weights)
    return np.average(np.einsum("njd,nld->njl", vectors, vectors), 0, weights)


def dsd(rows, response, weights=None):
    """(intercept, alpha, beta, omega, mean squared error), by SciPy's bounded least squares."""
    weights = np.ones(len(rows)) if weights is None else weights
    one, p = np.array([[1.0, 1, 1]]), len(rows[0])
    stacked = np.vstack(
        [
            np.sqrt(w) * points([one, *row, *map(symmetric, row), y]).T
            for row, y, w in zip(rows, response, weights, strict=True)
        ]
    )
    design, target, ones = stacked[:, :-1], stacked[:, -1], stacked[:, 0]
    bounds = ([-np.inf] + [0] * 2 * p, np.inf)
    x = optimize.lsq_linear(design, target, bounds, method="bvls", tol=1e-15).x
    error = np.sum((design @ x - target) ** 2)
    total = np.sum((target - ones * (ones @ target) / (ones @ ones)) ** 2)
    return x[0], x[1 : p + 1], x[p + 1 :], 1 - error / total, error / np.sum(weights)


def r2(observed, predicted, weights=None):
    """One less the squared Mallows error, as a share of that of the observed cells' barycenter."""
    error = np.average(
        np.square(list(map(mallows, observed, predicted, strict=True))), weights=weights
    )
    return 1 - error / covariance([[cell] for cell in observed], weights)[0, 0]


def mean_keeping(values, cuts, weights):
    """The cell whose bin between each two levels has the mean of that stretch of the records."""
    order = np.argsort(values)
    values, ends = np.asarray(values)[order], np.cumsum(np.asarray(weights)[order])
    starts, ends, bins = np.r_[0, ends[:-1]] / ends[-1], ends / ends[-1], []
    for low, high in itertools.pairwise(cuts):
        overlap = np.minimum(ends, high) - np.maximum(starts, low)
        inside = values[overlap > 1e-12]
        centre = np.average(inside, weights=overlap[overlap > 1e-12])
        radius = max(min(centre - inside[0], inside[-1] - centre), 0)
        bins.append([centre - radius, centre + radius, high - low])
    return np.array(bins)


def cells_of(column):
    return [np.column_stack([cell.lower, cell.upper, cell.weight]) for cell in column]


def rows_of(table):
    return list(zip(*(cells_of(table[name]) for name in table), strict=True))


def coordinates(table):
    arrays = [table[name].array for name in table]
    return np.column_stack([*(x.mid for x in arrays), *(np.log(x.length) for x in arrays)])


def skew_normal_logpdf(y, location, scale, shape):
    """The density in direct parameters, as Azzalini defines it."""
    tilt = stats.norm.logcdf((y - location) @ (shape / np.sqrt(np.diag(scale))))
    return np.log(2) + stats.multivariate_normal(location, scale).logpdf(y) + tilt


def mixture_logpdf(y, weights, means, covariances):
    parts = zip(weights, means, covariances, strict=True)
    logs = [np.log(w) + stats.multivariate_normal(m, s).logpdf(y) for w, m, s in parts]
    return special.logsumexp(logs, axis=0)


def mahalanobis(y, mean, covariance):
    return np.sqrt(((y - mean) * np.linalg.solve(covariance, (y - mean).T).T).sum(1))


def gaussian_likelihood(y, configuration="C1"):
    """The maximum of the log-likelihood."""
    p = y.shape[1] // 2
    blocks = {"C1": (2, p), "C2": (2, 1), "C3": (1, p), "C4": (1, 1)}[configuration]
    free = np.kron(
        *(np.ones((n, n)) if b == n else np.eye(n) for b, n in zip(blocks, (2, p), strict=True))
    )
    return stats.multivariate_normal(y.mean(0), free * np.cov(y.T, bias=True)).logpdf(y).sum()


def table_points(rows):
    """A vector for each unit of `rows[unit][variable]`, whose distances are Mallows distances."""
    return np.hstack([points(cells) for cells in zip(*rows, strict=True)])


def within(vectors, labels, weights=None):
    weights = np.ones(len(vectors)) if weights is None else weights
    groups = [(vectors[labels == g], weights[labels == g]) for g in np.unique(labels)]
    return sum(w @ ((x - np.average(x, 0, w)) ** 2).sum(1) for x, w in groups)


def nearest_valid(cell, lowest=None, highest=None):
    """The valid cell with the same weights that is nearest to any bins, by way of its dual."""
    m, ends = len(cell), cell[:, :2].ravel()
    root = np.linalg.cholesky(np.kron(np.diag(cell[:, 2]), [[2, 1], [1, 2]]))
    rows, least = np.diff(np.eye(2 * m + 2), axis=0)[:, 1:-1], np.zeros(2 * m + 1)
    kept = np.r_[lowest is not None, np.ones(2 * m - 1, bool), highest is not None]
    least[[0, -1]] = lowest or 0, -(highest or 0)
    rows, least = rows[kept], least[kept]
    # Lawson and Hanson's least distance: the shortest z with rows·(ends + root⁻ᵀz) ≥ least.
    system = np.vstack([np.linalg.solve(root, rows.T), least - rows @ ends])
    target = np.eye(2 * m + 1)[-1]
    residual = system @ optimize.nnls(system, target, maxiter=100 * m)[0] - target
    moved = ends - np.linalg.solve(root.T, residual[:-1] / residual[-1])
    return np.column_stack([moved.reshape(m, 2), cell[:, 2]])


def frechet(covariates, response, predictors=(), weights=None):
    """The squared error of the unrepaired Fréchet regression, and its factors α and β."""
    n, w = len(response), np.ones(len(response)) if weights is None else weights
    columns = [response, *predictors, *([symmetric(c) for c in each] for each in predictors)]
    vectors = points([cell for each in columns for cell in each]).reshape(len(columns), n, -1)
    vectors = vectors * np.sqrt(w)[:, None]
    design = np.column_stack([np.ones(n), covariates]) * np.sqrt(w)[:, None]
    left = vectors - design @ np.linalg.pinv(design) @ vectors
    terms = left[1:].reshape(len(columns) - 1, left[0].size).T
    factors = np.linalg.lstsq(terms, left[0].ravel())[0]
    return np.sum((left[0].ravel() - terms @ factors) ** 2), factors
