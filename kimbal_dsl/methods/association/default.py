"""What every vote shares: the class of a row that matches no rule, and notes on classes without rules."""

import numpy as np

from kimbal_dsl.core.errors import format_names
from kimbal_dsl.methods.association.mined_rules import MinedRules
from kimbal_dsl.methods.declare import Context

# Past this many rules, rows are matched against the short ones first.
_MANY_RULES = 2_000


def choose_default(mined: MinedRules, unmatched: np.ndarray, context: Context) -> tuple[int, np.ndarray]:
    """The default class, for rows that no rule matches, and its class counts.

    It is the commonest class among the unmatched training rows, relative to class size if balanced, or among
    all rows if none is unmatched. It is recorded in `context.facts`, with a note on classes that have no
    rule.
    """
    totals = mined.table.class_counts
    counts = np.bincount(unmatched, minlength=len(totals)) if len(unmatched) else totals
    default = int((counts / np.maximum(totals, 1) if mined.balanced and len(unmatched) else counts).argmax())
    name = mined.table.schema.classes[default]
    context.facts["default"] = {"class": name, "count": int(counts[default]), "rows": int(counts.sum())}
    _note_classes_without_rules(mined, default, context)
    return default, counts


def unmatched_row_labels(mined: MinedRules) -> np.ndarray:
    """The classes of the training rows that match no rule."""
    rules, table = mined.rules, mined.table
    # The short rules leave few rows for the long ones.
    short_rules = rules
    for max_length, max_rules in ((2, _MANY_RULES), (1, 5 * _MANY_RULES)):
        if len(short_rules) > max_rules:
            short_rules = short_rules.take(np.flatnonzero(np.diff(short_rules.starts) <= max_length))
    # Any match will do, and the widest rules make the most.
    starts, items = short_rules.gather_items(np.argsort(-short_rules.covered))
    remaining = np.flatnonzero(mined.bitset_index.first_match(starts, items, table.X) < 0)
    if short_rules is not rules:
        remaining = remaining[rules.first_match(table.X[remaining]) < 0]
    return table.y[remaining]


def _note_classes_without_rules(mined: MinedRules, default: int, context: Context) -> None:
    rules, names = mined.rules, mined.table.schema.classes
    if len(rules) == 0:
        context.note(f"No rule was found, so every row gets the same class. Try {mined.remedy}.")
        return
    sought = [
        label for label in mined.target_classes or range(len(names)) if not mined.pruned or label != default
    ]
    if lacking := [names[label] for label in sought if rules.totals[label] and label not in rules.label]:
        context.note(f"No rule predicts {format_names(lacking)}. Try {mined.rare_remedy or mined.remedy}.")
