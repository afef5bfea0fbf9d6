"""Reads the lines of a card that give points: the bins of each column, and the rules."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from lark import Token, Tree

from kimbal_dsl.core.text import pluralize
from kimbal_dsl.language.cards.literals import share_value, text_value, whole_value
from kimbal_dsl.language.cards.ranges import NumberRange, ValueAxis, category_position, partition
from kimbal_dsl.language.cards.syntax import CardFault, CardLine, parts_of
from kimbal_dsl.language.diagnostics import DiagnosticCollector
from kimbal_dsl.methods.scorecards.assembly import Test, average_points
from kimbal_dsl.methods.scorecards.blocks import Block, Fallback
from kimbal_dsl.rules.conditions import EQUAL, IN, MISSING, NOT_EQUAL, range_test
from kimbal_dsl.table import Schema

_HALF_POINTS = "multiply every point and the threshold by one number, such as 2"
_FLIPPED = str.maketrans("<≤>≥", ">≥<≤")


def condition_parts(condition: Tree[Any]) -> tuple[Token, list[Token]]:
    """A rule's condition as its column and the values that it names."""
    parts = [part for part in parts_of(condition) if part.type not in ("COMPARISON", "EQUALITY")]
    return parts.pop(condition.data == "between"), parts


@dataclass(frozen=True, eq=False)
class ScoredLine:
    """`points` are for every class. Of its `rows` in training, `events` were of the class that it counts."""

    tests: list[Test]
    points: np.ndarray
    events: int
    rows: int


