from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from kimbal_dsl.methods.association.ila import ila
from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.preprocessing.discretize import none


def brute_force(table, min_count):
    X, rules = table.X, set()
    for label in np.unique(table.y).tolist():
        uncovered = table.y == label
        for length in range(1, X.shape[1] + 1):
            while True:
                gains = Counter()
                for columns in combinations(range(X.shape[1]), length):
                    negatives = set(map(tuple, X[table.y != label][:, columns].tolist()))
                    for cells in map(tuple, X[uncovered][:, columns].tolist()):
                        gains[columns, cells] += cells not in negatives and not np.isnan(cells).any()
                if (best_gain := max(gains.values(), default=0)) < min_count:
                    break
                columns, cells = min(key for key, gain in gains.items() if gain == best_gain)
                rules.add((columns, cells, label))
                uncovered &= ~(X[:, columns] == cells).all(1)
    return rules


@pytest.mark.parametrize("seed", range(40))
def test_equals_brute_force(seed, random_table):
    rng = np.random.default_rng(seed)
    table, min_count = random_table(rng, int(rng.choice([8, 30, 100]))), 1 + seed % 2
    rules = ila(none(table, Context()), Context(), mincount=min_count).rules
    tests = [rules.conditions.take(rules.items_of(i)) for i in range(len(rules))]
    found = {(tuple(t.column), tuple(t.value), k) for t, k in zip(tests, rules.label, strict=True)}
    assert found == brute_force(table, min_count) and (rules.confidence == 1).all()


def test_the_object_classification_example(table_of):
    rows = ["medium blue brick yes", "small red wedge no", "small red sphere yes", "large red wedge no"]
    rows += ["large green pillar yes", "large red pillar no", "large green sphere yes"]
    table = table_of([dict(zip(("size", "color", "shape", "y"), r.split(), strict=True)) for r in rows])
    rules = ila(none(table, Context()), Context()).rules
    assert {rules.text(i) for i in range(len(rules))} == {
        "color = green → yes",
        "size = medium → yes",
        "shape = sphere → yes",
        "shape = wedge → no",
        "size = large and color = red → no",
    }
    context = Context()
    ila(none(table, context), context, limit=1)
    assert "pass the limit" in context.notes[0]
