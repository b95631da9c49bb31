"""Running core functions: compiling, padding, memory, threads, devices and processes."""

from sda_jax.runtime.compiling import by_rows, compute, in_float64, launch
from sda_jax.runtime.database import in_database
from sda_jax.runtime.disk import Matrix, blank_rows, spans
from sda_jax.runtime.extras import optional
from sda_jax.runtime.jobs import n_threads, run_jobs, with_progress
from sda_jax.runtime.memory import available_memory, require_memory
from sda_jax.runtime.options import check_choice, check_count, check_tolerance, for_variable
from sda_jax.runtime.padding import aligned, pad, padded_bins, padded_size
from sda_jax.runtime.passes import Passes, PassesAtHand, Sample
from sda_jax.runtime.paths import (
    COMPRESSIONS,
    PARQUET_SUFFIXES,
    TEXT_SUFFIXES,
    FilePath,
    parquet_paths,
    paths_of,
    suffix_of,
)
from sda_jax.runtime.placement import DTYPES, HERE, Block, Placement, cast, padded_units
from sda_jax.runtime.processes import ALONE, Processes
from sda_jax.runtime.sorting import by_group, first_copies, stable_order
from sda_jax.runtime.units import UnitRows, Units, viewed_on_cpu

__all__ = [
    "ALONE",
    "COMPRESSIONS",
    "DTYPES",
    "HERE",
    "PARQUET_SUFFIXES",
    "TEXT_SUFFIXES",
    "Block",
    "FilePath",
    "Matrix",
    "Passes",
    "PassesAtHand",
    "Placement",
    "Processes",
    "Sample",
    "UnitRows",
    "Units",
    "aligned",
    "available_memory",
    "blank_rows",
    "by_group",
    "by_rows",
    "cast",
    "check_choice",
    "check_count",
    "check_tolerance",
    "compute",
    "first_copies",
    "for_variable",
    "in_database",
    "in_float64",
    "launch",
    "n_threads",
    "optional",
    "pad",
    "padded_bins",
    "padded_size",
    "padded_units",
    "parquet_paths",
    "paths_of",
    "require_memory",
    "run_jobs",
    "spans",
    "stable_order",
    "suffix_of",
    "viewed_on_cpu",
    "with_progress",
]
