"""Reads Weka's ARFF, dense or sparse, and KEEL's dialect of it, whose headers the libraries refuse.

A block of lines becomes one array of tokens. Each attribute takes its own from there, and decodes them.
"""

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
from kimbal_dsl.io.raw import Batches, CellDialect, RawTable, column_names, find_column, row_places
from kimbal_dsl.io.text import check_unpacked_size, is_gzipped, read_lines, text_blocks
from kimbal_dsl.parsing.arrow import from_numpy, text_array, text_buffers, text_from_buffers, to_numpy
from kimbal_dsl.parsing.distinct import mask_missing_words
from kimbal_dsl.parsing.matching import match_categories
from kimbal_dsl.parsing.missing import missing_words
from kimbal_dsl.parsing.spelling import tidy

# The tokens for a missing cell, in ARFF and in KEEL.
_MISSING_TOKENS = frozenset(("?", "<null>"))
# Characters that are parsed at a time.
_BLOCK_CHARACTERS = 1 << 21
# More for each column of a wide table, since each batch costs a few calls for every column.
_BLOCK_CHARACTERS_PER_COLUMN = 1 << 10
# The most cells in a batch, since a block of sparse rows can stand for any number.
_BATCH_CELLS = 1 << 24
# What may stand round a row, with the byte-order mark that each of several joined files has.
_BLANKS = " \t\f\v\xa0\ufeff"
# A plain row has no brace, comment or escape, and its only single quotes are pairs round whole cells.
_PLAIN_CELL = r"""(?:[^,'"%{}]*|[ \t]*(?:'[^'\\]*'|"[^,'"\\]*")[ \t]*)"""
_PLAIN_ROW = rf"^{_PLAIN_CELL}(?:,{_PLAIN_CELL})*$"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def is_arff(path: Path, options: DataOptions) -> bool:
    """Whether a text file starts as ARFF does, whatever its ending."""
    _, first = next(_content_lines(path, options), (0, ""))
    return re.match(r"@(relation|attribute)\b", first, re.IGNORECASE) is not None


def read_arff(path: Path, options: DataOptions, streaming: bool) -> Batches:
    """Open the file. The limits on its size apply unless it is for `streaming`."""
    title = f"`{path.name}`"
    header = parse_header(_content_lines(path, options), title)
    names = column_names(attribute.name for attribute in header.attributes)
    outputs = [find_column(name, names, title) for name in header.outputs]
    if outputs[1:] and options.target is None:
        raise KimbalError(
            f"{title} has several outputs: {format_names(outputs)}", "choose one with `target=`"
        )
    if not streaming:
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
        style=CellDialect.of(options, "."),
        places=lambda rows: row_places(_content_lines(path, options, header.data_line), rows, "line"),
        numeric=frozenset(name for name in names if attributes[name].kind == "numeric"),
        not_inputs=frozenset(unlisted | set(outputs)),
        declares_inputs=True,
    )
    blocks = _row_blocks(path, options, header)
    missing = missing_words(options.missing) | _MISSING_TOKENS
    return Batches(start, (_parse_block(*block, attributes, missing, title) for block in blocks))


def _content_lines(path: Path, options: DataOptions, after: int = 0) -> Iterator[tuple[int, str]]:
    """The number and text of each line below `after` that is neither blank nor a comment."""
    for number, line in enumerate(islice(read_lines(path, options.encoding), after, None), after + 1):
        if (text := line.strip()) and text[0] != "%":
            yield number, text


def _check_size(path: Path, options: DataOptions, header: ArffHeader) -> None:
    """Count the rows before any is parsed: two bytes, `{}`, can stand for a row of any width."""
    check_unpacked_size(path)
    rows, width = 0, len(header.attributes)
    if is_gzipped(path) or path.stat().st_size * width > 2 * limits.MAX_CELLS:
        for numbers, _ in _row_blocks(path, options, header):
            limits.check_shape(f"`{path.name}`", rows := rows + len(numbers), width)


def _row_blocks(
    path: Path, options: DataOptions, header: ArffHeader
) -> Iterator[tuple[np.ndarray, pa.Array]]:
    """The line numbers and texts of each batch's rows. A file without rows gives one empty batch."""
    from pyarrow import compute

    width, first_line, is_empty = len(header.attributes), header.data_line + 1, True
    size, max_rows = max(_BLOCK_CHARACTERS, _BLOCK_CHARACTERS_PER_COLUMN * width), _BATCH_CELLS // width
    for block in text_blocks(path, options.encoding, size, header.data_line):
        lines = compute.utf8_trim(compute.split_pattern(text_array([block]), "\n").values, _BLANKS)
        letters, ends = text_buffers(lines)
        rows = np.flatnonzero(np.diff(ends))
        rows = rows[letters[ends[rows]] != ord("%")]
        for start in range(0, len(rows), max_rows):
            batch = rows[start : start + max_rows]
            yield first_line + batch, lines.take(from_numpy(batch))
            is_empty = False
        first_line += len(lines) - 1
    if is_empty:
        yield np.empty(0, np.intp), text_array([])


