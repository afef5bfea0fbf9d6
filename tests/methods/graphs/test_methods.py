from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from scipy.sparse import block_diag
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB

from kimbal_dsl.graph.network import CSRMatrix
from kimbal_dsl.methods.declare import Context, Step
from kimbal_dsl.methods.graphs import collective
from kimbal_dsl.methods.graphs.base_learners import base_learner_scores
from kimbal_dsl.methods.graphs.graph import Graph, fit_predict_nodes
from kimbal_dsl.table import Column

RELATIONAL = ("wvrn", "cdrn", "nbc", "nlb")
ALL_METHODS = (*RELATIONAL, "harmonic", "consistency", "nb", "cotrain", "pool")


def accuracy(labeling, y):
    return np.mean(labeling.labels == y[labeling.graph.unknown])


def reference_classifier(name, graph, weights):
    """The method as a function of one node's tally, written from its definition."""
    link = np.median(graph.network.links.values) ** (1 if graph.kind == "direct" else 2)
    tallies = (weights @ graph.label_distributions())[graph.known] / link
    y, tallies = graph.y[graph.known][tallies.any(1)], tallies[tallies.any(1)]
    shares = tallies / tallies.sum(1, keepdims=True)
    means = np.array([shares[y == label].mean(0) for label in range(3)])
    counts = np.array([tallies[y == label].sum(0) + 1 for label in range(3)])
    logistic = LogisticRegression(C=10).fit(shares, y)
    return {
        "wvrn": lambda tally: tally,
        "cdrn": lambda tally: means @ tally / np.linalg.norm(means, axis=1) / np.linalg.norm(tally),
        "nbc": lambda tally: softmax(
            np.log(graph.prior) + np.log(counts / counts.sum(1)[:, None]) @ tally / link
        ),
        "nlb": lambda tally: softmax(logistic.coef_ @ tally / tally.sum() + logistic.intercept_),
    }[name]


@pytest.mark.parametrize("kind", ["direct", "cocite"])
@pytest.mark.parametrize("name", RELATIONAL)
def test_relaxation_is_its_definition(planted, fit, name, kind):
    graph = planted(120, degree=5)[0].with_link_kind(kind)
    weights = graph.relation.matmul(np.eye(len(graph)))
    vote, beliefs = (
        reference_classifier(name, graph, weights),
        graph.label_distributions(graph.prior if name == "wvrn" else 0.0),
    )
    for step in range(99):
        old, tallies = beliefs.copy(), weights @ beliefs
        for node in graph.unknown[tallies[graph.unknown].any(1)]:
            new = vote(tallies[node])
            beliefs[node] += 0.99**step * (new / new.sum() - old[node])
        if np.abs(beliefs - old).max() < 1e-4:
            break
    expected = beliefs[graph.unknown][graph.reachable]
    assert fit(graph, name).proba[graph.reachable] == pytest.approx(
        expected / expected.sum(1)[:, None], abs=2e-3
    )


@pytest.mark.parametrize("kind", ["direct", "cocite"])
@pytest.mark.parametrize("name", ["wvrn", "nbc"])
def test_ica_ends_where_no_label_would_change(planted, fit, name, kind):
    graph = planted(120, degree=5)[0].with_link_kind(kind)
    weights = graph.relation.matmul(np.eye(len(graph)))
    labeling, vote = fit(graph, name, inference="iterative"), reference_classifier(name, graph, weights)
    tallies = (weights @ graph.label_distributions(np.eye(3)[labeling.labels]))[graph.unknown]
    expected = np.array([vote(tally) / vote(tally).sum() for tally in tallies[graph.reachable]])
    assert np.mean(np.isclose(labeling.proba[graph.reachable], expected).all(1)) > 0.85  # But for ties.


@pytest.mark.parametrize("kind", ["direct", "two_step"])
def test_gibbs_sampling_of_the_vote_averages_to_the_harmonic_function(planted, fit, kind):
    graph = planted(100)[0].with_link_kind(kind)
    assert fit(graph, "wvrn", inference="gibbs").proba == pytest.approx(
        fit(graph, "harmonic").proba, abs=0.06
    )


def test_relaxation_by_blocks_reaches_the_same_fixed_point(planted, fit, monkeypatch):
    monkeypatch.setattr(collective, "_BLOCK_NODES", 32)
    graph = planted()[0]
    assert fit(graph, "wvrn").proba == pytest.approx(fit(graph, "harmonic").proba, abs=2e-3)


def test_rebalancing_frees_rare_classes_and_says_so(planted, fit):
    graph, y = planted(5000, shares=(0.7, 0.2, 0.1), degree=10, homophily=0.5)
    context = Context()
    assert accuracy(fit(graph, "wvrn", context), y) > accuracy(fit(graph, "wvrn", rebalance=False), y) + 0.1
    assert "rebalanced" in context.notes[0]


