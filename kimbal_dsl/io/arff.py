"""Reads Weka's ARFF, dense or sparse, and KEEL's dialect of it, whose headers the libraries refuse.

A block of lines becomes one array of tokens. Each attribute takes its own from there, and decodes them.
"""

import gzip
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError, format_names
from kimbal_dsl.io import limits
from kimbal_dsl.io.arff_syntax import (
    ArffHeader,
    Attribute,
    at_line,
    dense_tokens,
    parse_header,
    sparse_tokens,
    strptime_format,
    unquote,
)
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.raw import Batches, RawTable, Style, column_names, find_column, row_places
from kimbal_dsl.io.text import is_packed, lines_of
from kimbal_dsl.parsing.arrow import letters_of, strings, to_numpy, wrapped
from kimbal_dsl.parsing.distinct import without
from kimbal_dsl.parsing.matching import positions
from kimbal_dsl.parsing.missing import missing_words
from kimbal_dsl.parsing.spelling import tidy

# The tokens for a missing cell, in ARFF and in KEEL.
_MISSING_TOKENS = frozenset(("?", "<null>"))
# A batch ends at this many characters or cells, so that neither long nor sparse rows take much memory.
_BATCH_CHARACTERS = 1 << 21
_BATCH_CELLS = 1 << 23
# A row whose commas are all separators: it has no brace or comment, and no comma or escape in quotes.
_PLAIN_CELL = r"""(?:[^,'"%{}]*|[ \t]*(?:'[^,'\\]*'|"[^,"\\]*")[ \t]*)"""
_PLAIN_ROW = rf"^{_PLAIN_CELL}(?:,{_PLAIN_CELL})*\s*$"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def is_arff(path: Path, options: DataOptions) -> bool:
    """Whether a text file starts as ARFF does, whatever its ending."""
    _, first = next(_content_lines(path, options), (0, ""))
    return re.match(r"@(relation|attribute)\b", first, re.IGNORECASE) is not None


def read_arff(path: Path, options: DataOptions, every_row: bool) -> Batches:
    """Open the file. The limits on its size apply unless `every_row` is to be streamed."""
    title = f"`{path.name}`"
    header = parse_header(_content_lines(path, options), title)
    names = column_names(attribute.name for attribute in header.attributes)
    outputs = [find_column(name, names, title) for name in header.outputs]
    if outputs[1:] and options.target is None:
        raise KimbalError(
            f"{title} has several outputs: {format_names(outputs)}", "choose one with `target=`"
        )
    if not every_row:
        _check_size(path, options, header)
    inputs = set(header.inputs)
    unlisted = set(names) - inputs if inputs and inputs <= set(names) else set()
    attributes = dict(zip(names, header.attributes, strict=True))
    start = RawTable(
        title,
        {},
        0,
        outputs[0] if outputs else None,
        typed=True,
        style=Style.of(options, "."),
        places=lambda rows: row_places(_content_lines(path, options, header.data_line), rows, "line"),
        numeric=frozenset(name for name in names if attributes[name].kind == "numeric"),
        not_inputs=frozenset(unlisted | set(outputs)),
    )
    blocks = _blocks(_content_lines(path, options, header.data_line), len(names))
    missing = missing_words(options.missing) | _MISSING_TOKENS
    return Batches(start, (_parse_block(*block, attributes, missing, title) for block in blocks))


def _content_lines(path: Path, options: DataOptions, after: int = 0) -> Iterator[tuple[int, str]]:
    """The number and text of each line below `after` that is neither blank nor a comment."""
    for number, line in enumerate(islice(lines_of(path, options.encoding), after, None), after + 1):
        if (text := line.strip()) and text[0] != "%":
            yield number, text


