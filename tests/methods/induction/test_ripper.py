"""RIPPER against a plain version of Cohen's algorithm, on sets of row numbers."""

import threading
from math import log, log2

import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.core.cancellation import FitCancelled, cancel_scope
from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.induction.cpar import cpar
from kimbal_dsl.methods.induction.ripper import ripper
from kimbal_dsl.methods.model_selection import stratified_holdout
from kimbal_dsl.methods.preprocessing.items import SIDES, Items


def subset_bits(n, k, p):
    p = np.clip(p, 1e-12, 1 - 1e-12)
    return -k * log2(p) - (n - k) * log2(1 - p)


class PlainRipper:
    def __init__(self, meets, y, rows, label, rng):
        self.meets, self.y, self.rows, self.rng = meets, y, rows, rng
        self.positives = {row for row in rows if y[row] == label}

    def cover(self, rules, rows):
        return set().union(*(rows.intersection(*(self.meets[i] for i in rule)) for rule in rules))

    def bits(self, rules):
        covered, n = self.cover(rules, self.rows), len(self.meets)
        c, u = len(covered), len(self.rows - covered)
        fp, fn = len(covered - self.positives), len(self.positives - covered)
        share = len(self.positives) / len(self.rows)
        if c > u:
            bits = subset_bits(c, fp, share * (fp + fn) / c) + subset_bits(u, fn, fn / max(u, 1))
        else:
            bits = subset_bits(u, fn, (1 - share) * (fp + fn) / u) + subset_bits(c, fp, fp / max(c, 1))
        for k in map(len, rules):
            bits += (log2(k) + (2 * log2(log2(k)) if k > 1 else 0) + subset_bits(n, k, k / n)) / 2
        return bits + log2(c + u + 1)

    def split(self, rows):
        ordered = np.array(sorted(rows, key=lambda row: (self.y[row], row)), int)
        folds = stratified_holdout(np.isin(ordered, list(self.positives)), 1 / 3, self.rng)
        return set(ordered[folds != 0]), set(ordered[folds == 0])

    def grow(self, rule, rows):
        while (now := self.cover([rule], rows)) & self.positives and now - self.positives:
            before, gains = len(now & self.positives) / len(now), []
            for meets in self.meets:
                p = len(now & meets & self.positives)
                gains.append(p * log(p / len(now & meets) / before) if p >= 2 else 0)
            if max(gains) < 1e-9:
                break
            rule += (next(i for i, gain in enumerate(gains) if gain > max(gains) - 1e-12),)
        return rule

    def prune(self, rule, rows, value):
        prefixes = [rule[: i + 1] for i in range(len(rule))]
        return max(prefixes, key=value) if rule and rows & self.positives else rule

    def compress(self, rules):
        for i in reversed(range(len(rules))):
            rules = min(rules, rules[:i] + rules[i + 1 :], key=self.bits)
        return rules

    def irep(self, rules):
        lengths = [self.bits(rules)]
        while self.positives - self.cover(rules, self.rows) and lengths[-1] <= min(lengths) + 64:
            growing, pruning = self.split(self.rows - self.cover(rules, self.rows))

            def value(rule, pruning=pruning):
                rows = self.cover([rule], pruning)
                return (len(rows & self.positives) - len(rows - self.positives)) / max(len(rows), 1)

            if not (rule := self.prune(self.grow((), growing), pruning, value)):
                break
            rules = [*rules, rule]
            lengths.append(self.bits(rules))
        return self.compress(rules)

    def optimize(self, rules):
        for i in range(len(rules)):
            others = rules[:i] + rules[i + 1 :]
            growing, pruning = self.split(self.rows - self.cover(others, self.rows))

            def accuracy(rule, others=others, pruning=pruning):
                return -len(self.cover([*others, rule], pruning) ^ (self.positives & pruning))

            rivals = [self.prune(self.grow(start, growing), pruning, accuracy) for start in ((), rules[i])]
            variants = [[*rules[:i], rule, *rules[i + 1 :]] for rule in (rules[i], *rivals) if rule]
            rules = min(variants, key=lambda variant: self.bits(self.compress(variant)))
        return rules


def quarter_cuts(table):
    cuts = [None if is_categorical else np.arange(4.0) for is_categorical in table.schema.categorical]
    return Items(table, cuts, SIDES)


@pytest.mark.parametrize("seed", range(25))
def test_it_finds_the_rules_of_a_plain_version(seed, random_table, matches):
    table = random_table(np.random.default_rng(seed), rows=200)
    items, rng = quarter_cuts(table), np.random.default_rng((0,))
    conditions, everything = items.frequent_conditions(2), set(range(len(table)))
    meets = [set(np.flatnonzero(matches(conditions, i, table.X))) for i in range(len(conditions))]
    *sought, default = sorted(set(table.y), key=lambda label: (table.class_counts[label], label))
    rows, expected = everything, []
    for label in sought:
        plain = PlainRipper(meets, table.y, rows, label, rng)
        rules = plain.irep(plain.optimize(plain.irep(plain.optimize(plain.irep([])))))
        expected += [(plain.cover([rule], everything), label) for rule in rules]
        rows = rows - plain.cover(rules, rows) - plain.positives
    model = ripper(items, Context())
    found = [
        (set(np.flatnonzero(model.rules.covers(i, table.X))), c) for i, c in enumerate(model.rules.label)
    ]
    assert (found, model.default) == (expected, default)


def test_it_recovers_planted_rules_with_one_range_for_a_column():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.integers(20, size=3000) for name in ("age", "dose", "noise")})
    X["site"] = rng.choice(list("abcd"), 3000)
    y = (X.age.between(5, 8) & (X.site == "b")) | (X.dose > 17)
    model = kim.estimator("mine ripper", random_state=0).fit(X, y ^ (rng.random(3000) < 0.02))
    found = {frozenset(text.split(" and ")) for text in model.pipeline_.model.rules.conditions_texts()}
    assert found == {frozenset({"4 < age <= 8", "site = b"}), frozenset({"dose > 17"})}


def test_noise_gets_no_rule_and_a_note(table_of):
    rng, context = np.random.default_rng(0), Context()
    table = table_of({"x": rng.random(500), "z": rng.random(500), "y": rng.random(500) < 0.1})
    assert len(ripper(table, context).rules) == 0
    assert context.notes[0].startswith("No rule predicts `True`")


@pytest.mark.parametrize("learner", [ripper, cpar])
def test_a_search_can_be_cancelled(learner, random_table):
    flag = threading.Event()
    flag.set()
    with cancel_scope(flag), pytest.raises(FitCancelled):
        learner(quarter_cuts(random_table(np.random.default_rng(0), rows=200)), Context())
