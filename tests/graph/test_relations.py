import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kimbal_dsl.graph.network import LINK_KINDS, CSRMatrix
from kimbal_dsl.graph.sparse_ops import csr_matmul
from kimbal_dsl.methods.graphs.subgraph import unlabeled_subgraph


@pytest.mark.parametrize("width", [1, 3, 8, 19])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_product_is_scipys(width, dtype):
    rng = np.random.default_rng(width)
    matrix = CSRMatrix.of(sparse.csr_array(rng.random((40, 30)) * (rng.random((40, 30)) < 0.08)))
    values, rows = rng.random((30, width)).astype(dtype), rng.permutation(40)[:25]
    assert csr_matmul(matrix, values, rows) == pytest.approx((matrix.matrix @ values)[rows], rel=1e-5)


@pytest.mark.parametrize("kind", LINK_KINDS)
@pytest.mark.parametrize("ignored", [0, 15])
def test_each_kind_is_its_dense_definition(graph_of, kind, ignored):
    rng = np.random.default_rng(0)
    links = rng.integers(1, 4, (50, 50)) * (rng.random((50, 50)) < 0.025) * (1 - np.eye(50))
    both, nodes = links + links.T, 50 - ignored
    whole = {"direct": both, "cocite": links.T @ links, "coupling": links @ links.T, "two_step": both @ both}
    expected = whole[kind][:nodes, :nodes] * (1 - np.eye(nodes))
    relation = graph_of(links, np.arange(nodes) % 2).with_link_kind(kind).relation
    assert np.array_equal(relation.matmul(np.eye(nodes)), expected)
    groups = connected_components(expected)[1]
    assert np.array_equal(relation.components[:, None] == relation.components, groups[:, None] == groups)
    for node in range(nodes):
        others, weights = relation.neighbors(node)
        assert dict(zip(others, weights, strict=True)) == {
            other: w for other, w in enumerate(expected[node]) if w
        }


@pytest.mark.parametrize("inference", ["relax", "iterative"])
def test_a_hub_is_never_multiplied_out(graph_of, fit, inference):
    size = 50_001
    links = sparse.coo_array((np.ones(size - 1), (np.zeros(size - 1, int), np.arange(1, size))), (size, size))
    y = np.full(size, -1)
    y[1:1001] = [0, 1, 1, 1] * 250
    fit(
        graph_of(np.eye(3, k=1), [0, -1, 1]).with_link_kind("two_step"), "wvrn", inference=inference
    )  # Compiles.
    fit(graph_of(np.eye(3, k=1), [0, 1, -1]).with_link_kind("two_step"), "wvrn", inference=inference)
    tracemalloc.start()
    labelling = fit(graph_of(links, y).with_link_kind("cocite"), "wvrn", inference=inference)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (labelling.labels == 1).all() and peak < 100e6


@pytest.mark.parametrize("kind", LINK_KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_the_unlabeled_subgraph_and_known_tallies_add_up(graph_of, kind, seed):
    rng = np.random.default_rng(seed)
    links = rng.integers(1, 4, (80, 80)) * (rng.random((80, 80)) < 0.015) * (1 - np.eye(80))
    graph = graph_of(links, np.where(np.arange(80) < 12, np.arange(80) % 3, -1)).with_link_kind(kind)
    rows, beliefs = graph.unknown[graph.reachable], graph.label_distributions(rng.random((68, 3)))
    assert 0 < len(rows) < 68
    subgraph, known_tallies = unlabeled_subgraph(graph, rows)
    whole = graph.relation.matmul(beliefs, rows)
    assert subgraph.matmul(beliefs[rows]) + known_tallies[:, :3] == pytest.approx(whole, rel=1e-5)
