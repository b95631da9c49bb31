"""The files that a path or a glob names, and the formats that their suffixes show."""

import glob
import os
import re
from pathlib import Path

type FilePath = str | os.PathLike[str]

PARQUET_SUFFIXES = {".parquet", ".pq", ".parq"}
TEXT_SUFFIXES = {".csv", ".tsv", ".txt", ".tab"}
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


def suffix_of(path: Path) -> str:
    """A file's suffix in lower case, before that of any compression."""
    if path.suffix in COMPRESSIONS:
        path = path.with_suffix("")
    return path.suffix.lower()


def _natural_order(path: Path) -> tuple[list[list[str | int]], Path]:
    """A sort key by which `part2` comes before `part10`."""
    pieces = (re.split(r"(\d+)", part) for part in path.parts)
    return [[int(x) if i % 2 else x for i, x in enumerate(each)] for each in pieces], path


def paths_of(data: object) -> list[Path]:
    """The files that a path or a glob names, in their natural order. Other data names none."""
    if not isinstance(data, str | os.PathLike):
        return []
    path = Path(data).expanduser()
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Name its files, as in '{path / '*.parquet'}'.")
    paths = [path] if path.exists() else [*map(Path, glob.glob(str(path), recursive=True))]
    if not paths:
        raise FileNotFoundError(f"No file matches {path}.")
    return sorted(paths, key=_natural_order)


def parquet_paths(data: object) -> list[Path]:
    """The files that `data` names if they are all Parquet, and else none."""
    paths = paths_of(data)
    return paths if set(map(suffix_of, paths)) <= PARQUET_SUFFIXES else []