def _parse_block(
    numbers: np.ndarray,
    lines: pa.Array,
    attributes: dict[str, Attribute],
    missing: frozenset[str],
    title: str,
) -> pa.RecordBatch:
    tokens, index = _tokenize(numbers, lines, list(attributes.values()), title)
    columns = []
    for attribute, rows in zip(attributes.values(), index, strict=True):
        cells = tokens.take(from_numpy(rows))
        if attribute.kind == "nominal":
            codes = _decode(cells, _nominal_decoder(attribute, missing), np.int32, numbers, title)
            columns.append(pa.DictionaryArray.from_arrays(codes, text_array(attribute.values), safe=False))
        elif attribute.date_pattern:
            decoder, arrow_type = _date_decoder(attribute, missing)
            columns.append(_decode(cells, decoder, np.int64, numbers, title).view(arrow_type))
        else:
            columns.append(_decode_text(cells))
    return pa.RecordBatch.from_arrays(columns, list(attributes))


def _tokenize(
    numbers: np.ndarray, lines: pa.Array, attributes: list[Attribute], title: str
) -> tuple[pa.Array, np.ndarray]:
    """The tokens of these rows, and each cell's position among them, of shape (columns, rows).

    Plain rows are split at their commas all at once. The others go through the lexer.
    """
    width = len(attributes)
    pieces, first_piece, is_plain = _split_at_commas(lines, width)
    index = first_piece + 2 * np.arange(width, dtype=np.int32)[:, None]
    if is_plain.all():
        return pieces, index
    other_rows, tokens = np.flatnonzero(~is_plain), list(map(_sparse_default, attributes))
    defaults = len(pieces) + np.arange(width, dtype=np.int32)
    index[:, other_rows] = defaults[:, None]
    for row, line in zip(other_rows.tolist(), lines.take(from_numpy(other_rows)).to_pylist(), strict=True):
        try:
            if line.startswith("{"):
                columns, found = sparse_tokens(line, width)
                index[columns, row] = defaults[: len(found)] + len(tokens)
            else:
                found = dense_tokens(line, width)
                index[:, row] += len(tokens)
        except KimbalError as error:
            raise at_line(error, numbers[row], title) from None
        tokens += found
    return pa.concat_arrays([pieces, text_array(tokens)]), index


def _split_at_commas(lines: pa.Array, width: int) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """Cut lines at the commas outside single quotes, without a copy.

    Returns the pieces, which are by turns a token and a comma within a line; the position of each line's
    first piece; and the mask of the plain rows of `width` cells, the only ones whose pieces are their tokens.
    """
    from pyarrow import compute

    letters, ends = text_buffers(lines)
    content, is_comma = letters.tobytes(), letters == ord(",")
    is_plain = np.ones(len(lines), np.bool_)
    if any(mark in content for mark in b"'\"%{}"):
        matches = compute.match_substring_regex(lines, _PLAIN_ROW).cast(pa.uint8())
        is_plain = to_numpy(matches, np.uint8, 0) > 0
    if b"'" in content:
        is_comma &= ~np.logical_xor.accumulate((letters == ord("'")) & is_plain.repeat(np.diff(ends)))
    commas = np.flatnonzero(is_comma).astype(np.int32)
    commas_before = np.searchsorted(commas, ends).astype(np.int32)
    cuts = np.concatenate([commas.repeat(2), ends])
    cuts[1 : 2 * len(commas) : 2] += 1
    cuts.sort(kind="stable")  # Merges the two sorted runs in one pass.
    first_piece = 2 * commas_before[:-1] + np.arange(len(lines), dtype=np.int32)
    return text_from_buffers(letters, cuts), first_piece, is_plain & (np.diff(commas_before) == width - 1)


def _sparse_default(attribute: Attribute) -> str:
    """The token of a cell that a sparse row leaves out: zero, or the first nominal value."""
    if attribute.values:
        return "'" + attribute.values[0].replace("\\", "\\\\") + "'"
    return "0" if attribute.kind == "numeric" else "?"


def _decode_text(tokens: pa.Array) -> pa.Array:
    """Numbers and strings as text, which keeps their spelling, with null for a missing cell."""
    from pyarrow import compute

    content = text_buffers(tokens)[0].tobytes()
    if b" " in content or b"\t" in content:
        tokens = compute.ascii_trim_whitespace(tokens)
    if b"?" in content or b"<" in content or not np.diff(text_buffers(tokens)[1]).all():
        tokens = mask_missing_words(tokens, _MISSING_TOKENS)
    if b"'" in content or b'"' in content:
        return text_array([unquote(token or "") for token in tokens.to_pylist()])
    return tokens


def _decode(
    tokens: pa.Array, decoder: Callable[[str], int | None], dtype: type, numbers: np.ndarray, title: str
) -> pa.Array:
    """The integer that `decoder` gives for each token. It sees each distinct token once."""
    encoded, values = tokens.dictionary_encode(), []
    for code, token in enumerate(encoded.dictionary.to_pylist()):
        try:
            token = token.strip()
            values.append(None if token in _MISSING_TOKENS else decoder(tidy(unquote(token))))
        except KimbalError as error:
            raise at_line(error, numbers[encoded.indices.to_pylist().index(code)], title) from None
    present = np.array([value is not None for value in values], np.bool_)
    return from_numpy(np.array([value or 0 for value in values], dtype), present).take(encoded.indices)


def _nominal_decoder(attribute: Attribute, missing: frozenset[str]) -> Callable[[str], int | None]:
    """From a text to its position among the declared values. Only an undeclared word can be missing."""
    codes = {value: code for code, value in enumerate(attribute.values) if value}

    def decode(text: str) -> int | None:
        if text in codes or text in missing:
            return codes.get(text)
        [code] = match_categories([text], attribute.values)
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
