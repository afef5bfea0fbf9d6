import tarfile

import numpy as np
import pytest
from scipy import sparse

from kimbal_dsl.graph.network import CSRMatrix, Network
from kimbal_dsl.methods.declare import Context, Step
from kimbal_dsl.methods.graphs.graph import Graph
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.table import Schema, Table


@pytest.fixture(scope="session")
def archives(shared, tmp_path_factory):
    """The reference graphs, unpacked."""
    folder = tmp_path_factory.mktemp("graphs")
    for name in ("citeseer", "webkb-linqs", "webkb-cmu"):
        with tarfile.open(shared / "graphs" / f"{name}.tar.xz") as archive:
            archive.extractall(folder, filter="data")
    return folder


def _graph(links, y, words=None):
    y = np.asarray(y)
    words = CSRMatrix.empty(len(y)) if words is None else CSRMatrix.of(sparse.csr_array(words))
    vocabulary = tuple(f"w{index}" for index in range(words.width))
    network = Network(
        tuple(map(str, range(len(y)))), CSRMatrix.of(sparse.csr_array(links)), True, words, vocabulary
    )
    schema = Schema((), "class", tuple(f"c{label}" for label in range(y.max() + 1)), 0)
    return Graph(Table.of(np.empty((len(y), 0)), y, schema), network)


@pytest.fixture(scope="session")
def graph_of():
    """A Graph from a matrix of links, labels with -1 for unknown, and optional word counts."""
    return _graph


@pytest.fixture(scope="session")
def planted():
    """A planted-partition graph with a fifth of its labels known, and all the labels.

    `homophily` of the links lead to the class `shift` further on; `telling` of the words follow the class.
    """

    def make(nodes=300, *, shares=(0.4, 0.35, 0.25), degree=3, homophily=0.7, shift=0, telling=0.2, seed=0):
        rng, classes = np.random.default_rng(seed), len(shares)
        y = rng.choice(classes, nodes, p=shares)
        sources, targets = rng.integers(nodes, size=(2, degree * nodes))
        follows_class = rng.random(len(sources)) < homophily
        for label in range(classes):
            rewired = follows_class & (y[sources] == label)
            targets[rewired] = rng.choice(np.flatnonzero(y == (label + shift) % classes), rewired.sum())
        ends = sources[sources != targets], targets[sources != targets]
        links = sparse.coo_array((rng.integers(1, 4, len(ends[0])), ends), (nodes, nodes))
        codes = rng.integers(30 * classes, size=(nodes, 15))
        codes = np.where(rng.random(codes.shape) < telling, codes // classes * classes + y[:, None], codes)
        words = sparse.coo_array((np.ones(codes.size), (np.repeat(np.arange(nodes), 15), codes.ravel())))
        return _graph(links, np.where(rng.random(nodes) < 0.2, y, -1), words), y

    return make


@pytest.fixture(scope="session")
def fit():
    registry()
    return lambda graph, name, context=None, **parameters: Step.of("fit", name, **parameters)(
        graph, context or Context()
    )
