"""Newton's steps on any log-density, whose derivatives come from automatic differentiation."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike
from jaxtyping import Float, PyTree

from sda_jax.core.numerics import block_size, divide, over_blocks, root, solve
from sda_jax.core.solvers.algorithm import Algorithm, Status
from sda_jax.core.solvers.newton import Expansion, NewtonState, newton_start, newton_step

# The log-density of one unit's coordinates, at a pytree of parameters.
LogDensity = Callable[[Float[Array, " d"], PyTree], Float[Array, ""]]
# A block's units times the parameters. The Hessian holds a few numbers for each such pair.
BLOCK_PAIRS = 2**14
FIRST_DAMPING = 0.1


class LikelihoodSums(NamedTuple):
    """The `expansion` of some units' log-likelihood in the flat parameters, and their weight."""

    expansion: Expansion
    total_weight: Float[Array, ""]


class LikelihoodState(NamedTuple):
    """The state of the steps, each parameter's `scale`, and a pytree `like` the parameters."""

    newton: NewtonState
    scale: Float[Array, " m"]
    like: PyTree

    def unravelled(self, point: Float[Array, " m"]) -> PyTree:
        """Give a point the form of the parameters."""
        return ravel_pytree(self.like)[1](point)


def log_likelihood(
    parameters: PyTree, y: Float[Array, "n d"], weights: Float[Array, " n"], log_density: LogDensity
) -> Float[Array, ""]:
    """Sum the weighted log-densities. A unit of weight 0 adds nothing, even outside the support."""
    densities = jax.vmap(log_density, (0, None))
    found = densities(*lax.stop_gradient((y, parameters)))
    if found.ndim > 1:
        raise ValueError(
            f"A log-density must give one number for a unit, not the shape {found.shape[1:]}. Sum "
            "its terms."
        )
    counts = (weights > 0) | jnp.isfinite(found)
    y = jnp.where(counts[:, None], y, y[counts.argmax()])
    # If no unit counts, this keeps the derivatives from turning NaN.
    parameters = jax.tree.map(
        lambda leaf: jnp.where(counts.any(), leaf, lax.stop_gradient(leaf)), parameters
    )
    return (weights * jnp.where(counts, densities(y, parameters), 0)).sum()


def likelihood_sums(
    y: Float[Array, "n d"], weights: Float[Array, " n"], parameters: PyTree, log_density: LogDensity
) -> LikelihoodSums:
    """Sum the log-likelihood with its gradient and its Hessian, block by block."""
    point, unravel = ravel_pytree(parameters)

    def block(y: Array, weights: Array) -> LikelihoodSums:
        def at(point: Array) -> Array:
            return log_likelihood(unravel(point), y, weights, log_density)

        (value, gradient), push = jax.linearize(jax.value_and_grad(at), point)
        _, hessian = jax.vmap(push)(jnp.eye(len(point), dtype=point.dtype))
        return LikelihoodSums(Expansion(value, gradient, hessian), weights.sum())

    return over_blocks(block, y, weights, block_size(max(BLOCK_PAIRS // len(point), 64)))


def _rescaled(expansion: Expansion, scale: Float[Array, " m"]) -> Expansion:
    """Give an expansion in the coordinates point × scale."""
    value, gradient, hessian = expansion
    return Expansion(value, gradient / scale, hessian / scale / scale[:, None])


def _in_scale(state: NewtonState, scale: Float[Array, " m"]) -> NewtonState:
    expansion = _rescaled(state.expansion, scale)
    return state._replace(point=state.point * scale, step=state.step * scale, expansion=expansion)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LikelihoodNewton(Algorithm[Array, PyTree, LikelihoodState, PyTree, LikelihoodSums]):
    """Damped steps that stop when one promises at most `tol` of log-likelihood.

    As in Moré (1978), each parameter is damped in proportion to the most curvature that it has
    had, so the steps do not depend on the units of measurement.
    """

    log_density: LogDensity = field(metadata={"static": True})
    tol: ArrayLike

    def start(self, parameters: PyTree) -> LikelihoodState:
        point = ravel_pytree(parameters)[0]
        return LikelihoodState(newton_start(point, FIRST_DAMPING), 0 * point, parameters)

    def trial(self, state: LikelihoodState) -> PyTree:
        return state.unravelled(state.newton.trial)

    def statistics(self, trial: PyTree, units: Array, weights: Array) -> LikelihoodSums:
        return likelihood_sums(units, weights, trial, self.log_density)

    def update(
        self, state: LikelihoodState, statistics: LikelihoodSums
    ) -> tuple[LikelihoodState, Status]:
        total, before = statistics.total_weight, state.newton.expansion
        found = jax.tree.map(lambda sums: sums / total, statistics.expansion)
        curvature = jnp.where(found.value >= before.value, jnp.abs(jnp.diagonal(found.hessian)), 0)
        highest = jnp.fmax(state.scale, root(curvature))
        scale = jnp.where(highest > 0, highest, 1)
        size = jnp.abs(jnp.where(jnp.isfinite(before.value), before.value, 0))
        eps = jnp.finfo(size.dtype).eps * jnp.maximum(size, 1)
        tol = jnp.maximum(jnp.asarray(self.tol, size.dtype) / total, 8 * eps)
        scaled = newton_step(_in_scale(state.newton, scale), _rescaled(found, scale), tol, eps)
        newton = _in_scale(scaled._replace(point=scaled.result), 1 / scale)
        score = total * newton.expansion.value
        status = Status(jnp.where(jnp.isfinite(score), score, jnp.nan), newton.converged)
        return LikelihoodState(newton, highest, state.like), status

    def result(self, state: LikelihoodState) -> PyTree:
        return state.unravelled(state.newton.point)

    def step(self, parameters: PyTree, units: Array, weights: Array) -> tuple[PyTree, Array]:
        """Take an undamped step. A parameter that the likelihood does not determine stays put."""
        point, unravel = ravel_pytree(parameters)
        fixed = lax.stop_gradient(point)
        sums = self.statistics(unravel(fixed), *lax.stop_gradient((units, weights)))
        curvature = -sums.expansion.hessian
        score, gradient = jax.value_and_grad(log_likelihood)(
            parameters, units, weights, self.log_density
        )
        pull = ravel_pytree(gradient)[0] + (curvature * (point - fixed)).sum(1)
        spread = divide(1, root(jnp.diagonal(curvature)))
        cutoff = float(jnp.finfo(point.dtype).eps) ** 0.5
        move = solve(curvature * spread * spread[:, None], spread * pull, cutoff)
        return unravel(fixed + spread * move), score
