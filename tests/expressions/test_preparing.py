"""`where` and `derive` in a run, against the same data prepared in pandas."""

import io
import json
import zipfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.language.diagnostics import SpecError, SpecText
from kimbal_dsl.plan.study import prepare_study
from kimbal_dsl.sql.builder import SqlBuilder

STEPS = (
    'where age >= 21 and status != "Current" '
    '| derive ltv = amount / price, bad = status in ["Lost", "Default"]'
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def draw_loans(seed, rows=300):
    rng = np.random.default_rng(seed)
    amount, price = rng.integers(1, 60, rows) * 100, rng.integers(0, 60, rows) * 100
    is_bad = rng.random(rows) < np.where(amount > 1.5 * price, 0.8, 0.05)
    status = np.where(is_bad, rng.choice(["Lost", "Default"], rows), "Paid")
    age = np.where(rng.random(rows) < 0.05, np.nan, rng.integers(16, 70, rows))
    return pd.DataFrame(
        {
            "line": range(1, rows + 1),
            "age": age,
            "amount": amount,
            "price": price,
            "job": np.where(age < 21, "pupil", rng.choice(["clerk", "nurse"], rows)),
            "issued": [date(2020, 1, 1) + timedelta(int(day)) for day in rng.integers(0, 1400, rows)],
            "status": np.where(rng.random(rows) < 0.2, "Current", status),
        }
    )


def by_pandas(loans):
    kept = loans[(loans.age >= 21) & (loans.status != "Current")]
    ltv = (kept.amount / kept.price).replace(np.inf, np.nan)
    return kept.assign(ltv=ltv, bad=kept.status.isin(["Lost", "Default"]))


@pytest.fixture
def loans(kimbal):
    """The rows of loans.csv. later.csv has others."""
    draw_loans(1).to_csv("later.csv", index=False)
    (frame := draw_loans(0)).to_csv("loans.csv", index=False)
    return frame


def trial(options, steps, ending="fit nb"):
    return prepare_study(SpecText(f'data "loans.csv"({options}) | {steps} | {ending}')).trials[0]


def names(table):
    return [column.name for column in table.schema.columns]


def test_the_table_and_the_test_rows_are_those_that_pandas_gives(loans):
    found = trial("target=bad", STEPS, 'fit nb | eval auc test="later.csv"')
    old, new, table = by_pandas(loans), by_pandas(draw_loans(1)), found.setting.table
    assert names(table) == ["age", "amount", "price", "job", "ltv"]
    assert table.schema.columns[3].categories == ("clerk", "nurse")
    assert found.dataset.source_rows.tolist() == old.index.tolist()
    np.testing.assert_array_equal(table.X[:, 4], [*old.ltv, *new.ltv])
    assert np.array(table.schema.classes)[table.y].tolist() == [str(b).lower() for b in (*old.bad, *new.bad)]
    assert found.dataset.report.rows == len(old)
    assert f"keeps {len(old)} of 300 rows" in " ".join(found.dataset.report.notes)


def test_a_class_that_the_filter_removes_is_gone_from_training_and_from_the_test_file(loans):
    found = trial("target=status", 'where status in ["Paid", "Lost"]', 'fit nb | eval auc test="later.csv"')
    assert found.setting.table.schema.classes == ("Lost", "Paid")
    assert len(found.setting.splitter.test_rows) == draw_loans(1).status.isin(["Paid", "Lost"]).sum()


def test_a_run_predicts_from_raw_columns_and_verifies(loans, kimbal):
    spec = f'data "loans.csv"(target=bad, use=ltv) | {STEPS} | mine car, ila | eval auc cv=2'
    assert kimbal("run", "-e", spec, "--out", "RUN", "--jobs", "1").status == 0
    new = draw_loans(2)
    new[["price", "amount"]].to_csv("new.csv", index=False)
    predicted = pd.read_csv(io.StringIO(kimbal("predict", "RUN", "new.csv").out)).prediction
    assert (predicted == (new.amount > 1.5 * new.price)).mean() > 0.85
    assert kim.load("RUN").predict(new).tolist() == predicted.tolist()
    assert kimbal("verify", "RUN/pinned.kim", "--jobs", "1").status == 0
    new[["amount"]].assign(ltv=1).to_csv("new.csv", index=False)
    assert "lacks 1 column that the model uses: `price`" in kimbal("predict", "RUN", "new.csv").err


def test_a_saved_model_derives_its_own_columns_beside_those_of_the_spec(loans, kimbal):
    kimbal("run", "-e", f'data "loans.csv"(target=bad, use=ltv) | {STEPS} | fit nb', "--out", "RUN")
    kimbal("export", "RUN", "--to", "model", "--out", "m.kimbal")
    steps = STEPS.replace("ltv = amount / price, ", "")
    table = trial("target=bad", steps, 'fit saved("m.kimbal") | eval auc test="later.csv"').setting.table
    np.testing.assert_array_equal(table.X[:, 0], [*by_pandas(loans).ltv, *by_pandas(draw_loans(1)).ltv])


def test_a_changed_expression_is_not_served_from_the_run_folder(loans, kimbal):
    for ratio in ("amount / price", "price / amount"):
        spec = f'data "loans.csv"(target=status, use=r) | derive r = {ratio} | fit nb'
        assert kimbal("run", "-e", spec, "--out", "RUN", "--jobs", "1").status == 0
        assert list(map(str, kim.load("RUN").pipeline_.schema.derivations)) == [f"r = {ratio}"]


def test_a_frame_is_pinned_with_the_columns_that_expressions_read(loans, kimbal):
    spec = f"data frame(use=ltv) | {STEPS} | fit nb | eval auc cv=2"
    kim.run(spec, data=loans, target="bad", out="RUN", jobs=1)
    assert kimbal("verify", "RUN/pinned.kim", "--jobs", "1").status == 0


@pytest.mark.parametrize("as_array", [False, True])
def test_the_estimator_filters_training_rows_alone(loans, as_array):
    X, y = loans[["age", "amount", "price"]].set_axis(["x0", "x1", "x2"], axis=1), loans.status == "Paid"
    whole, kept = X.assign(r=(X.x1 / X.x2).replace(np.inf, np.nan)), X.x0 >= 21
    expected = kim.estimator("fit logistic", 0).fit(whole[kept], y[kept]).predict_proba(whole)
    X = X.to_numpy() if as_array else X
    model = kim.estimator("where x0 >= 21 | derive r = x1 / x2 | fit logistic", 0).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), expected)


