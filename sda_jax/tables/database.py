"""Embedded DuckDB, which is imported on first use."""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


@contextmanager
def connect() -> Iterator["DuckDBPyConnection"]:
    """A private database that downloads nothing and spills only into a temporary folder."""
    import duckdb

    with (
        TemporaryDirectory(prefix="sda_jax-") as folder,
        duckdb.connect(
            config={
                "temp_directory": folder,
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
            }
        ) as connection,
    ):
        connection.execute("SET enable_progress_bar = false")
        yield connection
