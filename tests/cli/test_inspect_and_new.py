import csv
import json
import re
import sys
from itertools import permutations
from pathlib import Path

import pytest

from kimbal_dsl.datasets.loading import load
from kimbal_dsl.io.options import DataOptions


def test_real_files_match_their_descriptions(kimbal, shared):
    for name, expected in json.loads((shared / "formats/expected.json").read_text()).items():
        target = expected["target"] if expected["names_in_file"] else f"column_{expected['target_index'] + 1}"
        shown = kimbal(
            "inspect", shared / "formats" / name, "--json", *(["--target", target] if target else [])
        )
        found = json.loads(shown.out)
        columns = [one for one in found["columns"] if one["name"] != "row_names"]
        assert (found["rows"], found["target"], found["classes"]) == (
            expected["rows"],
            target,
            expected["class_counts"] or {},
        )
        assert (len(columns), sum(one["missing"] for one in columns)) == (
            expected["n_features"],
            expected["missing_cells"],
        )
        if expected["names_in_file"]:
            assert [one["name"] for one in columns] == expected["feature_columns"]
        told = [one["name"] for one in columns if one["gives_away"]]
        assert told == (["boat", "body"] if name == "titanic.arff" else [])


def test_keel_sets_load(shared):
    paths = sorted((shared / "keel").glob("*.dat"))
    assert len(paths) == 20
    for path in paths:
        classes = load(str(path), DataOptions(), Path(), quoted=True).report.classes
        rows = path.read_text().split("@data")[1]
        assert classes == {name: rows.count(name) for name in ("negative", "positive")}


@pytest.fixture
def clinic(tmp_path):
    rows = [
        f"{i % 40},{i * 7 % 40 % 9},{'paid' if i % 4 else 'void'},{'no' if i % 4 else '<b>'}\n"
        for i in range(48)
    ]
    (tmp_path / "my clinic.csv").write_text('dose [mg],"o\'clock ""x""",=1+1,speed [/h]\n' + "".join(rows))
    return "my clinic.csv"


def test_inspect_flags_giveaways_and_repeats(kimbal, clinic):
    found = json.loads(kimbal("inspect", clinic, "--json").out)
    assert [one["gives_away"] for one in found["columns"]] == [False, False, True]
    assert (found["repeated_rows"], found["ratio"]) == (8, 3)
    shown = kimbal("inspect", clinic).out
    assert all(
        text in shown for text in ("dose [mg]", 'o\'clock "x"', "`=1+1` may give", "speed [/h]", "<b>")
    )


def test_inspect_does_not_take_prices_as_classes(kimbal, tmp_path):
    (tmp_path / "a.csv").write_text("sold,price\n" + "".join(f"{i % 2},{i}.5\n" for i in range(40)))
    shown = kimbal("inspect", "a.csv")
    assert shown.status == 0 and "`--target`. Likeliest first: `sold`" in shown.out


@pytest.fixture
def loans(tmp_path):
    statuses = ["Current"] * 17 + ["Late", "Late", "Charged Off"]
    rows = (
        f"{'RRO'[i % 3]},S{i % 29:02},{36 + i // 7 % 2 * 24},{statuses[i * 7 % 20]},{i * 37 % 101 - 2.5}\n"
        for i in range(200)
    )
    (tmp_path / "loans.csv").write_text("home,state,term,loan_status,fees\n" + "".join(rows))
    return "loans.csv"


@pytest.mark.parametrize("flags", [(), ("--target", "loan_status")])
def test_inspect_shows_what_each_column_holds(kimbal, loans, flags):
    lines = kimbal("inspect", loans, *flags).out.splitlines()
    values = {cells[0]: cells[-1] for cells in (re.split("  +", line) for line in lines)}
    assert (values["home"], values["term"], values["fees"]) == ("R, O", "36 or 60", "-2.5 to 97.5")
    assert values["state"] == "S00, S01, S02, S03, S04, S05, S06, S07 and 21 more"


def test_the_advice_on_a_status_gives_a_spec_of_two_classes(kimbal, loans):
    assert "target=loan_status" in (spec := kimbal("new", loans).out) and "all 3 classes" in spec
    [stage] = re.findall(r"`(\| derive .*?)`", kimbal("inspect", loans, "--target", "loan_status").out)
    done = kimbal("run", "-e", f'data "{loans}"(target=outcome) {stage} | fit nb | eval auc cv=2')
    assert re.search(r"^true +10 ", done.out, re.MULTILINE) and re.search(
        r"^false +190 ", done.out, re.MULTILINE
    )
    assert "derive" not in kimbal("inspect", "iris").out


def test_a_new_spec_runs_as_written_from_its_own_folder(kimbal, clinic, tmp_path):
    (tmp_path / "specs").mkdir()
    assert 'drop=["=1+1"]' in kimbal("new", clinic, "--out", "specs/a.kim").out
    results = json.loads(kimbal("run", "specs/a.kim", "--json", "--jobs", 1).out)["results"]
    assert [result["error"] for result in results if result["error"]] == []
    assert len(results) == 5 and "mine scorecard" in results[0]["pipeline"]
    assert "fit logistic" in results[1]["pipeline"] and "fit gbm" in results[-1]["pipeline"]
    assert all(result["pipeline"].endswith("| decide balanced") for result in results)


