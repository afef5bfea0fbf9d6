"""The syntax of an ARFF or KEEL file: its header, and the tokens of one row.

A token is a cell as it was written, with its quotes, since `?` is missing and `'?'` is a value.
Weka parts tokens by commas and spaces alike, while KEEL leaves `New York` unquoted. So commas alone part
them wherever that fits the header, and spaces as well where it does not.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.io.limits import check_shape
from kimbal_dsl.parsing.spelling import tidy

_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
# A quote inside a word is text, as in `O'Brien`. So is a `%` that ends a cell, as in `12%`.
_UNQUOTED = r"""[^\s,'"%{}][^\s,%{}]*+(?:%(?=\s*+(?:[,}]|$)))?"""
# A token, a brace, a comma, a comment, or a quote that is not closed at a token's end.
_LEXEME = re.compile(rf"{_UNQUOTED}|[,{{}}]|(?:{_QUOTED})(?![^\s,%{{}}])|%.*|['\"]")
_STATEMENT = re.compile(r"@([a-z]+)\s*(.*)", re.IGNORECASE)
_NAME_AND_TYPE = re.compile(rf"({_QUOTED}|[^\s{{]+)\s*(\{{|[a-z]+)(.*)", re.IGNORECASE | re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
# The strptime directive for each letter of Java's SimpleDateFormat, or for a run that differs from it.
_DATE_DIRECTIVES = {
    "y": "%Y",
    "yy": "%y",
    "M": "%B",
    "MM": "%m",
    "MMM": "%b",
    "d": "%d",
    "D": "%j",
    "E": "%a",
    "EEEE": "%A",
    "u": "%u",
    "H": "%H",
    "h": "%I",
    "a": "%p",
    "m": "%M",
    "s": "%S",
    "S": "%f",
    "z": "%Z",
    "Z": "%z",
    "X": "%z",
}


@dataclass(frozen=True)
class Attribute:
    """A column's declaration. A nominal one has `values`. A date may have Java's `date_pattern`."""

    name: str
    kind: Literal["numeric", "nominal", "string", "date"]
    values: tuple[str, ...] = ()
    date_pattern: str = ""


@dataclass(frozen=True)
class ArffHeader:
    """`inputs` and `outputs` are KEEL's. `data_line` is the number of the line that says `@data`."""

    attributes: list[Attribute]
    inputs: list[str]
    outputs: list[str]
    data_line: int


def at_line(error: KimbalError, number: int, title: str) -> KimbalError:
    """The error, with its line's number before the cause."""
    return KimbalError(f"line {number:,} of {title}: {error.cause}", error.fix)


def parse_header(lines: Iterable[tuple[int, str]], title: str) -> ArffHeader:
    """Parse numbered lines, none of them blank or a comment, up to `@data`."""
    statements: list[tuple[int, str, list[str]]] = []
    for number, text in lines:
        if statement := _STATEMENT.match(text):
            if statement[1].lower() == "data":
                break
            statements.append((number, statement[1].lower(), [statement[2]]))
        elif statements:
            statements[-1][2].append(text)  # A long list of values may go on over several lines.
    else:
        raise KimbalError(f"{title} has no `@data` line", "put one between the attributes and the rows")
    check_shape(title, 0, sum(keyword == "attribute" for _, keyword, _ in statements))
    header = ArffHeader([], [], [], number)
    for line, keyword, parts in statements:
        try:
            if keyword == "attribute":
                header.attributes.append(_parse_attribute(parts))
            elif keyword in ("input", "inputs", "output", "outputs"):
                names = header.inputs if keyword.startswith("input") else header.outputs
                names += _values(_between_commas(_lex_lines(parts)))
            elif keyword != "relation":
                raise KimbalError(f"`@{keyword[:40]}` is not a keyword", "write `@attribute NAME TYPE`")
        except KimbalError as error:
            raise at_line(error, line, title) from None
    if not header.attributes:
        raise KimbalError(f"{title} declares no attribute", "give an `@attribute` line for each column")
    return header


def _parse_attribute(lines: list[str]) -> Attribute:
    if not (found := _NAME_AND_TYPE.match("\n".join(lines))):
        raise KimbalError("the attribute has no name or no type", "write `@attribute NAME TYPE`")
    name, kind, rest = unquote(found[1]), found[2].lower(), found[3].split("\n")
    if kind in ("numeric", "real", "integer"):
        return Attribute(name, "numeric")
    if kind == "string":
        return Attribute(name, "string")
    if kind == "date":
        words = _lex_lines(rest)
        pattern = unquote(words[0]) if len(words) == 1 else rest[0].partition("%")[0].strip()
        strptime_format(pattern)
        return Attribute(name, "date", date_pattern=pattern)
    if kind == "{":
        return Attribute(name, "nominal", _parse_values(_lex_lines(rest)))
    raise KimbalError(
        f"`{name}` has the type `{found[2][:40]}`",
        "use `numeric`, `string`, `date` or a list of values in braces, and quote a name that has spaces",
    )


def _parse_values(lexemes: list[str]) -> tuple[str, ...]:
    """A nominal list's values. `{New York, Rome}` declares `New York`, and `New` and `York` as for Weka."""
    if "}" not in lexemes:
        raise KimbalError("the list of values is not closed", "end it with `}`")
    lexemes = lexemes[: lexemes.index("}")]
    words = [word for word in lexemes if word != ","]
    phrases = _between_commas(lexemes)
    if any(word[0] in "'\"" for word in set(words) - set(phrases)):
        phrases = []  # Spaces part a quoted value from its neighbour, so they part all.
    return tuple(dict.fromkeys(_values(phrases + words if "," in lexemes else words + phrases)))


def _values(tokens: list[str]) -> list[str]:
    return [tidy(unquote(token)) for token in tokens if token]


def strptime_format(pattern: str) -> str:
    """Translate a pattern of Java's SimpleDateFormat."""

    def translate(part: re.Match[str]) -> str:
        if not (letter := part[1]):
            return "%%" if part[0] == "%" else part[0][1:-1].replace("''", "'").replace("%", "%%") or "'"
        if letter not in _DATE_DIRECTIVES:
            raise KimbalError(
                f"kimbal cannot read `{part[0][:40]}` in a date format",
                "write the dates as `yyyy-MM-dd HH:mm:ss`, or declare them as `string`",
            )
        return _DATE_DIRECTIVES.get("MM" if part[0] == "M" else part[0], _DATE_DIRECTIVES[letter])

    return re.sub(r"'(?:[^']|'')*'|%|([a-zA-Z])\1*", translate, pattern)


def dense_tokens(line: str, width: int) -> list[str]:
    """The `width` tokens of a dense row."""
    lexemes = _lex(line)
    if len(lexemes) == 2 * width - 1 and lexemes[1::2].count(",") == lexemes.count(",") == width - 1:
        tokens = lexemes[::2]
    else:
        tokens = _between_commas(lexemes)
        words = [word for word in lexemes if word != ","]
        if len(tokens) < width and all(tokens[:-1]) and (len(words) == width or len(tokens) == 1):
            tokens = words
    if lexemes[-3:-2] == ["{"] and lexemes[-1] == "}" and len(lexemes) > width + 2:
        raise _weight_error()
    if len(tokens) < width or any(tokens[width:]):
        raise KimbalError(
            f"the row has {pluralize(len(tokens), 'cell')} for {pluralize(width, 'attribute')}",
            "give a cell for each attribute, with `?` for a missing one",
        )
    return tokens[:width]


def sparse_tokens(line: str, width: int) -> tuple[list[int], list[str]]:
    """The column positions and the tokens of a row such as `{0 1.5, 7 yes}`."""
    lexemes = _lex(line)
    if lexemes[-3:-2] == ["{"] and "}" in lexemes[:-3]:
        raise _weight_error()
    if lexemes[-1] == ",":
        lexemes.pop()
    words = [word for word in lexemes[1:-1] if word != ","]
    positions, tokens = words[::2], words[1::2]
    if len(words) % 2 or not "".join(positions).isdecimal():
        entries = [entry.partition(" ") for entry in _between_commas(lexemes[1:-1]) if entry]
        positions, tokens = [entry[0] for entry in entries], [entry[2] for entry in entries]
    if lexemes[-1] == "}" and all(tokens) and all(len(text) < 10 and text.isdecimal() for text in positions):
        columns = list(map(int, positions))
        if max(columns, default=0) < width and len(set(columns)) == len(columns) and "}" not in words:
            return columns, tokens
    raise KimbalError(
        "the sparse row cannot be read",
        f"write `{{position value, ...}}`, with positions from 0 to {width - 1} and none twice",
    )


def unquote(token: str) -> str:
    """A token's text, without its quotes and escapes."""
    if len(token) < 2 or token[0] not in "'\"" or token[0] != token[-1]:
        return token
    if "\\" not in token:
        return token[1:-1]
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _lex(line: str) -> list[str]:
    """A line's tokens, braces and commas, without its comment."""
    lexemes = _LEXEME.findall(line)
    if lexemes and lexemes[-1].startswith("%"):
        lexemes.pop()
    if "'" in lexemes or '"' in lexemes:
        raise KimbalError(
            "a quote is not closed where its cell ends", "close it, and write `\\'` for a quote inside"
        )
    return lexemes


def _lex_lines(lines: list[str]) -> list[str]:
    return [lexeme for line in lines for lexeme in _lex(line)]


def _between_commas(lexemes: list[str]) -> list[str]:
    """Join the lexemes between each two commas into one token."""
    tokens = [""]
    for lexeme in lexemes:
        if lexeme == ",":
            tokens.append("")
        else:
            tokens[-1] += f" {lexeme}" if tokens[-1] else lexeme
    return tokens


def _weight_error() -> KimbalError:
    return KimbalError(
        "the row has a weight, which kimbal does not use", "remove the weights, or repeat rows"
    )
