"""The Skew-Normal as a NumPyro distribution. It needs the extra `numpyro`."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from sda_jax import core
from sda_jax.runtime import optional

optional("numpyro", extra="numpyro")

from numpyro.distributions import Distribution, constraints  # noqa: E402
from numpyro.distributions.util import promote_shapes, validate_sample  # noqa: E402

__all__ = ["SkewNormal"]


class SkewNormal(Distribution):
    """The multivariate Skew-Normal in the free chart, where any values are admissible.

    Parameters
    ----------
    loc
        The mean, of shape `(..., d)`.
    scale_tril
        The lower Cholesky factor of the covariance, of shape `(..., d, d)`.
    a
        The direction of skewness in white coordinates, of shape `(..., d)`. Its length is
        Azzalini's α*, and at 0 the distribution is Gaussian.
    validate_args
        Whether NumPyro checks the parameters and the values against their constraints.
    """

    arg_constraints = {  # noqa: RUF012
        "loc": constraints.real_vector,
        "scale_tril": constraints.lower_cholesky,
        "a": constraints.real_vector,
    }
    support = constraints.real_vector
    reparametrized_params = ["loc", "scale_tril", "a"]  # noqa: RUF012

    def __init__(
        self,
        loc: ArrayLike,
        scale_tril: ArrayLike,
        a: ArrayLike,
        *,
        validate_args: bool | None = None,
    ) -> None:
        loc, scale_tril, a = map(jnp.asarray, (loc, scale_tril, a))
        event_shape = scale_tril.shape[-1:]
        if not (
            event_shape
            and {x[-1:] for x in (loc.shape, scale_tril.shape[:-1], a.shape)} == {event_shape}
        ):
            raise ValueError(
                "loc, scale_tril and a need the shapes (..., d), (..., d, d) and (..., d), not "
                f"{loc.shape}, {scale_tril.shape} and {a.shape}."
            )
        matrices = promote_shapes(loc[..., None], scale_tril, a[..., None])
        self.loc, self.scale_tril, self.a = matrices[0][..., 0], matrices[1], matrices[2][..., 0]
        batch_shape = jnp.broadcast_shapes(*(matrix.shape for matrix in matrices))[:-2]
        super().__init__(batch_shape, event_shape, validate_args=validate_args)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draw values of the shape `sample_shape + batch_shape + event_shape`."""
        shape = (*sample_shape, *self.batch_shape)
        return core.sample_skew_normal(key, self.loc, self.scale_tril, self.a, shape)

    @validate_sample
    def log_prob(self, value: Array) -> Array:
        """The log-density of each value."""
        return core.skew_normal_logpdf_free(value, self.loc, self.scale_tril, self.a)

    def _centred(self) -> core.CenteredParameters:
        return core.free_to_centered(self.loc, self.scale_tril, self.a)

    @property
    def mean(self) -> Array:
        """The mean of each coordinate."""
        return jnp.broadcast_to(self.loc, self.shape())

    @property
    def covariance_matrix(self) -> Array:
        """The covariance of the coordinates."""
        return jnp.broadcast_to(self._centred().covariance, (*self.shape(), *self.event_shape))

    @property
    def variance(self) -> Array:
        """The variance of each coordinate."""
        return jnp.diagonal(self.covariance_matrix, axis1=-2, axis2=-1)

    @property
    def skewness(self) -> Array:
        """The skewness γ₁ of each coordinate."""
        return jnp.broadcast_to(self._centred().skewness, self.shape())
