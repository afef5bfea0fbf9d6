from dataclasses import replace

import numpy as np
import pytest

from kimbal_dsl.profiling import class_summary
from kimbal_dsl.profiling.class_summary import summarize_by_class
from kimbal_dsl.table import Column, Schema, Table
from kimbal_dsl.views.class_summary import class_summary_grid

COLUMNS = (Column("age"), Column("ward", ("a", "b", "c")), Column("smokes"))


def clinic(size=300):
    rng = np.random.default_rng(0)
    y = (rng.random(size) < 0.3).astype(int)
    X = np.column_stack(
        [rng.normal(50 + 5 * y, 10), rng.binomial(2, 0.3 + 0.3 * y), rng.binomial(1, 0.2 + 0.3 * y)]
    )
    X[:20, 0] = np.nan
    return Table.of(X, y, Schema(COLUMNS, "relapse", ("no", "yes"), 1))


def test_figures_equal_their_definitions():
    table = clinic()
    age, ward, smokes = summarize_by_class(table).columns
    sides = [table.X[table.y == label] for label in (0, 1)]
    ages = [side[~np.isnan(side[:, 0]), 0] for side in sides]
    assert age.quartiles[2] == pytest.approx(
        np.quantile(ages[1], [0.25, 0.5, 0.75], method="averaged_inverted_cdf")
    )
    assert age.missing == (20, (table.y[:20] == 0).sum(), table.y[:20].sum())
    assert age.difference == pytest.approx(
        (ages[1].mean() - ages[0].mean()) / np.sqrt((ages[0].var(ddof=1) + ages[1].var(ddof=1)) / 2)
    )
    p, q = (side[:, 2].mean() for side in sides)
    assert [level.shares[1:] for level in smokes.levels] == [pytest.approx((p, q))]
    assert smokes.difference == pytest.approx((q - p) / np.sqrt((p * (1 - p) + q * (1 - q)) / 2))
    dummies = [side[:, [1]] == [0, 1] for side in sides]
    gap, covariance = dummies[1].mean(0) - dummies[0].mean(0), sum(np.cov(d.T, ddof=0) for d in dummies) / 2
    assert ward.difference == pytest.approx(np.sqrt(gap @ np.linalg.solve(covariance, gap)))


def test_whole_weights_equal_repeated_rows():
    table, weight = clinic(), np.arange(300) % 3
    ours = summarize_by_class(replace(table, weight=weight.astype(float))).columns
    theirs = summarize_by_class(table.take(np.repeat(np.arange(300), weight))).columns
    assert ours[0].quartiles == theirs[0].quartiles
    assert ours[1].levels[0].shares == pytest.approx(theirs[1].levels[0].shares)
    assert [c.difference for c in ours] == pytest.approx([c.difference for c in theirs], rel=0.01)


def test_prevalence_changes_only_the_figures_of_all_rows():
    table = clinic()
    rare = replace(table, schema=replace(table.schema, prevalence=0.01))
    before, after = (summarize_by_class(t).columns[2].levels[0].shares for t in (table, rare))
    assert after == pytest.approx((0.99 * before[1] + 0.01 * before[2], *before[1:]))


def test_a_wide_table_keeps_the_columns_that_differ():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = rng.normal(size=(200, 300))
    X[:, 250] += 2 * y
    summary = summarize_by_class(
        Table.of(X, y, Schema(tuple(Column(f"x{j}") for j in range(300)), "y", ("0", "1"), 1))
    )
    grid = class_summary_grid(summary)
    assert (len(summary.columns), len(grid.rows)) == (100, 26)
    assert "x250" in [row[0] for row in grid.rows]
    assert "25 of the 300 columns" in grid.note


def test_a_long_table_is_sampled_but_counted_in_full(monkeypatch):
    table = clinic(20_000)
    whole = summarize_by_class(table)
    monkeypatch.setattr(class_summary, "MAX_SAMPLED_ROWS", 3000)
    sampled = summarize_by_class(table)
    assert sampled.columns[1:] == whole.columns[1:]
    assert sampled.columns[0].quartiles[0] != whole.columns[0].quartiles[0]
    assert sampled.columns[0].quartiles[0] == pytest.approx(whole.columns[0].quartiles[0], abs=0.5)


def test_many_classes_categories_and_unlabelled_rows():
    y = np.arange(80) % 8 - 1
    columns = (
        Column("town", tuple("abcdefghijkl")),
        Column("grade", order=tuple("ABCDEFGHIJ")),
        Column("gap"),
    )
    X = np.column_stack([np.arange(80) % 12, np.arange(80) % 10, np.where(y == 2, np.nan, 1e308)])
    grid = class_summary_grid(summarize_by_class(Table.of(X, y, Schema(columns, "y", tuple("pqrstuv"), 2))))
    assert grid.header == ("column", "", "all", "the rest", "r", "SMD")
    assert grid.rows[0][2:5] == ("70", "60", "10")
    assert grid.rows[8][1] == "(5 others)"
    assert grid.rows[9][4] == "F [D, H]"
    assert grid.rows[-1][1:5] == ("(missing)", "10 (14.3%)", "0 (0.0%)", "10 (100.0%)")
