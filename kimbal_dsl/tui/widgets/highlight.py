"""Syntax highlighting for specs."""

from collections.abc import Sequence

from rich.text import Text

from kimbal_dsl.core.text import printable
from kimbal_dsl.language.completion import MAX_ANALYZED_LENGTH, WordContext, analyze_words
from kimbal_dsl.language.lexer import tokenize
from kimbal_dsl.language.syntax_errors import span_of
from kimbal_dsl.render.styles import MUTED

_TOKEN_STYLES = {"COMMENT": f"italic {MUTED}", "STRING": "green", "NUMBER": "yellow", "VBAR": MUTED}
_ROLE_STYLES = {
    "verb": "bold magenta",
    "let": "bold blue",
    "call": "blue",
    "key": "cyan",
    "function": "blue",
    "derived": "cyan",
    "keyword": "magenta",
}


def highlight_spec(text: str, words: Sequence[WordContext] | None = None) -> Text:
    """Highlight a spec, keeping its character offsets. `words` saves analyzing it again."""
    styled, start = Text(printable(text)), text[:MAX_ANALYZED_LENGTH]
    for word in analyze_words(start) if words is None else words:
        if style := _ROLE_STYLES.get(word.role):
            styled.stylize(style, *word.span)
    for token in tokenize(start, keep_layout=True):
        if style := _TOKEN_STYLES.get(token.type):
            styled.stylize(style, *span_of(token))
    return styled
