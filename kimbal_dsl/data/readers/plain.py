"""Reads a large file in which each line is a row, straight into whole columns.

It takes half the time that Arrow does, and gives up at anything unusual, so Arrow or `csv` has the last word.
"""

from codecs import BOM_UTF8
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from kimbal_dsl.data.cores import shares, spread
from kimbal_dsl.data.limits import LONGEST_LINE, check_shape
from kimbal_dsl.data.raw import LARGEST_EXACT, Irregular, to_numpy
from kimbal_dsl.data.readers import scanner
from kimbal_dsl.data.readers.gather import wrapped
from kimbal_dsl.data.readers.scanner import CATEGORY, CODE, NUMBER, OWNER, START, TEXT
from kimbal_dsl.data.spelling import Mark

_BLOCK_BYTES = 1 << 20
_LETTERS = 1 << 21
_LINE_FEED = ord("\n")


def read_plain(
    path: Path,
    skip: int,
    types: dict[str, pa.DataType],
    delimiter: str,
    mark: Mark | None,
    gaps: frozenset[str],
) -> dict[str, pa.ChunkedArray]:
    """The columns below the first `skip` lines. Raises Irregular, or ArrowInvalid, if it cannot."""
    edges, rows = _blocks(path, skip)
    check_shape(f"`{path.name}`", rows[-1], len(types))
    kinds = np.array([_kind(one) for one in types.values()])
    places = np.choose(kinds, [np.cumsum(kinds == kind) - 1 for kind in (NUMBER, CATEGORY, TEXT)])
    numbers = np.empty((np.count_nonzero(kinds == NUMBER), rows[-1]))
    codes = np.empty((np.count_nonzero(kinds == CATEGORY), rows[-1]), np.int16)
    job = _Job(path, edges, rows, kinds, places, delimiter, mark, gaps, numbers, codes)

    # Threads start from the first block's categories, so that their codes mostly agree.
    first = _Words(len(kinds))
    parts = [range(1), *shares(range(1, len(rows) - 1), rows[-1])]
    texts = job.read(parts[0], first)
    words = [first, *(deepcopy(first) for _ in parts[1:])]
    for found in spread(lambda at: job.read(parts[at], words[at]), range(1, len(parts)), rows[-1]):
        texts += found

    def column(at: int) -> pa.ChunkedArray:
        if kinds[at] == NUMBER:
            return pa.chunked_array([wrapped(numbers[places[at]])])
        if kinds[at] == TEXT:
            return pa.chunked_array([block[places[at]] for block in texts])
        cells, named = codes[places[at]], [own.categories(at) for own in words]
        if all(one.equals(named[0]) for one in named):
            return pa.chunked_array([_coded(cells, named[0])])
        stretches = (cells[rows[part.start] : rows[part.stop]] for part in parts)
        return pa.chunked_array(list(map(_coded, stretches, named)))

    return dict(zip(types, spread(column, range(len(kinds)), rows[-1]), strict=True))


def _kind(kind: pa.DataType) -> int:
    return TEXT if kind == pa.string() else CATEGORY if pa.types.is_dictionary(kind) else NUMBER


def _blocks(path: Path, skip: int) -> tuple[list[int], list[int]]:
    """Where each block of whole lines starts, in bytes and in rows, and where the last one ends."""
    with path.open("rb") as file:
        file.seek(len(BOM_UTF8) if file.read(len(BOM_UTF8)) == BOM_UTF8 else 0)
        if any(b"\r" in file.readline(LONGEST_LINE)[:-2] for _ in range(skip)):
            raise Irregular
        start = file.tell()
        end = file.seek(max(start, path.stat().st_size - 1024))
        end += len(file.read().rstrip(b"\r\n"))
        edges, rows, block = [start], [0], bytearray(_BLOCK_BYTES)
        for at in range(file.seek(start), end, _BLOCK_BYTES):
            size = min(file.readinto(block), end - at)
            if lines := int(np.count_nonzero(np.frombuffer(block, np.uint8, size) == _LINE_FEED)):
                edges.append(at + block.rfind(b"\n", 0, size) + 1)
                rows.append(rows[-1] + lines)
            elif at - edges[-1] > LONGEST_LINE:
                raise Irregular
    return [*edges, end], [*rows, rows[-1] + 1]


