"""A text file, plain or gzipped, line by line."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.io import limits

_BLOCK_BYTES = 1 << 18
_UNCHECKED_BYTES = 1 << 29


def lines_of(path: Path, encoding: str | None) -> Iterator[str]:
    """Each line, ending in `\\n` however it ended in the file. Joined files have a byte-order mark each."""
    opener = gzip.open if is_packed(path) else open
    with decoding(path, encoding), opener(path, "rt", encoding=encoding or "utf-8") as file:
        while line := file.readline(limits.LONGEST_LINE + 1):
            if len(line) > limits.LONGEST_LINE:
                raise KimbalError(
                    f"`{path.name}` has a line of over {limits.LONGEST_LINE:,} characters",
                    "give a table with a line for each row",
                )
            yield line.removeprefix("\ufeff")


def whole_text(path: Path, encoding: str | None) -> pa.Buffer:
    """All of it as UTF-8, in memory that is Arrow's own."""
    if encoding is None and not is_packed(path):
        with pa.memory_map(str(path)) as mapped:
            return mapped.read_buffer()
    text, checked = pa.BufferOutputStream(), False
    with decoding(path, encoding), byte_stream(path) as packed:
        next(lines_of(path, encoding), None)  # Python refuses a codec that is not for text.
        stream = pa.transcoding_input_stream(packed, encoding or "utf-8", "utf-8")
        while block := stream.read_buffer(_BLOCK_BYTES):
            text.write(block)
            if not checked and text.tell() > min(_UNCHECKED_BYTES, limits.MOST_UNPACKED_BYTES):
                check_unpacked_size(path)
                checked = True
    return text.getvalue()


def below(text: pa.Buffer, lines: int) -> pa.Buffer:
    """What follows its first lines."""
    found = re.match(rb"(?:[^\r\n]*+(?:\r\n?|\n|\Z)){%d}+" % lines, text)
    return text[found.end() if found else 0 :]


def count_byte(text: pa.Buffer, letter: str) -> int:
    letters, starts = np.frombuffer(text, np.uint8), range(0, len(text), _BLOCK_BYTES)
    return sum(int(np.count_nonzero(letters[at : at + _BLOCK_BYTES] == ord(letter))) for at in starts)


@contextmanager
def decoding(path: Path, encoding: str | None) -> Iterator[None]:
    """Says in our words why a file gave no text."""
    try:
        yield
    except UnicodeError:
        raise KimbalError(
            f"`{path.name}` is not {encoding or 'utf-8'} text",
            'save it as UTF-8, or name its encoding, such as `encoding="cp1252"` or `encoding="utf-16"`',
        ) from None
    except LookupError:
        raise KimbalError(
            f"`{encoding}` is not a text encoding", 'write, for example, `encoding="cp1252"`'
        ) from None
    except (EOFError, zlib.error):
        raise damaged(path) from None


def damaged(path: Path) -> KimbalError:
    return KimbalError(
        f"`{path.name}` is damaged, cut short, or not what its ending says", "copy or download it again"
    )


def byte_stream(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, "gzip" if is_packed(path) else None)


def check_unpacked_size(path: Path) -> None:
    """Unpack without keeping anything, since the size that gzip records wraps round at 4 GB."""
    if not is_packed(path):
        return
    size, block = 0, bytearray(_BLOCK_BYTES)
    with byte_stream(path) as stream:
        while got := stream.readinto(block):
            size += got
            limits.check_unpacked(f"`{path.name}`", size)


def is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def unreadable(path: Path, error: OSError) -> KimbalError:
    if error.errno:
        return KimbalError(
            f"`{path}` cannot be read: {os.strerror(error.errno)}", "check the path and its permissions"
        )
    return damaged(path)
