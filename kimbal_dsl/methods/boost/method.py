"""`mine boost`."""

from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Count
from kimbal_dsl.data.table import Table
from kimbal_dsl.methods.boost.coding import Coding
from kimbal_dsl.methods.boost.growth import grow
from kimbal_dsl.methods.boost.scorecard import Scorecard
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.discretize.items import Items
from kimbal_dsl.rules.bitsets import unpack
from kimbal_dsl.rules.conditions import Conditions
from kimbal_dsl.rules.table import RuleTable


@method("mine", takes=("table", "items"), gives="model", example="mine boost(rules=8)")
def boost(
    given: Table | Items,
    context: Context,
    *,
    rules: Annotated[int, Count("The most rules that the model may have.", most=200)] = 12,
    maxlen: Annotated[int, Count("The most conditions that a rule may have.", most=8)] = 3,
) -> Scorecard:
    """A few rules whose points add up to a risk."""
    table = given.table if isinstance(given, Items) else given
    positive, counts = table.schema.positive, table.class_counts
    coding, target = Coding.of(given, np.arange(len(table))), table.y == positive
    weight = 0.5 / np.bincount(target)[target * 1]
    found, w = grow(coding, coding.codes(table.X), target * 1.0, weight, rules, maxlen)
    order = np.argsort(-abs(w[1:]))
    tests = [[coding.condition(t) for t in found[i] if t[0] >= 0] for i in order]
    ends = np.cumsum([len(rule) for rule in tests])
    scale = float(abs(w[1:]).max(initial=1e-9) / 20)
    points, own = np.zeros((len(found), len(counts)), np.int64), np.arange(len(counts)) == positive
    points[:, positive] = np.round(w[1:][order] / scale)
    table_of_rules = RuleTable.measured(
        table,
        Conditions.of(test for rule in tests for test in rule),
        [range(end - len(rule), end) for rule, end in zip(tests, ends)],
        np.where(points[:, positive] > 0, positive, own.argmin()),
        abs(points[:, positive]) * 1.0,
    )
    totals, which = np.unique(
        points[:, positive] @ unpack(table_of_rules.bits(table.X), len(table)), return_inverse=True
    )
    seen = np.column_stack(
        [totals, *(np.bincount(which[table.y == c], minlength=len(totals)) for c in (0, 1))]
    )
    base = np.log(counts + 1e-9) + own * w[0]
    return Scorecard(
        table_of_rules, points, own * round(w[0] / scale), base, scale, "balanced between the classes", seen
    )
