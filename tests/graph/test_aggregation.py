"""The columns of `aggregate neighbours`, against plain NetworkX, and the leaks that they must not have."""

from dataclasses import replace
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import roc_auc_score

from kimbal_dsl.graph.aggregation.labels import LabelFeatures
from kimbal_dsl.graph.aggregation.relation_ops import return_weights
from kimbal_dsl.graph.network import CSRMatrix, Network
from kimbal_dsl.graph.relations import Relation, shared_kind
from kimbal_dsl.methods.declare import Context, Step
from kimbal_dsl.methods.graphs.aggregate import aggregate_nodes
from kimbal_dsl.methods.graphs.graph import Graph
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.table import Column, Schema, Table

SHARED = shared_kind(["device", "phone"])


def make_graph(links, y, X=None, columns=None, kind="direct", shared=None):
    X = np.empty((len(y), 0)) if X is None else X
    columns = columns or tuple(Column(f"x{j}") for j in range(X.shape[1]))
    ids, words = tuple(map(str, range(len(y)))), CSRMatrix.empty(len(y))
    network = Network(ids, CSRMatrix.of(sparse.csr_array(links)), True, words, (), shared=shared or {})
    return Graph(Table.of(X, y, Schema(columns, "fraud", ("no", "yes"), 1)), network, kind)


def neighbor_graph(links, kind, shared):
    """The pairs written out. `times` is how often a neighbour counts as one."""
    directed, graph = nx.from_numpy_array(links, create_using=nx.DiGraph), nx.empty_graph(len(links))

    def add(a, b, weight, times):
        earlier = graph.get_edge_data(a, b, {"weight": 0, "times": 0})
        graph.add_edge(a, b, weight=earlier["weight"] + weight, times=earlier["times"] + times or 1)

    if kind == "direct":
        for a, b, weight in directed.edges(data="weight"):
            add(a, b, weight, 0)
    elif kind == "cocite":
        for hub in directed:
            for a, b in combinations(directed[hub], 2):
                add(a, b, links[hub, a] * links[hub, b], 1)
    else:
        for codes in shared.values():
            for a, b in combinations(graph, 2):
                if codes[a] == codes[b] >= 0:
                    add(a, b, 1, 1)
    return directed, graph


def by_definition(feature, node, directed, graph, X, y, prior):
    near = [(j, link["weight"]) for j, link in graph[node].items()]
    walks = [(j, k, w * link["weight"]) for j, w in near for k, link in graph[j].items() if k != node]
    statistic = feature.statistic.removesuffix(" 2")
    ends = near if statistic == feature.statistic else [(k, w) for _, k, w in walks]
    cells = X[:, feature.column]
    if statistic.endswith("degree"):
        cells, statistic = [graph.degree(j, "times") for j in graph], statistic.split()[0]
    elif statistic in ("share", "same"):
        wanted = feature.category if statistic == "share" else cells[node]
        cells, statistic = np.where(np.isnan(cells + wanted), np.nan, cells == wanted), "mean"
    elif statistic == "label share":
        cells, statistic = np.where(y < 0, np.nan, y == feature.label), "mean"
    surplus = (y == feature.label) - (y >= 0) * prior[feature.label]
    present = [(cells[j], w) for j, w in ends if not np.isnan(cells[j])]
    values, weights = zip(*present, strict=True) if present else ([np.nan], [1])
    return {
        "degree": lambda: cells[node],
        "weight": lambda: graph.degree(node, "weight"),
        "in": lambda: directed.in_degree(node),
        "out": lambda: directed.out_degree(node),
        "mean": lambda: np.average(values, weights=weights),
        "least": lambda: min(values),
        "greatest": lambda: max(values),
        "label count": lambda: sum(w for j, w in ends if y[j] == feature.label),
        "label surplus": lambda: sum(w * surplus[k] for j, k, w in walks if cells[j] == feature.category),
        "label walk": lambda: (
            prior[feature.label]
            + sum(w * surplus[k] / graph.degree(j, "weight") for j, k, w in walks)
            / (graph.degree(node, "weight") or 1)
        ),
    }[statistic]()


