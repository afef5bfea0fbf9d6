import csv
import json
import subprocess
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.core import serialization
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.engine.training import predict, train
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.plan.study import prepare_study
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.node_labels import NodeLabels
from kimbal_dsl.views.graphs import NodeBrowser

DATA = 'data "nodes.csv"(edges="links.csv")'
PIPELINES = [
    *(
        f"fit {name}"
        for name in ("nb", "wvrn", "cdrn", "nbc", "nlb", "harmonic", "consistency", "cotrain", "pool")
    ),
    "links cocite | fit wvrn(start=logistic, inference=iterative)",
    "fit cotrain(content=knn, links=nbc(inference=gibbs), combine=product, step=50%)",
    "fit consistency(alpha=tune(0.5, 0.9))",
    "fit cotrain(content=nb(alpha=tune(0.5, 2)))",
    "reduce select | resample smote | fit nb",
    "fit logistic",
    "mine boost",
]


@pytest.fixture
def files(planted, tmp_path, monkeypatch):
    """150 nodes, of which the last 30 have no label; gives all the true labels."""
    monkeypatch.chdir(tmp_path)
    graph, y = planted(150, telling=0.4)
    words, links = graph.network.words.matrix, graph.network.links.matrix.tocoo()
    ids = np.array([f"n{at}" for at in range(149)] + ["=1+1 <b>\x07"])
    classes = np.array(["ant", "bee", "cat"])[y]
    text = [" ".join(f"w{word}" for word in words[[at]].indices) for at in range(150)]
    nodes = {
        "id": ids,
        "text": text,
        "size": y + np.random.default_rng(0).uniform(0, 3, 150),
        "class": [*classes[:120], *[""] * 30],
    }
    pd.DataFrame(nodes).to_csv("nodes.csv", index=False)
    pd.DataFrame({"source": ids[links.row], "target": ids[links.col]}).to_csv("links.csv", index=False)
    return classes


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_changing_every_hidden_label_changes_no_prediction(files, pipeline):
    [trial] = prepare_study(SpecText(f"{DATA} | {pipeline} | eval accuracy labelled=30%")).trials
    known, hidden = trial.setting.splitter.split(0, 0)
    y = trial.setting.table.y.copy()
    y[hidden] = (y[hidden] + 1) % 3
    changed = replace(
        trial.setting,
        table=replace(trial.setting.table, y=y),
        links=replace(trial.setting.links),  # With nothing remembered from the first fit.
        splitter=replace(trial.setting.splitter, y=y),
    )
    found = []
    for setting in (trial.setting, changed):
        [(_, fit)] = train(setting, [trial.pipeline], known, (0,), False)
        assert fit.error is None
        found.append(predict(setting, fit, hidden))
    assert np.array_equal(found[0].labels, found[1].labels) and np.array_equal(found[0].proba, found[1].proba)


@pytest.mark.parametrize("pipeline", ["fit pool", "fit cotrain", "fit wvrn", "fit logistic", "mine boost"])
def test_without_eval_each_empty_label_is_filled_in(files, kimbal, tmp_path, pipeline):
    done = kimbal("run", "-e", f"{DATA} | {pipeline}", "--out", "run")
    assert done.status == 0 and "Labelled 30 nodes" in done.out
    [path] = tmp_path.glob("run/models/*/nodes.csv")
    rows = list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))
    assert list(rows[0]) == ["id", "prediction", "p_ant", "p_bee", "p_cat", "why"]
    assert rows[0]["id"] == "n120" and rows[-1]["id"].startswith("'=1+1") and all(row["why"] for row in rows)
    assert np.mean([row["prediction"] for row in rows] == files[120:]) > 0.5
    graph = nx.read_graphml(path.with_name("graph.graphml"))
    assert len(graph) == 150 and graph.nodes["n0"].items() >= {"class": files[0], "predicted": False}.items()
    assert graph.nodes["n120"]["class"] == rows[0]["prediction"]
    for refused in (kimbal("predict", "run", "nodes.csv"), kimbal("export", "run", "--to", "sql")):
        assert refused.status == 2 and "labels the nodes of its own graph" in refused.err


