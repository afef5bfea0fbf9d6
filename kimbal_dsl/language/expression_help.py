"""What completion, hover help and highlighting need to know of the words in `where` and `derive`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from lark import Token

from kimbal_dsl.expressions.operators import FUNCTIONS
from kimbal_dsl.expressions.tree import KEYWORDS, quote_name
from kimbal_dsl.language.expression_parser import name_text
from kimbal_dsl.language.lexer import CLOSERS, OPENERS

# `derived` is a new column's name, and `operator` a word that stands after a value.
ExpressionRole = Literal["column", "function", "derived", "operator", "keyword"]

_VALUE_ENDS = ("NAME", "QUOTED_NAME", "NUMBER", "STRING", "TRUE", "FALSE", "MISSING", *CLOSERS)
_OPERATOR_WORDS = {
    "and": "Both hold",
    "or": "Either holds",
    "in": "It is one of a list",
    "not in": "It is none of a list",
    "is missing": "The cell is empty",
    "is not missing": "The cell has a value",
}


def expression_words(verb: str, tokens: Sequence[Token]) -> Iterator[tuple[Token, str, ExpressionRole]]:
    """Each word after the verb, with its text and its role. A word after `is` counts as a keyword."""
    depth = 0
    for index, token in enumerate(tokens):
        depth += (token.type in OPENERS) - (token.type in CLOSERS)
        before = [earlier.type for earlier in tokens[max(index - 2, 0) : index]]
        previous = before[-1] if before else "COMMA"
        role: ExpressionRole = "column"
        if token.lower() in KEYWORDS or previous == "IS" or before == ["IS", "NOT"]:
            role = "keyword"
        elif token.type not in ("NAME", "QUOTED_NAME"):
            continue
        elif previous in _VALUE_ENDS:
            role = "operator"
        elif verb == "derive" and previous == "COMMA" and not depth:
            role = "derived"
        elif [later.type for later in tokens[index + 1 : index + 2]] == ["LPAR"]:
            role = "function"
        yield token, name_text(token), role


def expression_candidates(role: str, columns: Iterable[str]) -> dict[str, str]:
    """Every word that may stand where one of this role does, with its description."""
    if role == "operator":
        return _OPERATOR_WORDS
    if role == "keyword":
        return {"missing": "An empty cell"}
    if role == "derived":
        return {}
    functions = {f"{name}(": f"{function.usage}: {function.help}" for name, function in FUNCTIONS.items()}
    return dict.fromkeys(map(quote_name, columns), "column") | functions | {"not": "It does not hold"}
