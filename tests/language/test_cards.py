"""A scorecard as text: what is written reads back, typed scores work, and faults are placed."""

import sqlite3
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from kimbal_dsl.core import serialization
from kimbal_dsl.language.cards.formatter import format_card
from kimbal_dsl.language.cards.reader import card_diagnostics, read_card
from kimbal_dsl.language.cards.writer import card_text
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.methods.scorecards.assembly import ColumnBins, build_scorecard
from kimbal_dsl.methods.training_summary import TrainingSummary
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, BETWEEN, EQUAL, IN, MISSING, NOT_EQUAL
from kimbal_dsl.table import Column, Schema, Table

COLUMNS = (
    Column("age"),
    Column("dose [mg], #1", unit="mg"),
    Column("rule", ("missing", "a b", 'say "x", then', "7", "é", "back\\slash")),
    Column("grade", order=("<20", "B", "to", "D", "E")),
    Column("flag", ("no", "yes")),
)
SCORE = """\
# A published score.
outcome stroke: no, yes
predict yes from 2
column age
  < 65 0
  65 to 74 1
  >= 75 2
column sex
  female 1
  male 0
rule diabetes = yes +1
"""
RISKS = "risk\n0 0.2%\n1 to 2 2.2%\n3 4%\n>= 4 3.5%\n"


def read(text):
    return read_card(SpecText(text))


def random_rows(rng, size, is_new):
    """Numbers on the grid of the cuts. New rows have gaps anywhere, and unseen categories."""
    X = np.column_stack(
        [rng.integers(-8, 9, size) / 4, rng.integers(0, 30, size) / 10]
        + [
            rng.integers(-is_new * bool(c.categories), len(c.order or c.categories), size)
            for c in COLUMNS[2:]
        ]
    )
    X[rng.random(X.shape) < (0.15 if is_new else [0, 0.1, 0.1, 0, 0])] = np.nan
    return X


def random_test(rng):
    column = int(rng.integers(len(COLUMNS)))
    if categories := COLUMNS[column].categories:
        group = rng.choice(len(categories), 2, replace=False)
        tests = [(EQUAL, group[0]), (NOT_EQUAL, group[0]), (IN, group), (MISSING,)]
    else:
        cut = rng.choice([0.0, 1.0, np.nextafter(2, 0), 1.5])
        tests = [(AT_MOST, cut), (ABOVE, cut), (BETWEEN, cut, 3.0), (EQUAL, 1.0), (MISSING,)]
    return column, *tests[rng.integers(len(tests))]


def random_pipeline(seed):
    rng = np.random.default_rng(seed)
    n_classes = 3 if seed % 4 == 3 else 2
    schema = Schema(COLUMNS, "the outcome", ("highest", "1", "c d")[:n_classes], int(rng.integers(n_classes)))
    table = Table.of(random_rows(rng, 300, False), rng.integers(n_classes, size=300), schema)

    def points(*shape):
        return rng.integers(-9, 10, (*shape, n_classes))

    bins = [
        ColumnBins(0, points(4), cuts=[np.nextafter(-1, -2), np.nextafter(0, -1), 0.75]),
        ColumnBins(1, points(1 + seed % 2), cuts=[0.3][: seed % 2], missing=points()),
        ColumnBins(2, points(2), groups=np.split(rng.permutation(6)[:5], [2]), missing=points()),
        ColumnBins(3, points(3), cuts=[0.5, 2]),
        ColumnBins(4, points(2), groups=[[0], [1]]),
    ]
    chosen = [bins[i] for i in rng.permutation(5)[: seed % 6]]
    rules = [([random_test(rng) for _ in range(rng.integers(1, 4))], points()) for _ in range(seed % 5)]
    card = build_scorecard(table, chosen, rules, rng.random(), rng.normal(size=n_classes))
    return FittedPipeline(schema, (), card, summary=TrainingSummary.of(table, card.input_columns()))


