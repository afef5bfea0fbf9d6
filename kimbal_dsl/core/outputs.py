"""Writing where `--out` says, without losing a file that the command did not make."""

import os
import re
from contextlib import suppress
from pathlib import Path

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.files import replacing

_HEAD_BYTES = 1 << 16


def same_first_line(content: bytes) -> bytes:
    """The mark of an output that begins with a fixed line, or with its columns' names."""
    return re.escape(content.partition(b"\n")[0] + b"\n")


def begins_with(path: Path, mark: bytes) -> bool:
    """Whether the file's start matches this regular expression."""
    with path.open("rb") as file:
        return re.match(mark, file.read(_HEAD_BYTES), re.DOTALL) is not None


def is_stream(path: Path) -> bool:
    """A device or a pipe; also /dev/stdout or /dev/stderr where the shell has led it to a file."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return True
    return path.is_char_device() or path.is_fifo()


def write_output(path: Path, content: bytes, what: str, mark: bytes, *, force: bool) -> None:
    """Replaces only an empty file, or one that `begins_with` the mark of `what` is being written."""
    try:
        if is_stream(path):
            with path.open("ab") as stream:
                stream.write(content)
            return
        if path.exists() and not path.is_file():
            raise KimbalError(f"`{path}` is not a plain file", "name a file with `--out`")
        if path.exists() and path.stat().st_size and not force and not begins_with(path, mark):
            raise KimbalError(
                f"`{path}` exists and is not {what}, so it is left alone",
                "name another file with `--out`, or add `--force` to replace it",
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(Path(os.path.realpath(path))) as partial:
            partial.write_bytes(content)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise KimbalError(
            f"cannot write `{path}`: {error.strerror}", "name another place with `--out`"
        ) from None
