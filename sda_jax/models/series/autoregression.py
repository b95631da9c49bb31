"""Forecasts by autoregression on quantile functions."""

import numpy as np

from sda_jax.core.regression import weighted
from sda_jax.models.series.forecaster import Forecaster, checked_period, require_cells
from sda_jax.runtime import check_count, require_memory
from sda_jax.variables import Limits

# The highest order that is tried, and the highest that may be asked for.
MOST_TRIED, MOST_LAGS = 14, 1000
_BLOCK_TIMES = 2**11


def _lag_products(deviations: np.ndarray, widths: np.ndarray, order: int) -> np.ndarray:
    """In row h, each curve's Mallows product with that h steps earlier, or 0 if there is none."""
    n = len(deviations)
    require_memory(n * (order + 1), f"order={order}", "Ask for fewer lags.")
    products, flat = np.zeros((order + 1, n)), deviations.reshape(n, -1)
    for first in range(0, n, _BLOCK_TIMES):
        block = weighted(deviations[first : first + _BLOCK_TIMES], widths).reshape(
            -1, flat.shape[1]
        )
        for lag in range(order + 1):
            later = flat[first + lag : first + lag + _BLOCK_TIMES]
            products[lag, first + lag :][: len(later)] = np.vecdot(later, block[: len(later)])
    return products


def _gram(products: np.ndarray, order: int) -> np.ndarray:
    """The products of a series and its first lags, over the times that have all those lags."""
    n, gram = products.shape[1], np.empty((order + 1, order + 1))
    for lag, row in enumerate(products[: order + 1]):
        shifts = np.arange(order + 1 - lag)
        # Each step along a diagonal takes in one earlier time, and leaves out the latest.
        changes = row[order - shifts[1:]] - row[n - shifts[1:]]
        gram[shifts, shifts + lag] = gram[shifts + lag, shifts] = np.cumsum(
            [row[order:].sum(), *changes]
        )
    return gram


def _least_squares(gram: np.ndarray) -> tuple[np.ndarray, float]:
    """The coefficients of the lags, and the squared error that they leave."""
    coefficients = np.linalg.lstsq(gram[1:, 1:], gram[1:, 0], rcond=1e-12)[0]
    return coefficients, gram[0, 0] - coefficients @ gram[1:, 0]


def _best_order(products: np.ndarray) -> int:
    """The order with the least AIC, corrected for small samples, on the times that all share."""
    most = len(products) - 1
    gram, n, orders = _gram(products, most), products.shape[1] - most, np.arange(most + 1)
    if not most or gram[0, 0] <= 0:
        return 0
    errors = np.array([_least_squares(gram[: p + 1, : p + 1])[1] for p in orders]) / gram[0, 0]
    return int(np.argmin(np.log(np.maximum(errors, 1e-12)) + 2 * (orders + 1) / (n - orders - 2)))


class Autoregression(Forecaster):
    """Forecast a cell's deviation from the barycenter as a weighted sum of earlier deviations.

    Deviations are differences of quantile functions, and each lag has one coefficient (Zhang,
    Kokoszka and Petersen, 2022). A forecast is the nearest valid cell.

    Parameters
    ----------
    order : int, optional
        The number of lags. By default, that from 0 to 14 with the least AIC.
    period : int, optional
        The number of cells in a seasonal cycle. Each season then has its own barycenter.
    bounds : pair, optional
        The `(lowest, highest)` values that a forecast may have. Either may be None.

    Attributes
    ----------
    order_ : int
    coef_ : ndarray
        The coefficient of each lag, from the latest.

    Examples
    --------
    >>> import sda_jax as sda
    >>> model = Autoregression(order=1).fit(sda.intervals([0, 4] * 3, [2, 8] * 3))
    >>> model.coef_.round(6)
    array([-1.])
    """

    def __init__(
        self, order: int | None = None, *, period: int | None = None, bounds: Limits | None = None
    ) -> None:
        self.order = order
        self.period = period
        self.bounds = bounds

    def _centres_at(self, start: int, stop: int) -> np.ndarray:
        """The barycenter of the season at each of these positions, or the only one."""
        period = len(self._centres)
        return self._centres if period == 1 else self._centres[np.arange(start, stop) % period]

    def _learn(self, curves: np.ndarray) -> None:
        n = self._n_times = len(curves)
        period, most = checked_period(self.period, n), min(max(n - 2, 0) // 3, MOST_TRIED)
        if self.order is not None:
            check_count("order", self.order, least=0, most=MOST_LAGS)
            require_cells(n, 2 * self.order + 1, f"order={self.order}")
            most = self.order
        self._centres = np.array([curves[season::period].mean(0) for season in range(period)])
        deviations = curves - self._centres_at(0, n)
        products = _lag_products(deviations, self._grid.widths, most)
        self.order_ = _best_order(products) if self.order is None else self.order
        self.coef_, _ = _least_squares(_gram(products, self.order_))
        self._latest = deviations[n - self.order_ :].copy()

    def _following(self, h: int) -> np.ndarray:
        p = self.order_
        deviations = np.concatenate([self._latest, np.empty((h, *self._grid.shape))])
        for t in range(h):
            deviations[t + p] = np.tensordot(self.coef_[::-1], deviations[t : t + p], 1)
        return deviations[p:] + self._centres_at(self._n_times, self._n_times + h)

    def _one_step(self, curves: np.ndarray, start: int) -> np.ndarray:
        n, p = len(curves), self.order_
        deviations = curves[start - p :] - self._centres_at(start - p, n)
        lagged = np.lib.stride_tricks.sliding_window_view(deviations, p, axis=0)[: n - start]
        return lagged @ self.coef_[::-1].copy() + self._centres_at(start, n)

    def _chosen(self) -> dict[str, float]:
        seasonal = {"period": len(self._centres)} if len(self._centres) > 1 else {}
        lags = {f"lag {lag}": value for lag, value in enumerate(self.coef_, 1)}
        return {"order": self.order_} | seasonal | lags
