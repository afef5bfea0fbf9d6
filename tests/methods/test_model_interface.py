"""A model says itself how it lists, displays, explains and becomes SQL, and every front end follows."""

import asyncio
import io
import json
import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.engine.executors.scheduler import ExecutorOptions
from kimbal_dsl.plugin import (
    DecisionList,
    Display,
    Grid,
    KimbalError,
    Model,
    Prediction,
    RuleTable,
    method,
    stored,
)
from kimbal_dsl.table import Column, Schema, Table
from kimbal_dsl.tui.app import Dashboard
from kimbal_dsl.tui.job import Job
from tests.tui.conftest import User

MANUAL = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")


@pytest.fixture
def patients(kimbal):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.integers(20, 90, 400), "dose": rng.normal(5, 2, 400).round(1)})
    frame["ward"] = rng.choice(["east", "west"], 400)
    odds = (frame.age - 70) / 6 - (frame.dose - 5) / 2 + (frame.ward == "east") + rng.logistic(size=400)
    frame.loc[::17, "dose"] = np.nan
    frame.assign(ill=np.where(odds > 0, "yes", "no")).to_csv("t.csv", index=False)
    return frame


def dashboard_shows(*steps):
    """Each step is keys to press, then texts to wait for."""

    async def look():
        async with Dashboard(Job.from_folder(Path("run")), ExecutorOptions(1)).run_test(
            size=(120, 40)
        ) as pilot:
            user = User(pilot)
            for keys, texts in steps:
                await user.press(*keys)
                await user.sees(*texts)

    asyncio.run(look())


def check_sql_equals_predict(kimbal, frame):
    predicted = pd.read_csv(io.StringIO(kimbal("predict", "run", "t.csv").out))
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("data", database, index=False)
        answer = pd.read_sql(kimbal("export", "run", "--to", "sql").out, database)
    assert answer.prediction.tolist() == predicted.prediction.tolist()
    assert predicted.prediction.nunique() == 2
    return predicted


def report_text(kimbal):
    assert kimbal("report", "run").status == 0
    return Path("run/report.html").read_text(encoding="utf-8")


def test_the_manuals_rule_model_is_one_file(kimbal, patients, declared_methods):
    [source] = (code for code in re.findall(r"```python\n(.*?)```", MANUAL, re.S) if "DecisionList" in code)
    exec(source, {"__name__": __name__})
    done = kimbal("run", "-e", 'data "t.csv" | mine extremes | eval auc cv=3', "--out", "run", "--jobs", 1)
    rule = f"age > {patients.age.quantile(0.9, interpolation='lower')}"
    for text in (done.out, kimbal("rules", "run").out):
        assert rule in text and "held" in text and "matches no rule is given `no`" in text
    assert rule.replace(">", "&gt;") in report_text(kimbal)
    dashboard_shows(((), [rule]), (("3", "slash", *"age", "enter"), ["1 of 2", "Rule", "covers", rule]))
    assert f"{rule} → yes" in set(check_sql_equals_predict(kimbal, patients).why)
    assert rule in set(kim.open_run("run").rules.conditions)


@stored("tests.any-rule")
@dataclass(frozen=True, eq=False)
class AnyRule(Model):
    rules: RuleTable

    def predict(self, X):
        rule = self.rules.first_match(X)
        return Prediction((rule >= 0).astype(np.int32), np.eye(2)[(rule >= 0).astype(int)], rule)

    def rule_table(self):
        return self.rules

    def display(self, schema, calibrate):
        return Display(details=[Grid(("alarm", "action"), (("any", "ring the ward"),))])

    def to_sql(self, sql):
        return sql.case([(sql.any_of(sql.rule_tests(self.rules)), sql.label(1))], sql.label(0))


def test_a_decision_list_needs_its_rules_columns_unless_it_reads_rows_itself():
    class Plain(DecisionList):
        pass

    class Vetoed(DecisionList):
        def predict(self, X):
            return super().predict(np.where(X[:, :1] > 0, X, np.nan))

    table = Table.of(np.eye(2), np.arange(2), Schema((Column("a"), Column("b")), "y", ("no", "yes"), 1))
    rules = RuleTable.from_conditions(table, [([("b", ">", 0)], "yes")])
    assert Plain.from_rules(rules, table).input_columns() == [1]
    assert Vetoed.from_rules(rules, table).input_columns() is None


