from dataclasses import replace

import numpy as np
import pytest

from kimbal_dsl.core import serialization
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.rules.bitsets import condition_bitsets, unpack_bits
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, BETWEEN, EQUAL, MISSING, NOT_EQUAL, Conditions
from kimbal_dsl.rules.table import RuleTable

TESTS = [
    (0, ABOVE, 127),
    (0, AT_MOST, 0.1 + 0.2),
    (0, BETWEEN, 90, 130.5),
    (1, EQUAL, 0),
    (1, NOT_EQUAL, 1),
    (0, MISSING),
]


@pytest.fixture
def clinic(table_of):
    glucose = [127, 128, np.nan, 130.5, 90, 200]
    return table_of({"glucose": glucose, "Sex [x]": ["f", "m", "f", None, "m", "f"], "y": ["no", "yes"] * 3})


@pytest.fixture
def rules(clinic):
    return RuleTable.from_item_lists(
        clinic, Conditions.from_tuples(TESTS), [[0, 3], [1], [2, 4], [5], [0], []], [1, 0, 0, 0, 1, 0]
    )


def test_rules_read_in_the_users_names(rules):
    assert [rules.text(i) for i in range(len(rules))] == [
        "glucose > 127 and Sex [x] = f → yes",
        "glucose <= 0.30000000000000004 → no",
        "90 < glucose <= 130.5 and Sex [x] != m → no",
        "glucose is missing → no",
        "glucose > 127 → yes",
        "always → no",
    ]


def test_the_frame_has_every_figure(rules):
    frame = rules.to_frame()
    assert list(frame["conditions"]) == [rules.conditions_text(i) for i in range(len(rules))]
    assert frame.iloc[4].tolist() == ["glucose > 127", "yes", 3, 0.5, 1.0, 2.0]
    assert list(frame) == ["conditions", "class", "count", "support", "confidence", "lift"]
    assert rules.take([]).to_frame().shape == (0, 6)
    assert replace(rules, weight=np.arange(6.0)).take([4, 1]).to_frame()["weight"].tolist() == [4, 1]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 1, 2, 3, 4, 5]),
        ({"classes": "yes"}, [0, 4]),
        ({"columns": ["glucose", "Sex [x]"]}, [0, 2]),
        ({"min_confidence": 0.6, "classes": ["no"]}, [2, 3]),
        ({"min_lift": 1.5}, [0, 2, 3, 4]),
        ({"search": "sex [X]"}, [0, 2]),
        ({"search": "YES"}, [0, 4]),
        ({"search": "Sex [x] = f and glucose > 127 → yes"}, [0]),
        ({"search": "glucose → no"}, [1, 2, 3]),
    ],
)
def test_filters(rules, options, expected):
    assert rules.filter(**options).tolist() == expected


def test_a_filter_names_an_unknown_column(rules):
    with pytest.raises(KimbalError, match="did you mean `glucose`"):
        rules.filter(columns="glucos")


def test_rows_with_too_few_columns_are_refused(rules):
    with pytest.raises(KimbalError, match="lack a column"):
        rules.covers(0, np.zeros((3, 1)))


def test_an_unseen_category_is_unequal_and_a_missing_cell_is_not():
    bits = condition_bitsets(Conditions.from_tuples(TESTS[3:5]), np.array([[0, -1], [0, np.nan]]))
    assert unpack_bits(bits, 2).tolist() == [[False, False], [True, False]]


@pytest.mark.parametrize(
    ("rows", "size"), [(1, 5), (64, 0), (65, 30), (513, 3000), (70_000, 40), (3000, 9000)]
)
def test_the_matcher_equals_plain_comparisons(random_table, matches, rows, size):
    rng = np.random.default_rng(rows)
    table = random_table(rng, rows)
    width, classes = table.X.shape[1], len(table.class_counts)
    conditions = Conditions.from_tuples(
        zip(*(rng.integers(top, size=60) for top in (width, 6, 3, 5)), strict=True)
    )
    chosen = [rng.integers(60, size=rng.integers(1 if size < 100 else 5, 8)) for _ in range(size)]
    rules = RuleTable.from_item_lists(table, conditions, chosen, rng.integers(classes, size=size))
    single = np.array([matches(conditions, i, table.X) for i in range(60)])
    expected = np.array([single[rule].all(0) for rule in chosen], bool).reshape(size, rows)
    assert np.array_equal(unpack_bits(rules.bits(table.X), rows), expected)
    assert np.array_equal(rules.class_counts(table), expected @ np.eye(classes)[table.y])
    assert np.array_equal(rules.first_match(table.X), np.vstack([~expected.any(0), expected]).argmax(0) - 1)
    assert all(np.array_equal(rules.covers(i, table.X), expected[i]) for i in range(min(size, 5)))
    assert len(rules.first_match(table.X[:0])) == 0


def test_a_saved_table_loads(rules, tmp_path):
    serialization.save(rules, tmp_path / "rules")
    assert serialization.load(tmp_path / "rules", RuleTable).to_frame().equals(rules.to_frame())


@pytest.mark.parametrize("field", ["starts", "items", "label", "count", "column", "operator", "value"])
@pytest.mark.parametrize("shift", [-100, 100])
def test_a_file_that_points_out_of_bounds_is_refused(rules, tmp_path, field, shift):
    owner = rules if hasattr(rules, field) else rules.conditions
    getattr(owner, field)[3] += shift
    serialization.save(rules, tmp_path / "rules")
    with pytest.raises(KimbalError, match="damaged"):
        serialization.load(tmp_path / "rules", RuleTable)
