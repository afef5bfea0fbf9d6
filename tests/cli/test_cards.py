"""Cards through the commands: export, edit, predict, score and report."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kimbal_dsl.language.cards.reader import card_diagnostics
from kimbal_dsl.language.diagnostics import SpecText

SPEC = (
    'data "loans.csv"(target=bad, ordered=[grade]) | derive ltv = `loan amount` / price '
    "| resample smote | mine scorecard | decide top(10%) | eval auc cv=3"
)


@pytest.fixture
def loans(kimbal):
    """Formatted numbers, an order, two spellings, and a name with markup in it."""
    rng, size = np.random.default_rng(0), 2000
    amount, ltv, rate = rng.integers(1000, 40_000, size), rng.uniform(0.3, 1, size), rng.uniform(3, 25, size)
    grade, home = rng.integers(4, size=size), rng.integers(3, size=size)
    log_odds = 5 * ltv + rate / 6 + grade * 0.7 + 1.5 * (home == 0) - 9
    frame = pd.DataFrame(
        {
            "loan amount": [f"${value:,}" for value in amount],
            "price": (amount / ltv).round(),
            "rate": [f"{value:.1f}%" for value in rate],
            "grade": np.array(list("ABCD"))[grade],
            "home": np.array(["<b>rent", "Own", "own"])[home],
            "bad": np.where(rng.logistic(size=size) < log_odds, "yes", "no"),
        }
    )
    frame.to_csv("loans.csv", index=False)
    done = kimbal("run", "--jobs=1", "-e", SPEC, "--out", "run")
    assert kimbal("export", "run", "--to", "card", "--out", "loans.card").status == 0
    return done.out


def test_an_exported_card_is_the_model_and_is_shown_with_its_folds(kimbal, loans):
    assert re.search(r"\nltv +<= [\d.]+ +0 +[\d,]+ +[\d.]+% +3/3\n", loans) and "held-out rows" in loans
    from_run, from_card = (
        pd.read_csv(io.StringIO(kimbal("predict", model, "loans.csv", "--reasons=2").out))
        for model in ("run", "loans.card")
    )
    pd.testing.assert_frame_equal(from_run, from_card)
    assert (
        kimbal("drift", "loans.card", "loans.csv").status
        == kimbal("fmt", "--check", "loans.card").status
        == 0
    )
    assert kimbal("export", "loans.card", "--to", "card").out == Path("loans.card").read_text()
    kimbal("report", "run", "--out", "report.html")
    form = Path("report.html").read_text().partition("Scoring form: bad = yes")[2]
    assert "&lt;b&gt;rent" in form and "<b>rent" not in form


def test_an_edited_card_is_used_flagged_and_kept(kimbal, loans):
    card = Path("loans.card")
    card.write_text(card.read_text() + "rule grade > C +1000\n")
    done = kimbal("predict", card, "loans.csv", "--reasons=1")
    is_raised = pd.read_csv(io.StringIO(done.out)).points >= 1000
    assert (is_raised == (pd.read_csv("loans.csv").grade == "D")).all() and "was edited" in done.err
    assert "changed by hand" in kimbal("export", "run", "--to", "card", "--out", card).err
    card.write_text(card.read_text().replace("grade > C", "grade > Z"))
    assert re.search(r"loans.card:\d+:14\n.*\n.* \^\n +fix: ", kimbal("rules", card).err)


def test_export_keeps_a_card_whose_reading_alone_was_edited(kimbal, loans):
    card = Path("loans.card")
    export = ("export", "run", "--to", "card", "--out", card)
    assert kimbal(*export).status == 0
    edited = card.read_text().replace("rows are read.\n", "rows are read.\ndata missing=[void]\n")
    card.write_text(edited)
    done = kimbal("predict", card, "loans.csv")
    assert done.status == 0 and "was edited" not in done.err
    assert "changed by hand" in kimbal(*export).err and "void" in card.read_text()


def test_an_empty_card_says_so_and_other_models_are_no_cards(kimbal):
    rng = np.random.default_rng(0)
    pd.DataFrame({"x": rng.normal(size=400), "y": rng.random(400) < 0.2}).to_csv("noise.csv", index=False)
    kimbal(
        "run",
        "--jobs=1",
        "-e",
        'data "noise.csv" | mine scorecard\ndata "noise.csv" | fit nb',
        "--out",
        "run",
    )
    kimbal("export", "run", "--pipeline=1", "--to=card", "--out=empty.card")
    assert "evidence for no column" in kimbal("rules", "empty.card").out
    assert kimbal("predict", "empty.card", "noise.csv", "--reasons=1").out.count("\nFalse,") == 400
    assert "not a scorecard" in kimbal("export", "run", "--pipeline=2", "--to=card").err


def test_the_manuals_card_is_sound():
    manual = (Path(__file__).parents[2] / "docs" / "scorecards.md").read_text(encoding="utf-8")
    [text] = re.findall(r"```text\n(outcome .*?)```", manual, re.S)
    assert card_diagnostics(SpecText(text)) == []
