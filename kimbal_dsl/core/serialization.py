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
from kimbal_dsl.core.files import atomic_write

FORMAT = 3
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


def require(condition: object, what: str) -> None:
    """State, inside `check()`, something that a sound file satisfies."""
    if not condition:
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
    """Write atomically. Equal values give equal bytes."""
    arrays: list[np.ndarray] = []
    tree = json.dumps({"format": FORMAT, "value": _encode(value, arrays)})
    with atomic_write(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(zipfile.ZipInfo("kimbal.json"), tree)
        for index, array in enumerate(arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: Path, expected: type[T]) -> T:
    """Read a value of the `expected` class. Any damage raises a KimbalError."""
    try:
        with zipfile.ZipFile(path) as archive:
            # Nothing is compressed, so a file cannot unpack to more than its size.
            require(all(info.compress_type == zipfile.ZIP_STORED for info in archive.infolist()), "packing")
            tree = json.loads(archive.read("kimbal.json"))
            require_known_format(tree["format"], FORMAT, path)
            value = _decode(tree["value"], archive, set())
        require(isinstance(value, expected), "contents")
    except KimbalError:
        raise
    except Exception as error:  # Damage can surface as any error of zipfile, json, NumPy or a check.
        raise KimbalError(
            f"`{path}` is damaged or is not a kimbal file ({error})", "copy or make it again"
        ) from error
    return value


def require_known_format(found: int, newest: int, path: Path) -> None:
    """Refuse a file that a newer kimbal wrote."""
    if found > newest:
        raise KimbalError(
            f"`{path}` has format {found}, and this kimbal reads formats up to {newest}", "upgrade kimbal"
        )


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """The value as a JSON tree. Its arrays are appended to `arrays`, and named by position."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, tuple | list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, dict):
        return {"dict": {key: _encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, bytes):
        return {"bytes": _encode(np.frombuffer(value, np.uint8), arrays)}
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
    return {"type": _TAGS[type(value)], "fields": _encode(fields, arrays)}


def _decode(node: Any, archive: zipfile.ZipFile, seen: set[int]) -> Any:
    """The inverse of `_encode`. `seen` holds the arrays read so far: each may be used only once."""
    match node:
        case list():
            return tuple(_decode(item, archive, seen) for item in node)
        case {"dict": items}:
            return {key: _decode(item, archive, seen) for key, item in items.items()}
        case {"bytes": array}:
            return _decode(array, archive, seen).tobytes()
        case {"array": int(index)}:
            require(index not in seen, "array reference")
            seen.add(index)
            with archive.open(f"{index}.npy") as member:
                return np.lib.format.read_array(member, allow_pickle=False)
        case {"type": tag, "fields": fields}:
            if tag not in _CLASSES:
                raise KimbalError(
                    f"the file holds a `{tag}`, which this kimbal does not know",
                    "upgrade kimbal, or install the package that adds that method",
                )
            names = {in_file: name for name, in_file in _STORED_NAMES[_CLASSES[tag]].items()}
            values = _decode(fields, archive, seen)
            value = _CLASSES[tag](**{names.get(key, key): item for key, item in values.items()})
            if hasattr(value, "check"):
                value.check()
            return value
    require(not isinstance(node, dict), "entry")
    return node