@dataclass(eq=False)
class PointsReader:
    """Gathers a card's lines, blocks and fallbacks. Every block must be added before any rule."""

    schema: Schema
    faults: DiagnosticCollector
    lines: list[ScoredLine] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    fallbacks: list[Fallback] = field(default_factory=list)

    def position(self, name: Token) -> int:
        return [column.name for column in self.schema.columns].index(text_value(name))

    def points(self, numbers: Tree[Any]) -> np.ndarray:
        """Whole points for every class, from one number if there are two classes."""
        tokens = parts_of(numbers)
        n_classes = len(self.schema.classes)
        if len(tokens) != (wanted := 1 if n_classes == 2 else n_classes):
            fix = "keep one, and put commas between values" if wanted == 1 else "give one for each class"
            raise CardFault(
                numbers, f"this has {pluralize(len(tokens), 'number')} of points, not {wanted}", fix
            )
        points = np.array([whole_value(token, _HALF_POINTS) for token in tokens], np.int64)
        return points if wanted > 1 else points * (np.arange(2) == self.schema.positive)

    def add_block(self, header: CardLine, bins: Sequence[CardLine]) -> None:
        position = self.position(header.parts[0])
        tests = self._bin_tests(position, bins)
        start, otherwise = len(self.lines), None
        for line in bins:
            with line.reporting(self.faults):
                if line.parts[0].data == "otherwise":
                    otherwise = tuple(self.points(line.parts[1]).tolist())
                elif line in tests:
                    self.lines.append(self._scored([tests[line]], *line.parts[1:]))
        kinds = {line.parts[0].data for line in bins} - {"otherwise"}
        if not kinds or (kinds == {"missing"} and not self.schema.categorical[position]):
            fix = "add lines such as `<= 40  0` or `not missing  0` under it, or delete it"
            self.faults.add(header.span(), "this column has no line for its values", fix)
        if added := self.lines[start:]:
            points, rows = np.array([line.points for line in added]), np.array([line.rows for line in added])
            self.blocks.append(
                Block(position, start, len(self.lines), otherwise or average_points(points, rows))
            )

    def _bin_tests(self, position: int, bins: Sequence[CardLine]) -> dict[CardLine, Test]:
        """The test of each sound line but `otherwise`."""
        column = self.schema.columns[position]
        axis, tests, ranges = ValueAxis(column), dict[CardLine, Test](), []
        taken: dict[int | str, CardLine] = {}

        def take(key: int | str, line: CardLine, place: Any, name: str) -> None:
            if key in taken:
                number = self.faults.source.position(taken[key].start)[0]
                raise CardFault(
                    place, f"`{name}` already has its points on line {number}", "keep one of them"
                )
            taken[key] = line

        n_read = 0
        for line in bins:
            with line.reporting(self.faults):
                values = line.parts[0]
                if values.data in ("missing", "otherwise"):
                    take(values.data, line, values, values.data)
                    tests[line] = position, MISSING
                elif column.categories is None:
                    ranges.append((line, axis.read(values)))
                elif values.data == "group":
                    codes = [category_position(column, token) for token in values.children]
                    for code, token in zip(codes, values.children, strict=True):
                        take(code, line, token, column.categories[code])
                    tests[line] = position, IN, codes
                else:
                    raise self._unordered(values, position)
                n_read += 1
        if n_read == len(bins):  # Else a faulty line would show as a gap too.
            whole = NumberRange(-1, len(column.order) - 1) if column.order else NumberRange()
            for line, found in partition(axis, ranges, whole, self.faults).items():
                above = -math.inf if found.above <= whole.above else found.above
                at_most = math.inf if found.at_most >= whole.at_most else found.at_most
                tests[line] = range_test(position, above, at_most)
        return tests

    def add_rule(self, line: CardLine) -> None:
        with line.reporting(self.faults):
            conditions, numbers, counts, unknown, unseen = line.parts
            scored = self._scored(list(map(self._condition, conditions.children)), numbers, counts)
            tested = {self.schema.columns[test[0]].name for test in scored.tests}
            self.fallbacks += [
                *self._fallbacks(unknown, tested, True),
                *self._fallbacks(unseen, tested, False),
            ]
            self.lines.append(scored)

    def _fallbacks(self, shares: Tree[Any] | None, tested: set[str], covers_gaps: bool) -> Iterator[Fallback]:
        """Takes each column out of `tested`, so that none has two."""
        for share in parts_of(shares):
            name, percent = parts_of(share)
            if text_value(name) not in tested:
                reason = f"the rule does not test `{text_value(name)}`, or has a share for it already"
                raise CardFault(share, reason, "remove this share")
            tested.remove(text_value(name))
            position = self.position(name)
            if covers_gaps or self.schema.categorical[position]:
                yield Fallback(len(self.lines), position, round(100 * share_value(percent)), covers_gaps)

    def _condition(self, condition: Tree[Any]) -> Test:
        name, values = condition_parts(condition)
        parts = parts_of(condition)
        position = self.position(name)
        axis, is_categorical = ValueAxis(self.schema.columns[position]), self.schema.categorical[position]
        if condition.data == "is_missing":
            return position, MISSING
        if condition.data == "equal":
            return position, EQUAL if parts[1][0] == "=" else NOT_EQUAL, axis.value(values[0])
        if is_categorical:
            if condition.data == "member":
                return position, IN, sorted({axis.value(value) for value in values})
            if condition.data == "is_present":
                return position, IN, range(self.schema.levels[position])
            raise self._unordered(condition, position)
        if condition.data == "member":
            raise CardFault(
                condition, f"`{text_value(name)}` is not read as categories", "use `=`, `<=` or `>`"
            )
        bounds = [(parts[-2], parts[-1])] if values else []
        if condition.data == "between":
            bounds.append((parts[1].translate(_FLIPPED), parts[0]))
        found = axis.between(condition, bounds)
        return range_test(position, found.above, found.at_most)

    def _unordered(self, place: Tree[Any], position: int) -> CardFault:
        return CardFault(
            place,
            f"the categories of `{self.schema.columns[position].name}` have no order",
            "name them one by one, or read the column `as order [...]`",
        )

    def _scored(self, tests: list[Test], numbers: Tree[Any], counts: Tree[Any] | None) -> ScoredLine:
        tokens = parts_of(counts)
        events, rows = map(whole_value, tokens) if tokens else (0, 0)
        if not 0 <= events <= rows:
            raise CardFault(
                counts, "these counts cannot be", "write the events and then the rows, or remove them"
            )
        return ScoredLine(tests, self.points(numbers), events, rows)
