"""Finds the file that a spec names, checks its hash and hands it to the reader for its format."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from kimbal_dsl.core.errors import KimbalError, listed, suggest
from kimbal_dsl.core.text import counted
from kimbal_dsl.data.dataset import Dataset
from kimbal_dsl.data.delimited import read_csv
from kimbal_dsl.data.encode import encode, encode_labelled
from kimbal_dsl.data.options import DataOptions
from kimbal_dsl.data.raw import RawTable
from kimbal_dsl.data.table import Schema, Table

SAMPLES = Path(__file__).with_name("samples")
READERS: dict[str, Callable[[Path, DataOptions], RawTable]] = {
    ".csv": read_csv,
    ".txt": read_csv,
    "": read_csv,
}
_NOT_FOR_CSV = ("sheet", "id", "text", "edges", "site", "ignore")


def sample_names() -> list[str]:
    return sorted(path.stem for path in SAMPLES.glob("*.csv"))


def load(name: str, options: DataOptions, base: Path, *, quoted: bool) -> Dataset:
    """Read and encode a source. A quoted name is a path from `base`; see `locate` for a bare one."""
    path = locate(name, base, quoted=quoted)
    check_hashes((path,), options.sha256)
    return replace(encode(read(path, options), options), files=(path,))


def load_test(name: str, options: DataOptions, base: Path, like: Dataset) -> Table:
    """A second file's labelled rows in `like`'s schema. Of `options`, only those on reading cells apply."""
    path = locate(name, base, quoted=os.path.isfile(base / name) or bool(Path(name).suffix))
    return encode_labelled(read_like(path, options, like.table.schema), like.table.schema, options.missing)


def read_like(path: Path, options: DataOptions, schema: Schema) -> RawTable:
    """A file's raw columns for `encode_rows`, with the spelling of `schema`'s categories and classes kept."""
    categorical = tuple(column.name for column in schema.columns if column.categories is not None)
    return read(path, replace(options, target=schema.target, categorical=categorical))


def read(path: Path, options: DataOptions) -> RawTable:
    """A file's raw columns, by the reader for its ending."""
    if path.is_dir():
        raise KimbalError(f"`{path}` is a folder", "name a file in it")
    if (reader := READERS.get(_format(path))) is None:
        raise KimbalError(f"`{path.name}` is not in a format that kimbal reads", "save it as CSV")
    for option in _NOT_FOR_CSV:
        if getattr(options, option):
            raise KimbalError(f"`{option}=` does not apply to `{path.name}`", f"remove `{option}=`")
    try:
        return reader(path, options)
    except OSError as error:
        raise _unreadable(path, error) from None


def locate(name: str, base: Path, *, quoted: bool) -> Path:
    """A bare name is a bundled sample, else that stem in a KIMBAL_DATA folder, else a file under `base`."""
    if quoted:
        return _existing(base / os.path.expanduser(name))
    if name in sample_names():
        return SAMPLES / f"{name}.csv"
    folders = [
        Path(os.path.expanduser(text)) for text in os.environ.get("KIMBAL_DATA", "").split(os.pathsep) if text
    ]
    stems: list[str] = []
    for folder in folders:
        entries = _sources_in(folder)
        found = [path for path in entries if name in (_stem(path), path.name)]
        if len(found) > 1:
            raise KimbalError(
                f"`{name}` could be any of {listed(path.name for path in found)} in `{folder}`",
                "write the path of one, in quotes",
            )
        if found:
            return found[0]
        stems += map(_stem, entries)
    if os.path.isfile(base / name):
        return base / name
    if beside := [path for path in _sources_in(base) if _stem(path) == name and path.suffix]:
        fix = f'for the file, write `"{beside[0].name}"`'
    else:
        fix = suggest(name, [*sample_names(), *stems])
        fix += "" if fix.endswith("?") else ", or write a file's path in quotes"
    raise KimbalError(f"`{name}` is neither a bundled sample nor in a folder of KIMBAL_DATA", fix)


def file_hash(path: Path) -> str:
    """The SHA-256 of a file's bytes, as `sha256=` takes it."""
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
                f"`{path.name}` is not the file that `sha256=` pins",
                f'restore that file or, to accept this one, write `sha256="{actual}"`',
            )


def _existing(path: Path) -> Path:
    if os.path.isfile(path) or os.path.isdir(path):
        return path
    if os.path.exists(path):
        raise KimbalError(f"`{path}` is a pipe or a device", "save the data to a file, and name that")
    near = suggest(path.name, [entry.name for entry in _sources_in(path.parent)])
    if path.name in sample_names():
        near = f"did you mean the bundled sample? Write `{path.name}` without quotes"
    raise KimbalError(
        f"there is no file `{path}`",
        near
        if near.startswith("did")
        else "check the path; in a spec file, it starts from that file's folder",
    )


def _sources_in(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if _format(path) in READERS or path.is_dir())
    except (OSError, ValueError):
        return []


def _format(path: Path) -> str:
    return os.path.splitext(path.name.lower().removesuffix(".gz"))[1]


def _stem(path: Path) -> str:
    return path.name if path.is_dir() else os.path.splitext(path.name.removesuffix(".gz"))[0]


def _unreadable(path: Path, error: OSError) -> KimbalError:
    if error.errno:
        return KimbalError(
            f"`{path}` cannot be read: {os.strerror(error.errno)}", "check the path and its permissions"
        )
    return KimbalError(f"`{path.name}` is damaged or cut short", "copy or download it again")