def test_reasons_cite_only_what_the_method_used(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "nodes.csv").write_text(
        "id,t,class\na,purr the,cat\nb,purr the,cat\nc,woof the,dog\nd,the purr,\ne,woof,\n"
    )
    (tmp_path / "links.csv").write_text("source,target\na,d\nb,d\nd,c\n")
    nodes = kim.run('data "nodes.csv"(edges="links.csv", text=t) | fit nb, wvrn').nodes
    assert nodes.why.tolist() == [
        "telling words: purr",
        "telling words: woof",
        "labelled neighbours: 2 of 3 cat (a, b)",
        "no labelled node can be reached, so the commonest class",
    ]


def test_rounds_and_weights_reach_the_run_folder_and_survive_a_resume(files):
    spec = f"{DATA} | fit cotrain, pool | eval accuracy labelled=[20%, 50%] runs=2"
    run = kim.run(spec, out="run")
    assert len(run.results) == 4 and not run.failures
    last = run.rounds.groupby("pipeline").last()
    assert last.labelled.tolist() == [1, 1]
    assert last.adopted.tolist() == pytest.approx(
        run.results.accuracy[run.results.pipeline.str.contains("cotrain")].tolist()
    )
    assert (run.weights.weight >= 0).all() and "links: cocite" in set(run.weights.expert)
    again = kim.run(spec, out="run")
    assert (
        again.rounds.equals(run.rounds)
        and again.weights.equals(run.weights)
        and again.nodes.equals(run.nodes)
    )


def test_workers_give_the_same_results(files, command):
    spec = f"{DATA} | fit wvrn(inference=gibbs), cotrain | eval accuracy cv=3"
    done = subprocess.run(
        [command, "run", "--json", "--jobs", "2", "-e", spec], capture_output=True, check=True
    )
    means = [result["metrics"]["accuracy"]["mean"] for result in json.loads(done.stdout)["results"]]
    assert means == kim.run(spec, jobs=1).results.accuracy.tolist()


def test_a_networkx_graph_keeps_its_nodes():
    graph = nx.karate_club_graph()
    truth = {node: graph.nodes[node].pop("club") for node in range(1, 33)}
    for method in ("harmonic", "pool"):
        run = kim.run(f"fit {method}", data=graph, target="club")
        assert run.nodes.id.tolist() == list(truth)
        assert np.mean(run.nodes.prediction == list(truth.values())) > 0.9
        assert run.graph().nodes[5]["class"] == truth[5] and run.graph().number_of_edges() == 78


def test_a_dataframe_of_nodes_takes_a_file_of_links(files):
    spec = f"{DATA} | fit pool"
    assert kim.run(spec, data=pd.read_csv("nodes.csv")).nodes.prediction.equals(
        kim.run(spec).nodes.prediction
    )


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("data iris | fit wvrn", "`fit wvrn` needs links, and `iris` is a plain table"),
        ("data iris | links cocite | fit nb", "needs links"),
        (f'{DATA} | fit wvrn | eval accuracy test="nodes.csv"', "`test=` does not apply to linked data"),
        (f"{DATA} | fit cotrain(links=tree)", "`links` cannot be `tree`"),
        (f"{DATA} | fit cotrain(content=wvrn)", "`content` cannot be `wvrn`"),
        (f"{DATA} | fit cotrain(step=0.01%)", "the limit"),
        ('data "nodes.csv"(edges="nowhere.csv") | fit wvrn', "there is no file"),
        *(
            (f'data "nodes.csv"(edges="links.csv", drop=[text, size]) | {stage}', "no content")
            for stage in ("fit nb", "fit cotrain", "mine car", "fit wvrn(start=nb)")
        ),
    ],
)
def test_faults_are_found_before_the_run(files, kimbal, spec, cause):
    done = kimbal("run", "-e", spec)
    assert done.status == 2 and cause in " ".join(done.err.split())


