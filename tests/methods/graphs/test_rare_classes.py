"""Graphs with a rare class: `pool`, rebalancing, and what `inspect` says of the links."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

import kimbal_dsl as kim
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.graph.statistics import graph_statistics
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.gradient_boosting import training
from kimbal_dsl.methods.graphs import boosted_learner
from kimbal_dsl.plan.study import prepare_study
from kimbal_dsl.views.link_evidence import link_verdict
from tests.accounts import accounts


@pytest.fixture(scope="module")
def hubs():
    """Links and labels, in which class 0 is rare, has more links, and has them to any node."""
    rng = np.random.default_rng(0)
    y = (rng.random(1200) > 0.1).astype(np.int32)
    sources = np.repeat(np.arange(len(y)), rng.poisson(np.where(y, 3, 9)))
    targets = (sources + rng.integers(1, len(y), len(sources))) % len(y)
    return sparse.coo_array((np.ones(len(sources)), (sources, targets)), (len(y), len(y))), y


def half_known(graph):
    return graph.with_known_labels(np.arange(0, len(graph), 2))


@pytest.mark.parametrize("budget", [20_000, 200])
def test_pool_learns_from_the_aggregated_columns(hubs, graph_of, fit, monkeypatch, budget):
    monkeypatch.setattr(boosted_learner, "_MAX_TRAINING_NODES", budget)
    graph, context = half_known(graph_of(*hubs)), Context()
    proba = fit(graph, "pool", context).proba
    assert roc_auc_score(hubs[1][graph.unknown], proba[:, 1]) > 0.9
    assert max(context.facts["weights"], key=context.facts["weights"].get) == "neighbours' columns"


def test_pool_works_without_lightgbm(hubs, graph_of, fit, monkeypatch):
    def refuse():
        raise KimbalError("LightGBM does not load", "install it")

    monkeypatch.setattr(training, "_import_lightgbm", refuse)
    context = Context()
    fit(half_known(graph_of(*hubs)), "pool", context)
    assert "neighbours' columns" not in context.facts["weights"] and "LightGBM" in context.notes[0]


def test_pool_decides_for_the_rare_class_unless_told_otherwise():
    spec = "links shared(by=[device, phone]) | fit pool {} | eval recall, accuracy cv=3"
    default, likeliest = (
        kim.run(spec.format(stage), data=accounts(), jobs=1).results.iloc[0]
        for stage in ("", "| decide cost(1)")
    )
    assert default["recall"] > max(0.65, likeliest["recall"]) and likeliest["accuracy"] > default["accuracy"]


@pytest.mark.parametrize("counts", [(6, 6), (40, 19), (26, 4)])
@pytest.mark.parametrize("seed", range(3))
def test_rebalancing_does_not_spoil_a_good_vote(planted, fit, counts, seed):
    graph, y = planted(1500, shares=(0.85, 0.15), degree=10, homophily=0.9, seed=seed)
    known = np.concatenate([np.flatnonzero(y == label)[:count] for label, count in enumerate(counts)])
    graph = graph.with_labels(y.astype(np.int32)).with_known_labels(known)
    plain, rebalanced = (
        np.mean(fit(graph, "wvrn", rebalance=flag).labels == y[graph.unknown]) for flag in (False, True)
    )
    assert rebalanced >= plain - 0.005


def test_links_are_judged_by_the_rare_class(hubs, graph_of):
    graph = graph_of(*hubs)
    figures = graph_statistics(graph.network, graph.nodes)
    degrees = (hubs[0] + hubs[0].T).sum(1)
    assert figures["kinds"]["direct"]["degree_auc"] == pytest.approx(roc_auc_score(hubs[1] == 0, degrees))
    assert figures["kinds"]["direct"]["agreement"] < figures["chance"]
    assert "has more neighbours" in link_verdict(figures)


def test_a_clique_is_no_evidence(graph_of):
    y = np.random.default_rng(0).random(400) > 0.2
    graph = graph_of(np.kron(np.eye(2), np.ones((200, 200))) - np.eye(400), y.astype(np.int32))
    figures = graph_statistics(replace(graph.network, directed=False), graph.nodes)
    assert link_verdict(figures).startswith("Neither")


def test_inspect_points_to_shared_values_but_not_to_a_patients_visits(kimbal):
    frame = accounts()
    frame.to_csv("accounts.csv", index=False)
    assert "links shared(by=[device, phone])" in kimbal("inspect", "accounts.csv").out
    frame.drop(columns="phone").rename(columns={"device": "patient_id"}).to_csv("visits.csv", index=False)
    assert "links shared" not in kimbal("inspect", "visits.csv").out


@pytest.mark.parametrize("columns", [["amount"], []])
def test_the_starter_spec_for_a_rare_class_aggregates(kimbal, hubs, columns):
    links, y = hubs
    nodes = accounts(len(y))[columns].assign(id=range(len(y)), label=np.where(y, "honest", "fraud"))
    nodes.to_csv("nodes.csv", index=False)
    np.savetxt("links.csv", np.column_stack([links.row, links.col]), "%d", ",")
    spec = kimbal("new", "nodes.csv", "--edges", "links.csv").out
    pipelines = [trial.pipeline.text for trial in prepare_study(SpecText(spec)).trials]
    assert "aggregate neighbours | mine scorecard" in pipelines[0] and "eval prauc" in spec
    assert ("fit gbm" if columns else "fit wvrn") in pipelines[-1]
