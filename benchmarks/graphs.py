"""Linked data beside scikit-network and NetworkX: `python -m benchmarks.graphs`.

`python -m benchmarks.graphs scale` runs the installed command on large files, for its time and peak memory.
`python -m benchmarks.graphs rare` scores the graphs with a rare class, with half of their labels known.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import kimbal_dsl as kim
from benchmarks.harness import DATA, Case, report
from kimbal_dsl.datasets import loading
from kimbal_dsl.graph.network import CSRMatrix, Network
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.methods.declare import Context, Step
from kimbal_dsl.methods.graphs.graph import Graph
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.table import Schema, Table

KNOWN_SHARE = 0.2
CLASS_SHARES = (0.3, 0.25, 0.2, 0.15, 0.1)
RARE_GRAPHS = ("tolokers", "twitch_de", "minesweeper")
RARE_PIPELINES = ("aggregate neighbours | fit gbm", "aggregate neighbours | mine scorecard", "fit pool")
RARE_METRICS = ("auc", "prauc", "recall", "precision")
RARE_RUNS = 10


def planted_partition(nodes: int, homophily: float = 0.4) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Labels, and the ends of ten links a node, of which `homophily` stay in a class by design."""
    rng = np.random.default_rng(0)
    y = rng.choice(len(CLASS_SHARES), nodes, p=CLASS_SHARES).astype(np.int32)
    sources, targets = rng.integers(nodes, size=(2, 10 * nodes), dtype=np.int32)
    by_class, sizes = np.argsort(y), np.bincount(y)
    inside = rng.random(len(sources)) < homophily
    source_labels = y[sources[inside]]
    targets[inside] = by_class[(np.cumsum(sizes) - sizes)[source_labels] + rng.integers(sizes[source_labels])]
    return y, sources[sources != targets], targets[sources != targets]


def synthetic(nodes: int, homophily: float) -> Graph:
    y, sources, targets = planted_partition(nodes, homophily)
    links = CSRMatrix.of(sparse.coo_array((np.ones(len(sources)), (sources, targets)), (nodes, nodes)))
    schema = Schema((), "class", tuple("abcde"), 0)
    return Graph(
        Table.of(np.empty((nodes, 0)), y, schema),
        Network(tuple(map(str, range(nodes))), links, True, CSRMatrix.empty(nodes), ()),
    )


def cora() -> Graph:
    dataset = loading.load("cora", DataOptions(), Path(), quoted=False)
    return Graph(dataset.table, dataset.links)


def kimbal_labels(name: str, graph: Graph, *, uncached: bool = False) -> np.ndarray:
    """`uncached` starts from the directed links, where a later fold finds them made symmetric already."""
    graph = Graph(graph.nodes, replace(graph.network) if uncached else graph.network)
    return Step.of("fit", name)(graph, Context()).labels


def sknetwork_labels(graph: Graph, adjacency: sparse.csr_matrix | None) -> np.ndarray:
    from sknetwork.classification import DiffusionClassifier

    adjacency = symmetric_adjacency(graph) if adjacency is None else adjacency
    return DiffusionClassifier().fit_predict(adjacency, graph.y)[graph.unknown]


def symmetric_adjacency(graph: Graph) -> sparse.csr_matrix:
    links = graph.network.links.matrix
    return sparse.csr_matrix(links + links.T)


def networkx_peer(graph: Graph) -> Callable[[str], np.ndarray]:
    import networkx as nx

    built = nx.from_scipy_sparse_array(symmetric_adjacency(graph))
    nx.set_node_attributes(built, {int(node): int(graph.y[node]) for node in graph.known}, "label")
    return lambda name: np.array(getattr(nx.node_classification, name)(built))[graph.unknown]


