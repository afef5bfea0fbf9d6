"""Writes the TextMate grammars in grammar/, from the Lark grammars' terminals and the list of verbs."""

import json
from pathlib import Path

from lark import Lark

from kimbal_dsl.language.cards.syntax import STATEMENTS, card_grammar
from kimbal_dsl.language.grammars import expression_grammar, spec_grammar
from kimbal_dsl.language.lexer import EXPRESSION_VERBS
from kimbal_dsl.language.verbs import VERBS

FOLDER = Path(__file__).resolve().parents[1] / "grammar"
WORD_END = r"(?![\w.\-])"
STAGE_START = r"(?:^|(?<=\|))\s*"


def pattern(grammar: Lark, *terminals: str) -> str:
    return "|".join(grammar.get_terminal(name).pattern.to_regexp() for name in terminals)


def rules(grammar: Lark, scopes: dict[str, str]) -> list[dict]:
    """A rule for each terminal. The first that matches at a place wins."""
    return [{"name": scope, "match": pattern(grammar, terminal)} for terminal, scope in scopes.items()]


def spec_patterns() -> list[dict]:
    spec, expression = spec_grammar(), expression_grammar()
    name, verb = pattern(spec, "NAME"), {"name": "keyword.control"}
    literals = {"COMMENT": "comment.line", "STRING": "string.quoted", "NUMBER": "constant.numeric"}
    words = pattern(expression, "AND", "OR", "NOT", "IN", "IS", "MISSING", "TRUE", "FALSE")
    return [
        {
            "match": rf"^\s*(let)\s+({name})\s*=\s*({name})?",
            "captures": {"1": verb, "2": {"name": "entity.name.type"}, "3": verb},
        },
        {
            "begin": rf"{STAGE_START}({'|'.join(EXPRESSION_VERBS)}){WORD_END}",
            "beginCaptures": {"1": verb},
            "end": rf"(?=\|)|^(?=\s*(?:let|{'|'.join(VERBS)})\s+[\w\"'])",
            "patterns": [
                *rules(expression, literals | {"QUOTED_NAME": "variable.other"}),
                {"name": "keyword.operator.word", "match": rf"(?:{words})\b"},
                {"name": "entity.name.function", "match": r"\w+(?=\()"},
                *rules(expression, {"NAME": "variable.other", "COMPARATOR": "keyword.operator"}),
            ],
        },
        {"match": rf"{STAGE_START}({'|'.join(VERBS)}){WORD_END}(?!\s*=)", "captures": {"1": verb}},
        *rules(spec, literals | {"OPERATOR": "keyword.operator"}),
        {"name": "variable.parameter", "match": rf"{name}(?=\s*=(?!=))"},
        *rules(spec, {"NAME": "variable.other"}),
    ]


def card_patterns() -> list[dict]:
    literals = {"STRING": "string.quoted", "DATE": "constant.other", "NUMBER": "constant.numeric"}
    operators = dict.fromkeys(("COMPARISON", "EQUALITY"), "keyword.operator")
    return [
        *rules(spec_grammar(), {"COMMENT": "comment.line"}),
        {"match": rf"^\s*({'|'.join(STATEMENTS)}){WORD_END}", "captures": {"1": {"name": "keyword.control"}}},
        {
            "name": "keyword.operator.word",
            "match": rf"(?:and|to|from|is|not|in|as|missing|otherwise){WORD_END}",
        },
        *rules(card_grammar(), literals | operators | {"NAME": "variable.other"}),
    ]


def grammars() -> dict[Path, str]:
    """The text of each file."""
    return {
        FOLDER / f"{ending}.tmLanguage.json": json.dumps(
            {"scopeName": f"source.kimbal.{ending}", "fileTypes": [ending], "patterns": patterns}, indent=2
        )
        + "\n"
        for ending, patterns in (("kim", spec_patterns()), ("card", card_patterns()))
    }


if __name__ == "__main__":
    for path, text in grammars().items():
        path.write_text(text)