@settings(max_examples=30)
@given(
    st.integers(0, 10**6), st.integers(3, 14), st.sampled_from(["direct", "cocite", SHARED]), st.booleans()
)
def test_the_columns_equal_networkx(seed, n, kind, is_weighted):
    rng = np.random.default_rng(seed)
    links = (rng.random((n, n)) < rng.uniform(0.05, 0.5)) * (1 - np.eye(n))
    links *= rng.choice([0.5, 1, 3], (n, n)) if is_weighted else 1
    shared = {name: rng.integers(-1, 4, n).astype(np.int32) for name in ("device", "phone")}
    X = np.column_stack([rng.normal(size=n).round(1), rng.integers(2, size=n), rng.integers(3, size=n)])
    X[rng.random(X.shape) < 0.15] = np.nan
    y = np.append([0, 1], rng.integers(-1, 2, n - 2))
    columns = Column("amount"), Column("new"), Column("country", ("FR", "DE", "UK"))
    graph = make_graph(links, y, X, columns, kind, shared)
    result = aggregate_nodes(graph, Context())
    recipe, nodes = result.aggregation, np.arange(n)
    from_labels = [feature for feature in recipe.features if feature.reads_labels]
    # As a saved model computes them: from every label but the node's own.
    scored = LabelFeatures(recipe, result.neighborhoods, from_labels).values(y, nodes)
    np.testing.assert_array_equal(result.from_labels[y < 0], scored[y < 0])
    by_column = [neighbor_graph(links, kind, {name: codes}) for name, codes in shared.items()]
    plain = [*by_column, neighbor_graph(links, kind, shared)]
    for feature, column in zip(recipe.features, np.hstack([result.label_free, scored]).T, strict=True):
        expected = [by_definition(feature, node, *plain[feature.via], X, y, graph.prior) for node in nodes]
        np.testing.assert_allclose(
            column, expected, atol=0.51 * 10.0**-feature.decimals, err_msg=str(feature)
        )


def test_returning_walks_through_a_node_of_many_hubs():
    rng = np.random.default_rng(0)
    hubs = (rng.random((30, 60)) < 0.05) * rng.integers(1, 4, (30, 60))
    hubs[:2] = rng.integers(1, 4, (2, 60))
    relation = Relation(CSRMatrix.of(sparse.csr_array(hubs)), CSRMatrix.of(sparse.csr_array(hubs.T)))
    pairs, through = hubs @ hubs.T * (1 - np.eye(30)), rng.random((30, 2))
    np.testing.assert_allclose(return_weights(relation, through), pairs**2 @ through, atol=1e-8)


