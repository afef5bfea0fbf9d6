"""A text file, plain or gzipped, line by line."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.data import limits

_BEST_COMPRESSION = 1032  # What deflate can reach.


def lines_of(path: Path, encoding: str | None) -> Iterator[str]:
    """Each line, ending in `\\n` however it ended in the file."""
    opener = gzip.open if is_packed(path) else open
    try:
        with opener(path, "rt", encoding=encoding or "utf-8-sig") as file:
            while line := file.readline(limits.LONGEST_LINE + 1):
                if len(line) > limits.LONGEST_LINE:
                    raise KimbalError(
                        f"`{path.name}` has a line of over {limits.LONGEST_LINE:,} characters",
                        "give a table with a line for each row",
                    )
                yield line
    except UnicodeError:
        raise not_text(path, encoding) from None
    except LookupError:
        raise KimbalError(
            f"`{encoding}` is not a text encoding", 'write, for example, `encoding="cp1252"`'
        ) from None
    except (EOFError, zlib.error):
        raise damaged(path) from None


def not_text(path: Path, encoding: str | None) -> KimbalError:
    return KimbalError(
        f"`{path.name}` is not {encoding or 'utf-8'} text",
        'save it as UTF-8, or name its encoding, such as `encoding="cp1252"` or `encoding="utf-16"`',
    )


def damaged(path: Path) -> KimbalError:
    return KimbalError(
        f"`{path.name}` is damaged, cut short, or not what its ending says", "copy or download it again"
    )


def byte_stream(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, "gzip" if is_packed(path) else None)


def check_unpacked_size(path: Path) -> None:
    """Unpack without keeping anything, since the size that gzip records wraps round at 4 GB."""
    if not is_packed(path) or path.stat().st_size * _BEST_COMPRESSION <= limits.MOST_UNPACKED_BYTES:
        return
    size, block = 0, bytearray(1 << 20)
    with byte_stream(path) as stream:
        while got := stream.readinto(block):
            size += got
            limits.check_unpacked(f"`{path.name}`", size)


def is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"
