"""Series of cells over time: exponential smoothing, and sums over moving windows."""

from sda_jax.core.series.smoothing import Gains, SmoothingState, smooth
from sda_jax.core.series.windows import Windows, masses_and_moments, window_sums

__all__ = ["Gains", "SmoothingState", "Windows", "masses_and_moments", "smooth", "window_sums"]
