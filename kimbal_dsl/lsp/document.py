"""An open spec or card, and the conversion between its offsets and the protocol's positions."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from lsprotocol import types
from pygls.uris import to_fs_path
from pygls.workspace import PositionCodec, TextDocument

from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.language.syntax_tree import Span


@dataclass(frozen=True)
class Document:
    """A snapshot of a document. `codec` counts columns in the units that the editor chose."""

    uri: str
    source: SpecText
    is_card: bool
    codec: PositionCodec

    @classmethod
    def of(cls, document: TextDocument) -> Self:
        """A text past the limit for a spec raises a KimbalError."""
        path = Path(to_fs_path(document.uri) or "untitled")
        is_card = path.suffix.lower() == ".card" or document.language_id == "kimbal-card"
        source = SpecText(document.source, path.name, path.parent)
        return cls(document.uri, source, is_card, document.position_codec)

    def offset(self, position: types.Position) -> int:
        """A position past the end of its line, or of the text, stands for that end."""
        # Not `splitlines`, which also breaks at characters that the protocol takes for part of a line.
        lines = self.source.text.split("\n")
        if position.line >= len(lines):
            return len(self.source.text)
        offset, units = sum(len(line) + 1 for line in lines[: position.line]), 0
        for character in lines[position.line]:
            units += self.codec.client_num_units(character)
            offset += units <= position.character
        return offset

    def range(self, span: Span) -> types.Range:
        return types.Range(self._position(span.start), self._position(span.end))

    def _position(self, offset: int) -> types.Position:
        offset = min(offset, len(self.source.text))
        line, column = self.source.position(offset)
        return types.Position(
            line - 1, self.codec.client_num_units(self.source.text[offset - column + 1 : offset])
        )
