import pytest

import kimbal_dsl as kim
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.language.parser import parse

CLEAN = 'data "a b.csv"(drop=[a, b]) | mine car(minsup=10%) | eval gmean, auc cv=10'


@pytest.mark.parametrize(
    "text",
    [
        'data "a b.csv"(drop=[a,b])|mine car(minsup=0.1)|eval gmean,auc cv=10',
        'data "a b.csv"(drop=[a, b]) |\n mine car(minsup=10%) |\n\n eval gmean, auc cv=10\n',
        '#\n\ndata "a b.csv"(drop=[a, b]) # one\n# two\n| mine car(minsup=10%)\n\n| eval gmean, auc cv=10',
        'data "a b.csv"(\n drop=[\n a,\n b,\n ],\n)\n| mine car(minsup = 10 %)\n| eval gmean,\n auc\n cv=10',
        "data “a b.csv”(drop=[a, b])\r\n| mine car(minsup=1e-1)\r\n| eval gmean, auc, cv=10\r\n",
        "\ufeffdata\u00a0'a b.csv'(drop=[a, b])\r|\tmine car(minsup=.1) | eval gmean, auc cv=10",
    ],
)
def test_layout_does_not_change_the_meaning(text):
    assert kim.parse(text) == kim.parse(CLEAN)
    assert kim.parse(str(kim.parse(text))) == kim.parse(CLEAN)


def test_a_file_with_a_byte_order_mark_reads_the_same(tmp_path):
    (tmp_path / "a.kim").write_bytes(CLEAN.replace(" | ", "\r\n| ").encode("utf-8-sig"))
    assert parse(SpecText.read(tmp_path / "a.kim")) == kim.parse(CLEAN)


def test_lines_without_a_bar_are_separate_statements():
    spec = kim.parse("let a = fit tree\nlet b =\n fit bagging\n\ntry a, b | eval auc\ntry a | eval f1")
    assert [str(statement.name) for statement in spec.statements] == ["a", "b", "None", "None"]


@pytest.mark.parametrize(
    ("written", "text"),
    [
        (r'"C:\data\new.csv"', r"C:\data\new.csv"),
        (r'"o\'clock \"x\""', 'o\\\'clock "x"'),
        ("'a # b | c'", "a # b | c"),
        (r'"ends\\"', "ends\\"),
        ("abalone9-18", "abalone9-18"),
        ("20news", "20news"),
        ("tuổi", "tuổi"),
        ("letter", "letter"),
    ],
)
def test_names_and_quoted_text(written, text):
    spec = kim.parse(f"data {written}")
    assert spec.statements[0].stages[0].items[0].name.text == text
    assert kim.parse(str(spec)) == spec
