"""How the final fit's rules did on held-out rows.

The final fit saw every row, so a rule is measured through its counterparts: the same rule as a fold found
it, on that fold's test rows.
"""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.rules.bitsets import pack_bits
from kimbal_dsl.rules.conditions import EQUAL
from kimbal_dsl.rules.held_out import MAX_EVALUATED_RULES, CrossValidatedRules, FoldRules, top_rules_per_class
from kimbal_dsl.rules.matcher import rule_bitsets
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Result
from kimbal_dsl.table import Schema, Table

HELD_OUT_HEADER = ("found", "held-out rows", "held-out confidence")
# The least Jaccard similarity between the rows that two counterparts match.
_MIN_JACCARD = 2 / 3
# Of each fold's rules for a class, the first this many are scored without any choosing.
_TOP_RULES = 10
# Words of bitsets compared at once, which bounds memory.
_BLOCK_WORDS = 1 << 20


@dataclass(frozen=True, eq=False)
class HeldOutEstimates:
    """For each final rule, or NaN: the share of folds that `found` it, the test `rows` that it matched
    there in a run, and the share of them that had its class."""

    found: np.ndarray
    rows: np.ndarray
    confidence: np.ndarray
    notes: tuple[str, ...]

    def cells(self, i: int) -> tuple[str, ...]:
        """The rule's row under HELD_OUT_HEADER."""
        shown = zip((self.found[i], self.rows[i], self.confidence[i]), (".0%", ",.0f", ".1%"), strict=True)
        return tuple("" if np.isnan(value) else format(value, form) for value, form in shown)

    def columns(self) -> dict[str, np.ndarray]:
        return {"found": self.found, "held_out_rows": self.rows, "held_out_confidence": self.confidence}


def estimate_held_out(
    folder: RunFolder, result: Result, model: FittedPipeline | None = None
) -> HeldOutEstimates | None:
    """None where the result has no rules, no finished evaluation, or no rules that folds have in common."""
    if result.final is None or result.final.rules is None or (tested := folder.fold_rules(result)) is None:
        return None
    model = model or folder.model(result)
    if (rules := model.model.rule_table()) is None:
        return None
    table = folder.data(result).table if tested.test is None else tested.test
    out_of_range = tested.test is None and tested.rows.max(initial=-1) >= len(table)
    if out_of_range or table.schema != model.schema or tested.conditions.column.min(initial=0) < 0:
        raise KimbalError(f"the folds in `{folder.path}` are not its model's", "run the spec again")
    if tested.test is None:
        return _estimate_from_folds(rules, model.transform(table.X), table, tested)
    counts = rules.class_counts(Table.of(model.transform(table.X), table.y, rules.schema))
    rows, right = counts.sum(1).astype(np.float64), counts[np.arange(len(rules)), rules.label]
    note = "Held-out figures are counted on the test file, which the fit never saw."
    return HeldOutEstimates(np.full(len(rules), np.nan), rows, _share_or_nan(right, rows), (note,))


def _share_or_nan(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """NaN where `whole` is 0."""
    return np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0)


def _popcount(bits: np.ndarray) -> np.ndarray:
    return np.bitwise_count(bits).sum(-1, np.int64)


