"""Finds the file or folder that a source's name means."""

import os
from pathlib import Path

from kimbal_dsl.core.errors import KimbalError, did_you_mean, format_names, suggest
from kimbal_dsl.io import downloads

SAMPLES = Path(__file__).with_name("samples")
TEXT_ENDINGS = ("", ".csv", ".tsv", ".tab", ".psv", ".txt", ".data", ".dat", ".arff", ".content")
# Files that go with a source of the same stem, which a bare name never means.
COMPANION_ENDINGS = (".test", ".train", ".cites", ".edges", ".edgelist")
WORKBOOK_ENDINGS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET_ENDINGS = (".parquet", ".pq")
_SOURCES = (*TEXT_ENDINGS, *WORKBOOK_ENDINGS, *PARQUET_ENDINGS, ".graphml")


def ending(path: Path) -> str:
    """The format's ending in lower case, under any `.gz`."""
    return os.path.splitext(path.name.lower().removesuffix(".gz"))[1]


def sample_names() -> list[str]:
    return sorted(_samples())


def _samples() -> dict[str, Path]:
    return {_stem(path): path for path in _sources_in(SAMPLES)}


def locate(name: str, base: Path, *, quoted: bool) -> Path:
    """A bare name is a sample, else that stem in a KIMBAL_DATA folder, a file under `base` or a download."""
    if downloads.is_url(name):
        return downloads.downloaded_path(name)
    if quoted:
        return _existing(base / os.path.expanduser(name))
    if name in (samples := _samples()):
        return samples[name]
    folders = [
        Path(os.path.expanduser(text)) for text in os.environ.get("KIMBAL_DATA", "").split(os.pathsep) if text
    ]
    stems: list[str] = []
    for folder in folders:
        entries = _sources_in(folder)
        found = [path for path in entries if name in (_stem(path), path.name)]
        if len(found) > 1:
            raise KimbalError(
                f"`{name}` could be any of {format_names(path.name for path in found)} in `{folder}`",
                "write the path of one, in quotes",
            )
        if found:
            return found[0]
        stems += map(_stem, entries)
    if os.path.isfile(base / name):
        return base / name
    if name in downloads.NAMED_DATASETS:
        return downloads.downloaded_path(name)
    if beside := [path for path in _sources_in(base) if _stem(path) == name and path.suffix]:
        fix = f'for the file, write `"{beside[0].name}"`'
    else:
        fix = suggest(
            name, [*sample_names(), *downloads.NAMED_DATASETS, *stems], "write a file's path in quotes"
        )
    raise KimbalError(f"`{name}` is neither a bundled sample nor in a folder of KIMBAL_DATA", fix)


def locate_test(name: str, base: Path) -> Path:
    """The file of `test=`, whose value is a path if it could be one."""
    is_folder = os.path.isdir(base / name) and name not in sample_names()
    return locate(name, base, quoted=is_folder or os.path.isfile(base / name) or bool(Path(name).suffix))


def _existing(path: Path) -> Path:
    if os.path.isfile(path) or os.path.isdir(path):
        return path
    if os.path.exists(path):
        raise KimbalError(f"`{path}` is a pipe or a device", "save the data to a file, and name that")
    near = did_you_mean(path.name, [entry.name for entry in _sources_in(path.parent)])
    if path.name in sample_names():
        near = f"did you mean the bundled sample? Write `{path.name}` without quotes"
    fix = near or "check the path; in a spec file, it starts from that file's folder"
    raise KimbalError(f"there is no file `{path}`", fix)


def _sources_in(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if ending(path) in _SOURCES or path.is_dir())
    except (OSError, ValueError):
        return []


def _stem(path: Path) -> str:
    return path.name if path.is_dir() else os.path.splitext(path.name.removesuffix(".gz"))[0]
