"""What every vote shares: the class of a row that matches no rule, and notes on classes without rules."""

import numpy as np

from kimbal_dsl.core.errors import listed
from kimbal_dsl.core.serialization import require, require_array
from kimbal_dsl.methods.association.mined import Mined
from kimbal_dsl.methods.declare import Context
from kimbal_dsl.rules.table import RuleTable

# Smoothing adds this many rows, in the training mix of classes, to a rule's own.
PRIOR_ROWS = 2.0
_MANY_RULES = 2_000


def choose_default(mined: Mined, unmatched: np.ndarray, context: Context) -> tuple[int, np.ndarray]:
    """The default class and the class counts behind it, from the classes of the unmatched training rows."""
    totals = mined.table.class_counts
    counts = np.bincount(unmatched, minlength=len(totals)) if len(unmatched) else totals
    default = int((counts / np.maximum(totals, 1) if mined.balanced and len(unmatched) else counts).argmax())
    name = mined.table.schema.classes[default]
    context.facts["default"] = {"class": name, "count": int(counts[default]), "rows": int(counts.sum())}
    _note_gaps(mined, default, context)
    return default, counts


def default_text(rules: RuleTable, default: int) -> str:
    return f"no rule matched → {rules.schema.classes[default]}"


def check_default(rules: RuleTable, default: int, counts: np.ndarray) -> None:
    require(isinstance(rules, RuleTable) and rules.totals.sum() > 0, "rules")
    require(isinstance(default, int) and 0 <= default < len(rules.totals), "default class")
    require_array(counts, np.int64, (len(rules.totals),), "default counts")
    require((counts >= 0).all(), "default counts")


def unmatched_classes(mined: Mined) -> np.ndarray:
    """The classes of the training rows that match no rule."""
    rules, table = mined.rules, mined.table
    # The short rules leave few rows for the long ones.
    early = rules
    for longest, most in ((2, _MANY_RULES), (1, 5 * _MANY_RULES)):
        if len(early) > most:
            early = early.take(np.flatnonzero(np.diff(early.starts) <= longest))
    left = np.flatnonzero(mined.training.first_match(early.starts, early.items, table.X) < 0)
    return table.y[left if early is rules else left[rules.first_match(table.X[left]) < 0]]


def _note_gaps(mined: Mined, default: int, context: Context) -> None:
    rules, names = mined.rules, mined.table.schema.classes
    if len(rules) == 0:
        context.note(f"No rule was found, so every row gets the same class. Try {mined.remedy}.")
        return
    sought = [label for label in mined.sought or range(len(names)) if not mined.pruned or label != default]
    if lacking := [names[label] for label in sought if rules.totals[label] and label not in rules.label]:
        context.note(f"No rule predicts {listed(lacking)}. Try {mined.rare_remedy or mined.remedy}.")