def with_few_labels(graph, y, counts):
    known = np.concatenate([np.flatnonzero(y == label)[:count] for label, count in enumerate(counts)])
    return graph.with_labels(y.astype(np.int32)).with_known_labels(known)


@pytest.mark.parametrize("counts", [(2, 1, 1), (7, 4, 1)])
@pytest.mark.parametrize("name", ["wvrn", "harmonic"])
def test_one_class_does_not_swamp_a_graph_with_few_labels(planted, fit, name, counts):
    graph, y = planted(600, shares=(0.6, 0.3, 0.1), degree=6, homophily=0.8)
    graph, context = with_few_labels(graph, y, counts), Context()
    assert accuracy(fit(graph, name, rebalance=False), y) < 0.7
    assert accuracy(fit(graph, name, context, rebalance=True), y) > 0.85 and "rebalanced" in context.notes[0]
    fit(graph, name, context)
    assert {"wvrn": "was rebalanced", "harmonic": "`rebalance=true` undoes"}[name] in context.notes[-1]


def test_rebalancing_gives_a_component_only_its_own_classes(planted, graph_of, fit):
    graph, y = planted(300, shares=(0.7, 0.3), degree=6, homophily=0.8)
    links, few = graph.network.links.matrix, with_few_labels(graph, y, (4, 2)).y
    labeling = fit(
        graph_of(block_diag([links, links]), [*few, *np.where(few < 0, -1, few + 2)]),
        "harmonic",
        rebalance=True,
    )
    first, second = labeling.labels.reshape(2, -1)
    assert np.array_equal(first + 2, second) and accuracy(labeling, np.append(y, y + 2)) > 0.9


def test_links_that_are_clearly_random_are_not_rebalanced(planted, fit):
    graph, y = planted(6000, shares=(0.6, 0.3, 0.1), degree=8, homophily=0)
    graph = with_few_labels(graph, y, (420, 210, 70))
    assert np.array_equal(fit(graph, "wvrn").labels, fit(graph, "wvrn", rebalance=False).labels)


@pytest.mark.parametrize("counts", [(1, 1, 1), (7, 4, 1)])
@pytest.mark.parametrize("words", [True, False])
def test_pool_keeps_up_with_consistency_on_few_labels(planted, graph_of, fit, words, counts):
    graph, y = planted(600, shares=(0.6, 0.3, 0.1), degree=6, homophily=0.8)
    graph = with_few_labels(graph if words else graph_of(graph.network.links.matrix, y), y, counts)
    assert accuracy(fit(graph, "pool"), y) >= accuracy(fit(graph, "consistency"), y) - 0.01


