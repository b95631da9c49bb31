import jax
import pytest


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(autouse=True, scope="package")
def discarded_programs():
    """The core's programs would take the memory mappings that later tests need for their own."""
    yield
    jax.clear_caches()