def test_a_model_with_its_own_display_and_sql(kimbal, patients, declared_methods):
    alarms = [([("age", "between", 70, 99), ("ward", "=", "east")], "yes"), ([("dose", "is missing")], "yes")]
    method("fit", name="alarms")(lambda table, context: AnyRule(RuleTable.from_conditions(table, alarms)))
    done = kimbal("run", "-e", 'data "t.csv" | fit alarms', "--out", "run", "--jobs", 1)
    for text in (done.out, kimbal("rules", "run").out, report_text(kimbal)):
        assert "dose is missing" in text and "ring the ward" in text
    dashboard_shows((("3",), ["70 < age <= 99 and ward = east", "ring the ward"]))
    assert {"dose is missing → yes", "no rule matched"} < set(check_sql_equals_predict(kimbal, patients).why)


@pytest.mark.parametrize(
    ("condition", "said"),
    [
        (("agee", ">", 1), "no column `agee`"),
        (("age", ">=", 1), "cannot be tested with `>=`"),
        (("ward", ">", "east"), "cannot be tested with `>`"),
        (("ward", "=", "north"), "no category `north`"),
        (("age", "between", 1), "takes 2 values"),
    ],
)
def test_a_faulty_condition_is_named(condition, said):
    schema = Schema((Column("age"), Column("ward", ("east", "west"))), "ill", ("no", "yes"), 1)
    with pytest.raises(KimbalError, match=said):
        RuleTable.from_conditions(Table.of(np.zeros((2, 2)), np.arange(2), schema), [([condition], "yes")])


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_logistic_coefficients_are_the_model_in_the_users_units(kimbal, patients, positive):
    spec = f'data "t.csv"(positive="{positive}") | fit logistic'
    done = kimbal("run", "-e", spec, "--out", "run", "--jobs", 1)
    shown = [f"Logistic regression for the log odds of {positive}", "ward = east", "a risk of 50%"]
    for text in (done.out, kimbal("rules", "run").out, report_text(kimbal)):
        assert all(part in text for part in shown)
    dashboard_shows(((), shown[:2]), (("3", "enter", "f", "down"), shown))

    terms = pd.read_csv(io.StringIO(kimbal("rules", "run", "--format", "csv").out), index_col="term")
    columns = patients[["age", "dose"]].fillna(terms["mean"]).assign(intercept=1)
    columns = columns.join(pd.get_dummies(patients.ward, prefix="ward", prefix_sep=" = ", dtype=float))
    predicted = check_sql_equals_predict(kimbal, patients)
    np.testing.assert_allclose(1 / (1 + np.exp(-columns @ terms.coefficient)), predicted[f"p_{positive}"])

    odds_ratios = dict(re.findall(r"^ward = (\w+) +\S+ +(\S+)", kimbal("rules", "run").out, re.M))
    commonest = patients.ward.mode()[0]
    assert odds_ratios.pop(commonest) == "reference" and odds_ratios
    for ward, shown_ratio in odds_ratios.items():
        pair = patients.iloc[[0, 0]].assign(ward=[ward, commonest])
        odds = np.divide(*kim.load("run").predict_proba(pair).T) ** (1 if positive == "no" else -1)
        assert float(shown_ratio) == pytest.approx(odds[0] / odds[1], rel=1e-3)

    oldest = patients.age.idxmax()
    added = terms.coefficient["age"] * (patients.age[oldest] - terms["mean"]["age"])
    assert predicted.why[oldest].startswith(f"age above average ({added:+.2f})")
    assert [why.split(" → ")[1] for why in predicted.why] == predicted.prediction.tolist()

    assert [r["term"] for r in json.loads(kimbal("rules", "run", "--format", "json", "--top", 2).out)] == [
        "intercept",
        "age",
    ]
    assert "ward = east" in kimbal("report", "run", "--format", "csv", "--table", "rules").out
    assert "no rules to filter" in kimbal("rules", "run", "--min-lift", 2).err


def test_rules_come_before_coefficients_and_other_models_show_nothing(kimbal, patients):
    spec = 'data "t.csv" | fit logistic, tree, nb | eval auc cv=3'
    assert "one for each leaf" in kimbal("run", "-e", spec, "--out", "run", "--jobs", 1).out
    assert "one for each leaf" in kimbal("rules", "run").out
    for command in (("rules", "run"), ("report", "run", "--format", "md")):
        assert "odds ratio" in kimbal(*command, "--pipeline", 1).out
    assert "`3` has no rules" in kimbal("rules", "run", "--pipeline", 3).err
    dashboard_shows((("3",), ["odds ratio"]), (("right_square_bracket",) * 2, ["This pipeline has no rules"]))
