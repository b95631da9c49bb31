"""Forecasts by exponential smoothing."""

from numbers import Real

import numpy as np

from sda_jax.core.series import Gains, SmoothingState, smooth
from sda_jax.models.series.forecaster import Forecaster, checked_period
from sda_jax.runtime import compute, pad, padded_size, require_memory
from sda_jax.variables import Limits

# The gains that are tried first. A second search then looks between the best α's neighbours.
_ALPHAS = np.array([1, 0.8, 0.6, 0.45, 0.3, 0.2, 0.12, 0.07, 0.04, 0.02, 0.007, 0.002])
_GAMMAS = np.array([0, 0.05, 0.2, 0.5])
# The gains are chosen on the latest so many cells, or cycles if those are more.
TUNING_CELLS, TUNING_CYCLES = 2**14, 8


def _tried(name: str, given: float | None, candidates: np.ndarray) -> np.ndarray:
    """The values to try for a gain."""
    if given is None:
        return candidates
    if not isinstance(given, Real) or not 0 <= given <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, or None, not {given!r}.")
    return np.array([given], float)


class ExponentialSmoothing(Forecaster):
    """Forecast the barycenter of the past cells, with weights that fade with their age.

    The level starts at the first cell, and each later cell moves it by the share `alpha` (Arroyo,
    González-Rivera, Maté and Muñoz San Roque, 2011). With a `period`, each season adds its own
    difference to the level's quantile function, and a forecast is the nearest valid cell.

    Parameters
    ----------
    alpha : float, optional
        The weight of the latest cell. By default, that with the least one-step error in the past.
    period : int, optional
        The number of cells in a seasonal cycle, such as 7 for days.
    gamma : float, optional
        The share of the remaining error that goes to its season; at 0, seasons are running means.
        By default it is chosen with `alpha`.
    bounds : pair, optional
        The `(lowest, highest)` values that a forecast may have. Either may be None.

    Attributes
    ----------
    alpha_, gamma_ : float
        The gains in use.

    Examples
    --------
    >>> import sda_jax as sda
    >>> ExponentialSmoothing(alpha=0.5).fit(sda.intervals([0, 2, 5], [2, 6, 8])).forecast()
    3    [3.0, 6.0]
    dtype: interval
    """

    def __init__(
        self,
        alpha: float | None = None,
        *,
        period: int | None = None,
        gamma: float | None = None,
        bounds: Limits | None = None,
    ) -> None:
        self.alpha = alpha
        self.period = period
        self.gamma = gamma
        self.bounds = bounds

    def _run(
        self, curves: np.ndarray, gains: Gains, record: bool = False
    ) -> tuple[SmoothingState, np.ndarray]:
        n_floats = 2 * self._period * len(gains.alpha) * curves[0].size
        require_memory(n_floats, f"period={self._period:,}", "Give alpha and gamma.")
        arguments = pad(curves, padded_size(len(curves))), len(curves), self._grid.widths, gains
        heavy = self._grid.is_heavy(len(curves) * len(gains.alpha))
        return compute(smooth, *arguments, heavy=heavy, period=self._period, record=record)

    def _best(self, curves: np.ndarray, alphas: np.ndarray, gammas: np.ndarray) -> Gains:
        """The pair of gains with the least squared one-step error."""
        gains = Gains(*(x.ravel() for x in np.meshgrid(alphas, gammas)))
        if len(gains.alpha) == 1:
            return gains
        state, _ = self._run(curves[-max(TUNING_CELLS, TUNING_CYCLES * self._period) :], gains)
        best = [state.squared_error.argmin()]
        return Gains(gains.alpha[best], gains.gamma[best])

    def _learn(self, curves: np.ndarray) -> None:
        self._period = checked_period(self.period, len(curves))
        gammas = _tried("gamma", self.gamma, _GAMMAS if self._period > 1 else _GAMMAS[:1])
        gains = self._best(curves, _tried("alpha", self.alpha, _ALPHAS), gammas)
        if self.alpha is None:
            place = np.flatnonzero(gains.alpha == _ALPHAS)[0]
            above, below = _ALPHAS.take([place - 1, place + 1], mode="clip")
            finer = np.append(gains.alpha, np.linspace(above, below, len(_ALPHAS) + 1)[1:-1])
            gains = self._best(curves, finer, gains.gamma)
        self._gains, self._n_times = gains, len(curves)
        self.alpha_, self.gamma_ = gains.alpha.item(), gains.gamma.item()
        self._cycle = self._final_cycle(curves)

    def _final_cycle(self, curves: np.ndarray) -> np.ndarray:
        """The forecast for each season. Without seasons it is a barycenter, and needs no pass."""
        if self._period > 1:
            state, _ = self._run(curves, self._gains)
            return np.asarray(state.level + state.seasons[:, 0])
        weights = (1 - self.alpha_) ** np.arange(len(curves) - 1, -1, -1)
        weights[1:] *= self.alpha_
        return np.einsum("t,tem->em", weights, curves)[None]

    def _following(self, h: int) -> np.ndarray:
        seasons = (self._n_times + np.arange(h)) % self._period
        return self._cycle.take(seasons, axis=0)

    def _one_step(self, curves: np.ndarray, start: int) -> np.ndarray:
        _, forecasts = self._run(curves, self._gains, record=True)
        return forecasts[start : len(curves), 0]

    def _chosen(self) -> dict[str, float]:
        seasonal = {"period": self._period, "gamma": self.gamma_} if self._period > 1 else {}
        return {"alpha": self.alpha_} | seasonal
