"""`aggregate neighbours`: its growth with the links, and its speed beside GraphSAGE.

Run `python -m benchmarks.aggregation`, or add `peer`, which takes minutes and runs GraphSAGE in the Python of
`--peer-python`. That needs torch-geometric. `python -m benchmarks.graphs rare` has the scores.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.metrics import average_precision_score, roc_auc_score
from threadpoolctl import threadpool_limits

from benchmarks.harness import DATA, best_time, extra_megabytes
from kimbal_dsl.datasets.loading import load
from kimbal_dsl.engine.fitting import FitState, fit_chains
from kimbal_dsl.graph.network import CSRMatrix, Network
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.methods.declare import Context, Step
from kimbal_dsl.methods.graphs.aggregate import aggregate_nodes
from kimbal_dsl.methods.graphs.graph import Graph
from kimbal_dsl.methods.model_selection import stratified_folds
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.table import Column, Schema, Table

METRICS = {"tolokers": roc_auc_score, "twitch_de": average_precision_score}


def read_graph(name: str) -> Graph:
    options = DataOptions(edges=f"{name}-links.csv.gz")
    dataset = load(f"{name}-nodes.csv.gz", options, DATA / "graphs", quoted=True)
    return Graph(dataset.table, dataset.links)


def half_labeled(graph: Graph, seed: int) -> Graph:
    return graph.with_known_labels(stratified_folds(graph.y, 2, np.random.default_rng(seed))[0])


def without_cache(graph: Graph) -> Graph:
    return replace(graph, network=replace(graph.network))


def risks(graph: Graph) -> np.ndarray:
    """The calibrated risks of the unknown nodes."""
    chain = Step.of("aggregate", "neighbours"), Step.of("fit", "gbm")
    [(_, fit)] = fit_chains(FitState.from_graph(graph), [chain], (0,), inspected=False)
    return fit.predict_nodes(graph.unknown).proba[:, graph.nodes.schema.positive]


def score(name: str, whole: Graph, graph: Graph, risk: np.ndarray) -> float:
    return METRICS[name](whole.y[graph.unknown] == whole.nodes.schema.positive, risk)


def peer(python: str) -> None:
    print("| Graph | `aggregate` and `gbm`, s | Score | GraphSAGE, s | Score | Ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in METRICS:
        whole = read_graph(name)
        graph = half_labeled(whole, 0)
        ours, risk = best_time(lambda graph=graph: risks(without_cache(graph)), least=3)
        y = np.where(graph.y < 0, -1, graph.y == graph.nodes.schema.positive)
        with tempfile.TemporaryDirectory() as folder:
            given, answer = Path(folder, "graph.npz"), Path(folder, "answer.npz")
            np.savez(given, X=graph.nodes.X, y=y, links=np.array(graph.relation.adjacency.matrix.nonzero()))
            subprocess.run(
                [python, "-W", "ignore", Path(__file__).with_name("graphsage.py"), given, answer], check=True
            )
            theirs = dict(np.load(answer))
        own, other = (score(name, whole, graph, r) for r in (risk, theirs["risks"][graph.unknown]))
        seconds = float(theirs["seconds"])
        print(
            f"| {name} | {ours:.2f} | {own:.3f} | {seconds:.1f} | {other:.3f} | {seconds / ours:.0f}× |",
            flush=True,
        )


def random_graph(n_nodes: int, n_links: int) -> Graph:
    """With 20 columns of numbers, and half of its labels."""
    rng = np.random.default_rng(0)
    sources = rng.integers(n_nodes, size=n_links)
    targets = (sources + rng.integers(1, n_nodes, n_links)) % n_nodes
    links = CSRMatrix.of(sparse.coo_array((np.ones(n_links), (sources, targets)), (n_nodes, n_nodes)))
    network = Network(tuple(map(str, range(n_nodes))), links, True, CSRMatrix.empty(n_nodes), ())
    schema = Schema(tuple(Column(f"x{j}") for j in range(20)), "y", ("0", "1"), 1)
    table = Table.of(rng.normal(size=(n_nodes, 20)), rng.random(n_nodes) < 0.05, schema)
    return half_labeled(Graph(table, network), 0)


def aggregate(graph: Graph) -> None:
    aggregate_nodes(graph, Context()).table(graph.known)


def scale() -> None:
    print("| Nodes | Links | First fold, s | Later folds, s | Extra MB |")
    print("|--:|--:|--:|--:|--:|")
    aggregate(random_graph(100, 1000))  # Compiles.
    for n_nodes, n_links in (
        (20_000, 200_000),
        (200_000, 2_000_000),
        (400_000, 4_000_000),
        (1_000_000, 2_000_000),
    ):
        graph = random_graph(n_nodes, n_links)
        first, _ = best_time(lambda graph=graph: aggregate(without_cache(graph)))
        megabytes = extra_megabytes(partial(aggregate, graph))
        later, _ = best_time(partial(aggregate, graph))
        print(f"| {n_nodes:,} | {n_links:,} | {first:.2f} | {later:.2f} | {megabytes:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["scale"])
    parser.add_argument("--peer-python", default=sys.executable)
    arguments = parser.parse_args()
    parts = {"peer": partial(peer, arguments.peer_python), "scale": scale}
    registry()
    with threadpool_limits(1):
        for name in arguments.parts:
            parts[name]()
            print()


if __name__ == "__main__":
    main()
