"""A scorecard's bins and points in words."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from kimbal_dsl.core.params import format_percent
from kimbal_dsl.methods.scorecards.blocks import Block
from kimbal_dsl.parsing.spelling import CLOCK
from kimbal_dsl.rules.conditions import (
    ABOVE,
    AT_MOST,
    EQUAL,
    MISSING,
    Conditions,
    ordinal_span,
    readable_cut,
    value_text,
)
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.table import SHARE_UNIT, Column

# Whole numbers cut below this are counts, ages or readings. Larger ones are amounts, which round cuts suit,
# unless a bin holds a single value, as with years.
_MAX_COUNT = 1000


def points_text(points: int) -> str:
    return f"{points:+d}" if points else "0"


def bin_texts(rules: RuleTable, block: Block) -> list[str]:
    """Each line of a block without its column's name."""
    lines = range(block.start, block.stop)
    if not has_whole_bins(rules, block):
        return [_bin_text(rules, rule) for rule in lines]
    column, bounds = rules.schema.columns[block.column], _ranges(rules, block)
    return [_whole_text(column, *bounds[rule]) if rule in bounds else "missing" for rule in lines]


def line_texts(rules: RuleTable, blocks: Sequence[Block]) -> list[str]:
    """Each rule with its columns' names, and whole numbers as the card has them: `arrears is 2 to 5`."""
    texts = list(rules.conditions_texts())
    for block in (block for block in blocks if has_whole_bins(rules, block)):
        column = rules.schema.columns[block.column]
        for rule, bounds in _ranges(rules, block).items():
            text = _whole_text(column, *bounds)
            texts[rule] = f"{column_title(column)} {'is' if ' ' in text else '='} {text}"
    return texts


def has_whole_bins(rules: RuleTable, block: Block) -> bool:
    """Whether training held only whole numbers, and the cuts are whole too, and no amounts."""
    column = rules.schema.columns[block.column]
    if not column.format or column.format.decimals != 0:
        return False
    if column.categories is not None or column.order or column.is_date or column.unit in ("%", CLOCK):
        return False
    ranges = _ranges(rules, block).values()
    cuts = [cut for bounds in ranges for cut in bounds if math.isfinite(cut)]
    if not cuts or not all(cut.is_integer() for cut in cuts):
        return False
    return max(map(abs, cuts)) < _MAX_COUNT or any(at_most - above == 1 for above, at_most in ranges)


def _ranges(rules: RuleTable, block: Block) -> dict[int, tuple[float, float]]:
    """The bounds of each line of a block of numbers, but for `missing`."""
    items = {rule: rules.items_of(rule).item() for rule in range(block.start, block.stop)}
    conditions = rules.conditions
    return {rule: bounds_of(conditions, i) for rule, i in items.items() if conditions.operator[i] != MISSING}


def _whole_text(column: Column, above: float, at_most: float) -> str:
    """The whole numbers in `above < x <= at_most`: `0 or less`, `1`, `2 to 5` or `6 or more`."""
    if column.format and column.format.is_flag and 0 in (above, at_most) and math.isinf(at_most - above):
        return "1" if above == 0 else "0"
    if _is_only_zero(column, above, at_most):
        return "0"
    if math.isinf(above):
        return f"{int(at_most)} or less"
    if math.isinf(at_most):
        return f"{int(above) + 1} or more"
    return " to ".join(map(str, sorted({int(above) + 1, int(at_most)})))


def _is_only_zero(column: Column, above: float, at_most: float) -> bool:
    """Whether the bin is `<= 0`, in a column that has nothing below 0."""
    is_count = column.format is not None and column.format.is_count
    return (above, at_most) == (-math.inf, 0) and (is_count or column.unit == SHARE_UNIT)


def _bin_text(rules: RuleTable, rule: int) -> str:
    """A bin without its column's name: `<= 9`, `> 9 and <= 13`, `A to C`, `rent, other` or `missing`."""
    conditions, [item] = rules.conditions, rules.items_of(rule).tolist()
    column, operator = rules.schema.columns[conditions.column[item]], conditions.operator[item]
    if operator == MISSING:
        return "missing"
    if operator >= EQUAL:
        return ", ".join(value_text(column, code) for code in categories_of(conditions, item))
    if column.order and (span := ordinal_span(column.order, *bounds_of(conditions, item))):
        first, last = column.order[span[0]], column.order[span[-1]]
        return first if len(span) == 1 else f"{first}{', ' if len(span) == 2 else ' to '}{last}"
    if _is_only_zero(column, *bounds_of(conditions, item)):
        return _number_text(column, 0)
    bounds = bounds_text(*bounds_of(conditions, item), partial(_number_text, column))
    return " and ".join(bounds) or "not missing"


def bounds_text(above: float, at_most: float, write: Callable[[float], str]) -> list[str]:
    """Each finite bound of a range of numbers, as in `> 40` or `< 65`."""
    texts = []
    for cut, signs in ((above, (">", ">=")), (at_most, ("<=", "<"))):
        if math.isfinite(cut):
            shown, is_above = readable_cut(cut)
            texts.append(f"{signs[is_above]} {write(shown)}")
    return texts


def _number_text(column: Column, value: float) -> str:
    return format_percent(value) if column.unit == "%" else value_text(column, value)


def column_title(column: Column) -> str:
    """With the unit that its cuts are in."""
    unit = {"%": "", SHARE_UNIT: "", CLOCK: "hours"}.get(column.unit, column.unit)
    return f"{column.name} ({unit})" if unit else column.name


def categories_of(conditions: Conditions, item: int) -> tuple[float, ...]:
    """The values that an EQUAL, NOT_EQUAL or IN names."""
    return (conditions.members and conditions.members[item]) or (conditions.value.item(item),)


def bounds_of(conditions: Conditions, item: int) -> tuple[float, float]:
    """An AT_MOST, ABOVE or BETWEEN as the bounds of `above < x <= at_most`."""
    operator, value = conditions.operator[item], conditions.value.item(item)
    if operator == AT_MOST:
        return -math.inf, value
    return value, math.inf if operator == ABOVE else conditions.upper.item(item)