def accuracies(truth: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> str:
    return f"accuracy {np.mean(ours == truth):.4f} against {np.mean(theirs == truth):.4f}"


def cases() -> Iterator[Case]:
    registry()
    inputs = {
        "cora": cora,
        "20,000 nodes": partial(synthetic, 20_000, 0.6),
        "200,000 nodes, 2M links": partial(synthetic, 200_000, 0.6),
        "200,000 nodes, weaker links": partial(synthetic, 200_000, 0.4),
        "2M nodes, 20M links": partial(synthetic, 2_000_000, 0.6),
    }
    for name, make in inputs.items():
        whole = make()
        graph = whole.with_known_labels(
            np.flatnonzero(np.random.default_rng(1).random(len(whole)) < KNOWN_SHARE)
        )
        agree = partial(accuracies, whole.y[graph.unknown])
        peer = "scikit-network diffusion"
        yield Case(
            "wvrn",
            name,
            partial(kimbal_labels, "wvrn", graph),
            peer,
            partial(sknetwork_labels, graph, symmetric_adjacency(graph)),
            agree,
        )
        yield Case(
            "wvrn from directed links",
            name,
            partial(kimbal_labels, "wvrn", graph, uncached=True),
            peer,
            partial(sknetwork_labels, graph, None),
            agree,
        )
        if len(graph) <= 200_000 and "weaker" not in name:
            run_peer = networkx_peer(graph)
            peers = {"consistency": "local_and_global_consistency"}
            if name == "cora":  # NetworkX's needs a dense row for each known node: 59 GB at 200,000 nodes.
                peers["harmonic"] = "harmonic_function"
            for method, theirs in peers.items():
                yield Case(
                    method,
                    name,
                    partial(kimbal_labels, method, graph, uncached=True),
                    "NetworkX",
                    partial(run_peer, theirs),
                    agree,
                )


def write_files(folder: Path, nodes: int, words: int) -> None:
    """A fifth of the nodes are labelled. A tenth of each node's words are typical of its class."""
    y, sources, targets = planted_partition(nodes)
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"id": np.arange(nodes)})
    if words:
        codes = rng.zipf(1.2, (nodes, words)) % 20_000
        codes = np.where(rng.random(codes.shape) < 0.1, codes // 5 * 5 + y[:, None], codes)
        frame["text"] = [" ".join(f"w{code}" for code in row) for row in codes.tolist()]
    frame["class"] = np.where(rng.random(nodes) < KNOWN_SHARE, np.array(list("abcde"))[y], "")
    frame.to_csv(folder / "nodes.csv", index=False)
    pd.DataFrame({"source": sources, "target": targets}).to_csv(folder / "links.csv", index=False)


def scale() -> None:
    print("| Method | Nodes | Links | Words a node | CPU, s | Peak memory, GB |\n|---|--:|--:|--:|--:|--:|")
    for nodes, words, methods in (
        (200_000, 50, ("cotrain", "pool")),
        (200_000, 0, ("wvrn",)),
        (2_000_000, 0, ("wvrn",)),
    ):
        with tempfile.TemporaryDirectory() as folder:
            # Made by another process, since a child's peak memory starts from its parent's.
            subprocess.run([sys.executable, "-m", __spec__.name, folder, str(nodes), str(words)], check=True)
            for method in methods:
                spec = f'data "nodes.csv"(edges="links.csv") | fit {method}'
                command = [sys.executable, "-m", "kimbal_dsl", "run", "--json", "--jobs", "1", "-e", spec]
                child = subprocess.Popen(
                    command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
                )
                _, status, usage = os.wait4(child.pid, 0)
                assert status == 0, spec
                seconds, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20
                print(
                    f"| {method} | {nodes:,} | {10 * nodes:,} | {words} | {seconds:.1f} | {peak:.2f} |",
                    flush=True,
                )


def rare() -> None:
    """Each pipeline with its own default decision. The time includes reading the graph."""
    print(
        "| Graph | Pipeline | AUC | PR-AUC | Recall | Precision | CPU for each fit, s |\n|---|---|"
        + "--:|" * 5
    )
    for name in RARE_GRAPHS:
        data = f'data "{DATA}/graphs/{name}-nodes.csv.gz"(edges="{DATA}/graphs/{name}-links.csv.gz")'
        for pipeline in RARE_PIPELINES:
            spec = f"{data} | {pipeline} | eval {', '.join(RARE_METRICS)} labelled=50% runs={RARE_RUNS}"
            start = time.process_time()
            scores = kim.run(spec, jobs=1).results.iloc[0]
            seconds = (time.process_time() - start) / (RARE_RUNS + 1)  # The last fit is on all labels.
            cells = (
                name,
                pipeline.replace("|", "\\|"),
                *(f"{scores[metric]:.3f}" for metric in RARE_METRICS),
            )
            print(f"| {' | '.join(cells)} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            report(cases())
        case ["rare"]:
            rare()
        case ["scale"]:
            scale()
        case [folder, nodes, words]:
            write_files(Path(folder), int(nodes), int(words))
