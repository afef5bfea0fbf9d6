"""CPAR against a plain version of Yin and Han's algorithm, with a weight for each row."""

from dataclasses import replace
from math import log

import numpy as np
import pytest

from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.induction.cpar import cpar
from kimbal_dsl.methods.preprocessing.discretize import none


def plain_rules(meets, is_positive):
    weight, rules = np.ones(len(is_positive)), set()

    def is_done():
        return weight[is_positive].sum() <= 0.05 * is_positive.sum()

    def extend(rule, rows, seen):
        """False if even the empty rule gains nothing."""
        gains = []
        for own in meets:
            p, total = weight[rows & own & is_positive].sum(), weight[rows & own].sum()
            before = weight[rows & is_positive].sum() / weight[rows].sum()
            gains.append(round(p * (log(p / total) - log(before)), 9) if p else 0)
        best = [i for i, gain in enumerate(gains) if gain >= max(0.7, 0.99 * max(gains))]
        if rule and not best:
            rules.add(frozenset(rule))
            weight[rows & is_positive] *= 2 / 3
        branches = []
        for i in sorted(best, key=lambda i: -gains[i]):
            if (key := (rows & meets[i]).tobytes()) not in seen:
                seen.add(key)
                branches.append(i)
        for i in branches:
            if not is_done():
                extend([*rule, i], rows & meets[i], seen)
        return bool(best)

    while not is_done() and extend([], np.ones(len(weight), bool), set()):
        pass
    return rules


@pytest.mark.parametrize("seed", range(20))
def test_it_finds_the_rules_and_the_classes_of_a_plain_version(seed, random_table, matches):
    table = random_table(np.random.default_rng(seed), rows=150)
    items, present = none(table, Context()), sorted(set(table.y))
    conditions, model = items.frequent_conditions(1), cpar(items, Context(), k=3)
    meets = [matches(conditions, i, table.X) for i in range(len(conditions))]
    expected, accuracies = set(), [[[] for _ in table.schema.classes] for _ in table.y]
    for label in present:
        for rule in plain_rules(meets, table.y == label):
            expected.add((" and ".join(conditions.text(i, table.schema) for i in sorted(rule)), label))
            rows = np.flatnonzero(np.all([meets[i] for i in rule], axis=0))
            for row in rows:
                accuracies[row][label].append(
                    ((table.y[rows] == label).sum() + 1) / (len(rows) + len(present))
                )
    assert set(zip(model.rules.conditions_texts(), model.rules.label, strict=True)) == expected
    means = np.array([[np.mean(sorted(own)[-3:] or 0) for own in row] for row in accuracies])
    labels = model.predict(table.X).labels
    assert means[np.arange(len(table)), labels] == pytest.approx(means.max(1), abs=1e-6)
    assert (labels[~means.any(1)] == table.class_counts.argmax()).all()


def test_the_list_opens_with_each_class_in_turn_and_no_near_copy(random_table):
    table = random_table(np.random.default_rng(3), rows=400)
    model = cpar(none(table, Context()), Context())
    rules, present = model.rules, np.flatnonzero(np.bincount(model.rules.label))
    opening = rules.label[: len(present)]
    assert sorted(opening) == present.tolist() and (np.diff(table.class_counts[opening]) >= 0).all()
    covered, is_copy = np.zeros(len(table), bool), []
    for i in range(len(rules)):
        right = rules.covers(i, table.X) & (table.y == rules.label[i])
        is_copy.append(covered[right].mean() > 0.5)
        covered |= right
    assert any(is_copy) and is_copy == sorted(is_copy)
    # As release 0.2.0 stored it.
    ranked = replace(model, rules=rules.take(model.by_accuracy), by_accuracy=None)
    assert (np.diff(ranked.rules.weight) <= 0).all()
    assert np.array_equal(ranked.predict(table.X).proba, model.predict(table.X).proba)
    assert ranked.explain(table.X) == model.explain(table.X)


def test_a_search_stops_at_its_limit_and_says_so(random_table):
    items, context = none(random_table(np.random.default_rng(0), rows=300), Context()), Context()
    model = cpar(items, context, limit=2)
    assert np.bincount(model.rules.label).max() <= 2
    assert "stopped at its limit of 2 rules" in context.notes[0]
    with pytest.raises(ValueError, match="best rules"):
        replace(model, k=10**9).check()
