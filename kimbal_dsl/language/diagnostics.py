"""A spec's source text, its diagnostics, and their rendering."""

import re
from dataclasses import dataclass
from pathlib import Path

from rich.cells import cell_len

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import one_line, pluralize, printable
from kimbal_dsl.expressions.tree import ExpressionError, RowStep
from kimbal_dsl.language.file_kinds import check_file_kind
from kimbal_dsl.language.syntax_tree import Node, Span

MAX_SPEC_CHARACTERS = 1_000_000
_MAX_SHOWN = 50
_MAX_EXCERPT_WIDTH = 70  # Characters shown before, under and after the carets.


def read_source(path: Path, kind: str, fix: str) -> str:
    """The text of a spec or a card, up to one character past the limit. `fix` is for an unreadable file."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(MAX_SPEC_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise KimbalError(f"`{path}` is not UTF-8 text", f"save the {kind} as UTF-8") from None
    except OSError as error:
        raise KimbalError(f"cannot read the {kind} `{path}`: {error.strerror}", fix) from None


@dataclass(frozen=True)
class SpecText:
    """A spec's source text, with line ends normalized. Its quoted paths start from `folder`."""

    text: str
    name: str = "<spec>"
    folder: Path = Path()

    def __post_init__(self) -> None:
        if len(self.text) > MAX_SPEC_CHARACTERS:
            raise KimbalError(
                f"`{self.name}` is longer than {MAX_SPEC_CHARACTERS:,} characters, the limit for a spec",
                "split it; if it is a data file, pass it with `--data`",
            )
        object.__setattr__(self, "text", re.sub(r"\r\n?", "\n", self.text))

    @classmethod
    def read(cls, path: Path) -> "SpecText":
        if path.suffix != ".kim":
            check_file_kind(path, "a spec")
        text = read_source(path, "spec", "give the path of a .kim file, or the spec's text after `-e`")
        return cls(text, str(path), path.parent)

    def position(self, offset: int) -> tuple[int, int]:
        """Line and column, both from 1."""
        return self.text.count("\n", 0, offset) + 1, offset - self.text.rfind("\n", 0, offset)


@dataclass(frozen=True)
class Diagnostic:
    """One error in a spec, with its fix. `span` is None where no text is to blame."""

    span: Span | None
    reason: str
    fix: str

    def render(self, source: SpecText) -> str:
        """The message, with the source line and carets under the span."""
        lines = [f"error: {self.reason}"]
        gutter = " "
        if self.span is not None:
            number, column = source.position(self.span.start)
            line = source.text[self.span.start - column + 1 :].partition("\n")[0]
            end = column - 1 + self.span.end - self.span.start
            before, marked, after = map(one_line, (line[: column - 1], line[column - 1 : end], line[end:]))
            before = before if len(before) <= _MAX_EXCERPT_WIDTH else "…" + before[-_MAX_EXCERPT_WIDTH:]
            marked, after = _truncate(marked), _truncate(after)
            gutter = " " * len(str(number))
            lines += [
                f"{gutter}--> {source.name}:{number}:{column}",
                f"{number} | {before}{marked}{after}",
                f"{gutter} | {' ' * cell_len(before)}{'^' * max(cell_len(marked), 1)}",
            ]
        if self.fix:
            lines.append(f"{gutter} fix: {self.fix}")
        return printable("\n".join(lines))


def _truncate(text: str) -> str:
    return text if len(text) <= _MAX_EXCERPT_WIDTH else text[:_MAX_EXCERPT_WIDTH] + "…"


class SpecError(KimbalError):
    """Every diagnostic of one spec, in the order of the text."""

    def __init__(self, source: SpecText, diagnostics: list[Diagnostic]) -> None:
        super().__init__(diagnostics[0].reason, diagnostics[0].fix)
        self.args = (source, diagnostics)
        self.source = source
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        blocks = [diagnostic.render(self.source) for diagnostic in self.diagnostics[:_MAX_SHOWN]]
        if len(self.diagnostics) > 1:
            cut = f"; the first {_MAX_SHOWN} are shown" if len(self.diagnostics) > _MAX_SHOWN else ""
            blocks.append(f"{pluralize(len(self.diagnostics), 'fault')}{cut}")
        return "\n\n".join(blocks)

    def message(self) -> str:
        return str(self)


class DiagnosticCollector:
    """Collects diagnostics so that one pass reports them all. A duplicate counts once."""

    def __init__(self, source: SpecText) -> None:
        self.source = source
        self._unique: dict[Diagnostic, None] = {}

    def add(self, where: Node | RowStep | Span | None, reason: str, fix: str = "") -> None:
        span = where.span if isinstance(where, Node | RowStep) else where
        self._unique[Diagnostic(span and Span(*span), reason, fix)] = None

    def add_error(self, where: Node | Span | None, error: KimbalError) -> None:
        """Report an error at `where`, unless it is an expression's and knows its own place."""
        if not isinstance(error, ExpressionError):
            self.add(where, error.cause, error.fix)
            return
        for fault in (error, *error.others):
            self.add(Span(*fault.span) if fault.span else where, fault.cause, fault.fix)

    @property
    def in_source_order(self) -> list[Diagnostic]:
        return sorted(self._unique, key=lambda diagnostic: diagnostic.span or (0, 0))

    def raise_if_any(self) -> None:
        """Raise a SpecError if anything was reported."""
        if self._unique:
            raise SpecError(self.source, self.in_source_order)