def test_new_never_overwrites(kimbal, clinic, tmp_path, monkeypatch):
    (tmp_path / "my clinic.kim").write_text("mine")
    assert kimbal("new", clinic, "--out", "my clinic.kim").status == 2
    piped = kimbal("new", clinic).out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    kimbal("new", clinic)
    assert [(tmp_path / name).read_text() for name in ("my clinic.kim", "my clinic-2.kim")] == ["mine", piped]


def test_a_graph_gets_a_spec_of_its_own(kimbal):
    assert "graph" in json.loads(kimbal("inspect", "cora", "--json").out)
    spec = kimbal("new", "cora", "--out", "a.kim").out
    assert "cotrain, pool\n| decide balanced\n| eval balanced_accuracy, auc" in spec
    assert kimbal("check", "a.kim").status == 0


@pytest.mark.parametrize(
    ("source", "protocol", "gives_away"),
    [("", "cv=2", True), ('(keep="=1+1")', 'cv=2 group="dose [mg]"', False)],
)
def test_a_run_notes_giveaways(kimbal, clinic, source, protocol, gives_away):
    done = kimbal("run", "-e", f'data "{clinic}"{source} | fit tree | eval accuracy {protocol}', "--json")
    notes = " ".join(json.loads(done.out)["notes"])
    assert ("`=1+1` may give the target away" in notes) == gives_away


def test_new_counts_the_classes_that_it_does_not_list(kimbal, tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{at % 7},c{at % 12}\n" for at in range(120)))
    assert "and 2 more." in kimbal("new", "t.csv").out.replace("\n# ", " ")


ROWS = range(120)
COLUMNS = {
    "age": [20 + row * 7 % 41 for row in ROWS],
    "left": ["Yes" if row % 5 == 0 else "No" for row in ROWS],
    "overtime": ["Yes" if row % 7 < 2 else "No" for row in ROWS],
    "sex": ["fm"[row // 3 % 2] for row in ROWS],
    "region": ["nsew"[row // 2 % 4] for row in ROWS],
    "years": [row * 7 % 12 for row in ROWS],
    "inquiries": [row % 3 if row % 10 == 1 or row == 0 else "" for row in ROWS],
    "grade": [3 + row % 7 for row in ROWS],
    "outcome": [row // 7 % 2 for row in ROWS],
}


def write_columns(*names, **others):
    columns = {name: COLUMNS[name] for name in names} | others
    with open("t.csv", "w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


@pytest.mark.parametrize(
    ("last", "objection"), [("years", "looks like a count"), ("inquiries", "is empty in")]
)
def test_the_target_is_chosen_by_its_values(kimbal, last, objection):
    for names in permutations(["age", "left", "sex"]):
        write_columns(*names, "region", last)
        written = kimbal("new", "t.csv")
        assert "target=left" in written.out and objection in written.err
    found = json.loads(kimbal("inspect", "t.csv", "--json").out)
    assert (found["target"], found["likely_targets"][0], found["rows"]) == ("left", "left", 120)
    as_run = load("t.csv", DataOptions(), Path(), quoted=True).report
    assert as_run.target == last and objection in as_run.notes[0] and "`left`" in as_run.notes[0]


@pytest.mark.parametrize(
    ("names", "candidates"),
    [
        (("overtime", "left", "years"), "`left`, `overtime`, `years`"),
        (("age", "region", "years"), "`region`, `years`"),
        (("outcome", "age", "region"), "`outcome`, `region`"),
    ],
)
def test_an_unclear_target_is_asked_for(kimbal, names, candidates):
    write_columns(*names)
    refusal = kimbal("new", "t.csv", "--out", "t.kim")
    assert refusal.status == 2 and "`--target`" in refusal.err and candidates in refusal.err
    assert not Path("t.kim").exists()
    assert f"`--target`. Likeliest first: {candidates}" in kimbal("inspect", "t.csv").out
    assert f"target={names[-1]}" in kimbal("new", "t.csv", "--target", names[-1]).out


@pytest.mark.parametrize(
    "names", [("age", "years"), ("left", "grade"), ("sex", "region"), ("outcome", "left")]
)
def test_a_last_column_that_suits_stays_the_target(kimbal, names):
    write_columns(*names)
    written = kimbal("new", "t.csv")
    assert f"target={names[-1]}" in written.out
    assert (f"such as `{names[0]}`, name it with `--target`" in written.err) == (names[0] != "age")


def test_inspect_shows_orders_units_and_number_formats(kimbal):
    bands = [f"{row % 3 * 5}-{row % 3 * 5 + 4}" for row in ROWS]
    mass, paid = ([form.format(age * 100) for age in COLUMNS["age"]] for form in ("{} kg", "${:,}"))
    write_columns("age", band=bands, mass=mass, paid=paid, y=COLUMNS["left"])
    age, band, mass, paid = json.loads(kimbal("inspect", "t.csv", "--json").out)["columns"]
    assert (age["order"], age["unit"], age["notations"]) == (None, None, {})
    assert (band["kind"], band["order"]) == ("ordered", ["0-4", "5-9", "10-14"])
    assert mass["unit"] == "kg" and set(paid["notations"]) == {"currency", "thousands"}
    shown = kimbal("inspect", "t.csv").out
    assert all(text in shown for text in ("0-4 < 5-9 < 10-14", "kg, as in ", "as in $"))