@pytest.mark.parametrize(("kind", "counts"), [("direct", (12, 9, 9)), ("cocite", (3, 2, 2))])
@pytest.mark.parametrize("name", ALL_METHODS)
def test_the_unit_of_the_weights_changes_nothing(planted, graph_of, fit, name, kind, counts):
    graph, y = planted(120, degree=5)
    links, words, y = (
        graph.network.links.matrix,
        graph.network.words.matrix,
        with_few_labels(graph, y, counts).y,
    )
    usual, *others = (
        fit(graph_of(links * unit, y, words).with_link_kind(kind), name) for unit in (1, 2**-36, 2**36)
    )
    for other in others:
        assert other.proba == pytest.approx(usual.proba, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("alpha", [None, 0.5, 0.9, 0.99])
def test_harmonic_and_consistency_agree_with_networkx(planted, fit, seed, alpha):
    graph = planted(seed=seed)[0]
    peer = nx.from_scipy_sparse_array(graph.relation.adjacency.matrix.astype(float))
    nx.set_node_attributes(peer, {int(node): graph.y[node] for node in graph.known}, "label")
    if alpha is None:
        ours, theirs = fit(graph, "harmonic"), nx.node_classification.harmonic_function(peer, 1000)
    else:
        ours = fit(graph, "consistency", alpha=alpha)
        theirs = nx.node_classification.local_and_global_consistency(peer, alpha, 2000)
    assert np.array_equal(ours.labels[graph.reachable], np.array(theirs)[graph.unknown][graph.reachable])


@pytest.mark.parametrize("length", [100, 1500])
def test_a_long_path_splits_in_half(graph_of, fit, length):
    graph = graph_of(np.eye(length, k=1), [0, *[-1] * (length - 2), 1])
    labeling = fit(graph, "harmonic")
    assert labeling.proba[:, 1] == pytest.approx(np.linspace(0, 1, length)[1:-1], abs=1e-5)
    assert labeling.labels.tolist() == [0] * (length // 2 - 1) + [1] * (length // 2 - 1)
    if length == 100:
        assert np.array_equal(fit(graph, "consistency").labels, labeling.labels)


@pytest.mark.parametrize("name", ALL_METHODS)
def test_an_unreachable_node_gets_its_content_or_the_prior(graph_of, fit, name):
    links = np.zeros((5, 5))
    links[0, 1] = links[1, 2] = links[2, 3] = 1
    graph = graph_of(links, [1, 1, 1, 0, -1], np.array([[3, 0], [3, 0], [3, 0], [0, 3], [0, 5]]))
    context = Context()
    labeling = fit(graph, name, context)
    assert labeling.proba.sum() == pytest.approx(1)
    if labeling.uses_content:
        assert labeling.labels[0] == 0
    else:
        assert labeling.proba[0] == pytest.approx([0.25, 0.75]) and context.facts["unreached"] == 1
    assert fit(graph, "wvrn", start="nb").labels[0] == 0


@pytest.mark.parametrize("name", ALL_METHODS)
@pytest.mark.parametrize("links", [np.zeros((6, 6)), np.eye(6, k=1), 1 - np.eye(6)])
@pytest.mark.parametrize("y", [[0, -1, -1, -1, -1, 2], [0, 0, 2, 2, 1, -1], [0, 0, 0, 1, 1, 1]])
def test_odd_graphs_get_sound_probabilities(graph_of, fit, name, links, y):
    graph = graph_of(links, y, np.eye(6, 3))
    for kind in ("direct", "cocite"):
        labeling = fit(graph.with_link_kind(kind), name)
        assert labeling.proba.sum(1) == pytest.approx(1) and (labeling.proba >= 0).all()
        assert set(labeling.labels) <= set(y) - {-1}


def test_nb_is_scikit_learns(planted, fit):
    graph = planted()[0]
    words = graph.network.words.matrix.astype(float)
    peer = MultinomialNB(alpha=0.5).fit(words[graph.known], graph.y[graph.known])
    assert fit(graph, "nb", alpha=0.5).proba == pytest.approx(peer.predict_proba(words[graph.unknown]))


def test_nb_on_numbers_and_categories_is_near_the_table_method(planted, fit):
    graph, y = planted(3000)
    rng = np.random.default_rng(1)
    numbers = rng.normal(y[:, None] * [1e9, 0.5, 0], [1e9, 1, 1] * (1 + y[:, None] / 2))
    X = np.column_stack([numbers, np.where(rng.random(len(y)) < 0.3, y, rng.integers(3, size=len(y)))])
    columns = (*map(Column, "abc"), Column("d", ("x", "y", "z")))
    nodes = replace(graph.nodes, X=X, schema=replace(graph.nodes.schema, columns=columns))
    graph = Graph(nodes, replace(graph.network, words=CSRMatrix.empty(len(y)), vocabulary=()))
    expected = fit(nodes.take(graph.known), "nb").predict(X[graph.unknown])
    assert np.mean(fit(graph, "nb").labels == expected.labels) > 0.95


def test_each_learner_labels_its_surest_nodes_in_the_first_round(planted, fit):
    graph = planted(degree=6)[0]
    quota = round(0.1 * len(graph.unknown))
    surest = [np.argsort(-fit(graph, name).proba.max(1))[:quota] for name in ("nb", "wvrn")]
    assert set(np.flatnonzero(fit(graph, "cotrain").rounds.labeled_in_round == 1)) == {*surest[0], *surest[1]}


@pytest.mark.parametrize("combine", ["turns", "product"])
@pytest.mark.parametrize(("content", "links"), [("nb", "wvrn"), ("logistic", "nbc"), ("forest", "harmonic")])
def test_cotraining_takes_any_two_learners_and_beats_content(planted, fit, content, links, combine):
    graph, y = planted(600, telling=0.5)
    alone = accuracy(fit_predict_nodes(Step.of("fit", content), graph, Context()), y)
    together = fit(graph, "cotrain", content=Step.of("fit", content), links=links, combine=combine)
    assert accuracy(together, y) > alone


@pytest.mark.parametrize("seed", range(3))
def test_pool_keeps_up_with_content_where_links_are_random(planted, fit, seed):
    graph, y = planted(3000, homophily=0, telling=0.3, seed=seed)
    context, found = Context(), base_learner_scores(graph)
    best = max(
        np.mean(found[name].argmax(1) == y[graph.unknown]) for name in ("content: bayes", "content: logistic")
    )
    assert accuracy(fit(graph, "pool", context), y) >= best - 0.01
    assert context.facts["weights"]["links: direct"] < 0.3


def test_pool_keeps_up_with_links_where_content_is_random(planted, fit):
    graph, y = planted(3000, telling=0)
    assert accuracy(fit(graph, "pool"), y) >= accuracy(fit(graph, "wvrn"), y) - 0.01


def test_pool_gains_from_links_that_join_unlike_nodes(planted, fit):
    graph, y = planted(2000, shift=1)
    context = Context()
    assert accuracy(fit(graph, "pool", context), y) > accuracy(fit(graph, "nb"), y) + 0.1
    assert context.facts["weights"]["link pattern"] > 0.5
