"""SHA-256 checksums of data files, as `sha256=` pins them."""

import hashlib
import os
from pathlib import Path

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.io.text import unreadable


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
        raise unreadable(path, error) from None


def check_hashes(files: tuple[Path, ...], expected: tuple[str, ...]) -> None:
    """Raise unless each file has its expected hash. With no hashes, any files pass."""
    if expected and len(expected) != len(files):
        raise KimbalError(
            f"`sha256=` lists {pluralize(len(expected), 'hash', 'hashes')} "
            f"for {pluralize(len(files), 'file')}",
            "give one hash for each file",
        )
    for path, pinned in zip(files, expected, strict=False):
        if (actual := file_hash(path)) != pinned.lower():
            raise KimbalError(
                f"the data differs: `{path.name}` is not the file that `sha256=` pins",
                f'restore that file or, to accept this one, write `sha256="{actual}"`',
            )
