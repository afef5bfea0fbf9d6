"""Reads a large file in which each line is a row, straight into whole columns.

It takes a third of the time that Arrow does, and gives up at anything unusual.
"""

import re
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow as pa

from kimbal_dsl.core.thread_pool import parallel_map, split_for_threads
from kimbal_dsl.io import scanner
from kimbal_dsl.io.limits import LONGEST_LINE, check_shape
from kimbal_dsl.io.raw import Irregular
from kimbal_dsl.io.scanner import CATEGORY, NUMBER, OWNER, START, TEXT
from kimbal_dsl.io.text import count_byte
from kimbal_dsl.parsing.arrow import spelled, wrapped
from kimbal_dsl.parsing.numerals import plain_numbers
from kimbal_dsl.parsing.spelling import LARGEST_EXACT, Mark

_BLOCK_BYTES = 1 << 20
_LETTERS = 1 << 21
_MANY_CATEGORIES = 1000
_LINE_END = re.compile(b"\n")
_NOT_A_NUMBER = re.compile(r"[^-+\d.,eE]").search


def read_plain(
    body: pa.Buffer,
    title: str,
    head: list[list[str]],
    may_be_numbers: list[bool],
    delimiter: str,
    mark: Mark | None,
    missing: frozenset[str],
) -> list[pa.ChunkedArray]:
    """`body` lacks the end of its last line. Raises Irregular, or ArrowInvalid, if it cannot be read.

    The rows of `head` suggest each column's kind. Those that prove otherwise are read again, as text.
    """
    edges, rows = _blocks(body)
    check_shape(title, rows[-1], len(may_be_numbers))
    if not head:
        raise Irregular
    columns = zip(zip(*head, strict=True), may_be_numbers, strict=True)
    kinds = np.array([_kind(cells, allowed, missing) for cells, allowed in columns])
    for _ in range(3):
        job = _Job(
            np.frombuffer(memoryview(body).toreadonly(), np.uint8),
            edges,
            rows,
            kinds,
            delimiter,
            mark,
            missing,
        )
        if found := job.columns():
            return found
        kinds[list(job.mistaken)] = TEXT
    raise Irregular


def _kind(cells: tuple[str, ...], may_be_numbers: bool, missing: frozenset[str]) -> int:
    distinct = set(cells) - missing
    if may_be_numbers and not _NOT_A_NUMBER("".join(distinct)) and cells[0].count("-") < 2:
        return NUMBER
    return CATEGORY if 2 * len(distinct) < len(cells) else TEXT


def _blocks(body: pa.Buffer) -> tuple[list[int], list[int]]:
    """Where each block of whole lines starts, in bytes and in rows, and where the last one ends."""
    edges, rows = [0], [0]
    while edges[-1] < len(body):
        found = _LINE_END.search(body, edges[-1] + _BLOCK_BYTES, edges[-1] + LONGEST_LINE)
        edges.append(found.end() if found else len(body))
        if edges[-1] - edges[-2] > LONGEST_LINE:
            raise Irregular
        rows.append(rows[-1] + count_byte(body[edges[-2] : edges[-1]], "\n") + (not found))
    return edges, rows


class _Words:
    """The categories that one thread has met, as `scanner.scan` keeps them."""

    def __init__(self, columns: int) -> None:
        self.slots = np.zeros(scanner.SLOTS, np.int16)
        self.words = np.zeros((scanner.MOST_WORDS, 4), np.int64)
        self.letters = np.empty(_LETTERS, np.uint8)
        self.counts = np.zeros(columns + 1, np.int32)

    def categories(self) -> list[pa.Array]:
        """Each column's, in the order of their codes."""
        words = self.words[1 : self.counts[-1] + 2]
        texts = spelled(self.letters, words[:, START].astype(np.int32))
        texts = texts.take(wrapped(np.argsort(words[:-1, OWNER] >> 32, kind="stable")))
        texts.validate(full=True)
        return [texts[start:end] for start, end in pairwise([0, *self.counts[:-1].cumsum().tolist()])]


