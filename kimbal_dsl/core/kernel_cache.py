"""The disk cache of compiled kernels.

Numba checks only a kernel's own file, so it misses a change in a helper or a constant elsewhere. Here the
cache's folder is named by all the source that a kernel can reach and by the compile target, so any change
starts an empty one.
"""

import hashlib
import os
import re
import shutil
import sys
import time
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import numba

from kimbal_dsl.core import IMPORT_TIME
from kimbal_dsl.core.cpu_target import config, target_features, target_name
from kimbal_dsl.core.source_digest import INTERFACE_LAYERS, package_files, source_digest
from kimbal_dsl.core.user_cache import user_cache_folder

# These define no kernel, and no layer that does may import them, so editing them recompiles nothing.
LAYERS_ABOVE_KERNELS = (*INTERFACE_LAYERS, "engine", "plan", "reproduce", "store")
_FOLDER_NAME = re.compile(r"[0-9a-f]{12}-[0-9a-f]{8}")
# Pruning spares the most recently used folders, and any that another install or host has used lately.
_KEPT_FOLDERS = 8
_KEPT_SECONDS = 3600
_CHECKSUM_FILE = "checksum"


def folder_for(module: str, name: str) -> Path | None:
    """The folder for one kernel of a module that is being imported; None if it cannot be cached."""
    # Numba's own names below this are long, and Windows limits a path to 260 characters.
    short_name = hashlib.sha256(f"{module}.{name}".encode()).hexdigest()[:8]
    try:
        folder = _open_folder()
        return folder / short_name if _source_is_unchanged(module) else None
    except (OSError, RuntimeError):  # No folder is writable, or the user has no home.
        return None


@cache
def _source_files() -> list[Path]:
    return package_files(LAYERS_ABOVE_KERNELS)


@cache
def _source_is_unchanged(module: str) -> bool:
    """False after an edit or upgrade under this process, whose code the digest then may not describe.

    It is checked once for each module, by which time all that its kernels use has been imported.
    """
    stats = [file.stat() for file in _source_files()]
    now = time.time()
    return not any(IMPORT_TIME <= stamp <= now for stat in stats for stamp in (stat.st_mtime, stat.st_ctime))


def _target_digest() -> str:
    """A digest of what decides the machine code, apart from kimbal's source."""
    compiler = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, config.BOUNDSCHECK)
    target = (sys.platform, target_name(), sorted(target_features()))
    return hashlib.sha256(repr((compiler, target)).encode()).hexdigest()[:8]


@cache
def _open_folder() -> Path:
    """Make the folder for this source and target, mark it as used, and prune the others."""
    root = Path(config.CACHE_DIR or user_cache_folder()).absolute() / "kimbal-kernels"
    folder = root / f"{source_digest(_source_files())}-{_target_digest()}"
    folder.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):
        os.utime(folder)
        prune(root)
    return folder


def prune(root: Path) -> None:
    """Remove kernel folders that are long unused. A process that still needs one only compiles again."""
    last_used = {path: path.stat().st_mtime for path in root.iterdir() if _FOLDER_NAME.fullmatch(path.name)}
    for path in sorted(last_used, key=last_used.__getitem__)[:-_KEPT_FOLDERS]:
        if time.time() - last_used[path] > _KEPT_SECONDS:
            shutil.rmtree(path, ignore_errors=True)


def _checksum(folder: Path) -> bytes:
    """The CRC-32 of one kernel's files."""
    crc = 0
    for file in sorted(folder.iterdir()):
        if file.name != _CHECKSUM_FILE:
            crc = zlib.crc32(file.read_bytes(), crc)
    return str(crc).encode()


def write_checksum(folder: Path) -> None:
    with suppress(OSError):
        (folder / _CHECKSUM_FILE).write_bytes(_checksum(folder))


def is_intact(folder: Path) -> bool:
    """Whether one kernel's files are as they were saved. Numba would run damaged machine code unchecked."""
    try:
        return (folder / _CHECKSUM_FILE).read_bytes() == _checksum(folder)
    except OSError:
        return False


def clear(folder: Path) -> None:
    """Remove one kernel's files."""
    with suppress(OSError):
        for file in folder.iterdir():
            file.unlink(missing_ok=True)