def as_frame(X):
    frame = pd.DataFrame(X, columns=[column.name for column in COLUMNS])
    for column in COLUMNS[2:]:
        names = dict(enumerate(column.order or column.categories)) | {-1: "brand new"}
        frame[column.name] = frame[column.name].map(names)
    return frame


def run_sql(pipeline, frame):
    with sqlite3.connect(":memory:") as database:
        frame.to_sql("data", database, index=False)
        return pd.read_sql(pipeline.to_sql("data", "sqlite"), database)


@pytest.mark.parametrize("seed", range(40))
def test_card_text_card_and_sql_give_the_same_points(seed, tmp_path):
    fitted, X = random_pipeline(seed), random_rows(np.random.default_rng(seed), 400, True)
    text = card_text(fitted)
    serialization.save(read(text), tmp_path / "model")
    loaded = serialization.load(tmp_path / "model", FittedPipeline)
    assert card_text(loaded) == text == format_card(SpecText(text)) and not loaded.model.is_edited

    own = X[:, [COLUMNS.index(column) for column in loaded.schema.columns]]
    expected, totals = fitted.predict(X), fitted.model.totals(X)
    assert (loaded.model.totals(own) == totals).all() and (
        loaded.predict(own).labels == expected.labels
    ).all()
    np.testing.assert_allclose(loaded.predict(own).proba, expected.proba, rtol=1e-12)
    for pipeline in (fitted, loaded):
        rows = run_sql(pipeline, as_frame(X))
        assert rows.prediction.tolist() == [fitted.schema.classes[label] for label in expected.labels]
        if fitted.model.is_binary:
            assert rows.points.tolist() == totals[fitted.schema.positive].tolist()
            np.testing.assert_allclose(rows.risk, expected.proba[:, fitted.schema.positive])


@pytest.mark.parametrize("seed", [3, 4])
def test_any_deletion_gives_a_model_or_a_placed_fault(seed):
    """Of one line, or of one word."""
    text = card_text(random_pipeline(seed)).partition("# The training rows")[0] + "training rows=[1, 2]"
    lines, words = text.split("\n"), text.split(" ")
    variants = ["\n".join(lines[:i] + lines[i + 1 :]) for i in range(len(lines))]
    for variant in (
        variants + [" ".join(words[:i] + words[i + 1 :]) for i, word in enumerate(words) if word][::3]
    ):
        for fault in (faults := card_diagnostics(SpecText(variant))):
            assert fault.fix and 0 <= fault.span.start <= fault.span.end <= len(variant)
        if not faults:
            read(variant).model.check()


def test_a_published_score_with_only_a_threshold():
    score = read(SCORE)
    frame = pd.DataFrame(
        {"age": [64.9, 65, 74.5, 75, None], "sex": ["Female", "male", "female", "other", None]}
    ).assign(diabetes=["no", "true", "no", "yes", None])
    rows = run_sql(score, frame)
    assert rows.points.tolist() == [1, 2, 2, 3, 0] and "risk" not in rows
    assert rows.prediction.tolist() == ["no", "yes", "yes", "yes", "no"]
    assert not score.model.has_probabilities and score.summary is None
    assert score.display().details == ["Predict yes from a total of 2."]


def test_a_published_table_of_risks():
    score = read(SCORE + RISKS)
    X = np.array([[30, 1, 1], [70, 1, 1], [70, 0, 1], [80, 0, 1], [80, 0, 0]], float)
    frame = pd.DataFrame(
        {"age": X[:, 0], "sex": ["male"] * 2 + ["female"] * 3, "diabetes": ["no"] * 4 + ["yes"]}
    )
    for pipeline in (score, read(card_text(score))):
        assert pipeline.predict(X).proba[:, 1].tolist() == [0.002, 0.022, 0.022, 0.04, 0.035]
        assert run_sql(pipeline, frame).risk.tolist() == [0.002, 0.022, 0.022, 0.04, 0.035]
    assert read(SCORE.replace("from 2", "from 3%") + RISKS.replace("3.5", "9")).model.threshold == 3


