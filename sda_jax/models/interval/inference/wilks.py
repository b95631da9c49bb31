"""The exact null distribution of Gaussian likelihood ratios.

Regress each coordinate on those before it in its block, and on any groups. The likelihood ratio is
then a product of ratios of residual sums of squares, which are independent Beta variables.
"""

import numpy as np
from scipy import optimize, special


def n_regressors(mask: np.ndarray, n_groups: int = 1) -> np.ndarray:
    """Count, for each coordinate, the means and earlier coordinates that explain it."""
    return n_groups + np.tril(mask, -1).sum(1)


def exact_pvalue(statistic: float, n: int, fewer: np.ndarray, more: np.ndarray) -> float:
    """Give the chance that −2 ln λ exceeds `statistic`, from the two models' `n_regressors`.

    It inverts the moment generating function of −Σ ln Beta on a contour through the saddle point,
    which keeps its relative accuracy far into the tail.
    """
    x, differ = statistic / n, more > fewer
    a, total = (n - more[differ]) / 2, (n - fewer[differ]) / 2
    if statistic < 1e-12:
        return 1.0

    def cumulant(order: int, s: float) -> float:
        terms = special.polygamma(order - 1, a - s) - special.polygamma(order - 1, total - s)
        return (-1) ** order * terms.sum()

    limits = a.min() * np.array([1e-12, 1 - 1e-14])
    saddle = optimize.brentq(lambda s: cumulant(1, s) - x - 1 / s, *limits, rtol=1e-12)
    width = (cumulant(2, saddle) + saddle**-2) ** -0.5
    bend, step = cumulant(3, saddle) * width**3 / 6, 1 / 16
    t = step * (np.arange(320) + 0.5)
    u = np.sinh(t)
    s = saddle + width * (1j * u + bend * u**2)
    # Beyond this the factor exp(−sx) leaves nothing, and the gamma functions only their rounding.
    s, t, u = (each[(s.real - saddle) * x < 2000] for each in (s, t, u))
    ratios = special.loggamma(a - s[:, None]) - special.loggamma(total - s[:, None])
    exponent = (ratios + special.gammaln(total) - special.gammaln(a)).sum(1) - s * x
    integrand = np.exp(exponent) / s * width * (1j + 2 * bend * u) * np.cosh(t)
    return float(np.clip(integrand.imag.sum() * step / np.pi, 0, 1))
