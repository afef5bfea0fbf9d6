"""Models that use `aggregate`, through the command: training, showing, and scoring a new graph."""

import io
import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.core import serialization
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.views.rule_browser import RuleBrowser
from tests.accounts import accounts

SHARE = "share of neighbours that are fraud"


def write_month(folder, name, seed):
    """Accounts, a third of them unlabelled, and links along the holders of each device."""
    nodes = accounts(900, seed)
    pairs = [pair for _, ids in nodes.groupby("device")["account"] for pair in pairwise(ids)]
    pd.DataFrame(pairs, columns=["source", "target"]).to_csv(folder / f"{name}-links.csv", index=False)
    nodes.loc[::3, "status"] = ""
    nodes.loc[::5, "phone"] = "none given"
    nodes[["age", "account", "device", "phone", "amount", "channel", "status"]].to_csv(
        folder / f"{name}.csv", index=False
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("months")
    write_month(folder, "may", 0)
    write_month(folder, "june", 1)
    source = f'"{folder}/may.csv"'
    linked = f'data {source}(edges="{folder}/may-links.csv", id=account, drop=[device, phone])'
    shared = f'data {source}(missing=["phone: none given"]) | links shared(by=[device, phone])'
    specs = {
        "card": f"{linked} | aggregate neighbours | mine scorecard | eval auc cv=3",
        "rules": f"{linked} | aggregate neighbours | resample smote | mine car(maxlen=2) "
        "| decide top(10%) | eval cv=2",
        "shared": f"{shared} | aggregate neighbours | reduce select(k=12) | fit logistic",
    }
    for name, spec in specs.items():
        kim.run(spec, out=folder / name, jobs=1)
    return folder


def predict(kimbal, folder, run, month, *flags):
    edges = () if run == "shared" else ("--edges", folder / f"{month}-links.csv")
    done = kimbal("predict", folder / run, folder / f"{month}.csv", "--keep", "account", *edges, *flags)
    assert done.status == 0, done.err
    return pd.read_csv(io.StringIO(done.out), index_col="account"), done.err


@pytest.mark.parametrize("run", ["card", "rules", "shared"])
def test_predict_repeats_the_run_on_its_own_graph(kimbal, folder, run):
    scored, _ = predict(kimbal, folder, run, "may")
    nodes = pd.read_csv(next((folder / run).glob("models/*/nodes.csv")))
    np.testing.assert_allclose(scored["p_fraud"].iloc[::3], nodes["p_fraud"], atol=1e-4)
    assert scored["prediction"].iloc[::3].tolist() == nodes["prediction"].tolist()


def test_reasons_name_neighbours_that_are_fraud(kimbal, folder):
    scored, err = predict(kimbal, folder, "card", "june", "--reasons", "2")
    assert "Used the 600 known labels" in err
    status = pd.read_csv(folder / "june.csv", index_col="account")["status"]
    links = {frozenset(pair) for pair in pd.read_csv(folder / "june-links.csv").to_numpy()}
    named = (
        scored["reason_1"].str.extract(r"^(?:share of )?neighbours that are fraud.*such as (\w+)")[0].dropna()
    )
    assert len(named) > 10
    for account, other in named.items():
        assert frozenset((account, other)) in links
        assert status[other] == "fraud"
        assert other in scored["why"][account]


def test_reasons_say_what_a_neighbour_shares_and_why_a_share_is_missing(kimbal, folder):
    nodes = pd.read_csv(folder / "june.csv", index_col="account")
    scored, _ = predict(kimbal, folder, "shared", "june")
    cited = scored["why"].str.extractall(r"(A\d+) via (device and phone|device|phone)").droplevel(1)
    assert cited[1].nunique() == 3
    for account, (other, columns) in cited.iterrows():
        same = [c for c in ("device", "phone") if nodes[c][account] == nodes[c][other] != "none given"]
        assert columns == " and ".join(same)
    reasons = predict(kimbal, folder, "card", "june", "--reasons", "3")[0].filter(like="reason_").stack()
    alone = reasons[reasons.str.endswith("(it has none)", na=False)].index.get_level_values(0)
    assert len(alone) > 0 and not nodes.duplicated("device", keep=False)[alone].any()


@pytest.mark.parametrize("run", ["card", "shared"])
def test_a_label_does_not_change_its_own_nodes_score(kimbal, folder, run):
    before, _ = predict(kimbal, folder, run, "june")
    nodes = pd.read_csv(folder / "june.csv", dtype=str)
    row = nodes.index[(nodes["status"] == "honest") & nodes.duplicated("device")][0]
    nodes.loc[row, "status"] = "fraud"
    nodes.to_csv(folder / "changed.csv", index=False)
    (folder / "changed-links.csv").write_bytes((folder / "june-links.csv").read_bytes())
    after, _ = predict(kimbal, folder, run, "changed")
    assert after["p_fraud"].iloc[row] == before["p_fraud"].iloc[row]
    assert after["p_fraud"].sum() > before["p_fraud"].sum()


def test_a_graph_without_labels_is_scored_with_a_note(kimbal, folder):
    pd.read_csv(folder / "june.csv", dtype=str).drop(columns="status").to_csv(
        folder / "bare.csv", index=False
    )
    scored, err = predict(kimbal, folder, "shared", "bare")
    assert "has no known `status`" in err
    assert len(scored) == 900
    assert scored["why"].str.count(r"\[").max() <= 1


def test_drift_reads_the_links(kimbal, folder):
    done = kimbal(
        "drift", folder / "card", folder / "june.csv", "--edges", folder / "june-links.csv", "--json"
    )
    assert done.status == 0
    assert "neighbours that are fraud" in json.dumps(json.loads(done.out))


def test_what_would_leave_out_the_links_is_refused(kimbal, folder):
    run, june, links = folder / "card", folder / "june.csv", folder / "june-links.csv"
    refusals = {
        "--edges links.csv": ("predict", run, june),
        "takes no file of links": ("predict", folder / "shared", june, "--edges", links),
        "no link in": ("predict", run, june, "--edges", folder / "may-links.csv"),
        "written as SQL": ("export", run, "--to", "sql"),
        "written as a card": ("export", run, "--to", "card"),
        "`fit saved`": ("run", "-e", f'data "{june}" | fit saved("{run}") | eval auc'),
        "is a plain table": ("run", "-e", "data haberman | aggregate neighbours | fit tree"),
        "put `aggregate` first": (
            "run",
            "-e",
            "data cora | resample smote | aggregate neighbours | fit tree",
        ),
    }
    for text, words in refusals.items():
        done = kimbal(*words)
        assert done.status != 0
        assert text in done.err
    with pytest.raises(KimbalError, match="neighbours"):
        kim.load(run)


def test_the_views_show_the_new_columns(kimbal, folder):
    assert "neighbours that are fraud" in kimbal("rules", folder / "card").out
    assert kimbal("report", folder / "rules", "--out", "report.html").status == 0
    assert "neighbours" in Path("report.html").read_text()
    run = RunFolder(folder / "rules")
    browser = RuleBrowser(run, run.record.results[0])
    covered = browser.covered_rows(int(browser.rules.covered.argmax()))
    assert SHARE in covered.header
    assert len(covered) > 0


def test_a_run_verifies(kimbal, folder):
    assert kimbal("verify", folder / "card", "--jobs", "1").status == 0


def test_a_model_file_with_a_column_out_of_range_is_refused(kimbal, folder):
    assert kimbal("export", folder / "card", "--to", "model").status == 0
    pipeline = serialization.load(Path("model.kimbal"), FittedPipeline)
    feature = next(feature for feature in pipeline.aggregation.features if feature.column >= 0)
    object.__setattr__(feature, "column", 99)
    serialization.save(pipeline, Path("damaged.kimbal"))
    with pytest.raises(KimbalError, match="damaged"):
        serialization.load(Path("damaged.kimbal"), FittedPipeline)