class _Words:
    """The categories that one thread has met, as `scanner.scan` keeps them."""

    def __init__(self, columns: int) -> None:
        self.slots = np.zeros(scanner.SLOTS, np.int32)
        self.words = np.zeros((scanner.MOST_WORDS, 4), np.int64)
        self.letters = np.zeros(_LETTERS, np.uint8)
        self.counts = np.zeros(columns + 1, np.int32)

    def categories(self, column: int) -> pa.Array:
        words = self.words[1 : self.counts[-1] + 2]
        own = np.flatnonzero((words[:-1, OWNER] >> 32 == column) & (words[:-1, CODE] >= 0))
        return _cut(self.letters, np.column_stack([words[own, START], words[own + 1, START]]).ravel())


@dataclass(frozen=True, eq=False)
class _Job:
    path: Path
    edges: list[int]
    rows: list[int]
    kinds: np.ndarray
    places: np.ndarray
    delimiter: str
    mark: Mark | None
    gaps: frozenset[str]
    numbers: np.ndarray
    codes: np.ndarray

    def read(self, blocks: range, known: _Words) -> list[list[pa.Array]]:
        """Fill in these blocks' numbers and codes, and give each one's columns of text."""
        gaps = "\n".join(["", *filter(None, self.gaps), " " * scanner.PADDING])
        mark = ord(self.mark) if self.mark and self.mark != self.delimiter else scanner.NO_MARK
        form = ord(self.delimiter), mark, np.array(bytearray(gaps.encode())), any(map(str.isdigit, gaps))
        most_rows, text_columns = np.diff(self.rows).max(), np.count_nonzero(self.kinds == TEXT)
        buffer = np.empty(np.diff(self.edges).max() + 1 + scanner.PADDING, np.uint8)
        spans = np.empty((text_columns, 2 * most_rows), np.int32)
        deferred = np.empty((3, most_rows * len(self.numbers)), np.int64)
        outputs = self.numbers, self.codes, spans, deferred
        state = known.slots, known.words, known.letters, known.counts
        texts = []
        with self.path.open("rb") as file:
            for block in blocks:
                size = self.edges[block + 1] - file.seek(self.edges[block])
                file.readinto(buffer[:size].data)
                text = buffer[: size + (block + 2 == len(self.edges))]  # The last line's end was cut off.
                text[-1] = _LINE_FEED
                first, last = self.rows[block : block + 2]
                left = scanner.scan(text, (first, last), self.kinds, self.places, *form, *outputs, *state)
                if left < 0:
                    raise Irregular
                texts.append([_cut(text, ends[: 2 * (last - first)]) for ends in spans])
                if left:
                    self._convert(text, deferred[:, :left])
        return texts

    def _convert(self, text: np.ndarray, deferred: np.ndarray) -> None:
        """Numbers with an exponent or very many digits are Arrow's to round."""
        cells = _cut(text, deferred[:2].T.ravel())
        if self.mark != ".":
            letters = np.frombuffer(cells.buffers()[2], np.uint8)
            if not self.mark or (letters == ord(".")).any():
                raise Irregular
            letters[letters == ord(",")] = ord(".")
        values = to_numpy(cells.cast(pa.float64()), np.float64, np.nan)
        if ((np.abs(values) >= LARGEST_EXACT) & (np.abs(values) < 1e30)).any():
            raise Irregular
        self.numbers.ravel()[deferred[2]] = values


def _cut(letters: np.ndarray, ends: np.ndarray) -> pa.Array:
    """The text from each even one of the rising `ends` to the next, with null for none."""
    if not len(ends):
        return pa.nulls(0, pa.string())
    buffers = [None, pa.py_buffer(ends.astype(np.int32, copy=False)), pa.py_buffer(letters)]
    pieces = pa.Array.from_buffers(pa.string(), len(ends) - 1, buffers)
    cells = pieces.take(wrapped(np.arange(0, len(ends), 2), ends[::2] < ends[1::2]))
    cells.validate(full=True)
    return cells


def _coded(codes: np.ndarray, categories: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(wrapped(codes, codes >= 0), categories, safe=False)
