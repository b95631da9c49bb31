"""The sizes that suit the back end: what fits a core's cache would leave a GPU idle."""

import jax


def platform() -> str:
    """The kind of JAX's default device. Every choice of a layout follows from it."""
    device = jax.config.jax_default_device  # type: ignore[attr-defined]
    return getattr(device, "platform", device) or jax.default_backend()


def on_cpu() -> bool:
    """Whether JAX's default device is a CPU."""
    return platform() == "cpu"


def block_size(for_cpu: int, factor: int = 256) -> int:
    """The size of a block of work: `for_cpu` on a CPU, and `factor` times that elsewhere."""
    return for_cpu if on_cpu() else factor * for_cpu