@dataclass(eq=False)
class _Job:
    """One pass over the text. `mistaken` collects the columns that are not of their kind."""

    text: np.ndarray
    edges: list[int]
    rows: list[int]
    kinds: np.ndarray
    delimiter: str
    mark: Mark | None
    missing: frozenset[str]
    mistaken: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        counts = [np.cumsum(self.kinds == kind) for kind in (NUMBER, CATEGORY, TEXT)]
        self.places = np.choose(self.kinds, counts) - 1
        self.numbers = np.empty((counts[NUMBER][-1], self.rows[-1]))
        self.codes = np.empty((counts[CATEGORY][-1], self.rows[-1]), np.int16)

    def columns(self) -> list[pa.ChunkedArray] | None:
        rows, parts = self.rows, split_for_threads(range(1, len(self.rows) - 1), self.rows[-1])
        # Threads start from the first block's categories, so that their codes mostly agree.
        first = _Words(len(self.kinds))
        texts = self._read(range(1), first)
        if self.mistaken:
            return None
        words = [first, *(deepcopy(first) for _ in parts[1:])]
        for found in parallel_map(lambda at: self._read(parts[at], words[at]), range(len(parts)), rows[-1]):
            texts += found
        if self.mistaken:
            return None
        categories, ends = [own.categories() for own in words], [0, *(rows[part.stop] for part in parts)]

        def column(at: int, kind: int, place: int) -> list[pa.Array]:
            if kind == NUMBER:
                return [wrapped(self.numbers[place])]
            if kind == TEXT:
                return [block[place] for block in texts]
            cells, named = self.codes[place], [own[at] for own in categories]
            if all(one.equals(named[0]) for one in named):
                return [_coded(cells, named[0])]
            return list(map(_coded, (cells[start:end] for start, end in pairwise(ends)), named))

        chunks = map(column, range(len(self.kinds)), self.kinds.tolist(), self.places.tolist())
        return list(map(pa.chunked_array, chunks))

    def _read(self, blocks: range, known: _Words) -> list[list[pa.Array]]:
        """Fill in these blocks' numbers and codes, and give each one's columns of text."""
        mark = ord(self.mark) if self.mark and self.mark != self.delimiter else scanner.NO_MARK
        form = self.kinds, self.places, ord(self.delimiter), mark
        most_rows = np.diff(self.rows).max()
        spans = np.empty((np.count_nonzero(self.kinds == TEXT), 2 * most_rows), np.int32)
        deferred = np.empty((most_rows * len(self.numbers), 3), np.int64)
        outputs = self.numbers, self.codes, spans, deferred
        state = known.slots, known.words, known.letters, known.counts
        texts = []
        for block in blocks:
            text, (first, last) = self._block(block), self.rows[block : block + 2]
            left = scanner.scan(text, (first, last), *form, *outputs, *state)
            if left == scanner.FULL and (many := np.flatnonzero(known.counts[:-1] > _MANY_CATEGORIES)).size:
                self.mistaken.update(many.tolist())
                break
            if left < 0:
                raise Irregular
            texts.append([_cut(text, ends[: 2 * (last - first)]) for ends in spans])
            if left and not self._convert(text, deferred[:left]):
                owners, numeric = deferred[:left, 2] // self.rows[-1], np.flatnonzero(self.kinds == NUMBER)
                for place in np.unique(owners).tolist():
                    if not self._convert(text, deferred[:left][owners == place]):
                        self.mistaken.add(int(numeric[place]))
        return texts

    def _block(self, block: int) -> np.ndarray:
        """With a line feed at its end, and memory beyond that which the kernel may look at."""
        start, end = self.edges[block : block + 2]
        if end + scanner.PADDING <= len(self.text):
            return self.text[start:end]
        text = np.frombuffer(b"".join([self.text[start:end].data, b"\n" * (1 + scanner.PADDING)]), np.uint8)
        return text[: end - start + (end == len(self.text))]

    def _convert(self, text: np.ndarray, deferred: np.ndarray) -> bool:
        """Missing words, and numbers with an exponent or many digits. False for anything else."""
        cells = pa.chunked_array([_cut(text, deferred[:, :2].ravel())])
        values = plain_numbers(cells, self.missing, self.mark, padded=False)
        if values is None or ((np.abs(values) >= LARGEST_EXACT) & (np.abs(values) < 1e30)).any():
            return False
        self.numbers.ravel()[deferred[:, 2]] = values
        return True


def _cut(letters: np.ndarray, ends: np.ndarray) -> pa.Array:
    """The text from each even one of the rising `ends` to the next, with null for none."""
    pieces = spelled(letters, ends.astype(np.int32, copy=False))
    cells = pieces.take(wrapped(np.arange(0, len(ends), 2), ends[::2] < ends[1::2]))
    cells.validate(full=True)
    return cells


def _coded(codes: np.ndarray, categories: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(wrapped(codes), categories, safe=False)
