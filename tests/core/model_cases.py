"""Calls of the core's functions on coordinates `y` and weights `w`, each giving one array."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import logistic

from sda_jax import core

N = 48
GROUPS = np.arange(N, dtype=np.int32) % 2


def model_arguments(dtype):
    """Two overlapping, skewed groups in two coordinates."""
    rng = np.random.default_rng(3)
    y = rng.normal(size=(N, 2)) / 2 + rng.gamma(2, 0.4, (N, 1)) + GROUPS[:, None] * [4, -1]
    return y.astype(dtype), rng.uniform(0.5, 2, N).astype(dtype)


def model_direction(rng):
    return rng.normal(size=(N, 2)), rng.normal(size=N)


def flat(*results):
    return jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(results)])


def key():
    return jax.random.key(0)


def free(y):
    """Parameters of a Skew-Normal, of which the first two also serve a Gaussian."""
    return y[0], jnp.tril(y[1:3]) / 8 + jnp.eye(2, dtype=y.dtype), y[3]


def gaussian(y):
    mean, cholesky, _ = free(y)
    return mean, cholesky @ cholesky.T


def mixture(y, w):
    return core.Mixture(w[:2] / w[:2].sum(), y[:2], jnp.stack([gaussian(y)[1], gaussian(y[4:])[1]]))


def boxes(y):
    return core.from_coordinates(y / 2)[:, 0]


def cells(y, w):
    """Cells of two bins, with their own weights."""
    return core.from_unconstrained(jnp.column_stack([y, w]), jnp.column_stack([w, w[::-1]]))


def grid(y):
    return jnp.array([0, 0.5, 1], y.dtype)


def shared_cells(y, w):
    return core.from_unconstrained(jnp.column_stack([y, w]))


def densities(y, w):
    centred, direct = core.free_to_centered(*free(y)), core.free_to_direct(*free(y))
    return flat(
        core.gaussian_logpdf(y, *gaussian(y)),
        core.squared_mahalanobis(y, *gaussian(y)),
        core.skew_normal_logpdf_free(y, *core.direct_to_free(*direct)),
        core.skew_normal_logpdf(y, *centred),
        core.centered_to_free(*centred),
        core.mixture_logpdf(y, mixture(y, w)),
        core.log_ndtr(y),
    )


def summaries(y, w):
    parameters, edges = (w[:4], w[4:8]), jnp.cumsum(w[:12].reshape(4, 3), axis=1)
    return flat(
        core.class_log_likelihood("gamma", parameters, edges, y[:4] ** 2),
        core.quantile_log_likelihood("weibull", parameters, edges / 2, 1 + edges, 9),
        core.range_log_likelihood("normal", parameters, y[:4, 0], y[:4, 0] + w[:4], 5),
    )


def draws(y, w):
    """The draws' own noise differs between precisions, so its effect is made small."""
    found = [
        core.sample_gaussian(key(), *gaussian(y), (3,)),
        core.sample_skew_normal(key(), *free(y), (3,)),
        core.sample(key(), cells(y, w)[:3], (2,)),
    ]
    return flat(found) / 1000


def set_distances(y, w):
    a, b = boxes(y), boxes(y[::-1])
    overlaps = core.interval_overlap(a, b), core.set_overlap(jnp.tanh(y) ** 2, jnp.tanh(y / 3) ** 2)
    return flat(
        core.to_coordinates(a[:, None]),
        core.hausdorff(a, b),
        core.set_hausdorff(y, y[::-1] * 2),
        [(core.ichino_yaguchi(x, 0.3), core.gowda_diday(x, w.sum())) for x in overlaps],
    )


def embeddings(y, w):
    shared = shared_cells(y, w)
    return flat(
        core.refine(shared, grid(y)), core.embed(shared), core.project(cells(y, w), grid(y))
    )


def least_squares(y, w):
    gram, target = y.T @ y, y @ jnp.array([1, -1], y.dtype) + w
    return flat(
        core.nonnegative_least_squares(y, target, w).x,
        core.nonnegative_quadratic(gram, y.T @ target).x,
    )


def two_component(y, w):
    x = cells(y, w)[:, None]
    fit = core.fit_two_component(x, cells(y**2, w[::-1]), w)
    return flat(fit[:5], core.std(core.predict_two_component(fit, x)))


def interval_regression(y, w):
    x = boxes(y)[:, None]
    fit = core.fit_interval_regression(x, boxes(y**2 / 4), w)
    return flat(fit.coefficients, core.predict_interval_regression(fit, x))


def em_steps(y, w):
    start = mixture(y, w)
    halves = core.m_step(start, core.e_step(start, y, w), core.configuration_mask("C4", 1))
    return flat(halves, core.em_step(start, y, w))


def fit_mixture(y, w):
    tol = 16 * jnp.finfo(y.dtype).eps
    fit = core.fit_mixture(y, w, n_components=2, max_components=3, key=key(), n_init=16, tol=tol)
    weights, means, covariances = fit.mixture
    order = jnp.argsort(jnp.where(weights > 0, means[:, 0], jnp.inf))[:2]
    return flat(weights[order], means[order], covariances[order], fit.log_likelihood)


def fuzzy_means(y, w):
    points = core.as_points(core.as_knots(cells(y, w)))
    start = jax.nn.one_hot(GROUPS, 3, dtype=y.dtype)
    tol = jnp.finfo(y.dtype).eps
    fit = core.fit_kmeans(
        points, w, n_clusters=2, max_clusters=3, start=start, fuzziness=2, tol=tol
    )
    return flat(fit.memberships, fit.criterion)


def hard_means(y, w):
    points = core.as_points(core.embed(shared_cells(y, w)))
    return core.fit_kmeans(points, w, n_clusters=2, key=key()).criterion


def fit_model(y, w):
    def log_density(y, parameters):
        return logistic.logpdf(y, parameters[0], jnp.exp(parameters[1])).sum()

    def start(key, mean, covariance):
        return mean, jnp.log(jnp.diagonal(covariance)) / 2

    return flat(core.fit_model(log_density, start, y, w, n_init=2)[:2])


MODEL_CASES = {
    "densities": densities,
    "likelihoods of summaries": summaries,
    "draws": draws,
    "set distances": set_distances,
    "embeddings": embeddings,
    "least squares": least_squares,
    "two-component": two_component,
    "interval regression": interval_regression,
    "EM steps": em_steps,
    "fit_gaussian": lambda y, w: flat(core.fit_gaussian(y, w, None, GROUPS, 2)[:4]),
    "fit_skew_normal": lambda y, w: flat(
        core.fit_skew_normal(y, w, n_init=1, penalized=True, tol=1e-12)[:4]
    ),
    "fit_trimmed": lambda y, w: flat(core.fit_trimmed(y, w, key=key(), share=0.9, n_init=32)[:4]),
    "fit_mixture": fit_mixture,
    "fuzzy means": fuzzy_means,
    "hard means": hard_means,
    "fit_model": fit_model,
}
