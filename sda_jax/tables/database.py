"""Embedded DuckDB, which is imported and started on first use."""

import atexit
import os
import shutil
import tempfile
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


@cache
def _database(process: int) -> "DuckDBPyConnection":
    """Starting one costs more than a small query, so each process keeps its own."""
    import duckdb

    folder = tempfile.mkdtemp(prefix="sda_jax-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return duckdb.connect(
        config={
            "temp_directory": folder,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
        }
    )


def connect() -> "DuckDBPyConnection":
    """A private connection, which downloads nothing and spills only into a temporary folder."""
    connection = _database(os.getpid()).cursor()
    connection.execute("SET enable_progress_bar = false")
    return connection
