"""`mine ripper`: a short decision list, by Cohen's RIPPER."""

import math
from typing import Annotated, Any

import numpy as np

from kimbal_dsl.core.errors import format_names
from kimbal_dsl.core.params import Count
from kimbal_dsl.methods.association.first import FirstRule
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.induction.foil import RowSets, Rule
from kimbal_dsl.methods.induction.irep import RuleSetLearner
from kimbal_dsl.methods.preprocessing.items import BINS, SIDES, Items
from kimbal_dsl.methods.scorecards.round_cuts import round_cuts
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, EQUAL, Conditions, range_test
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.table import Table


@method("mine", takes=("table", "items"), gives="model", example="mine ripper(passes=1, mincount=5)")
def ripper(
    data: Table | Items,
    context: Context,
    *,
    passes: Annotated[int, Count("How many times the rules are optimised: Cohen's k.", least=0, most=20)] = 2,
    folds: Annotated[int, Count("One row in so many is held out to prune a rule.", least=2, most=20)] = 3,
    mincount: Annotated[int, Count("The least number of its class's rows that a rule is grown on.")] = 2,
) -> FirstRule:
    """Learn a short list of rules, of which the first that matches decides, by Cohen's RIPPER.

    Classes are covered from the rarest up, and the commonest is the default. Each rule is grown by FOIL's
    gain and pruned on held-out rows. Rules stay only if they shorten the description of the data, and each
    pass then tries to replace or revise every rule. As in the paper, and unlike in Weka, a rule need not be
    right on half of its rows. Even so, a `resample` stage finds more of a rare class.

    Our choices: a number is cut at about 30 round quantiles, or where `discretize` cuts it; a missing cell
    matches no condition; and `mincount` and the coding of errors are Weka's. The scores are the class counts
    of the training rows that a rule decides, plus two rows in the training mix of classes.
    """
    items = _threshold_items(data)
    table, conditions = items.table, items.frequent_conditions(mincount)
    sets, totals = RowSets(conditions, table), table.class_counts
    *sought, default = (label for label in totals.argsort(kind="stable").tolist() if totals[label])
    rules: list[Rule] = []
    labels: list[int] = []
    remaining = sum(sets.of_class)
    for label in sought:
        own = sets.of_class[label]
        learner = RuleSetLearner(sets, remaining & own, remaining & ~own, folds, mincount, context.rng)
        found = learner.learn(passes)
        rules, labels = rules + found, labels + [label] * len(found)
        remaining &= ~learner.covered(found) & ~own
    if lacking := [table.schema.classes[label] for label in sought if label not in labels]:
        remedy = "`mine cpar`" if context.unsampled else "a `resample` stage such as `undersample`"
        context.note(f"No rule predicts {format_names(lacking)}. Try {remedy}, or `mine scorecard`.")
    return _decision_list(table, [_merged_tests(conditions, rule) for rule in rules], labels, default)


def _threshold_items(data: Table | Items) -> Items:
    """With `<=` and `>` at each cut point, unless `discretize none` asks for single values."""
    if isinstance(data, Items):
        return Items(data.table, data.cut_points, SIDES) if data.style == BINS else data
    cut_points = [
        round_cuts(np.sort(values[~np.isnan(values)]), column) if column.categories is None else None
        for values, column in zip(data.X.T, data.schema.columns, strict=True)
    ]
    return Items(data, cut_points, SIDES)


def _merged_tests(conditions: Conditions, rule: Rule) -> list[tuple[Any, ...]]:
    """A rule's tests, one for each column: its bounds on a number become one range."""
    tests: list[tuple[Any, ...]] = []
    own = conditions.take(np.array(rule))
    for column in dict.fromkeys(own.column.tolist()):
        operator, value = own.operator[own.column == column], own.value[own.column == column]
        above = value[operator == ABOVE].max(initial=-math.inf)
        at_most = value[operator == AT_MOST].min(initial=math.inf)
        tests.append(
            (column, EQUAL, value[0]) if operator[0] == EQUAL else range_test(column, above, at_most)
        )
    return tests


def _decision_list(
    table: Table, rules: list[list[tuple[Any, ...]]], labels: list[int], default: int
) -> FirstRule:
    """The list, with the class counts of the rows that each rule decides."""
    item_of: dict[tuple[Any, ...], int] = {}
    item_lists = [[item_of.setdefault(test, len(item_of)) for test in tests] for tests in rules]
    rule_table = RuleTable.from_item_lists(table, Conditions.from_tuples(item_of), item_lists, labels)
    counts = np.zeros((len(rules) + 1, len(table.class_counts)), np.int64)
    np.add.at(counts, (rule_table.first_match(table.X), table.y), 1)
    positions = np.arange(len(rules), dtype=np.int32)
    return FirstRule(rule_table, default, counts[-1], positions, counts[:-1].astype(np.int32))
