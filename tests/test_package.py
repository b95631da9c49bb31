"""The package as a whole: its layers, its effects on the process, its docs and benchmarks."""

import ast
import re
import subprocess
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest

import sda_jax as sda
from benchmarks.jobs import JOBS

ROOT = Path(__file__).parent.parent
# A folder imports only itself and those on earlier lines.
LAYERS = [
    ["core.numerics"],
    ["core.solvers", "core.cells"],
    ["core.geometry"],
    ["core.likelihoods", "core.regression", "core.clustering", "core.joint"],
    ["core.records", "core.series"],
    ["core"],
    ["runtime"],
    ["variables"],
    ["tables"],
    ["aggregation"],
    ["stats", "io"],
    ["models", "datasets"],
    ["plot"],
]
RANKS = {folder: rank for rank, folders in enumerate(LAYERS) for folder in folders}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def layer_of(parts):
    return next(name for n in (2, 1) if (name := ".".join(parts[:n])) in RANKS)


def package_imports():
    """Each module's path and layer, with the layer and the full name of something it imports."""
    for path in (ROOT / "sda_jax").glob("*/**/*.py"):
        layer = layer_of(path.relative_to(ROOT).parts[1:])
        for package, *rest in imports(path):
            yield path, layer, layer_of(rest) if package == "sda_jax" else None, [package, *rest]


def test_each_layer_imports_only_those_before_it():
    for path, layer, imported, name in package_imports():
        if imported:
            assert imported == layer or RANKS[imported] < RANKS[layer], f"{path} imports {name}"
        elif layer.startswith("core"):
            assert name[0] in {"jax", "jaxtyping", *sys.stdlib_module_names}


def test_the_lower_layers_are_used_through_their_public_names():
    for path, layer, imported, name in package_imports():
        if imported and imported != layer and RANKS[imported] <= RANKS["variables"]:
            folder = import_module(f"sda_jax.{imported}")
            below = name[1 + len(imported.split(".")) :]
            assert below in [[], *([x] for x in folder.__all__)], f"{path} imports {name}"


def test_only_the_runtime_and_sources_know_where_units_are():
    allowed = ROOT / "sda_jax" / "runtime", ROOT / "sda_jax" / "tables" / "sources"
    for path in (ROOT / "sda_jax").rglob("*.py"):
        if path.parent not in allowed:
            nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
            assert not used & {"placement", "processes", "process_index", "process_count"}, path


def test_no_folder_is_crowded():
    files = Counter(
        path.parent for top in ("sda_jax", "tests") for path in ROOT.glob(f"{top}/**/*.py")
    )
    assert max(files.values()) <= 16, files.most_common(1)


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
def test_pages_run_and_their_links_exist(page, request):
    if page.name == "mixtures.md":
        request.getfixturevalue("optimised")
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


@pytest.mark.parametrize("name", [name for name in JOBS if name.startswith("small")])
@pytest.mark.slow
def test_benchmark_checks_accept_only_the_right_answer(name):
    job = JOBS[name]
    job.check(job.data(0), job.run(job.data(0)), None)
    with pytest.raises(AssertionError):
        job.check(job.data(0), job.run(job.data(1)), None)
