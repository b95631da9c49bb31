"""Local Fréchet regression (Petersen and Müller, 2019): local-linear weights of the units."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from sda_jax.core.numerics import cholesky_factors, einsum, pivot_shortfalls, times
from sda_jax.core.regression.curves import Curves, combined


def local_prediction(
    at: Float[Array, "k p"],
    x: Float[Array, "n p"],
    weights: Float[Array, " n"],
    curves: Float[Array, "n ends m"],
    least_variances: Float[Array, " p"],
) -> Curves:
    """The value `at` each point of a plane that is fitted to the units near it.

    The covariates are measured in bandwidths, and the kernel is Gaussian. Where the units near a
    point vary by less than `least_variances`, the slope shrinks, so that no gap in the data gives a
    wild prediction.
    """
    gaps = [x[None, :, j] - at[:, j, None] for j in range(x.shape[1])]
    kernel = jax.nn.softmax(jnp.log(weights) - sum(gap**2 for gap in gaps) / 2, axis=1)
    means = [(kernel * gap).sum(1) for gap in gaps]
    centred = [gap - mean[:, None] for gap, mean in zip(gaps, means, strict=True)]
    covariance = jnp.array([[(kernel * a * b).sum(1) for a in centred] for b in centred]).T
    raised = pivot_shortfalls(covariance, least_variances)[..., None] * jnp.eye(len(gaps))
    inverse = cholesky_factors(covariance + raised).inverse
    direction = einsum("kij,ki->jk", inverse, times(inverse, jnp.stack(means, axis=1)))
    tilt = sum(gap * along[:, None] for gap, along in zip(centred, direction, strict=True))
    return combined(kernel * (1 - tilt), curves)