@pytest.mark.parametrize(
    ("old", "new", "marked", "words"),
    [
        ("65 to 74", "60 to 74", "60 to 74", "overlaps line 5: both take `>= 60 and < 65`"),
        ("  65 to 74 1\n", "", ">= 75", "no line takes `>= 65 and < 75`"),
        ("  >= 75 2\n", "", "65 to 74", "no line takes `> 74`"),
        ("65 to 74", "65 to 73", ">= 75", "no line takes `> 73 and < 75`"),
        ("65 to 74", "74 to 65", "74 to 65", "no value"),
        ("65 to 74", "65-74", "65-74", "write `65 to 74`"),
        ("65 to 74", "65–74", "–", "65 to 74"),
        (">= 75 2", ">= 75 1.5", "1.5", "multiply"),
        (">= 75 2", ">= 1,000 2", ",", "no separators"),
        (">= 75 2", ">= 75", "75", "a number must follow"),
        ("  male 0", "  male, female 0", "female", "already has its points on line 9"),
        ("  male 0", "  not known 0", "known", "quotes"),
        ("column age\n", "", "< 65 0", "under no column"),
        ("column sex", "column age", "age", "two blocks"),
        ("column sex", "colum sex", "sex", "did you mean `column`"),
        ("predict yes", "predict ye", "ye", "did you mean `yes`"),
        (" from 2", "", "predict yes", "threshold"),
        ("predict yes from 2\n", "", "outcome stroke: no, yes", "no `predict` line"),
        ("yes +1", "yes +1 unknown age 5%", "age 5%", "does not test `age`"),
        ("yes +1", "yes +1\nread sex as categories [female, males]", "male", "did you mean `males`"),
        ("yes +1", "yes +1\nread age as number, units=kg", "units", "did you mean `unit`"),
        ("yes +1", "yes +1\nread age as number, decimals=99", "decimals=99", "bad precision"),
        ("yes +1", "yes +1\nrisk\n0 to 2 1%", "0 to 2", "no line takes `3 to 4`"),
        ("yes +1", "yes +1\nrisk\n>= 0 12", "12", "not a share"),
        ("yes +1", "yes +1\nderive age = lg(x)", "lg(x)", "log"),
    ],
)
def test_a_fault_gets_a_caret_and_a_fix(old, new, marked, words):
    text = SCORE.replace(old, new, 1)
    [fault] = card_diagnostics(SpecText(text))
    assert text[slice(*fault.span)] == marked and words in f"{fault.reason} {fault.fix}"


def test_a_deleted_category_gets_the_average_and_the_card_is_marked():
    fitted = random_pipeline(5)
    text = card_text(fitted)
    [line] = [line for line in text.splitlines() if line.startswith("  yes ")]
    edited = read(text.replace(f"{line}\n", ""))
    X, flag = np.zeros((2, 5)), edited.schema.columns.index(COLUMNS[4])
    X[:, flag] = 1, np.nan
    assert np.ptp(edited.model.totals(X), axis=1).tolist() == [0, 0]
    assert edited.model.is_edited and read(card_text(edited)).model.is_edited
    assert not read(text.replace("  ", " ") + "# Approved.\n").model.is_edited
    assert card_text(replace(fitted, summary=None)).count("training") == 3


def test_the_formatter_changes_only_the_layout():
    text = "outcome y:  a, b\npredict b from 1\n\n\n   column k\n# Why.\n"
    text += '"p,  q",  # One.\n r 10 (1 of  2)\ns -2 # Two.'
    assert format_card(SpecText(text)) == (
        "outcome y: a, b\npredict b from 1\n\ncolumn k\n  # Why.\n"
        '  "p,  q", r  10   (1 of 2)  # One.\n  s           -2  # Two.\n'
    )