def test_nodes_can_be_browsed_and_crafted_files_are_refused(files, tmp_path):
    folder = RunFolder(kim.run(f"{DATA} | links cocite | fit wvrn", out="run").folder)
    [result] = folder.record.results
    nodes = NodeBrowser(folder, result)
    assert len(nodes) == 150 and nodes.cells(0)[::2][:2] == ("n120", "predicted")
    assert nodes.cells(nodes.find("N119")[0])[:3] == ("n119", files[119], "given")
    assert "cocite" in nodes.neighbors_grid(0).title

    serialization.save(
        NodeLabels(np.zeros(1, np.int32), np.ones((1, 3)), ("",)),
        folder.model_folder(result) / "nodes.kimbal",
    )
    with pytest.raises(KimbalError, match="does not belong"):
        NodeBrowser(folder, result)
    data = folder.stored_data(result)
    network, links = data.links, data.links.links
    for crafted in (
        replace(network, links=replace(links, columns=links.columns + 1)),
        replace(network, links=replace(links, starts=links.starts[::-1].copy())),
        replace(network, links=replace(links, width=10**9)),
        replace(network, words=replace(network.words, width=10**9)),
        replace(network, ids=network.ids[:-1]),
        replace(network, attributes={"text": (np.zeros(1, np.uint8), np.arange(3))}),
    ):
        serialization.save(replace(data, links=crafted), folder.data_file(folder.record.datasets[0].key))
        with pytest.raises(KimbalError, match="damaged"):
            folder.data(result)


def test_graphml_keeps_the_nodes_own_attributes_and_reads_back(kimbal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = nx.karate_club_graph()
    for node, cells in graph.nodes.items():
        club = cells.pop("club")
        cells |= {"label": f"Zoë {node}", "code": f"{node:03}", "age": 20 + node % 7, "why": node % 3 == 0}
        cells |= {"secret": node % 2, "share": 1 / (node + 3)} | ({} if node % 4 else {"club": club})
    nx.write_graphml(graph, "in.graphml")
    assert (
        kimbal("run", "-e", 'data "in.graphml"(target=club, drop=secret) | fit wvrn', "--out", "run").status
        == 0
    )
    for _ in range(2):
        assert kimbal("export", "run", "--to", "graphml", "--out", "out.graphml").status == 0
    written = nx.read_graphml("out.graphml")
    for node, cells in graph.nodes.items():
        del cells["secret"]
        cells["why (given)"] = cells.pop("why")
        assert written.nodes[str(node)].items() >= cells.items() and "secret" not in written.nodes[str(node)]
    found = json.loads(kimbal("inspect", "out.graphml", "--json").out)
    assert found["target"] == "club" and found["graph"]["unlabelled"] == 25
    used = {column["name"] for column in found["columns"] if column["used"]}
    assert "age" in used and not used & {"class", "predicted", "prediction", "why", "p_Officer"}


def test_guesses_that_are_read_back_are_not_labels(files, tmp_path):
    kim.run(f"{DATA} | fit wvrn", out="run")
    [path] = tmp_path.glob("run/models/*/graph.graphml")
    assert len(kim.run(f'data "{path.as_posix()}" | fit wvrn').nodes) == 30


def test_inspect_describes_a_graph_whose_last_attribute_is_a_measurement(kimbal, tmp_path):
    graph = nx.karate_club_graph()
    nx.set_node_attributes(graph, {node: 1 / (node + 2) for node in graph}, "pagerank")
    nx.write_graphml(graph, tmp_path / "g.graphml")
    done = kimbal("inspect", str(tmp_path / "g.graphml"))
    assert (
        done.status == 0
        and "34 nodes" in done.out
        and "Likeliest first: `club`" in " ".join(done.out.split())
    )
    assert kimbal("inspect", "cora").out.startswith("2,708 rows; 1,433 words used.")


def test_pages_need_two_class_folders(kimbal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "web" / "cat").mkdir(parents=True)
    for name in ("cat/a.html", "cat/b.html", "c.html"):
        (tmp_path / "web" / name).write_text("miaow")
        for done in (kimbal("inspect", "web"), kimbal("run", "-e", 'data "web" | fit pool')):
            assert done.status == 2 and "two or more class folders" in done.err


def test_a_target_without_gaps_is_named_beside_the_column_that_has_them(kimbal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "nodes.csv").write_text("id,label,age\na,x,1\nb,,2\nc,,1\nd,y,2\n")
    (tmp_path / "links.csv").write_text("source,target\na,b\nc,d\n")
    said = " ".join(kimbal("run", "-e", f"{DATA} | fit pool").out.split())
    assert "in the target, `age`" in said and '`target="label"`' in said
    assert len(kim.run('data "nodes.csv"(edges="links.csv", target="label") | fit pool').nodes) == 2
