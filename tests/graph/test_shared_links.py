"""`links shared`: a graph from the values that one table's rows have in common."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.datasets.frames import raw_table
from kimbal_dsl.datasets.graphs.shared import shared_codes
from kimbal_dsl.graph.relations import shared_value_relation
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.plan.study import prepare_study
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.views.graphs import NodeBrowser
from tests.accounts import accounts

LINKS = "links shared(by=[device, phone])"


def shared_relation(raw, by):
    return shared_value_relation([*shared_codes(raw, by).values()])


def trial_of(frame, stages, tmp_path, options=""):
    frame.to_csv(tmp_path / "accounts.csv", index=False)
    study = prepare_study(SpecText(f'data "{tmp_path}/accounts.csv"({options}) | {stages}'))
    return study.trials[0], [*study.trials[0].dataset.report.notes, *study.notes]


@pytest.mark.parametrize("seed", range(3))
def test_a_weight_counts_the_columns_that_agree(seed):
    cells = np.random.default_rng(seed).choice(["7", "007", " 7", "x", "y", "", "NA", None], (40, 3))
    raw = raw_table(pd.DataFrame(cells, columns=list("abc")), "the table")
    values = [[(cell or "").strip() for cell in row] for row in cells]
    expected = [
        [
            sum(a == b and a not in ("", "NA") for a, b in zip(p, q, strict=True)) * (p is not q)
            for q in values
        ]
        for p in values
    ]
    assert shared_relation(raw, list("abc")).matmul(np.eye(40)).tolist() == expected


def test_a_value_in_every_row_takes_one_entry_a_row():
    relation = shared_relation(raw_table(pd.DataFrame({"ip": ["proxy"] * 100_000}), "the table"), ["ip"])
    assert len(relation.adjacency.columns) == len(relation.members.columns) == 100_000
    assert set(relation.degrees) == {99_999}


def test_linking_columns_are_neither_features_nor_groups(tmp_path):
    frame = accounts()
    assert trial_of(frame, "fit tree | eval auc", tmp_path)[0].setting.splitter.evaluation.group
    trial, notes = trial_of(frame, f"{LINKS} | fit pool | eval auc", tmp_path)
    assert trial.setting.splitter.groups is None and any("`group=device`" in note for note in notes)
    assert [column.name for column in trial.dataset.table.schema.columns] == ["amount", "age", "channel"]
    assert trial.dataset.links.ids == tuple(frame["account"])
    trial, _ = trial_of(frame, "links shared(by=[channel, device]) | fit pool", tmp_path, "keep=channel")
    assert "channel" in [column.name for column in trial.dataset.table.schema.columns]


def test_other_subjects_still_stay_in_one_fold(tmp_path):
    visits = accounts(400).loc[lambda frame: frame.index.repeat(3)]
    visits["amount"] += np.arange(len(visits)) % 3
    visits["device"] = np.random.default_rng(0).permutation(visits["device"])
    visits.iloc[::50, -1] = ""
    trial, _ = trial_of(
        visits.drop(columns="phone"), "links shared(by=device) | fit wvrn | eval auc", tmp_path
    )
    assert trial.setting.splitter.evaluation.group == "account"
    assert trial.dataset.links.ids[:2] == ("row 1", "row 2")


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ("links shared | fit wvrn", "needs the columns"),
        ("links shared(by=account) | fit wvrn", "no two rows .* share a value of `account`"),
        ("links shared(by=devise) | fit wvrn", "did you mean `device`"),
        ("links shared(by=status) | fit wvrn", "give the class away"),
        ("derive old = age > 50 | links shared(by=old) | fit wvrn", "which is derived"),
        ("links direct, shared(by=device) | fit wvrn", "is a plain table"),
    ],
)
def test_faults_name_their_cause(stages, message, tmp_path):
    with pytest.raises(KimbalError, match=message):
        trial_of(accounts(200), stages, tmp_path)


def test_idle_columns_and_placeholders_get_notes(tmp_path):
    frame, stages = accounts(900).replace("", "unknown"), "links shared(by=[phone, account]) | fit wvrn"
    notes = " ".join(trial_of(frame, stages, tmp_path)[1])
    assert "`account`, so it links nothing" in notes and 'missing=["phone: unknown"]' in notes
    trial, notes = trial_of(frame, stages, tmp_path, 'missing=["phone: unknown"]')
    assert np.bincount(trial.dataset.links.shared["phone"] + 1)[1:].max() < 10


def test_shared_values_add_to_a_file_of_links(tmp_path):
    frame = accounts(300)
    pd.DataFrame({"source": frame["account"][:-1], "target": frame["account"][1:].to_numpy()}).to_csv(
        tmp_path / "links.csv", index=False
    )
    spec = f'data frame(edges="{tmp_path}/links.csv") | links direct, shared(by=device)'
    spec += " | fit wvrn | eval auc cv=3"
    along_rows, by_device = kim.run(spec, data=frame, jobs=1).results["auc"]
    assert along_rows < 0.65 < by_device


def test_shuffled_labels_score_a_half():
    frame = accounts(3000)
    frame["status"] = np.random.default_rng(0).choice(["fraud", "honest"], len(frame), p=[0.4, 0.6])
    run = kim.run(f"{LINKS} | fit wvrn, nlb, pool | eval auc cv=2", data=frame, jobs=1)
    assert run.results["auc"].tolist() == pytest.approx([0.5] * 3, abs=0.03)


def test_a_frame_gives_a_graph_with_a_node_for_each_shared_value():
    frame = accounts(200)
    graph = kim.run("links shared(by=device) | fit wvrn", data=frame, jobs=1).graph()
    assert len(graph) == len(frame) + (frame["device"].value_counts() > 1).sum()


def test_a_run_labels_rows_shows_neighbours_and_is_verified(kimbal):
    frame = accounts(600)
    frame.loc[550:, "status"] = ""
    frame.to_csv("accounts.csv", index=False)
    spec = 'data "accounts.csv" | links shared(by=device), shared(by=phone) | fit wvrn | eval auc cv=3'
    assert kimbal("run", "-e", spec, "--out", "RUN", "--jobs=2").status == 0
    assert kimbal("verify", "RUN/pinned.kim", "--jobs=1").status == 0
    folder = RunFolder(Path("RUN"))
    result = folder.record.results[0]
    nodes = pd.read_csv(folder.model_folder(result) / "nodes.csv")
    assert nodes["id"].tolist() == frame["account"][550:].tolist()
    assert nodes["why"].str.contains("labelled rows with the same device:").any()
    browser, graph = (
        NodeBrowser(folder, result),
        nx.read_graphml(folder.model_folder(result) / "graph.graphml"),
    )
    for position, row in enumerate(frame[550:].itertuples()):
        fellows = set(frame["account"][frame["device"] == row.device]) - {row.account}
        assert {cells[0] for cells in browser.neighbors_grid(position).rows} == fellows
        assert graph.has_edge(row.account, f"device = {row.device}") == bool(fellows)
    assert json.loads(Path("RUN/run.json").read_text())["datasets"][0]["report"]["graph"]["shared"]


def test_a_whole_number_links_to_itself_written_as_a_float():
    cells = ["185", "185.0", "0185", "0185.0", "185.5", "18", "0.0", "0"]
    raw = raw_table(pd.DataFrame({"home": cells}), "the table")
    assert shared_codes(raw, ["home"])["home"].tolist() == [0, 0, -1, -1, -1, -1, 1, 1]
    assert shared_codes(raw, ["home"], ["home: 0.0"])["home"].tolist() == [0, 0, *[-1] * 6]
