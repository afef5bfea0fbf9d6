"""The ranges of a card's lines as intervals, and the check that they neither overlap nor leave a gap."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from lark import Token, Tree

from kimbal_dsl.core.errors import suggest
from kimbal_dsl.language.cards.literals import (
    name_literal,
    number_literal,
    number_value,
    text_value,
    whole_value,
)
from kimbal_dsl.language.cards.syntax import CardFault, CardLine
from kimbal_dsl.language.diagnostics import DiagnosticCollector
from kimbal_dsl.methods.scorecards.wording import bounds_text
from kimbal_dsl.rules.conditions import ordinal_span, readable_cut
from kimbal_dsl.table import Column

_SIGNS = {"≥": ">=", "≤": "<="}


@dataclass(frozen=True)
class NumberRange:
    """`above < x <= at_most`. `step` is its last digit's worth if it was written as `A to B`, else 0."""

    above: float = -math.inf
    at_most: float = math.inf
    step: float = 0.0


@dataclass(frozen=True)
class ValueAxis:
    """What a range is cut from: a column's numbers or order or, with `column` None, a card's whole totals."""

    column: Column | None = None

    @property
    def order(self) -> tuple[str, ...] | None:
        return self.column.order if self.column else None

    @property
    def is_discrete(self) -> bool:
        return self.column is None or self.order is not None

    def value(self, token: Token) -> float:
        if self.column is None:
            return whole_value(token)
        if self.column.order or self.column.categories is not None:
            return category_position(self.column, token)
        if token.type == "DATE" and not self.column.is_date:
            raise CardFault(
                token, f"`{self.column.name}` is read as a number", "write a number, or read it `as date`"
            )
        if self.column.unit == "%" and not token.endswith("%") and abs(number_value(token)) > 1:
            raise CardFault(token, f"`{self.column.name}` holds percentages", f"write `{token}%`")
        return number_value(token)

    def cut(self, sign: str, token: Token) -> float:
        """The greatest value on the lower side of a comparison."""
        if _SIGNS.get(sign, sign) in (">", "<="):
            return self.value(token)
        return self.value(token) - 1 if self.is_discrete else math.nextafter(self.value(token), -math.inf)

    def between(self, place: Tree[Any], bounds: Sequence[tuple[str, Token]]) -> NumberRange:
        """The range within one or two (sign, value) bounds."""
        sides = {"above" if sign[0] in ">≥" else "at_most": self.cut(sign, token) for sign, token in bounds}
        if len(sides) < len(bounds):
            raise CardFault(place, "both bounds are on the same side", "write one like `> 40 and <= 60`")
        found = NumberRange(**sides)
        if found.above >= found.at_most:
            raise CardFault(place, "no value is in this range", "swap its ends, or delete the line")
        return found

    def read(self, values: Tree[Any]) -> NumberRange:
        """The range of a line under `column` or `risk`."""
        parts: list[Any] = values.children
        if values.data == "present":
            return NumberRange()
        if values.data == "bounds":
            return self.between(values, [bound.children for bound in parts])
        if values.data == "group":
            parts = sorted(parts, key=self.value)
            if len(parts) != self.value(parts[-1]) - self.value(parts[0]) + 1:
                fix = "give each its own line, or write a range such as `1 to 5`, with no commas in numbers"
                raise CardFault(values, "these values are not neighbours", fix)
        found = self.between(values, [(">=", parts[0]), ("<=", parts[-1])])
        return found if self.is_discrete else replace(found, step=min(map(_last_digit, parts)))

    def text(self, above: float, at_most: float) -> str:
        """A range as a line of a card begins."""
        if self.order:
            span = ordinal_span(self.order, above, at_most)
            return " to ".join(name_literal(self.order[end]) for end in sorted({span[0], span[-1]}))
        if self.column is None and math.isfinite(at_most - above):
            return " to ".join(f"{end:.0f}" for end in sorted({above + 1, at_most}))
        return " and ".join(self.bounds_text(above, at_most)) or "not missing"

    def bounds_text(self, above: float, at_most: float) -> list[str]:
        """Each finite bound, as in `> 40`."""
        if not self.order:
            return bounds_text(above, at_most, lambda number: number_literal(number, self.column))
        texts = []
        for cut, signs in ((above, (">", ">=")), (at_most, ("<=", "<"))):
            if math.isfinite(cut):
                position = min(math.floor(cut), len(self.order) - 1)
                texts.append(f"{signs[position < 0]} {name_literal(self.order[max(position, 0)])}")
        return texts


def category_position(column: Column, token: Token) -> int:
    known, name = column.order or column.categories or (), text_value(token)
    if name not in known:
        fix = f"{suggest(name, known).rstrip('?')}, or add it to the `read {name_literal(column.name)}` line"
        raise CardFault(token, f"`{column.name}` has no category `{name}`", fix)
    return known.index(name)


def partition(
    axis: ValueAxis,
    lines: Sequence[tuple[CardLine, NumberRange]],
    whole: NumberRange,
    faults: DiagnosticCollector,
) -> dict[CardLine, NumberRange]:
    """Report any overlap, and any part of `whole` that is left out. Gives the ranges, lowest first.

    Papers write `65 to 74` and then `75 to 84`: what lies between two such ranges goes to the lower one.
    """
    ranges = dict(sorted(lines, key=lambda pair: (pair[1].above, pair[1].at_most)))
    reach, previous = whole.above, None

    def report_gap(line: CardLine, above: float, at_most: float) -> None:
        above, at_most = max(above, whole.above), min(at_most, whole.at_most)
        if above < at_most:
            text = axis.text(above, at_most)
            fix = f"widen this line or its neighbour, or add a line `{text}`"
            faults.add(line.span(line.parts[0]), f"there is a gap: no line takes `{text}`", fix)

    for line, found in ranges.items():
        if previous and found.above < reach:
            shared, number = (
                axis.text(found.above, min(reach, found.at_most)),
                faults.source.position(previous.start)[0],
            )
            fix = "change the cut on both lines, so that one begins where the other ends"
            faults.add(line.span(line.parts[0]), f"this overlaps line {number}: both take `{shared}`", fix)
        elif previous and _are_consecutive(ranges[previous], found):
            ranges[previous] = replace(ranges[previous], at_most=found.above)
        else:
            report_gap(line, reach, found.above)
        if previous is None or found.at_most > reach:
            reach, previous = found.at_most, line
    if previous:
        report_gap(previous, reach, math.inf)
    return ranges


def _are_consecutive(lower: NumberRange, upper: NumberRange) -> bool:
    """Whether one ends a last digit below where the other begins, with both ends included."""
    step = min(filter(None, (lower.step, upper.step)), default=0)
    is_inclusive = readable_cut(upper.above)[1] and not readable_cut(lower.at_most)[1]
    return bool(step) and is_inclusive and math.isclose(upper.above - lower.at_most, step, rel_tol=1e-6)


def _last_digit(token: Token) -> float:
    if token.type == "DATE":
        return 1.0
    decimals = re.search(r"\.(\d*)", token)
    return 10.0 ** -(len(decimals[1] if decimals else "") + 2 * token.endswith("%"))
