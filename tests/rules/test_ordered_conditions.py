import re
from itertools import product

import numpy as np
import pytest

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.table import Column, Schema, Table

AGES = ("<20", "20-29", "30-39", "40-64", "65 and over")
TABLE = Table.of(
    np.arange(5)[:, None], np.arange(5) > 2, Schema((Column("age", order=AGES),), "y", ("n", "y"), 1)
)


def rules_of(conditions):
    return RuleTable.from_conditions(TABLE, [([("age", *condition)], "y") for condition in conditions])


@pytest.mark.parametrize(
    ("condition", "text"),
    [
        (("<=", "30-39"), "age <= 30-39"),
        (("<=", "<20"), "age = <20"),
        ((">", "<20"), 'age > "<20"'),
        ((">", "40-64"), "age = 65 and over"),
        (("between", "<20", "30-39"), '"<20" < age <= 30-39'),
        (("between", "20-29", "30-39"), "age = 30-39"),
        (("!=", "30-39"), "age != 30-39"),
    ],
)
def test_a_condition_names_categories_and_search_finds_it(condition, text):
    rules = rules_of([("is missing",), condition])
    assert rules.conditions_text(1) == text
    assert rules.filter(search=rules.text(1)).tolist() == [1]


def test_the_text_means_the_rows_that_match_whatever_the_thresholds():
    thresholds = np.arange(-1.5, 6, 0.5).tolist()
    one_sided = product(("<=", ">"), thresholds)
    rules = rules_of([*one_sided, *product(["between"], thresholds, thresholds)])
    for i, text in enumerate(rules.conditions_texts()):
        expression = re.sub("|".join(AGES), lambda found: str(AGES.index(found[0])), text.replace('"', ""))
        meant = [eval(expression.replace(" = ", " == "), {"age": age}) for age in range(5)]
        assert rules.covers(i, TABLE.X).tolist() == meant, text


def test_an_unknown_category_is_refused():
    with pytest.raises(KimbalError, match="no category `30-35`"):
        rules_of([("<=", "30-35")])