def test_the_estimator_never_predicts_a_class_that_the_filter_removes(loans):
    X = loans[["age", "amount"]]
    model = kim.estimator("where age >= 21 | fit nb", 0).fit(X, loans.job)
    assert set(model.predict(X)) == {"clerk", "nurse"}


def test_a_derived_column_serves_as_weight_time_and_group(loans):
    steps = 'derive w = if(status == "Paid", 10, 1), y = year(issued), g = mod(line, 7) | where y < 2023'
    found = trial("target=status, weight=w, drop=[y, g]", steps, "mine boost | eval auc cv=2 time=y")
    kept = loans[[day.year < 2023 for day in loans.issued]]
    assert found.dataset.table.weight.tolist() == np.where(kept.status == "Paid", 10, 1).tolist()
    assert found.setting.splitter.times.tolist() == [day.year - 2020 for day in kept.issued]
    assert found.dataset.ranks("g").tolist() == (kept.line % 7).tolist()
    assert names(found.dataset.table) == ["age", "amount", "price", "job"]


def test_nothing_that_the_target_comes_from_is_a_feature(loans):
    steps = "derive r = amount / price, bad = r > 2, half = amount / 2, old = age > 50, copy = not bad"
    assert names(trial("target=bad", steps).dataset.table) == ["age", "job", "status", "old"]
    assert "half" in names(trial("target=bad, keep=half", steps).dataset.table)
    with pytest.raises(SpecError, match="`copy` is derived from the target"):
        trial("target=bad, keep=copy", steps)


def test_a_derived_column_takes_the_kind_that_data_asks_for(loans):
    steps = 'derive m = month(issued), size = if(amount > 3000, "big", "small"), old = age > 50'
    options = 'target=status, use=[m, size, old], categorical=m, ordered="size: small < big", numeric=old'
    table = trial(options, steps).dataset.table
    month, size, old = table.schema.columns
    assert month.categories == tuple(map(str, range(1, 13)))
    assert (size.order, old.categories) == (("small", "big"), None)
    assert table.X[:, 1].tolist() == (loans.amount > 3000).tolist()


