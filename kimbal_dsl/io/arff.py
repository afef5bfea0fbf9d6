"""Reads Weka's ARFF, dense or sparse, and KEEL's dialect of it, whose headers the libraries refuse."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path

import pyarrow as pa
from pyarrow import csv as arrow

from kimbal_dsl.core.errors import KimbalError, format_names
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.io.delimited import arrow_options
from kimbal_dsl.io.limits import check_shape
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.raw import (
    Batches,
    RawTable,
    Row,
    Style,
    column_names,
    find_column,
    row_places,
    text_batches,
)
from kimbal_dsl.io.text import below, count_byte, lines_of
from kimbal_dsl.parsing.distinct import without
from kimbal_dsl.parsing.matching import positions
from kimbal_dsl.parsing.missing import missing_words
from kimbal_dsl.parsing.spelling import tidy

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_CELL = re.compile(rf"""\s*+({_QUOTED}|(?!['"])[^,]*+)\s*+(,|%.*|$)""")
_WORD = re.compile(rf"{_QUOTED}|\S+")
_ENTRY = re.compile(rf"""\s*+(\d{{1,9}})\s++({_QUOTED}|(?!['"])[^,]++)\s*+(?:,|$)""", re.ASCII)
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|[a-z]+)(.*)", re.IGNORECASE)
_KEYWORD = re.compile(r"@([a-z]+)\s*(.*)", re.IGNORECASE)
_GAPS = ("?", "<null>")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_JAVA_DATE = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "M": "%m",
    "dd": "%d",
    "d": "%d",
}
_JAVA_DATE |= {"HH": "%H", "hh": "%I", "mm": "%M", "ss": "%S", "SSS": "%f", "a": "%p", "Z": "%z", "EEE": "%a"}


class _Fault(Exception):
    """What is wrong with a line, and the fix."""


@dataclass
class _Attribute:
    """`kind` is numeric, nominal, string or date. `spellings` maps each cell seen to its declared value."""

    name: str
    kind: str
    values: tuple[str, ...] = ()
    date_format: str = ""
    spellings: dict[str, str] = field(default_factory=dict)

    @property
    def unwritten(self) -> str:
        """The value of a cell that a sparse row leaves out."""
        return "0" if self.kind == "numeric" else self.values[0] if self.values else ""

    def declared(self, cell: str) -> str:
        if self.date_format:
            try:
                return datetime.strptime(cell, self.date_format).isoformat()
            except (ValueError, re.error):
                return cell
        [at] = positions([tidy(cell)], self.values)
        if at < 0:
            raise _Fault(
                f"`{self.name}` has no value `{cell[:40]}`",
                f"add it to the `@attribute`, or use {format_names(self.values)}",
            )
        return self.values[at]


def is_arff(path: Path, options: DataOptions) -> bool:
    _, first = next(_content(path, options), (0, ""))
    return re.match(r"@(relation|attribute)\b", first, re.IGNORECASE) is not None


def read_arff(path: Path, options: DataOptions, whole: pa.Buffer | None) -> Batches:
    """`whole` is all of its text, unless it is to be streamed."""
    title = f"`{path.name}`"
    attributes, roles, start = _header(_content(path, options), title)
    names = column_names(attribute.name for attribute in attributes)
    outputs = [find_column(name, names, title) for name in roles.get("output", ())]
    if outputs[1:] and options.target is None:
        raise KimbalError(
            f"{title} has several outputs: {format_names(outputs)}", "choose one with `target=`"
        )

    inputs = set(roles.get("input", ()))
    unlisted = set(names) - inputs - set(outputs) if inputs and inputs <= set(names) else set()
    kinds = {name: attribute.kind for name, attribute in zip(names, attributes, strict=True)}
    first = RawTable(
        title,
        {},
        0,
        outputs[0] if outputs else None,
        typed=True,
        style=Style.of(options, "."),
        places=lambda rows: row_places(_content(path, options, start), rows, "line"),
        numeric=frozenset(name for name in names if kinds[name] == "numeric"),
        not_inputs=frozenset(unlisted | set(outputs)),
    )
    batches = (
        _with_categories(batch, kinds)
        for batch in text_batches(_rows(path, options, attributes, start), names)
    )
    return Batches(
        first, batches, at_once=partial(_at_once, whole, start, dict(zip(names, attributes, strict=True)))
    )


def _at_once(
    whole: pa.Buffer, start: int, attributes: dict[str, _Attribute]
) -> dict[str, pa.ChunkedArray] | None:
    """Arrow reads dense rows that have no comment or escape, and only values that are declared."""
    from pyarrow import compute

    body, columns = below(whole, start), {}
    if any(count_byte(body, mark) for mark in '{%"\\') or any(one.date_format for one in attributes.values()):
        return None
    with suppress(pa.ArrowInvalid):
        table = arrow.read_csv(pa.BufferReader(body), **arrow_options(list(attributes), ",", "'", 1 << 23))
        for (name, attribute), cells in zip(attributes.items(), table.columns, strict=True):
            cells = compute.ascii_trim_whitespace(cells.combine_chunks())
            cells = without(cells, frozenset(_GAPS))
            if attribute.kind == "nominal":
                cells = cells.dictionary_encode()
                if not {"", *attribute.values}.issuperset(cells.dictionary.to_pylist()):
                    return None
            elif any(count_byte(cells.buffers()[2], mark) for mark in "'\n"):
                return None
            columns[name] = pa.chunked_array([cells])
        return columns
    return None


def _with_categories(batch: pa.RecordBatch, kinds: dict[str, str]) -> pa.RecordBatch:
    columns = [
        column.dictionary_encode() if kind == "nominal" else column
        for column, kind in zip(batch.columns, kinds.values(), strict=True)
    ]
    return pa.RecordBatch.from_arrays(columns, list(kinds))


def _content(path: Path, options: DataOptions, after: int = 0) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines_of(path, options.encoding), 1):
        if number > after and (text := line.strip()) and not text.startswith("%"):
            yield number, text


