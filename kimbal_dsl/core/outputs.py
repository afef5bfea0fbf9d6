"""Writing where `--out` says, without losing a file that the command did not make."""

import os
import re
from contextlib import suppress
from pathlib import Path

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.files import atomic_write

# How much of an existing file is read to recognise it.
_HEAD_BYTES = 1 << 16


def first_line_pattern(content: bytes) -> bytes:
    """A regular expression for files that begin with the same line as `content`, such as a header."""
    return re.escape(content.partition(b"\n")[0] + b"\n")


def file_starts_with(path: Path, pattern: bytes) -> bool:
    """Whether the file's start matches this regular expression."""
    with path.open("rb") as file:
        return re.match(pattern, file.read(_HEAD_BYTES), re.DOTALL) is not None


def is_stream(path: Path) -> bool:
    """Whether it is a device or a pipe, or the file that standard output or error is redirected to."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return True
    return path.is_char_device() or path.is_fifo()


def write_output(path: Path, content: bytes, description: str, pattern: bytes, *, force: bool) -> None:
    """Write atomically. Without `force`, replace only an empty file or one whose start matches `pattern`.

    `description` names that kind of file in the refusal.
    """
    try:
        if is_stream(path):
            with path.open("ab") as stream:
                stream.write(content)
            return
        if path.exists() and not path.is_file():
            raise KimbalError(f"`{path}` is not a plain file", "name a file with `--out`")
        if path.exists() and path.stat().st_size and not force and not file_starts_with(path, pattern):
            raise KimbalError(
                f"`{path}` exists and is not {description}, so it is left alone",
                "name another file with `--out`, or add `--force` to replace it",
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(Path(os.path.realpath(path))) as temporary:
            temporary.write_bytes(content)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise KimbalError(
            f"cannot write `{path}`: {error.strerror}", "name another place with `--out`"
        ) from None