@pytest.mark.parametrize(
    ("steps", "marked", "words"),
    [
        ("where agee > 1 | derive x = prise", ["agee", "prise"], "did you mean `age`"),
        ("where job == nurse", ["nurse"], 'write "nurse"'),
        ("derive x = job + 1, y = x * 2, z = year(age)", ["job + 1", "year(age)"], "`job` is text"),
        ("where issued > 2021-01-01", ["issued > 2021-01-01"], "date in quotes"),
        ('where job > "clerk"', ['job > "clerk"'], "no order"),
        ('where job != "NA"', ['job != "NA"'], "read as a missing cell"),
        ("where age", ["age"], "needs a condition"),
        ("derive Age = 1", ["Age"], "a column `age` already"),
        ("where x > 1 | derive x = age", ["x"], "not derived yet"),
        ("where age > 18 | where age > 99", ["age > 99"], "leaves no rows"),
        ('where status == "Paid"', ['status == "Paid"'], "only one class"),
        ('where job == "nurze"', ['job == "nurze"'], "did you mean `nurse`"),
    ],
)
def test_faults_are_marked_in_the_expression(loans, steps, marked, words):
    with pytest.raises(SpecError, match=words) as caught:
        trial("target=status", steps)
    assert [caught.value.source.text[slice(*fault.span)] for fault in caught.value.diagnostics] == marked


def test_quoted_text_that_no_row_has_gets_a_note(loans):
    notes = trial("target=status", 'where job != "nurze"').dataset.report.notes
    assert "No row has `nurze` in `job`: did you mean `nurse`?" in notes


def test_a_node_that_fails_the_filter_keeps_its_links_and_loses_its_label(kimbal):
    Path("nodes.csv").write_text("id,x,score\n" + "".join(f"n{n},{n % 4},{n}\n" for n in range(20)))
    Path("links.csv").write_text("source,target\n" + "".join(f"n{n},n{n + 1}\n" for n in range(19)))
    spec = (
        'data "nodes.csv"(edges="links.csv", target=high) | derive high = score > 9 | where x > 0 | fit wvrn'
    )
    dataset = prepare_study(SpecText(spec)).trials[0].dataset
    assert dataset.table.y.tolist() == [int(n > 9) if n % 4 else -1 for n in range(20)]
    assert (len(dataset.links), names(dataset.table)) == (20, ["x"])


def test_a_model_file_holds_no_private_text_and_is_checked_on_loading(loans, kimbal):
    loans.assign(note=[f"called {n}" if n % 3 else "" for n in range(300)]).to_csv("loans.csv", index=False)
    spec = 'data "loans.csv"(target=status, use=x) | derive x = if(note is missing, abs(age), 0) | fit nb'
    kimbal("run", "-e", spec, "--out", "RUN", "--jobs", "1")
    kimbal("export", "RUN", "--to", "model", "--out", "m.kimbal")
    with zipfile.ZipFile("m.kimbal") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert "called" not in json.dumps(json.loads(members["kimbal.json"]))
    with zipfile.ZipFile("m.kimbal", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(b'"abs"', b'"eval"'))
    assert "is damaged" in kimbal("predict", "m.kimbal", "loans.csv").err


def select_last_column(schema, database, portable=False):
    sql = SqlBuilder(schema, dialect=None if portable else database.dialect)
    sql.add_column("found", sql.cell(len(schema.columns) - 1, -1.0))
    return database.query(sql.statement(sql.label(0), "data")).sort_values("line").found.tolist()


def test_sql_knows_the_calendar_round_each_turn_of_a_month(loans, database):
    starts = [date(year, month, 1) for year in (1900, 1969, 2000, 2023, 2024, 2100) for month in range(1, 13)]
    days = [start + timedelta(shift) for start in starts for shift in (-1, 0)]
    steps = "derive x = 1e5 * year(issued) + 1000 * month(issued) + 10 * day(issued) + weekday(issued)"
    database.load({"issued": days, "line": range(len(days))})
    found = select_last_column(trial("target=status", steps).dataset.table.schema, database)
    assert found == [int(f"{day:%Y%m%d}{day.isoweekday()}") for day in days]


@pytest.mark.parametrize("portable", [False, True])
def test_sql_takes_the_deepest_expression_and_a_long_chain(loans, database, portable):
    portable &= database.dialect != "mysql"
    chain = ", ".join(f"x{n + 1} = x{n} + 1" for n in range(20))
    steps = f"derive x0 = {'abs(1 - ' * 19}amount{')' * 19}{' + price' * 20}, {chain}"
    table = trial("target=status", steps).dataset.table
    database.load(loans[["line", "amount", "price"]])
    assert select_last_column(table.schema, database, portable) == table.X[:, -1].tolist()
