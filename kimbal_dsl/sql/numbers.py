"""A numeric cell as a double, whether the table stores a number or the text that training read.

Formatted text is checked by its shape, which takes only REPLACE and so works in every engine: `($1,200.50)`
has the shape `(CN)`. Which shapes are numbers, and of what sign, is asked of `predict`'s own parser.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, reduce
from math import isfinite

from kimbal_dsl.parsing.precision import stored_range
from kimbal_dsl.parsing.spelling import (
    BOOLEAN_WORDS,
    CLOCK,
    number_readings,
    parse_measure,
    parse_plain_number,
)
from kimbal_dsl.sql.dialect import COLLAPSE_ZEROS, MASK_DIGITS, Replacements
from kimbal_dsl.sql.source import SourceColumn
from kimbal_dsl.sql.statement import CLEANED_LAYER, MASKED_LAYER, PARTS_LAYER
from kimbal_dsl.sql.syntax import case_when, comparison_literal
from kimbal_dsl.table import Notation

_LIMITS = ("<", "<=", ">", ">=", "~", "≤", "≥")
_TYPOGRAPHIC = {"−": "-", "–": "-", "’": "'", "\u00a0": " ", "\u202f": " ", "\u2009": " "}
_CURRENCY = re.compile(r"Rs\.|[^\d\s.,'’()<>=~≤≥%+−–-]+")


def number_value(source: SourceColumn, *, is_flag: bool) -> str:
    """The cell's number; NULL for a missing cell or a word. Other text with a digit stops the query.

    A column `is_flag` if it holds only 0 and 1, so that a table may store it as booleans, or as yes and no.
    """
    column, record, dialect, text = source.column, source.format, source.dialect, source.text
    if column.unit:
        source.require_named_dialect(f"`{column.name}`, which was written with `{column.unit}`")
    if record.decimal == ",":
        source.require_named_dialect(f"`{column.name}`, which was written with decimal commas")
    # PostgreSQL cannot cast a boolean to a double, and the portable dialect cannot ask for the type.
    is_by_text = is_flag and record.decimals == 0 and dialect.name is None
    is_plain, plain = dialect.plain_number(text if is_by_text else source.cell, text)
    if record.decimal == ",":
        is_plain += f" AND NOT ({dialect.is_text(source.cell)} AND {text} LIKE '%.%')"
    if column.unit == "%":
        plain = f"CASE WHEN ABS({plain}) <= 1 THEN {plain} ELSE {source.fail()} END"

    # Other missing words need no mention, as they have no digit.
    missing = [word for word in source.missing if re.search(r"\d", word) or word.lower() in BOOLEAN_WORDS]
    shortcut = [source.stored_number] if source.stored_number else []
    branches = [*shortcut, *source.text_in(missing, "NULL"), (is_plain, plain)]
    if record.notations or column.unit or record.decimal == ",":
        branches += _formatted_branches(source)
    for digit in "01":
        words = [
            word
            for word in BOOLEAN_WORDS
            if BOOLEAN_WORDS[word] == digit and (is_flag or word in ("true", "false"))
        ]
        branches.append((f"LOWER({text}) IN {dialect.strings(words)}", digit))
    codes = [code for code in map(parse_plain_number, source.missing) if code is not None and isfinite(code)]
    if stored_codes := sorted({bound for code in codes for bound in stored_range(code, record.decimals)}):
        # Flat, as a NULLIF for each code would nest too deep for SQLite's parser.
        listed = ", ".join(map(comparison_literal, stored_codes))
        branches = [
            (test, f"CASE WHEN {value} NOT IN ({listed}) THEN {value} END" if value != "NULL" else value)
            for test, value in branches
        ]
    return case_when([*branches, (dialect.has_digit(text), source.fail())])


def _formatted_branches(source: SourceColumn) -> list[tuple[str, str]]:
    """The branches of a CASE for the column's notations. A notation that they cannot read is refused."""
    notations, dialect, name = dict(source.format.notations), source.dialect, source.column.name
    number_format = _NumberFormat(source.format.decimal or ".", source.column.unit, notations)
    unread = [example for example in notations.values() if not number_format.reads(example)]
    if unread or number_format.unit == CLOCK:
        raise source.refusal(
            f"`{name}`, which has numbers that SQL cannot read, such as `{[*unread, '08:30'][0]}`",
            "write them as plain numbers, and run again",
        )
    cleaned = dialect.replace(f"LOWER({source.text})", number_format.to_cleaned)
    cleaned = source.define(CLEANED_LAYER, "cleaned", cleaned)
    # In two steps, as SQLite's parser before 3.46 overflows on some 25 nested calls.
    steps, half = number_format.to_shape, len(number_format.to_shape) // 2
    masked = source.define(MASKED_LAYER, "masked", dialect.replace(cleaned, steps[:half]))
    shape = source.define(PARTS_LAYER, "shape", dialect.replace(masked, steps[half:]))
    digits = source.define(PARTS_LAYER, "digits", dialect.replace(cleaned, number_format.to_digits))

    # `0,125` has the shape of thousands, but is a fraction with the other decimal mark.
    branches = [(f"{digits} LIKE '0%' AND {cleaned} LIKE '%0{number_format.separator}%'", source.fail())]
    if number_format.decimal == "," and "thousands" not in notations:
        branches.append((f"{cleaned} LIKE '%.%'", source.fail()))  # `1.125` may as well have a decimal point.
    shapes = defaultdict(list)
    for text, factor in number_format.factors.items():
        shapes[factor].append(text)
    for factor, texts in shapes.items():
        # An exponent rounds once, as Python's parser does, where a division would round twice.
        size = dialect.double(digits if abs(factor) == 1 else dialect.concat(digits, "'e-2'"))
        value = "0" if factor == 0 else size if factor > 0 else f"-{size}"
        branches.append((f"{shape} IN {dialect.strings(texts)}", value))
    return branches


