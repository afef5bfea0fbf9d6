"""Code completion and hover help for a card. They work on lines, so half-typed text is fine."""

import re

from kimbal_dsl.language.cards.syntax import QUOTED, STATEMENTS
from kimbal_dsl.language.completion import Completion
from kimbal_dsl.language.reference import Topic
from kimbal_dsl.language.syntax_tree import Span

_MEANINGS = {
    "outcome": "Names the target and its classes.",
    "predict": "Names the class that points count for, and the least total that predicts it.",
    "risk": "Turns a total into a risk: by a formula, or by ranges of totals on the lines under it.",
    "column": "Starts a block. Each line under it has values, then whole points.",
    "rule": "Gives its points to a row that meets all of its conditions.",
    "derive": "Computes a column from others, as in a spec.",
    "read": "Says how a column of new rows is read.",
    "input": "Says how a column that only `derive` uses is read.",
    "data": "Says how the whole source is read.",
    "training": "Describes the training rows for `kimbal drift`. It changes no points.",
    "missing": "Gives the points for an empty cell.",
    "otherwise": "Gives the points for an empty cell or a category that has no line.",
}
_EXAMPLES = STATEMENTS | {"missing": "missing  +2", "otherwise": "otherwise  +1"}
_NAME = rf"{QUOTED}|[\w.\-]+"
_DECLARED_COLUMN = re.compile(rf"^[^\S\n]*(?:column|read|input|derive)[^\S\n]+({_NAME})", re.MULTILINE)
# What a line holds before a place where a column's name may stand.
_BEFORE_COLUMN = re.compile(r"\s*(column|read|training|rule|rule\s.*\s(and|unknown|unseen)|derive\s.*=.*)\s+")
_PARTIAL_WORD = re.compile(r"[\w.]{0,200}\Z")
_FIRST_WORD = re.compile(r"[^\S\n]*(\w*)")


def card_hover_help(text: str, offset: int) -> Topic | None:
    """Help on the kind of line that holds this offset."""
    first = _FIRST_WORD.match(text, text.rfind("\n", 0, offset) + 1)
    word = first[1] if first else ""
    return Topic(word, _MEANINGS[word], _EXAMPLES[word]) if word in _MEANINGS else None


def complete_card(text: str, offset: int) -> list[Completion]:
    """Completions of the word that ends at `offset`: a line's first word, or a column that the card names."""
    line_start = text.rfind("\n", 0, offset) + 1
    start = match.start() if (match := _PARTIAL_WORD.search(text, line_start, offset)) else offset
    candidates = {} if text[line_start:start].strip() else _MEANINGS
    if _BEFORE_COLUMN.fullmatch(text, line_start, start):
        candidates = {
            found[1]: "column" for found in _DECLARED_COLUMN.finditer(text) if found.start(1) != start
        }
    query = text[start:offset].casefold()
    return [
        Completion(word, meaning, Span(start, offset))
        for word, meaning in candidates.items()
        if word.lstrip("\"'`").casefold().startswith(query)
    ]
