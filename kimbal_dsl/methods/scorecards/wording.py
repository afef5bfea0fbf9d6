"""A scorecard's bins and points in words."""

from dataclasses import replace

from kimbal_dsl.rules.conditions import (
    ABOVE,
    AT_MOST,
    BETWEEN,
    EQUAL,
    MISSING,
    Conditions,
    condition_text,
    ordinal_span,
    value_text,
)
from kimbal_dsl.rules.table import RuleTable


def points_text(points: int) -> str:
    return f"{points:+d}" if points else "0"


def bin_text(rules: RuleTable, rule: int) -> str:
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
    sides = [(operator, conditions.value[item])]
    if operator == BETWEEN:
        sides = [(ABOVE, conditions.value[item]), (AT_MOST, conditions.upper[item])]
    texts = (condition_text(replace(column, name=""), side, value, 0).strip() for side, value in sides)
    return " and ".join(texts).removeprefix("is ")


def categories_of(conditions: Conditions, item: int) -> tuple[float, ...]:
    """The values that an EQUAL, NOT_EQUAL or IN names."""
    return (conditions.members and conditions.members[item]) or (conditions.value.item(item),)


def bounds_of(conditions: Conditions, item: int) -> tuple[float, float]:
    """An AT_MOST, ABOVE or BETWEEN as the bounds of `above < x <= at_most`."""
    operator, value = conditions.operator[item], conditions.value.item(item)
    if operator == AT_MOST:
        return -float("inf"), value
    return value, float("inf") if operator == ABOVE else conditions.upper.item(item)
