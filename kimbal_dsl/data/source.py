"""Finds the file that a spec names, checks its hash and hands it to the reader for its format."""

import hashlib
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import counted
from kimbal_dsl.data import downloads
from kimbal_dsl.data.dataset import Dataset
from kimbal_dsl.data.delimited import read_csv
from kimbal_dsl.data.encode import encode, encode_labelled, encode_rows
from kimbal_dsl.data.names import SAMPLES as SAMPLES
from kimbal_dsl.data.names import ending, locate, locate_test
from kimbal_dsl.data.names import sample_names as sample_names
from kimbal_dsl.data.options import DataOptions
from kimbal_dsl.data.raw import RawTable
from kimbal_dsl.data.table import Schema, Table

READERS: dict[str, Callable[[Path, DataOptions], RawTable]] = {
    ".csv": read_csv,
    ".txt": read_csv,
    "": read_csv,
}
_LINKED_ENDINGS = (".content", ".cites", ".graphml")
_FOR_LINKS = ("id", "text", "edges", "site", "ignore")


def load(name: str, options: DataOptions, base: Path, *, quoted: bool) -> Dataset:
    """Read and encode a source. A quoted name is a path from `base`; see `locate` for a bare one."""
    path = locate(name, base, quoted=quoted)
    options = downloads.options_for(name, path, options)
    if path.is_dir() or ending(path) in _LINKED_ENDINGS or any(getattr(options, name) for name in _FOR_LINKS):
        from kimbal_dsl.data.linked.source import load_linked  # It reads its files through this module.

        return load_linked(path, options, base)
    check_hashes((path,), options.sha256)
    return replace(encode(read(path, options), options), files=(path,))


def load_test(name: str, options: DataOptions, base: Path, like: Dataset) -> Table:
    """A second file's labelled rows in `like`'s schema. Of `options`, only those on reading cells apply."""
    path = locate_test(name, base)
    return encode_labelled(read_like(path, options, like.table.schema), like.table.schema, options.missing)


def stream_rows(path: Path, options: DataOptions, schema: Schema, notes: list[str]) -> Iterator[np.ndarray]:
    """A file's rows in `schema`'s columns, batch by batch. `notes` is filled in by the end."""
    X, found = encode_rows(read_like(path, options, schema), schema, options.missing)
    notes += found
    yield X


def read_like(path: Path, options: DataOptions, schema: Schema) -> RawTable:
    """A file's raw columns for `encode_rows`, with the spelling of `schema`'s categories and classes kept."""
    categorical = tuple(column.name for column in schema.columns if column.categories is not None)
    return read(path, replace(options, target=schema.target, categorical=categorical))


def read(path: Path, options: DataOptions) -> RawTable:
    """A file's raw columns, by the reader for its ending."""
    if path.is_dir():
        raise KimbalError(f"`{path}` is a folder", "name a file in it")
    if (reader := READERS.get(ending(path))) is None:
        raise KimbalError(f"`{path.name}` is not in a format that kimbal reads", "save it as CSV")
    try:
        return reader(path, options)
    except OSError as error:
        raise _unreadable(path, error) from None


def file_hash(path: Path) -> str:
    """The SHA-256 of a file's bytes, as `sha256=` takes it. A folder's covers its files and their names."""
    if path.is_dir():
        names = sorted(file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file())
        listing = "".join(f"{file_hash(path / name)}  {name}\n" for name in names if "/." not in f"/{name}")
        return hashlib.sha256(os.fsencode(listing)).hexdigest()
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise _unreadable(path, error) from None


def check_hashes(files: tuple[Path, ...], expected: tuple[str, ...]) -> None:
    if expected and len(expected) != len(files):
        raise KimbalError(
            f"`sha256=` lists {counted(len(expected), 'hash', 'hashes')} for {counted(len(files), 'file')}",
            "give one hash for each file",
        )
    for path, wanted in zip(files, expected, strict=False):
        if (actual := file_hash(path)) != wanted.lower():
            raise KimbalError(
                f"the data differs: `{path.name}` is not the file that `sha256=` pins",
                f'restore that file or, to accept this one, write `sha256="{actual}"`',
            )


def _unreadable(path: Path, error: OSError) -> KimbalError:
    if error.errno:
        return KimbalError(
            f"`{path}` cannot be read: {os.strerror(error.errno)}", "check the path and its permissions"
        )
    return KimbalError(f"`{path.name}` is damaged or cut short", "copy or download it again")