def _replace(text: str, replacements: Replacements) -> str:
    return reduce(lambda result, pair: result.replace(*pair), replacements, text)


@dataclass(frozen=True)
class _NumberFormat:
    """The replacements that parse a column's lower-case text. `notations` maps each to an example.

    Capitals stand for parts: C a currency, U the unit, G a group of thousands, N a number and X a fault.
    """

    decimal: str
    unit: str
    notations: dict[Notation, str]

    @property
    def separator(self) -> str:
        """The thousands separator."""
        return "," if self.decimal == "." else "."

    @cached_property
    def currency(self) -> str:
        """The sign or code in the examples, such as `$` or `USD`."""
        amounts = [text for text in self.notations.values() if number_readings(text) != (None, None)]
        found = _CURRENCY.search(re.sub(r"\d[eE]", "", " ".join(amounts)))
        return found[0] if found else ""

    @cached_property
    def to_cleaned(self) -> Replacements:
        """From the cell's text to one with plain signs and spaces, and with C and U."""
        examples = "".join(self.notations.values())
        replacements = [(old, new) for old, new in _TYPOGRAPHIC.items() if old in examples]
        if self.currency:
            replacements.append((self.currency.lower(), "C"))
        if self.unit not in ("", "%"):
            plural = [(f"{self.unit}s", "U")] if len(self.unit) > 1 else []
            replacements += [*plural, (self.unit, "U"), ("U.", "U")]
        return replacements

    @cached_property
    def _separators(self) -> list[str]:
        examples = _replace(";".join(self.notations.values()), self.to_cleaned)
        return [self.separator, *(gap for gap in " '" if re.search(rf"\d{gap}\d", examples))]

    @cached_property
    def to_shape(self) -> Replacements:
        """From cleaned text to its shape."""
        groups = [(f"{separator}000", "G") for separator in self._separators]
        lakhs = [(",00G", "G")] * 2 if self.decimal == "." else []
        numbers = [
            (f"{self.decimal}0G", "X"),
            ("0G", "0"),
            (f"0{self.decimal}0", "N"),
            (f"{self.decimal}0", "N"),
        ]
        thousands = [*groups, *lakhs, ("GG", "G"), ("GG", "G"), ("0000G", "X")]
        return [*MASK_DIGITS, *thousands, *COLLAPSE_ZEROS, *numbers, ("0", "N"), (" ", "")]

    @cached_property
    def to_digits(self) -> Replacements:
        """From cleaned text of a known shape to a plain number without a sign."""
        marks = sorted({*"".join(self.factors), *self._separators, " "} - {"N"})
        return [(mark, "") for mark in marks] + ([(",", ".")] if self.decimal == "," else [])

    @cached_property
    def factors(self) -> dict[str, float]:
        """Each shape that is a number, and what its digits are multiplied by: ±1, ±0.01 or 0."""
        one, money = f"1{self.decimal}0", self.currency
        texts = [one]
        if money:
            texts += [money + one, one + money, f"{money}-{one}", f"{money}({one})"]
        if self.unit:
            texts += [text + self.unit for text in texts]
        signs = ["{}", "-{}", "+{}"]
        if "accounting" in self.notations:
            signs += ["({})", "{}-"] if "-" in self.notations["accounting"] else ["({})"]
        texts = [sign.format(text) for sign in signs for text in texts]
        if "limit" in self.notations:
            texts += [*(limit + text for limit in _LIMITS for text in texts), f"{one}+", f"{one}+{self.unit}"]
        if money:
            texts += [f"{money}-", f"-{money}"]  # How accountants write zero.
        values = {self._shape(text): self._parse(text) for text in texts}
        return {shape: value for shape, value in values.items() if value is not None}

    def reads(self, text: str) -> bool:
        """Whether SQL gives `text` the number that `predict` does."""
        if self.decimal == "." and parse_plain_number(text) is not None:
            return True
        if (factor := self.factors.get(self._shape(text))) is None:
            return False
        digits = _replace(text.lower(), [*self.to_cleaned, *self.to_digits]) or "0"
        size = parse_plain_number(f"{digits}e-2" if abs(factor) < 1 else digits)
        return size is not None and self._parse(text) == (size if factor > 0 else -size)

    def _shape(self, text: str) -> str:
        return _replace(text.lower(), [*self.to_cleaned, *self.to_shape])

    def _parse(self, text: str) -> float | None:
        measure = parse_measure(text)
        if measure is None or measure.unit not in ("", self.unit):
            return None
        return measure.point if self.decimal == "." else measure.comma