def _header(
    lines: Iterable[tuple[int, str]], title: str
) -> tuple[list[_Attribute], dict[str, list[str]], int]:
    """The attributes, KEEL's inputs and outputs, and the line of `@data`."""
    statements: list[tuple[int, str, list[str]]] = []
    for number, text in lines:
        if found := _KEYWORD.match(text):
            statements.append((number, found[1].lower(), [found[2]]))
            if found[1].lower() == "data":
                break
        elif statements:
            statements[-1][2].append(text)  # A long list of values may go on over several lines.
    else:
        raise KimbalError(f"{title} has no `@data` line", "put one between the attributes and the rows")
    check_shape(title, 0, sum(keyword == "attribute" for _, keyword, _ in statements))
    attributes, roles = [], {}
    for line, keyword, parts in statements:
        try:
            if keyword == "attribute":
                attributes.append(_attribute(" ".join(parts)))
            elif keyword.removesuffix("s") in ("input", "output"):
                roles[keyword.removesuffix("s")] = [tidy(name) for name in _cells(" ".join(parts)) if name]
            elif keyword not in ("relation", "data"):
                raise _Fault(f"`@{keyword[:40]}` is not a keyword", "write `@attribute NAME TYPE`")
        except _Fault as fault:
            raise _located(fault, line, title) from None
    if not attributes:
        raise KimbalError(f"{title} declares no attribute", "give an `@attribute` line for each column")
    return attributes, roles, number


