import json
from pathlib import Path

import pytest

SMALL = "data haberman | resample smote | mine car | eval gmean, auc cv=3"


def test_json_has_the_contracts_shape(kimbal):
    done = kimbal("run", "-e", SMALL, "--json")
    printed = json.loads(done.out)
    [result] = printed["results"]
    assert done.status == 0
    assert (result["data"], result["pipeline"]) == ("haberman", "resample smote | mine car")
    assert {name: list(parts) for name, parts in result["metrics"].items()} == {
        name: ["mean", "std", "low", "high"] for name in ("gmean", "auc")
    }
    kinds = {path.suffix for path in Path(printed["folder"]).rglob("*.*") if not path.name.startswith(".")}
    assert kinds == {".kim", ".json", ".csv", ".parquet", ".sqlite", ".kimbal"}


def test_plain_output_has_scores_and_rules_and_progress_goes_apart(kimbal):
    done = kimbal("run", "-e", "mine car | eval gmean cv=3", "--plain", "--out", "r")
    assert "final fit on all rows" in done.out
    assert "bare_nuclei" in done.out
    assert "100%" in done.err
    assert "bundled `breast` sample" in done.err
    assert "bare_nuclei" in kimbal("rules", "r").out


@pytest.mark.parametrize(
    ("expectation", "status"),
    [
        ("gmean >= 0.5", 0),
        ("gmean > 90%", 1),
        ("gmean >= 0.5, auc < 0.5", 1),
        ("recall == 0.5 within=0.4", 0),
    ],
)
def test_expect_sets_the_exit_status(kimbal, expectation, status):
    done = kimbal("run", "-e", f"{SMALL} | expect {expectation}")
    assert done.status == status
    assert ("does not hold" in done.err) == bool(status)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "gone.kim"], "gone.kim"),
        (["run", "-e", "mine car", "--data", "gone.csv"], "gone.csv"),
        (["run", "-e", "mine car", "--target", "clas"], "did you mean `class`"),
        (["run", "-e", "mine car", "--data", "one.csv"], "class"),
        (["run", "-e", "mine car", "--jobs", "0"], "1 or more"),
        (["run", "-e", "mine car", "--out", "one.csv"], "is a file"),
        (["run", "-e", "mine car", "--out", "."], "left alone"),
        (["rules", "."], "not a run folder"),
        (["help", "ksii"], "did you mean `ksi`"),
    ],
)
def test_bad_calls_exit_2_and_touch_nothing(kimbal, tmp_path, words, message):
    (tmp_path / "one.csv").write_text("a,b\n1,x\n2,x\n1,x\n")
    done = kimbal(*words)
    assert (done.status, done.out) == (2, "")
    assert message in done.err
    assert [path.name for path in tmp_path.iterdir()] == ["one.csv"]


def test_check_shows_the_plan_without_running_it(kimbal, tmp_path):
    done = kimbal("check", "-e", "data iris, pima | mine car(minsup=[5%, 10%]) | eval auc cv=5 runs=2")
    assert "4 results, 40 folds, 44 fits" in done.out
    assert "discretize auto | mine car(minsup=5%) | vote first" in done.out
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "message"), [("car", "10%"), ("eval", "gmean"), ("data", "target"), ("minsup", "mine car")]
)
def test_help(kimbal, name, message):
    assert message in kimbal("help", name).out


def test_users_text_stays_text(kimbal, tmp_path):
    rows = "".join(f"{n % 2},{'ab'[n % 2]},{['=1+1', '[red]x'][n % 2]}\n" for n in range(20))
    (tmp_path / "t.csv").write_text(f"speed [/h],\x1b[31m:smile:,y\n{rows}")
    done = kimbal("run", "-e", "mine car", "--data", "t.csv", "--out", "r")
    assert all(text in done.out for text in ("speed [/h]", ":smile:", "[red]x"))
    assert "\x1b" not in done.out + done.err
    [rules] = (tmp_path / "r").rglob("rules.csv")
    assert ",'=1+1," in rules.read_text()
