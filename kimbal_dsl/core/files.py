"""Atomic writes: a file is either whole or absent."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

# Seconds between tries. Windows refuses to replace an open file, and a virus scanner holds one only briefly.
_RETRY_DELAYS = (0.01, 0.05, 0.2)


class FileLockedError(PermissionError):
    """The new file was written, but the old one could not be replaced: another program may hold it open."""


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Atomic write: yield a scratch path beside `path`, which replaces it if the block raises nothing."""
    partial = path.with_name(f".{path.name}.{token_hex(4)}.partial")
    try:
        yield partial
        _replace_with_retries(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _replace_with_retries(source: Path, target: Path) -> None:
    for delay in (*_RETRY_DELAYS, None):
        try:
            os.replace(source, target)
            return
        except PermissionError as error:
            if delay is None:
                raise FileLockedError(error.errno, error.strerror, str(target)) from error
            time.sleep(delay)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically, with Unix line ends."""
    with atomic_write(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")
