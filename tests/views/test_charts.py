from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

from kimbal_dsl.cli.main import execute
from kimbal_dsl.evaluation.significance import RankingEntry, SignificanceResult
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import ComparisonRecord
from kimbal_dsl.views.classes import per_class_scores
from kimbal_dsl.views.curves import curve_charts
from kimbal_dsl.views.ranks import rank_diagram
from kimbal_dsl.views.rule_browser import RuleBrowser
from kimbal_dsl.views.rules import RULE_HEADER, leading_rules
from kimbal_dsl.views.scatter import scatter_chart
from kimbal_dsl.views.sweeps import sweep_charts


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("run")
    spec = "data pima | resample none, smote_ipf | mine car(minsup=[10%, 5%]) | eval auc, prauc cv=3 runs=2"
    assert execute(["run", "-e", spec, "--out", str(path), "--jobs", "1"]) == 0
    return RunFolder(path)


def test_the_areas_under_the_curves_are_the_reported_ones(folder):
    for result in folder.record.results:
        for chart, metric in zip(curve_charts(folder, [result]), ("auc", "prauc"), strict=True):
            line = chart.series[0]
            assert np.trapezoid(line.y, line.x) == pytest.approx(result.metrics[metric].mean, abs=0.004)


def test_class_figures_match_scikit_learn(folder):
    result = folder.record.results[2]
    frame = folder.predictions(result)
    expected = precision_recall_fscore_support(frame["actual"], frame["prediction"], labels=result.classes)
    actual = [
        (scores.precision, scores.recall, scores.f1, scores.rows * result.eval_options.runs)
        for scores in per_class_scores(result).values()
    ]
    assert np.allclose(actual, np.transpose(expected))


def test_a_sweep_has_a_line_for_each_alternative(folder):
    chart = sweep_charts(folder.record, range(4))[0]
    assert [line.name for line in chart.series] == ["resample none", "resample smote_ipf"]
    assert chart.x.ticks == ((0.05, "5%"), (0.1, "10%"))
    assert chart.series[1].y.tolist() == [
        folder.record.results[index].metrics["auc"].mean for index in (3, 2)
    ]


def test_the_scatter_accounts_for_every_row(folder):
    result = folder.record.results[2]
    series = scatter_chart(folder, result).series
    rows = {
        mark: sum(len(s.x) for s in series if s.mark == mark) for mark in ("points", "synthetic", "removed")
    }
    assert rows["removed"] == result.final.removed == 768 - rows["points"]
    assert rows["points"] + rows["synthetic"] == sum(result.final.after.values())


def test_rules_sort_and_cover_their_counted_rows(folder):
    browser = RuleBrowser(folder, folder.record.results[1])
    rules = browser.rules
    order = browser.sort_positions(RULE_HEADER.index("lift"), descending=True)
    assert order.tolist() == sorted(range(len(rules)), key=lambda index: -rules.lift[index])
    rows = browser.covered_rows(order[0])
    classes = [rows.cells(index)[1] for index in range(len(rows))]
    assert len(rows) == rules.covered[order[0]]
    assert classes.count(rules.schema.classes[rules.label[order[0]]]) == rules.count[order[0]]


def test_leading_rules_show_each_class_and_none_narrows_another(folder):
    rules = RuleBrowser(folder, folder.record.results[3]).rules
    shown = leading_rules(rules, 10)
    assert np.bincount(rules.label[shown]).tolist() == [5, 5]
    parts = [{*rules.items_of(index), rules.schema.classes[rules.label[index]]} for index in shown]
    assert not any(earlier <= later for index, later in enumerate(parts) for earlier in parts[:index])


@pytest.mark.parametrize(("p", "groups"), [(0.01, ((0, 1), (1, 3))), (0.3, ((0, 3),))])
def test_bars_join_ranks_within_the_critical_difference(p, groups):
    standings = tuple(RankingEntry(str(rank), 0, rank, 0, 0, 0, None) for rank in (3.4, 1.2, 2.2, 3.2))
    compared = ComparisonRecord(0, "auc", "", ("a", "b"), SignificanceResult("", "", standings, "", p, 1.25))
    assert rank_diagram(compared).groups == groups


def test_a_rules_figures_include_the_held_out_ones(folder):
    browser = RuleBrowser(folder, folder.record.results[0])
    assert {"confidence", "held out", "found"} <= {row[0] for row in browser.statistics_grid(0).rows}


def test_covered_rows_show_dates_and_long_numbers_as_written(kimbal):
    rows = [(f"2024-03-{day:02}", f"{day % 2}234567890.25", "ab"[day % 2]) for day in range(1, 29)]
    Path("visits.csv").write_text("\n".join(map(",".join, [("seen", "sum", "y"), *rows])))
    assert kimbal("run", "-e", 'data "visits.csv"(keep=seen) | fit tree', "--out", "run").status == 0
    folder = RunFolder(Path("run"))
    covered = RuleBrowser(folder, folder.record.results[0]).covered_rows(0)
    shown = dict(zip(covered.header, covered.cells(0), strict=True))
    seen, total, _ = rows[int(shown["row"]) - 1]
    assert (shown["seen"], shown["sum"]) == (seen, total.lstrip("0"))
