"""RIPPER's rule set for one class: IREP*, then optimisation, as in Cohen (1995), section 4."""

import math
from collections.abc import Sequence
from itertools import accumulate
from operator import and_, or_

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.methods.induction.foil import RowSets, Rule, foil_gains
from kimbal_dsl.methods.model_selection import stratified_holdout

# Rules are added until the description length is this many bits above the least so far: Cohen's d.
_MAX_SURPLUS_BITS = 64
# The share of a rule's bits that is charged, as its conditions are partly redundant.
_THEORY_WEIGHT = 0.5
# A gain below this is a rounding error.
_MIN_GAIN = 1e-9
# Keeps the code of a surprise finite.
_MIN_PROBABILITY = 1e-12


class RuleSetLearner:
    """Learns rules that tell the rows in `positives` from those in `negatives`.

    One row in `folds` is held out to prune each rule, which must be grown on `min_count` positives or more.
    """

    def __init__(
        self,
        sets: RowSets,
        positives: int,
        negatives: int,
        folds: int,
        min_count: int,
        rng: np.random.Generator,
    ) -> None:
        self._sets, self._positives, self._rows = sets, positives, positives | negatives
        self._folds, self._min_count, self._rng = folds, min_count, rng
        self._n_positives, self._n_rows = positives.bit_count(), self._rows.bit_count()
        self._is_positive = sets.to_flags(positives)

    def learn(self, passes: int) -> list[Rule]:
        """RIPPERk, for k = `passes`."""
        if not self._positives:
            return []
        rules = self._add_rules([])
        for _ in range(passes):
            rules = self._add_rules(self._optimize(rules))
        return rules

    def covered(self, rules: Sequence[Rule]) -> int:
        """The rows that match any of the rules."""
        rows = 0
        for rule in rules:
            rows |= self._sets.matching(rule, self._rows)
        return rows

    def _add_rules(self, rules: list[Rule]) -> list[Rule]:
        """IREP*: cover the positives that `rules` leave, then delete the rules that do not pay."""
        rules, covered = list(rules), self.covered(rules)
        theory = sum(map(self._rule_bits, rules))
        least = bits = theory + self._exception_bits(covered)
        while self._positives & ~covered and bits <= least + _MAX_SURPLUS_BITS:
            growing, pruning = self._split(self._rows & ~covered)
            if not (rule := self._prune(self._grow((), growing), pruning, by_errors=False)):
                break
            rules.append(rule)
            covered, theory = covered | self.covered([rule]), theory + self._rule_bits(rule)
            bits = theory + self._exception_bits(covered)
            least = min(least, bits)
        return self._compress(rules)[0]

    def _optimize(self, rules: list[Rule]) -> list[Rule]:
        """In turn, keep each rule, its replacement or its revision: whichever gives the fewest bits."""
        for i, rule in enumerate(rules):
            before, after = rules[:i], rules[i + 1 :]
            # The rule can change the set's errors only on rows that the others leave.
            growing, pruning = self._split(self._rows & ~self.covered(before + after))
            rivals = (
                self._prune(self._grow(start, growing), pruning, by_errors=True) for start in ((), rule)
            )
            variants = ([*before, variant, *after] for variant in dict.fromkeys([rule, *rivals]) if variant)
            rules = min(variants, key=lambda variant: self._compress(variant)[1])
        return rules

    def _split(self, rows: int) -> tuple[int, int]:
        """A stratified random split, into a growing set and a pruning set."""
        flags = self._sets.to_flags(rows)
        positions = np.flatnonzero(flags)
        flags[positions] = stratified_holdout(self._is_positive[positions], 1 / self._folds, self._rng) == 0
        pruning = self._sets.from_flags(flags)
        return rows & ~pruning, pruning

    def _grow(self, rule: Rule, rows: int) -> Rule:
        """Add the condition of greatest FOIL gain, until no negative is left or nothing gains."""
        rows = self._sets.matching(rule, rows)
        while (positives := rows & self._positives) and (negatives := rows & ~self._positives):
            p, n = self._sets.counts([positives, negatives])
            gains = foil_gains(p, n, positives.bit_count(), negatives.bit_count()) * (p >= self._min_count)
            if gains.max(initial=0) < _MIN_GAIN:
                break
            rule += (int(gains.argmax()),)
            rows &= self._sets.of_condition(rule[-1])
        return rule

    def _prune(self, rule: Rule, rows: int, by_errors: bool) -> Rule:
        """The shortest prefix with the greatest (p - n) / (p + n) on `rows`, or with the fewest errors.

        A rule is kept whole if the rows have no positive to judge it by.
        """
        if not rule or not rows & self._positives:
            return rule
        values = []
        for matched in list(accumulate(map(self._sets.of_condition, rule), and_, initial=rows))[1:]:
            size = matched.bit_count()
            margin = 2 * (matched & self._positives).bit_count() - size
            values.append(margin if by_errors else margin / max(size, 1))
        return rule[: values.index(max(values)) + 1]

    def _compress(self, rules: list[Rule]) -> tuple[list[Rule], float]:
        """From the last rule back, delete each that adds to the description length; and give that length."""
        raise_if_cancelled()
        matches = [self.covered([rule]) for rule in rules]
        by_earlier = list(accumulate(matches, or_, initial=0))
        exceptions, by_later = self._exception_bits(by_earlier.pop()), 0
        kept: list[Rule] = []
        for rule, own, earlier in zip(rules[::-1], matches[::-1], by_earlier[::-1], strict=True):
            without = self._exception_bits(earlier | by_later)
            if without < exceptions + self._rule_bits(rule):
                exceptions = without
            else:
                kept.append(rule)
                by_later |= own
        return kept[::-1], exceptions + sum(map(self._rule_bits, kept))

    def _rule_bits(self, rule: Rule) -> float:
        return rule_bits(len(rule), self._sets.n_conditions)

    def _exception_bits(self, covered: int) -> float:
        size, hits = covered.bit_count(), (covered & self._positives).bit_count()
        return exception_bits(size, self._n_rows - size, size - hits, self._n_positives - hits)


def rule_bits(length: int, n_conditions: int) -> float:
    """The description length of a rule: its number of conditions, and which they are."""
    length_bits = math.log2(length) + (2 * math.log2(math.log2(length)) if length > 1 else 0)
    return _THEORY_WEIGHT * (length_bits + _subset_bits(n_conditions, length, length))


def exception_bits(covered: int, uncovered: int, false_positives: int, false_negatives: int) -> float:
    """The description length of a rule set's errors, by Quinlan's (1995) biased coding.

    It sends their number, and expects a share of them in the larger of the covered and the uncovered rows.
    As in Weka, false positives are expected at the class's share of the rows. With Quinlan's half, any rule
    that adds false positives would pay for a rare class, even on noise.
    """
    errors, size = false_positives + false_negatives, covered + uncovered
    share = (covered - false_positives + false_negatives) / size
    expected_fp = share * errors if covered > uncovered else false_positives
    expected_fn = false_negatives if covered > uncovered else (1 - share) * errors
    return (
        math.log2(size + 1)
        + _subset_bits(covered, false_positives, expected_fp)
        + _subset_bits(uncovered, false_negatives, expected_fn)
    )


def _subset_bits(size: int, chosen: int, expected: float) -> float:
    """Cohen's S(n, k, p): the bits that name `chosen` of `size` things, when `expected` were expected."""
    p = min(max(expected / max(size, 1), _MIN_PROBABILITY), 1 - _MIN_PROBABILITY)
    return -chosen * math.log2(p) - (size - chosen) * math.log2(1 - p)
