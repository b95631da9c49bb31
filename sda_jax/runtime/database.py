"""Embedded DuckDB, which is imported and started on first use."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


@cache
def _database(process_id: int) -> "DuckDBPyConnection":
    """This process's database, which is kept since starting one costs more than a small query."""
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


def in_database[Result](work: Callable[["DuckDBPyConnection"], Result]) -> Result:
    """Do `work` on a private connection, which downloads nothing and spills to a temporary folder.

    It runs in a thread, since in the main one DuckDB hears Ctrl-C late, as a `RuntimeError`.
    """
    with _database(os.getpid()).cursor() as connection, ThreadPoolExecutor(1) as thread:
        connection.execute("SET enable_progress_bar = false")
        result = thread.submit(work, connection)
        try:
            return result.result()
        finally:
            while not result.done():
                connection.interrupt()
                wait([result], timeout=0.01)
