"""The package as a whole: its layers, its effects on the process, its data, docs and examples."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sda_jax as sda
from benchmarks.jobs import JOBS

ROOT = Path(__file__).parent.parent
RANKS = {"core": 0, "tables": 1, "stats": 2, "io": 2, "models": 3, "datasets": 3, "plot": 4}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_each_layer_imports_only_those_before_it():
    for path in (ROOT / "sda_jax").glob("*/**/*.py"):
        layer = path.relative_to(ROOT).parts[1]
        for package, *rest in imports(path):
            if package == "sda_jax":
                assert rest[0] == layer or RANKS[rest[0]] < RANKS[layer], f"{path} imports {rest}"
            elif layer == "core":
                assert package in {"jax", "jaxtyping", "optax", "chex", *sys.stdlib_module_names}


def test_jax_settings_are_left_alone_and_do_not_matter():
    program = """
import sys, jax
jax.config.update("jax_numpy_rank_promotion", "raise")
before = dict(jax.config.values)
import sda_jax as sda
far = sda.intervals([1e9, 1e9 + 1], [1e9 + 1, 1e9 + 2])
assert sda.pairwise_distances(far).iloc[0, 1] == 1
assert dict(jax.config.values) == before and jax.numpy.zeros(1).dtype == "float32"
assert not {"duckdb", "matplotlib", "rdata"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=ROOT)


@pytest.mark.parametrize("module", [sda, sda.core, sda.datasets, sda.plot])
def test_every_public_name_is_documented(module):
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    for name in module.__all__:
        assert getattr(module, name).__doc__
        assert re.search(rf"[`.]{name}\b", text), f"{name} is not in the docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages_run_and_their_links_exist(page):
    text = page.read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    for link in re.findall(r"\]\(([\w./]+\.(?:md|py))\)", text):
        assert (page.parent / link).exists()


def test_the_manual_builds_with_its_reference(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "mkdocs", "build", "-q", "-d", tmp_path], check=True, cwd=ROOT
    )
    reference = (tmp_path / "reference" / "index.html").read_text(encoding="utf-8")
    for module in (sda, sda.core, sda.datasets, sda.plot):
        assert all(f'{name}"' in reference for name in module.__all__)


@pytest.mark.parametrize("shared", [False, True])
def test_simulator(shared):
    table = sda.datasets.make_histograms(2000, 2, 4, shared_weights=shared, random_state=1)
    assert table.equals(
        sda.datasets.make_histograms(2000, 2, 4, shared_weights=shared, random_state=1)
    )
    assert np.allclose(table.iloc[0, 0].weight, 0.25) == shared
    assert table["x0"].sda.mean().corr(table["x1"].sda.mean()) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("name", [name for name in JOBS if name.startswith("small")])
def test_benchmark_checks_accept_only_the_right_answer(name):
    job = JOBS[name]
    job.check(job.data(0), job.run(job.data(0)), None)
    with pytest.raises(AssertionError):
        job.check(job.data(0), job.run(job.data(1)), None)
