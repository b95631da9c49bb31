"""Optional dependencies, which load on use."""

from importlib import import_module
from types import ModuleType


def optional(module: str, extra: str) -> ModuleType:
    """Import a module, or raise an error that names the extra which installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {error.name}. Install the extra {extra!r}: pip install 'sda-jax[{extra}]'."
        ) from None
