import gc
import os
import tempfile

import jax
import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sda_jax.core.numerics import layout
from sda_jax.runtime import compiling

# Most of the tests' time is compilation, which these flags shorten.
QUICK_COMPILATION = [
    "--xla_backend_optimization_level=0",
    "--xla_llvm_disable_expensive_passes=true",
    "--xla_cpu_parallel_codegen_split_count=1",
]
os.environ.setdefault("XLA_FLAGS", " ".join(QUICK_COMPILATION))
compiling._LIGHT["xla_backend_optimization_level"] = 0
CACHE = "JAX_COMPILATION_CACHE_DIR"
# Tracing makes millions of objects, and the garbage collector would go over them again and again.
gc.set_threshold(100_000, 20, 100)

matplotlib.use("agg")
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# The tests of a group share compiled programs, so one worker runs them all, in this order. The
# longest groups start first, and the other files then fill the gaps.
GROUPS = {
    "tests/tables/": "scale",
    "tests/runtime/": "scale",
    "tests/models/interval/": "interval",
    "tests/core/": "core",
    "tests/test_": "docs",
    "sda_jax/": "docs",
    "tests/models/": "models",
    "tests/stats/": "models",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Order the tests by group. Those that discard compiled programs lose least at its start."""
    paths, groups, places = list(GROUPS), list(GROUPS.values()), {}
    for item in items:
        matches = (i for i, path in enumerate(paths) if item.nodeid.startswith(path))
        position = next(matches, len(paths))
        group = groups[position] if position < len(paths) else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))
        if {"compilations", "gpu_layout"} & set(item.fixturenames) and group in groups:
            position = groups.index(group) - 0.5
        places[item] = position
    items.sort(key=places.get)


def pytest_configure(config):
    """Let the workers and the processes that tests start share their programs, for this one run."""
    if not hasattr(config, "workerinput") and CACHE not in os.environ:
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ[CACHE] = folder.name
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    jax.config.update("jax_compilation_cache_dir", os.environ[CACHE])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def pytest_collection_finish():
    """Spare the garbage collector the imported modules and the tests, which last to the end."""
    given(st.none())(lambda _: None)()  # at its first run, Hypothesis looks for objects in them
    gc.freeze()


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


@pytest.fixture
def optimised(monkeypatch):
    """Optimise the package's heavy programs, for fits that run far longer than they compile."""
    for options in (compiling._TUNED, compiling._LIGHT):
        monkeypatch.setitem(options, "xla_backend_optimization_level", 1)


@pytest.fixture
def gpu_layout(monkeypatch):
    """Lay out all work as for a GPU, though it runs on the CPU.

    Traces do not know their layout, so they are dropped before and after. To compare with the
    CPU's layout, compute that first and then call `request.getfixturevalue("gpu_layout")`.
    """
    monkeypatch.setattr(layout, "platform", lambda: "gpu")
    jax.clear_caches()
    yield
    jax.clear_caches()


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")
