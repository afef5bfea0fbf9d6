"""Decodes a text file, plain or gzipped."""

import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.io import limits

# Bytes that are unpacked at a time, to measure a gzipped file.
_BLOCK_BYTES = 1 << 18


def text_blocks(path: Path, encoding: str | None, block_size: int, skip: int = 0) -> Iterator[str]:
    """The text after `skip` lines, about `block_size` characters at a time.

    A block is whole lines, each ending in `\\n` however it ended in the file.
    """
    opener = gzip.open if is_gzipped(path) else open
    with decoding(path, encoding), opener(path, "rt", encoding=encoding or "utf-8") as file:
        for _ in range(skip):
            file.readline(limits.MAX_LINE_LENGTH + 1)
        while block := file.read(block_size) + file.readline(limits.MAX_LINE_LENGTH + 1):
            if (
                len(block) > limits.MAX_LINE_LENGTH
                and max(map(len, block.split("\n"))) > limits.MAX_LINE_LENGTH
            ):
                raise KimbalError(
                    f"`{path.name}` has a line of over {limits.MAX_LINE_LENGTH:,} characters",
                    "give a table with a line for each row",
                )
            yield block if block.endswith("\n") else block + "\n"


def read_lines(path: Path, encoding: str | None) -> Iterator[str]:
    """Each line, ending in `\\n`, without the byte-order mark that each of several joined files has."""
    for block in text_blocks(path, encoding, io.DEFAULT_BUFFER_SIZE):
        for line in block.split("\n")[:-1]:
            yield line.removeprefix("\ufeff") + "\n"


@contextmanager
def decoding(path: Path, encoding: str | None) -> Iterator[None]:
    """Turn a failure to decompress or decode into a KimbalError."""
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
    """The error for a file that its format's library cannot read."""
    return KimbalError(
        f"`{path.name}` is damaged, cut short, or not what its ending says", "copy or download it again"
    )


def check_unpacked_size(path: Path) -> None:
    """Unpack without keeping anything, since the size that gzip records wraps round at 4 GB."""
    if not is_gzipped(path):
        return
    size, block = 0, bytearray(_BLOCK_BYTES)
    with pa.input_stream(path, "gzip") as stream:
        while got := stream.readinto(block):
            size += got
            limits.check_unpacked(f"`{path.name}`", size)


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def unreadable(path: Path, error: OSError) -> KimbalError:
    """The error for a failed read. Decompressors raise an OSError without a number."""
    if error.errno:
        return KimbalError(
            f"`{path}` cannot be read: {os.strerror(error.errno)}", "check the path and its permissions"
        )
    return damaged(path)
