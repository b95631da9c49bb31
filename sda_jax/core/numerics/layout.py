"""The sizes that suit the back end: what fits a core's cache would leave a GPU idle."""

import jax

# The numbers in an array that a GPU works on in one step.
GPU_NUMBERS = 2**28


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


def at_once(numbers_each: int) -> int | None:
    """The `batch_size` of a `lax.map` whose items each take so many numbers.

    A CPU takes one at a time. On a GPU each step of a loop is a launch, so it takes all that fit.
    """
    return None if on_cpu() else max(1, GPU_NUMBERS // max(numbers_each, 1))
