"""Files that hold fitted objects as plain data: a zip of one JSON tree and `.npy` arrays.

Only dataclasses marked `@stored` are rebuilt, so opening a file runs no code from it. Compiled kernels
do not check bounds, so each class says in `check()` what its arrays must satisfy.
"""

import dataclasses
import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.files import replacing

FORMAT = 1
T = TypeVar("T")

_CLASSES: dict[str, type] = {}
_TAGS: dict[type, str] = {}
_STORED_NAMES: dict[type, dict[str, str]] = {}


def stored(tag: str, **stored_names: str) -> Callable[[type[T]], type[T]]:
    """Let a dataclass be saved. The tag and the field names are part of the file format.

    Fields may be None, booleans, numbers, strings, bytes, numeric arrays, tuples, dicts with string
    keys and other stored classes. `check()`, if defined, runs on loading and calls `require`.
    `stored_names` maps a field to its name in the file, where the two differ.
    """

    def register(cls: type[T]) -> type[T]:
        _CLASSES[tag], _TAGS[cls] = cls, tag
        _STORED_NAMES[cls] = stored_names
        return cls

    return register


def require(holds: object, what: str) -> None:
    """State, inside `check()`, something that a sound file satisfies."""
    if not holds:
        raise ValueError(f"bad {what}")


def require_array(value: object, dtype: Any, shape: tuple[int | None, ...], what: str) -> None:
    """Require an array of this type and shape; None stands for any length."""
    require(
        isinstance(value, np.ndarray)
        and value.dtype == dtype
        and value.ndim == len(shape)
        and all(wanted in (None, length) for wanted, length in zip(shape, value.shape, strict=True)),
        what,
    )


def save(value: object, path: Path) -> None:
    arrays: list[np.ndarray] = []
    tree = json.dumps({"format": FORMAT, "value": _flatten(value, arrays)})
    with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr(zipfile.ZipInfo("kimbal.json"), tree)
        for index, array in enumerate(arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: Path, expected: type[T]) -> T:
    try:
        with zipfile.ZipFile(path) as archive:
            # Nothing is compressed, so a file cannot unpack to more than its size.
            require(all(m.compress_type == zipfile.ZIP_STORED for m in archive.infolist()), "packing")
            tree = json.loads(archive.read("kimbal.json"))
            require_known_format(tree["format"], FORMAT, path)
            value = _rebuild(tree["value"], archive, set())
        require(isinstance(value, expected), "contents")
    except KimbalError:
        raise
    except Exception as error:  # Damage can surface as any error of zipfile, json, NumPy or a check.
        raise KimbalError(
            f"`{path}` is damaged or is not a kimbal file ({error})", "copy or make it again"
        ) from error
    return value


def require_known_format(found: int, newest: int, path: Path) -> None:
    if found > newest:
        raise KimbalError(
            f"`{path}` has format {found}, and this kimbal reads formats up to {newest}", "upgrade kimbal"
        )


def _flatten(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, tuple | list):
        return [_flatten(item, arrays) for item in value]
    if isinstance(value, dict):
        return {"dict": {key: _flatten(item, arrays) for key, item in value.items()}}
    if isinstance(value, bytes):
        return {"bytes": _flatten(np.frombuffer(value, np.uint8), arrays)}
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if type(value) not in _TAGS:
        raise KimbalError(f"`{type(value).__name__}` cannot be saved", "make it a `@stored` dataclass")
    names = _STORED_NAMES[type(value)]
    fields = {
        names.get(field.name, field.name): getattr(value, field.name)
        for field in dataclasses.fields(value)
        if field.init
    }
    return {"type": _TAGS[type(value)], "fields": _flatten(fields, arrays)}


def _rebuild(node: Any, archive: zipfile.ZipFile, read: set[int]) -> Any:
    match node:
        case list():
            return tuple(_rebuild(item, archive, read) for item in node)
        case {"dict": items}:
            return {key: _rebuild(item, archive, read) for key, item in items.items()}
        case {"bytes": array}:
            return _rebuild(array, archive, read).tobytes()
        case {"array": int(index)}:
            require(index not in read, "array reference")
            read.add(index)
            with archive.open(f"{index}.npy") as member:
                return np.lib.format.read_array(member, allow_pickle=False)
        case {"type": tag, "fields": fields}:
            if tag not in _CLASSES:
                raise KimbalError(
                    f"the file holds a `{tag}`, which this kimbal does not know",
                    "upgrade kimbal, or install the package that adds that method",
                )
            names = {in_file: name for name, in_file in _STORED_NAMES[_CLASSES[tag]].items()}
            given = _rebuild(fields, archive, read)
            value = _CLASSES[tag](**{names.get(key, key): item for key, item in given.items()})
            if hasattr(value, "check"):
                value.check()
            return value
    require(not isinstance(node, dict), "entry")
    return node
