"""Slips that come of other tools' habits get the fix that was meant, and no fault besides."""

import pytest

import kimbal_dsl as kim
from tests.loans import make_loans


@pytest.fixture
def check(kimbal):
    make_loans(300).rename(columns={"income": "net income"}).to_csv("loans.csv", index=False)
    return lambda spec: kimbal("check", "-e", spec)


@pytest.mark.parametrize("stage", ['derive share = rate / "net income"', 'where "net income" != "none"'])
def test_a_quoted_column_in_an_expression_is_pointed_to_backticks(check, stage):
    assert "write `net income`" in check(f'data "loans.csv" | {stage} | fit tree').err


def test_a_syntax_error_in_data_brings_no_fault_from_the_default_sample(check):
    done = check('data "loans.csv"(use=[net income]) | fit tree | eval auc test="loans.csv"')
    assert done.status == 2 and done.err.count("error:") == 1


def test_gini_is_pointed_to_auc(check):
    assert "Gini is 2 × `auc` − 1" in check('data "loans.csv" | fit tree | eval gini').err


def test_a_list_of_positive_classes_is_pointed_to_a_derive_that_works():
    [note] = [
        n
        for n in kim.run('data iris(positive=["Iris-setosa", "Iris-virginica"]) | fit nb').notes
        if "derive" in n
    ]
    run = kim.run(f"data iris(target=outcome) {note.split('`')[-2]} | fit nb | eval auc cv=2")
    assert sorted(run.predictions.actual.value_counts()) == [50, 100]


def test_a_printed_run_has_the_names_that_its_verdicts_use():
    run = kim.run(
        "let mine_a = fit nb\nlet mine_b = fit tree\ndata iris | try mine_a, mine_b | eval auc cv=2"
    )
    assert [line.split()[2] for line in repr(run).splitlines()[1:3]] == ["mine_a", "mine_b"]
