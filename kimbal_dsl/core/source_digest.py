"""Digests of source code, for keys that must change whenever the code does."""

import hashlib
from collections.abc import Collection, Iterable
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# The layers that only parse specs and show results, and so change no metric.
INTERFACE_LAYERS = ("api", "cli", "export", "language", "lsp", "render", "report", "tui", "views")


def package_files(excluded_layers: Collection[str]) -> list[Path]:
    """kimbal's source files, in a fixed order, without those in the named top-level folders."""
    layers = (path for path in _PACKAGE.iterdir() if path.name not in excluded_layers)
    nested = (file for layer in layers if layer.is_dir() for file in layer.rglob("*.py"))
    return sorted([*_PACKAGE.glob("*.py"), *nested])


def source_digest(files: Iterable[Path]) -> str:
    """12 hex digits of the SHA-256 of the files' contents, whatever their line endings."""
    digest = hashlib.sha256()
    for file in files:
        digest.update(file.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:12]