def _estimate_from_folds(
    rules: RuleTable, transformed: np.ndarray, table: Table, tested: CrossValidatedRules
) -> HeldOutEstimates:
    """Pool the leading rules' counterparts over the folds. `transformed` is X as the model sees it."""
    measured = (
        top_rules_per_class(rules, MAX_EVALUATED_RULES)
        if len(rules) > MAX_EVALUATED_RULES
        else np.arange(len(rules))
    )
    top, n_classes = rules.take(measured), len(rules.totals)
    bits, signatures, general = top.bits(transformed), _signatures(top, top.schema), _generalizations(top)
    is_general = general == np.arange(len(top))
    class_bits = np.array([pack_bits(table.y == label) for label in range(n_classes)])
    sums = np.zeros((3, len(top)))  # For each rule: folds that found it, test rows matched, and those right.
    best = np.zeros((2, n_classes))  # For each class's top rules: test rows matched, and those right.
    for fold, rows in map(tested.fold, range(len(tested))):
        fold_bits = rule_bitsets(fold.conditions, fold.starts, fold.items, table.X)
        fold_signatures = _signatures(fold, table.schema)
        counterpart = _match_counterparts(bits, signatures, fold_bits, fold_signatures)[general]
        test = np.zeros(len(table), bool)
        test[rows] = True
        fold_bits, found = fold_bits & pack_bits(test), counterpart >= 0
        matched = fold_bits[counterpart[found]]
        matched[~is_general[found]] &= bits[found & ~is_general]
        sums[:, found] += (
            np.ones(len(matched)),
            _popcount(matched),
            _popcount(matched & class_bits[top.label[found]]),
        )
        for label in range(n_classes):
            matched = fold_bits[np.flatnonzero(fold.label == label)[:_TOP_RULES]]
            best[:, label] += _popcount(matched).sum(), _popcount(matched & class_bits[label]).sum()
    estimates = np.full((3, len(rules)), np.nan)
    estimates[:, measured] = sums[0] / len(tested), sums[1] / tested.runs, _share_or_nan(sums[2], sums[1])
    notes = [
        "`found` is the share of folds that found the rule too; held-out figures are counted on those folds' "
        "test rows. They still lean high, as the rules listed were chosen on all rows."
    ]
    if shares := [f"{r / n:.0%} for `{c}`" for c, n, r in zip(table.schema.classes, *best, strict=True) if n]:
        notes.append(
            f"Free of that lean, each fold's own best {_TOP_RULES} rules of a class had a held-out "
            f"confidence of {', '.join(shares[:8])}{', …' if len(shares) > 8 else '.'}"
        )
    if len(measured) < len(rules):
        notes.append(
            f"Only the best-ranked rules of each class, {len(measured):,} in all, have these figures."
        )
    return HeldOutEstimates(estimates[0], estimates[1], estimates[2], tuple(notes))


def _signatures(rules: RuleTable | FoldRules, schema: Schema) -> np.ndarray:
    """A hash of each rule's class, columns and named values, whatever its thresholds."""
    c = rules.conditions
    if len(c) and c.column.max() >= len(schema.columns):
        raise KimbalError("the folds' rules test a column that the data lacks", "run the spec again")
    tests = zip(c.column.tolist(), c.operator.tolist(), c.value.tolist(), strict=True)
    hashes = [
        hash(repr((schema.columns[column].name, (operator, value + 0.0) if operator >= EQUAL else None)))
        for column, operator, value in tests
    ]
    cumulative = np.append(0, np.array(hashes, np.int64)[rules.items].cumsum())
    return np.diff(cumulative[rules.starts]) + rules.label


def _generalizations(rules: RuleTable) -> np.ndarray:
    """For each rule, the first of its class with a subset of its conditions: often the rule itself.

    A fold need not list a rule that such a one makes redundant, so the fold is asked for that one.
    """
    if rules.weight is not None or len(rules) == 0:
        return np.arange(len(rules))
    conditions, _, items = rules.compact_conditions()
    incidence = np.zeros((len(rules), len(conditions)), np.float32)
    incidence[np.repeat(np.arange(len(rules)), rules.length), items] = 1
    return ((incidence @ incidence.T == rules.length) & (rules.label[:, None] == rules.label)).argmax(1)


def _match_counterparts(
    bits: np.ndarray, signatures: np.ndarray, fold_bits: np.ndarray, fold_signatures: np.ndarray
) -> np.ndarray:
    """For each of our rules, the fold's rule of the same signature and nearly the same rows, or -1.

    They are mutual nearest neighbors, so no fold rule is counted for two of ours.
    """
    if not len(bits) or not len(fold_bits):
        return np.full(len(bits), -1)
    jaccard, step = np.zeros((len(bits), len(fold_bits)), np.float32), _BLOCK_WORDS // bits.shape[1] + 1
    pairs = np.argwhere(signatures[:, None] == fold_signatures)
    for first in range(0, len(pairs), step):
        a, b = pairs[first : first + step].T
        jaccard[a, b] = _popcount(bits[a] & fold_bits[b]) / np.maximum(_popcount(bits[a] | fold_bits[b]), 1)
    nearest, positions = jaccard.argmax(1), np.arange(len(bits))
    mutual = jaccard.argmax(0)[nearest] == positions
    return np.where(mutual & (jaccard[positions, nearest] >= np.float32(_MIN_JACCARD)), nearest, -1)
