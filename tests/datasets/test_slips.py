import json

import pandas as pd
import xlwt

import kimbal_dsl as kim


def inspected(kimbal, tmp_path, labels):
    pd.DataFrame({"x": [n % 7 for n in range(len(labels))], "y": labels}).to_csv(
        tmp_path / "t.csv", index=False
    )
    return json.loads(kimbal("inspect", "t.csv", "--json").out)


def test_a_few_labels_that_say_not_available_are_missing(kimbal, tmp_path):
    assert inspected(kimbal, tmp_path, ["no"] * 90 + ["yes"] * 9 + ["n/a", "#REF!"])["classes"] == {
        "no": 90,
        "yes": 9,
    }
    assert inspected(kimbal, tmp_path, ["no", "yes", "n/a"] * 20)["classes"] == {
        "n/a": 20,
        "no": 20,
        "yes": 20,
    }


def test_a_test_file_may_say_not_available_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(
        {"x": [n % 7 for n in range(101)], "y": ["no"] * 90 + ["yes"] * 9 + ["n/a", "#REF!"]}
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.assign(x=frame.x + 0.5).to_csv(tmp_path / "later.csv", index=False)
    assert len(kim.run('data "t.csv" | fit nb | eval auc test="later.csv"').predictions) == 99


def test_a_class_that_may_be_a_slip_is_named(kimbal, tmp_path):
    found = inspected(kimbal, tmp_path, ["Không"] * 300 + ["Có"] * 30 + ["Co"] * 2)
    assert any("`Co`" in note and "slips" in note for note in found["notes"])


def test_rules_on_a_kept_date_show_dates():
    frame = pd.DataFrame({"visit": pd.date_range("2024-01-01", periods=60), "y": ["a"] * 30 + ["b"] * 30})
    rules = kim.run("data frame(keep=visit) | mine car", frame).rules
    assert {text[:18] for text in rules["conditions"]} == {"visit <= 2024-01-3", "visit > 2024-01-30"}


def test_a_damaged_xls_file_is_read_or_refused(kimbal, tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("a")
    for row, cells in enumerate([("x", "y"), *[(1, "a"), (2, "b")] * 5]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save(tmp_path / "whole.xls")
    whole, statuses = (tmp_path / "whole.xls").read_bytes(), set()
    for size in range(100, len(whole), 250):
        (tmp_path / "cut.xls").write_bytes(whole[:size])
        statuses.add(kimbal("inspect", "cut.xls").status)
    assert 2 in statuses
    assert statuses <= {0, 2}