def _attribute(text: str) -> _Attribute:
    if not (found := _ATTRIBUTE.match(text)):
        raise _Fault("the attribute has no name or no type", "write `@attribute NAME TYPE`")
    name, kind, rest = _unquoted(found[1]), found[2], found[3].strip()
    if kind.startswith("{"):
        return _Attribute(name, "nominal", tuple(tidy(value) for value in _cells(kind[1:-1])))
    if kind.lower() in ("numeric", "real", "integer"):
        return _Attribute(name, "numeric")
    if kind.lower() == "string":
        return _Attribute(name, "string")
    if kind.lower() == "date":
        pattern = re.sub(
            r"'([^']*)'|([a-zA-Z])\2*",
            lambda part: _JAVA_DATE.get(part[0], part[1] or part[0]),
            _unquoted(rest),
        )
        return _Attribute(name, "date", date_format=pattern)
    raise _Fault(
        f"`{name}` has the type `{kind[:40]}`",
        "use `numeric`, `string`, `date` or a list of values in braces, and quote a name that has spaces",
    )


def _rows(path: Path, options: DataOptions, attributes: list[_Attribute], start: int) -> Iterator[Row]:
    unwritten = [attribute.unwritten for attribute in attributes]
    checked = [(at, one) for at, one in enumerate(attributes) if one.values or one.date_format]
    gaps = dict.fromkeys((*missing_words(options.missing), *_GAPS), "")
    for _, attribute in checked:
        attribute.spellings = {value: value for value in attribute.values} | gaps
    for line, text in _content(path, options, start):
        try:
            cells = _sparse(text, unwritten) if text.startswith("{") else _dense(text, len(attributes))
            for at, attribute in checked:
                if cells[at] not in attribute.spellings:
                    attribute.spellings[cells[at]] = attribute.declared(cells[at])
                cells[at] = attribute.spellings[cells[at]]
        except _Fault as fault:
            raise _located(fault, line, f"`{path.name}`") from None
        yield (
            line,
            ["" if cell in _GAPS else cell for cell in cells] if "?" in text or "<" in text else cells,
        )


def _dense(text: str, width: int) -> list[str]:
    cells = _cells(text)
    if len(cells) == 1 < width:
        cells = list(map(_unquoted, _WORD.findall(text)))
    if len(cells) == width + 1 and cells[-1].startswith("{"):
        raise _Fault("the row has a weight, which kimbal does not use", "remove the weights, or repeat rows")
    if len(cells) < width or any(cells[width:]):
        raise _Fault(
            f"the row has {pluralize(len(cells), 'cell')} for {pluralize(width, 'attribute')}",
            "give a cell for each attribute, with `?` for a missing one",
        )
    return cells[:width]


def _sparse(text: str, unwritten: list[str]) -> list[str]:
    cells, inner, at = unwritten.copy(), text[1:-1].strip(), 0
    while at < len(inner) or not text.endswith("}"):
        entry = _ENTRY.match(inner, at)
        if not entry or int(entry[1]) >= len(cells) or entry[2].rstrip().endswith("}"):
            raise _Fault(
                "the sparse row cannot be read",
                f"write `{{position value, ...}}`, with positions from 0 to {len(cells) - 1} and no weight",
            )
        cells[int(entry[1])], at = _unquoted(entry[2].strip()), entry.end()
    return cells


def _cells(text: str) -> list[str]:
    if "'" not in text and '"' not in text:
        return [cell.strip() for cell in text.partition(" %")[0].split(",")]
    cells, at = [], 0
    while found := _CELL.match(text, at):
        cells.append(_unquoted(found[1].strip()))
        if found[1][:1] not in ("'", '"') and " %" in found[1]:
            return [*cells[:-1], found[1].partition(" %")[0].strip()]
        if found[2] != ",":
            return cells
        at = found.end()
    if not cells and all(word[0] not in "'\"" or word[0] == word[-1] for word in _WORD.findall(text)):
        return [text]  # Its cells may be parted by spaces.
    raise _Fault("a quote is not closed where its cell ends", "close it, and write `\\'` for a quote inside")


def _unquoted(text: str) -> str:
    if len(text) < 2 or text[0] not in "'\"" or text[0] != text[-1]:
        return text
    inner = text[1:-1]
    return (
        re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), inner) if "\\" in inner else inner
    )


def _located(fault: _Fault, line: int, title: str) -> KimbalError:
    return KimbalError(f"line {line:,} of {title}: {fault.args[0]}", fault.args[1])