def community_graph(shape, seed=0, n=3000, size=15):
    """Communities that differ in their rate of fraud, with a column that tells them apart."""
    rng, community = np.random.default_rng(seed), np.arange(n) // size
    y = (rng.random(n) < rng.beta(1, 3, n // size)[community]).astype(np.int32)
    X = np.column_stack([rng.normal(size=n), rng.normal(size=n // size)[community]])
    member = sparse.csr_array((np.ones(n), (np.arange(n), community)))
    links = sparse.triu(member @ member.T, 1).tocoo()
    if shape == "sparse":
        links.data *= rng.random(links.nnz) < 0.3
        links.eliminate_zeros()
    shared = {"device": community.astype(np.int32), "phone": (np.arange(n) // 3).astype(np.int32)}
    return make_graph(links, y, X, kind=SHARED if shape == "shared" else "direct", shared=shared)


def split_features(graph):
    known = np.random.default_rng(99).random(len(graph)) < 0.5
    features = aggregate_nodes(graph.with_known_labels(np.flatnonzero(known)), Context())
    return features, np.flatnonzero(known), np.flatnonzero(~known)


def training_and_held_out_auc(graph):
    """The first is out of bag, as calibration and cut-offs see it."""
    registry()
    (features, training, held_out), context = split_features(graph), Context()
    model = Step.of("fit", "gbm")(features.table(training), context)
    return (
        roc_auc_score(graph.y[training], context.out_of_bag(np.arange(len(training))).proba[:, 1]),
        roc_auc_score(graph.y[held_out], model.predict(features.cells(held_out)).proba[:, 1]),
    )


@pytest.mark.parametrize("shape", ["sparse", "cliques", "shared"])
def test_shuffled_labels_score_as_guessing(shape):
    graph = community_graph(shape, n=6000)
    graph = graph.with_labels(np.random.default_rng(2).permutation(graph.y))
    assert training_and_held_out_auc(graph)[1] == pytest.approx(0.5, abs=0.03)
    features, training, _ = split_features(graph)
    for column in np.nan_to_num(features.from_labels[training]).T:
        assert roc_auc_score(graph.y[training], column) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("shape", ["sparse", "cliques", "shared"])
def test_label_columns_score_alike_on_training_and_held_out_nodes(shape):
    gaps = []
    for seed in range(3):
        graph = community_graph(shape, seed, n=30_000)
        features, *parts = split_features(graph)
        columns = np.nan_to_num(features.from_labels, nan=0.25)
        on_training, held_out = ([roc_auc_score(graph.y[rows], x) for x in columns[rows].T] for rows in parts)
        gaps.append(np.subtract(on_training, held_out))
        np.testing.assert_allclose(columns[parts[0]].mean(0), columns[parts[1]].mean(0), rtol=0.08)
    assert abs(np.mean(gaps, 0)).max() < 0.03  # A fold of the labels is hidden from training nodes.


@pytest.mark.parametrize(("shape", "size"), [("cliques", 12), ("cliques", 100), ("shared", 100)])
def test_a_clique_does_not_leak_in_reverse(shape, size):
    """Leaving out only a node's own label lets the trees read it off the count, and fail on new nodes."""
    graph = community_graph(shape, size=size)
    features, _, held_out = split_features(graph)
    share = [column.name for column in features.schema.columns].index("share of neighbours that are fraud")
    best = roc_auc_score(graph.y[held_out], features.cells(held_out)[:, share])
    on_training, on_new = training_and_held_out_auc(graph)
    assert on_new > best - 0.02
    assert on_training < on_new + 0.03


def test_a_common_value_does_not_drown_a_telling_one():
    graph = community_graph("shared")
    graph.network.shared["phone"][:] = np.where(np.arange(len(graph)) % 3, -1, 0)
    features, _, held_out = split_features(graph)
    columns = dict(zip((c.name for c in features.schema.columns), features.cells(held_out).T, strict=True))
    pooled, by_device = (
        roc_auc_score(graph.y[held_out], np.nan_to_num(columns[f"{via}neighbours that are fraud"]))
        for via in ("", "device ")
    )
    assert by_device > pooled + 0.05


@pytest.mark.parametrize("shape", ["sparse", "cliques", "shared"])
def test_a_node_sees_only_earlier_labels(shape):
    graph, times = community_graph(shape, n=300), np.random.default_rng(0).integers(-1, 40, 300)
    before = aggregate_nodes(graph, Context(times=times))
    names = [column.name for column in before.schema.columns[-before.from_labels.shape[1] :]]
    # The others hold the class shares of all training nodes.
    counted = [j for j, name in enumerate(names) if not name.startswith("neighbours' mean")]
    flipped = graph.with_labels(np.where((times >= 17) | (times < 0), 1 - graph.y, graph.y))
    after = aggregate_nodes(flipped, Context(times=times)).from_labels[:, counted]
    np.testing.assert_array_equal(before.from_labels[times <= 17][:, counted], after[times <= 17])
    assert before.from_labels[times > 30, :2].sum() > 0


def test_a_node_sees_no_label_of_its_group():
    graph = community_graph("cliques", n=300)
    features = aggregate_nodes(graph, Context(groups=np.arange(300) // 15))
    assert not features.from_labels[:, :2].any()


def test_folds_share_what_needs_no_label():
    graph = community_graph("sparse", n=300)
    first, second = (
        aggregate_nodes(graph.with_known_labels(np.arange(i, 300, 2)), Context()) for i in (0, 1)
    )
    assert first.label_free is second.label_free
    assert first.schema == second.schema


def test_a_wide_table_gets_the_columns_that_follow_the_links():
    graph = community_graph("cliques", n=300)
    X = np.column_stack([np.random.default_rng(0).normal(size=(300, 400)), graph.nodes.X[:, 1]])
    schema = replace(graph.nodes.schema, columns=tuple(Column(f"x{j}") for j in range(401)))
    features = aggregate_nodes(replace(graph, nodes=Table.of(X, graph.y, schema)), Context())
    assert len(features.aggregation.features) < 250
    assert "neighbours' greatest x400" in [column.name for column in features.schema.columns]


def test_a_value_in_every_row_builds_no_pairs():
    n = 100_000
    shared = {"device": np.zeros(n, np.int32), "phone": np.full(n, -1, np.int32)}
    X, y = np.arange(n, dtype=float)[:, None], np.arange(n) % 2
    features = aggregate_nodes(make_graph((n, n), y, X, kind=SHARED, shared=shared), Context())
    names = [column.name for column in features.schema.columns]
    first = dict(zip(names, features.cells(np.array([0]))[0], strict=True))
    assert (first["number of neighbours"], first["neighbours' least x0"]) == (n - 1, 1)
    assert not any("second" in name for name in names)  # They would be the neighbours again.
