import os

import jax
import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

# Most of the tests' time is compilation, and these settings save a quarter of it.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_parallel_codegen_split_count=1",
)
matplotlib.use("agg")
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def compilations():
    """The names of the functions that XLA compiles while the test runs."""
    names = []

    def listen(event, _, fun_name=None, **__):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    jax.clear_caches()
    jax.monitoring.register_event_duration_secs_listener(listen)
    yield names
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")