def _check_size(path: Path, options: DataOptions, header: ArffHeader) -> None:
    """Count the rows before any is parsed: two bytes, `{}`, can stand for a row of any width."""
    title, width = f"`{path.name}`", len(header.attributes)
    if not is_packed(path) and path.stat().st_size * width <= 2 * limits.MOST_CELLS:
        return
    size = line_ends = 0
    with (gzip.open if is_packed(path) else open)(path, "rb") as file:
        while block := file.read(_BATCH_CHARACTERS):
            line_ends += block.count(b"\n") + block.count(b"\r")
            size += len(block)
            if is_packed(path):
                limits.check_unpacked(title, size)
    if line_ends * width > limits.MOST_CELLS:
        rows = islice(_content_lines(path, options, header.data_line), limits.MOST_CELLS // width + 1)
        limits.check_shape(title, sum(1 for _ in rows), width)


def _blocks(lines: Iterator[tuple[int, str]], width: int) -> Iterator[tuple[list[int], list[str]]]:
    """The line numbers and texts of each batch. There is always a first, to carry the columns' names."""
    numbers: list[int] = []
    texts: list[str] = []
    size, max_rows = 0, max(1, _BATCH_CELLS // width)
    for number, text in lines:
        if size >= _BATCH_CHARACTERS or len(texts) == max_rows:
            yield numbers, texts
            numbers, texts, size = [], [], 0
        numbers.append(number)
        texts.append(text)
        size += len(text)
    yield numbers, texts


def _parse_block(
    numbers: list[int],
    lines: list[str],
    attributes: dict[str, Attribute],
    missing: frozenset[str],
    title: str,
) -> pa.RecordBatch:
    tokens, index = _tokenize(numbers, lines, list(attributes.values()), title)
    columns = []
    for attribute, rows in zip(attributes.values(), index.T, strict=True):
        cells = tokens.take(wrapped(np.ascontiguousarray(rows)))
        if attribute.kind == "nominal":
            codes = _decode(cells, _nominal_decoder(attribute, missing), numbers, title).cast(pa.int32())
            columns.append(pa.DictionaryArray.from_arrays(codes, strings(attribute.values), safe=False))
        elif attribute.date_pattern:
            decoder, arrow_type = _date_decoder(attribute, missing)
            columns.append(_decode(cells, decoder, numbers, title).view(arrow_type))
        else:
            columns.append(_decode_text(cells))
    return pa.RecordBatch.from_arrays(columns, list(attributes))


def _tokenize(
    numbers: list[int], lines: list[str], attributes: list[Attribute], title: str
) -> tuple[pa.Array, np.ndarray]:
    """The tokens of these rows, and each cell's position among them, of shape (rows, columns).

    Plain rows are split at their commas all at once. The others go through the lexer.
    """
    from pyarrow import compute

    width, texts = len(attributes), strings(lines)
    is_plain = compute.match_substring_regex(texts, _PLAIN_ROW).cast(pa.uint8())
    split = compute.split_pattern(texts, ",")
    offsets = to_numpy(split.offsets, np.int32, 0)
    index = offsets[:-1, None] + np.arange(width, dtype=np.int32)
    other_rows = np.flatnonzero((to_numpy(is_plain, np.uint8, 0) == 0) | (np.diff(offsets) != width))
    if not len(other_rows):
        return split.values, index
    tokens = list(map(_sparse_default, attributes))
    index[other_rows] = defaults = offsets[-1] + np.arange(width, dtype=np.int32)
    for row in other_rows.tolist():
        try:
            if lines[row].startswith("{"):
                columns, found = sparse_tokens(lines[row], width)
                index[row, columns] = defaults[: len(found)] + len(tokens)
            else:
                found = dense_tokens(lines[row], width, attributes[-1].values)
                index[row] += len(tokens)
        except KimbalError as error:
            raise at_line(error, numbers[row], title) from None
        tokens += found
    return pa.concat_arrays([split.values, strings(tokens)]), index


def _sparse_default(attribute: Attribute) -> str:
    """The token of a cell that a sparse row leaves out: zero, or the first nominal value."""
    if attribute.values:
        return "'" + attribute.values[0].replace("\\", "\\\\") + "'"
    return "0" if attribute.kind == "numeric" else "?"


def _decode_text(tokens: pa.Array) -> pa.Array:
    """Numbers and strings as text, which keeps their spelling, with null for a missing cell."""
    from pyarrow import compute

    content = letters_of(tokens)[0].tobytes()
    if b" " in content or b"\t" in content:
        tokens = compute.ascii_trim_whitespace(tokens)
    if b"?" in content or b"<" in content or not np.diff(letters_of(tokens)[1]).all():
        tokens = without(tokens, _MISSING_TOKENS)
    if b"'" in content or b'"' in content:
        return strings([unquote(token or "") for token in tokens.to_pylist()])
    return tokens


def _decode(
    tokens: pa.Array, decoder: Callable[[str], int | None], numbers: list[int], title: str
) -> pa.Array:
    """The int64 that `decoder` gives for each token. It sees each distinct token once."""
    encoded, values = tokens.dictionary_encode(), []
    for code, token in enumerate(encoded.dictionary.to_pylist()):
        try:
            token = token.strip()
            values.append(None if token in _MISSING_TOKENS else decoder(tidy(unquote(token))))
        except KimbalError as error:
            raise at_line(error, numbers[encoded.indices.to_pylist().index(code)], title) from None
    present = np.array([value is not None for value in values], np.bool_)
    return wrapped(np.array([value or 0 for value in values], np.int64), present).take(encoded.indices)


def _nominal_decoder(attribute: Attribute, missing: frozenset[str]) -> Callable[[str], int | None]:
    """From a text to its position among the declared values. Only an undeclared word can be missing."""
    codes = {value: code for code, value in enumerate(attribute.values) if value}

    def decode(text: str) -> int | None:
        if text in codes or text in missing:
            return codes.get(text)
        [code] = positions([text], attribute.values)
        if code < 0:
            raise KimbalError(
                f"`{attribute.name}` has no value `{text[:40]}`",
                f"add it to the `@attribute`, or use {format_names(attribute.values)}",
            )
        return code

    return decode


def _date_decoder(
    attribute: Attribute, missing: frozenset[str]
) -> tuple[Callable[[str], int | None], pa.DataType]:
    """From a text to microseconds, and their type: a timestamp in UTC, or a time if it has no date."""
    date_format = strptime_format(attribute.date_pattern)
    is_time = not re.search("%[YymbBdj]", date_format)

    def decode(text: str) -> int | None:
        if text in missing:
            return None
        try:
            moment = datetime.strptime(text, date_format)
        except (ValueError, re.error):
            raise KimbalError(
                f"`{text[:40]}` does not fit `{attribute.date_pattern}`, the format of `{attribute.name}`",
                "correct the date or the format, or write `?` for a missing date",
            ) from None
        elapsed = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
        return (elapsed % timedelta(days=1) if is_time else elapsed) // timedelta(microseconds=1)

    return decode, pa.time64("us") if is_time else pa.timestamp("us")
