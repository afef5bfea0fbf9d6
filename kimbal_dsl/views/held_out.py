"""How the final fit's rules did on held-out rows.

The final fit saw every row, so a rule is measured through its counterparts: the same rule as a fold found
it, on that fold's test rows.
"""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.rules.bitsets import pack
from kimbal_dsl.rules.conditions import EQUAL
from kimbal_dsl.rules.held_out import MEASURED_RULES, FoldRules, TestedRules, leading
from kimbal_dsl.rules.matcher import rule_bits
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Result
from kimbal_dsl.table import Schema, Table

HEADER = ("found", "held-out rows", "held-out confidence")
# Of the rows that either of two counterparts matches, both match this share.
_LEAST_OVERLAP = 2 / 3
_BEST, _PAIR_WORDS = 10, 1 << 20


@dataclass(frozen=True, eq=False)
class HeldOut:
    """For each final rule, or NaN: the share of folds that `found` it, the test `rows` that it matched
    there in a run, and the share of them that had its class."""

    found: np.ndarray
    rows: np.ndarray
    confidence: np.ndarray
    notes: tuple[str, ...]

    def cells(self, at: int) -> tuple[str, ...]:
        shown = zip((self.found[at], self.rows[at], self.confidence[at]), (".0%", ",.0f", ".1%"), strict=True)
        return tuple("" if np.isnan(figure) else format(figure, form) for figure, form in shown)

    def columns(self) -> dict[str, np.ndarray]:
        return {"found": self.found, "held_out_rows": self.rows, "held_out_confidence": self.confidence}


def held_out(folder: RunFolder, result: Result, model: FittedPipeline | None = None) -> HeldOut | None:
    """None where the result has no rules, no finished evaluation, or no rules that folds have in common."""
    if result.final is None or result.final.rules is None or (tested := folder.fold_rules(result)) is None:
        return None
    model = model or folder.model(result)
    if (rules := model.model.rule_table()) is None:
        return None
    table = folder.data(result).table if tested.test is None else tested.test
    beyond = tested.test is None and tested.rows.max(initial=-1) >= len(table)
    if beyond or table.schema != model.schema or tested.conditions.column.min(initial=0) < 0:
        raise KimbalError(f"the folds in `{folder.path}` are not its model's", "run the spec again")
    if tested.test is None:
        return _by_counterparts(rules, model.transform(table.X), table, tested)
    counts = rules.class_counts(Table.of(model.transform(table.X), table.y, rules.schema))
    rows, right = counts.sum(1).astype(np.float64), counts[np.arange(len(rules)), rules.label]
    note = "Held-out figures are counted on the test file, which the fit never saw."
    return HeldOut(np.full(len(rules), np.nan), rows, _share(right, rows), (note,))


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0)


def _count(bits: np.ndarray) -> np.ndarray:
    return np.bitwise_count(bits).sum(-1, np.int64)


def _by_counterparts(rules: RuleTable, seen: np.ndarray, table: Table, tested: TestedRules) -> HeldOut:
    measured = leading(rules, MEASURED_RULES) if len(rules) > MEASURED_RULES else np.arange(len(rules))
    top, classes = rules.take(measured), len(rules.totals)
    bits, keys, core = top.bits(seen), _outlines(top, top.schema), _cores(top)
    own = core == np.arange(len(top))
    of_class = np.array([pack(table.y == label) for label in range(classes)])
    sums, best = np.zeros((3, len(top))), np.zeros((2, classes))
    for fold, rows in map(tested.fold, range(len(tested))):
        theirs, test = (
            rule_bits(fold.conditions, fold.starts, fold.items, table.X),
            np.zeros(len(table), bool),
        )
        test[rows] = True
        twin = _counterparts(bits, keys, theirs, _outlines(fold, table.schema))[core]
        theirs, found = theirs & pack(test), twin >= 0
        matched = theirs[twin[found]]
        matched[~own[found]] &= bits[found & ~own]
        sums[:, found] += np.ones(len(matched)), _count(matched), _count(matched & of_class[top.label[found]])
        for label in range(classes):
            matched = theirs[np.flatnonzero(fold.label == label)[:_BEST]]
            best[:, label] += _count(matched).sum(), _count(matched & of_class[label]).sum()
    figures = np.full((3, len(rules)), np.nan)
    figures[:, measured] = sums[0] / len(tested), sums[1] / tested.runs, _share(sums[2], sums[1])
    notes = [
        "`found` is the share of folds that found the rule too; held-out figures are counted on those folds' "
        "test rows. They still lean high, as the rules listed were chosen on all rows."
    ]
    if shares := [f"{r / n:.0%} for `{c}`" for c, n, r in zip(table.schema.classes, *best, strict=True) if n]:
        notes.append(
            f"Free of that lean, each fold's own best {_BEST} rules of a class had a held-out confidence of "
            f"{', '.join(shares[:8])}{', …' if len(shares) > 8 else '.'}"
        )
    if len(measured) < len(rules):
        notes.append(
            f"Only the best-ranked rules of each class, {len(measured):,} in all, have these figures."
        )
    return HeldOut(figures[0], figures[1], figures[2], tuple(notes))


def _outlines(rules: RuleTable | FoldRules, schema: Schema) -> np.ndarray:
    """A number for each rule's class, columns and named values, whatever its thresholds."""
    c = rules.conditions
    if len(c) and c.column.max() >= len(schema.columns):
        raise KimbalError("the folds' rules test a column that the data lacks", "run the spec again")
    tests = zip(c.column.tolist(), c.operator.tolist(), c.value.tolist(), strict=True)
    named = [
        hash(repr((schema.columns[column].name, (operator, value + 0.0) if operator >= EQUAL else None)))
        for column, operator, value in tests
    ]
    running = np.append(0, np.array(named, np.int64)[rules.items].cumsum())
    return np.diff(running[rules.starts]) + rules.label


def _cores(rules: RuleTable) -> np.ndarray:
    """For each rule, the first of its class that has only its conditions: often the rule itself.

    A fold need not list a rule that such a one overshadows, so the fold is asked for that one.
    """
    if rules.weight is not None or len(rules) == 0:
        return np.arange(len(rules))
    conditions, _, items = rules.used()
    has = np.zeros((len(rules), len(conditions)), np.float32)
    has[np.repeat(np.arange(len(rules)), rules.length), items] = 1
    return ((has @ has.T == rules.length) & (rules.label[:, None] == rules.label)).argmax(1)


def _counterparts(
    ours: np.ndarray, keys: np.ndarray, theirs: np.ndarray, their_keys: np.ndarray
) -> np.ndarray:
    """For each of our rules, the fold's rule of the same outline and nearly the same rows, or -1.

    Each must be the other's nearest, so no fold rule is counted for two of ours.
    """
    if not len(ours) or not len(theirs):
        return np.full(len(ours), -1)
    overlap, step = np.zeros((len(ours), len(theirs)), np.float32), _PAIR_WORDS // ours.shape[1] + 1
    pairs = np.argwhere(keys[:, None] == their_keys)
    for first in range(0, len(pairs), step):
        a, b = pairs[first : first + step].T
        overlap[a, b] = _count(ours[a] & theirs[b]) / np.maximum(_count(ours[a] | theirs[b]), 1)
    nearest, own = overlap.argmax(1), np.arange(len(ours))
    mutual = overlap.argmax(0)[nearest] == own
    return np.where(mutual & (overlap[own, nearest] >= np.float32(_LEAST_OVERLAP)), nearest, -1)
