"""A spec's text in colour."""

from collections.abc import Sequence

from rich.text import Text

from kimbal_dsl.core.text import printable
from kimbal_dsl.language.completion import Place, places
from kimbal_dsl.language.parser import grammar
from kimbal_dsl.language.syntax_faults import span_of
from kimbal_dsl.tui.look import MUTED

_BY_TOKEN = {"COMMENT": f"italic {MUTED}", "STRING": "green", "NUMBER": "yellow", "VBAR": MUTED}
_BY_ROLE = {"verb": "bold magenta", "let": "bold blue", "call": "blue", "key": "cyan"}
MOST_COLOURED = 20_000


def highlighted(text: str, found: Sequence[Place] | None = None) -> Text:
    """Offsets are those of `text`. Only its start is coloured if it is far longer than anyone types."""
    shown, start = Text(printable(text)), text[:MOST_COLOURED]
    for place in places(start) if found is None else found:
        if style := _BY_ROLE.get(place.role):
            shown.stylize(style, *place.span)
    for token in grammar().lex(start, dont_ignore=True):
        if style := _BY_TOKEN.get(token.type):
            shown.stylize(style, *span_of(token))
    return shown
