"""The files of a table that Spark, Hive, Dask or pandas wrote as a folder, and its hive partitions."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.outputs import file_starts_with
from kimbal_dsl.io.paths import PARQUET_ENDINGS, ending
from kimbal_dsl.parsing.arrow import from_numpy, text_array

_MAGIC_BYTES = b"PAR1"
# What a folder's name holds for a partition whose value is null.
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# A whole number that int64 holds and that loses nothing by it, as `007` would.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
# The endings of linked data, whose folder stays a graph whatever else it holds.
_GRAPH_FOLDER_ENDINGS = (".html", ".htm", ".content")
# Table formats that keep the files of deleted rows, with the entry that marks each.
_VERSIONED_TABLES = {"Delta Lake": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}


def is_parquet_folder(path: Path) -> bool:
    """Whether it is a folder that holds one table in Parquet files."""
    if not path.is_dir():
        return False
    if not (files := list(_visible_files(path))):
        return (path / "_SUCCESS").exists()  # All that Spark writes of a partitioned table without rows.
    return not any(ending(file) in _GRAPH_FOLDER_ENDINGS for file in files) and any(map(_is_parquet, files))


def list_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """The Parquet files in natural order, with `part-2` before `part-10`, and the other visible files."""
    for name, pattern in _VERSIONED_TABLES.items():
        if any(folder.glob(pattern)):
            raise KimbalError(
                f"`{folder.name}` is a table of {name}, whose files may hold rows that were since deleted",
                "export its current rows as plain Parquet",
            )
    files = sorted(_visible_files(folder), key=lambda file: _natural_key(file.relative_to(folder)))
    others = {file for file in files if not _is_parquet(file)}
    return [file for file in files if file not in others], [file for file in files if file in others]


def partition_columns(folder: Path, files: list[Path]) -> dict[str, pa.Array]:
    """For each key of subfolders such as `year=2024`, its value for each file: int64 if all are whole."""
    by_file = [_partitions(file.relative_to(folder)) for file in files]
    for file, partitions in zip(files, by_file, strict=True):
        if partitions.keys() != by_file[0].keys():
            raise KimbalError(
                f"`{file.relative_to(folder)}` and `{files[0].relative_to(folder)}` in `{folder.name}` "
                "are not partitioned alike",
                "keep only the files of one table in the folder",
            )
    return {key: _partition_values([partitions[key] for partitions in by_file]) for key in by_file[0]}


def _partitions(file: Path) -> dict[str, str]:
    """The keys and values in the names of a file's folders, without their URL escapes."""
    pairs = (part.split("=", 1) for part in file.parent.parts if "=" in part)
    return {unquote(key): unquote(value) for key, value in pairs}


def _partition_values(texts: list[str]) -> pa.Array:
    texts = ["" if text == _NULL_PARTITION else text for text in texts]
    if not all(map(_INTEGER.fullmatch, filter(None, texts))):
        return text_array(texts)
    numbers = np.array([int(text or 0) for text in texts], np.int64)
    return from_numpy(numbers, np.array([bool(text) for text in texts]))


def _visible_files(folder: Path) -> Iterator[Path]:
    """Those that Spark would read: not `_SUCCESS`, `.part-0.crc` or what lies in `_temporary`."""
    for file in folder.rglob("*"):
        parts = file.relative_to(folder).parts
        if (
            not any(part[0] == "." or (part[0] == "_" and "=" not in part) for part in parts)
            and file.is_file()
        ):
            yield file


def _is_parquet(file: Path) -> bool:
    """Hive and Athena give their files no ending."""
    return file.suffix.lower() in PARQUET_ENDINGS or (
        not file.suffix and file_starts_with(file, _MAGIC_BYTES)
    )


def _natural_key(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", path.as_posix())
    return [int(piece) if position % 2 else piece for position, piece in enumerate(pieces)], path.as_posix()
