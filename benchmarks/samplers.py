"""Every sampler through `kim.sampler`, and the search and K-means beneath them, beside their peers.

Words on the command line keep only the cases whose work and input hold them all, as in `smote 30,000`.
The word `release` runs only `ksi` beside an earlier kimbal, whose Python `$KIMBAL_BENCHMARK_RELEASE` names.
"""

import json
import logging
import multiprocessing
import os
import resource
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from imblearn import over_sampling as over
from imblearn import under_sampling as under
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors

import kimbal_dsl as kim
from benchmarks.harness import DATA, Case, report
from benchmarks.tables import made_table
from kimbal_dsl.core.thread_limits import SINGLE_THREAD_ENV
from kimbal_dsl.methods.neighbors.kmeans import kmeans
from kimbal_dsl.methods.neighbors.nearest import kneighbors_excluding_self
from kimbal_dsl.methods.neighbors.points import MetricSpace

PEER_CPU_SECONDS = 30  # After which a slow peer is stopped.
STOPPED = "peer stopped, so the ratio is a lower bound"

# Each sampler's peer, and the number of cells from which that peer runs under the CPU limit.
PEERS: dict[str, tuple[Callable[[], Any], float]] = {
    "undersample": (under.RandomUnderSampler, np.inf),
    "oversample": (over.RandomOverSampler, np.inf),
    "smote": (over.SMOTE, np.inf),
    "borderline": (over.BorderlineSMOTE, np.inf),
    "adasyn": (over.ADASYN, np.inf),
    "tomek": (under.TomekLinks, 2e6),
    "enn": (under.EditedNearestNeighbours, 2e6),
    "ncl": (under.NeighbourhoodCleaningRule, 2e6),
    "kmeans": (partial(under.ClusterCentroids, voting="hard"), 2e6),
    "cnn": (under.CondensedNearestNeighbour, 1e5),
}
# Rows, columns and rare share.
KSI_SHAPES = (
    (300_000, 20, 0.05),
    *((rows, 30, share) for share in (0.05, 0.002) for rows in (30_000, 300_000)),
)
EXACT = ("tomek", "enn", "ncl")
WITHOUT_PEER = (
    *("safe_level", "kmeans(cluster=kmedoids)", "kmeans(cluster=hierarchical)", "ipf", "ef", "inffc"),
    *("smote_ipf", "ksi", "ksi(filter=ef)", "ksi(filter=inffc)"),
)


@cache
def numeric_data(rows: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    table = made_table(rows, width)
    return table.X, table.y.astype(np.int64)


@cache
def mixed_data(rows: int, width: int) -> tuple[pd.DataFrame, np.ndarray]:
    """A quarter of the columns are categories."""
    X, y = numeric_data(rows, width)
    frame = pd.DataFrame(X).add_prefix("x")
    for name in frame.columns[: width // 4]:
        frame[name] = pd.qcut(frame[name], 6, labels=list("abcdef"))
    return frame, y


def run_with_cpu_limit(work: Callable[[], Any]) -> Any:
    """The answer of `work`, or None if it passed the CPU limit."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def child() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (PEER_CPU_SECONDS, PEER_CPU_SECONDS))
        sender.send(work())

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        return None
    finally:
        process.join()
        assert process.exitcode is not None and process.exitcode <= 0, "the peer failed"


def assert_same_rows(ours: Any, theirs: Any) -> str:
    if theirs is None:
        return STOPPED
    np.testing.assert_array_equal(np.sort(ours[0][:, 0]), np.sort(theirs[0][:, 0]))
    return "same rows"


def compare_class_counts(ours: Any, theirs: Any) -> str:
    if theirs is None:
        return STOPPED
    return " against ".join(" + ".join(f"{rows:,}" for rows in np.bincount(y)) for _, y in (ours, theirs))


def sampler_case(
    group: str, call: str, data: Callable[..., Any], shape: tuple[int, int], **peer: Any
) -> Case:
    def ours() -> Any:
        return kim.sampler(call, random_state=0).fit_resample(*data(*shape))

    return Case(group, f"`{call}`, {shape[0]:,} × {shape[1]}", ours, **peer)


def imblearn_case(group: str, call: str, shape: tuple[int, int]) -> Case:
    make, slow_from = PEERS[call]

    def theirs() -> Any:
        return make().fit_resample(*numeric_data(*shape))

    peer = partial(run_with_cpu_limit, theirs) if shape[0] * shape[1] >= slow_from else theirs
    agree = assert_same_rows if call in EXACT else compare_class_counts
    return sampler_case(
        group, call, numeric_data, shape, peer_name=type(make()).__name__, peer=peer, agree=agree
    )


def smotenc_case(shape: tuple[int, int]) -> Case:
    def peer() -> Any:
        return over.SMOTENC("auto").fit_resample(*mixed_data(*shape))

    return sampler_case(
        "Mixed columns",
        "smote",
        mixed_data,
        shape,
        peer_name="SMOTENC",
        peer=peer,
        agree=compare_class_counts,
    )


def smote_variants_case(call: str, shape: tuple[int, int]) -> Case:
    from smote_variants import SMOTE_IPF

    logging.getLogger("smote_variants").setLevel(logging.ERROR)
    peer = partial(run_with_cpu_limit, lambda: SMOTE_IPF(random_state=0).sample(*numeric_data(*shape)))
    return sampler_case(
        "Filtered SMOTE",
        call,
        numeric_data,
        shape,
        peer_name="SMOTE_IPF",
        peer=peer,
        agree=compare_class_counts,
    )


def neighbors_case(rows: int, width: int, algorithm: str) -> Case:
    table = made_table(rows, width)
    rare = np.flatnonzero(table.y)

    def peer() -> np.ndarray:
        index = NearestNeighbors(n_neighbors=6, algorithm=algorithm).fit(table.X)
        return index.kneighbors(table.X[rare], return_distance=False)[:, 1:]

    def agree(ours: np.ndarray, theirs: np.ndarray) -> str:
        np.testing.assert_array_equal(ours, theirs)
        return "same rows"

    def ours() -> np.ndarray:
        return kneighbors_excluding_self(MetricSpace(table).points(), 5, rare).rows

    return Case("Neighbours of the rare rows", f"{rows:,} × {width}", ours, algorithm, peer, agree)


def kmeans_case(rows: int, width: int, k: int) -> Case:
    table = made_table(rows, width)

    def agree(ours: float, theirs: float) -> str:
        assert ours < 1.1 * theirs
        return f"spread {ours / theirs:.3f} of the peer's"

    return Case(
        "K-means",
        f"{rows:,} × {width}, k = {k:,}",
        lambda: kmeans(MetricSpace(table).points(), k, np.random.default_rng(0)).squared_distances.sum(),
        "KMeans",
        lambda: KMeans(k, random_state=0).fit(table.X).inertia_,
        agree,
    )


def cases() -> Iterator[Case]:
    groups = {
        "Samplers": ((30_000, 20), (200_000, 20)),
        "Small tables": ((600, 8),),
        "Wide tables": ((5_000, 300),),
    }
    for group, shapes in groups.items():
        yield from (imblearn_case(group, call, shape) for shape in shapes for call in PEERS)
    yield from map(smotenc_case, ((600, 8), (30_000, 20)))
    for shape in ((600, 8), (10_000, 20)):
        yield from (smote_variants_case(call, shape) for call in ("smote_ipf", "ksi"))
    yield from (sampler_case("Without a peer", call, numeric_data, (200_000, 20)) for call in WITHOUT_PEER)
    yield neighbors_case(200_000, 20, "brute")
    yield neighbors_case(200_000, 6, "kd_tree")
    yield neighbors_case(20_000, 200, "brute")
    yield neighbors_case(600, 8, "kd_tree")
    for job in ((600, 8, 2), (200_000, 20, 2), (20_000, 20, 1000)):
        yield kmeans_case(*job)


def ksi_beside_release(release: str) -> None:
    """Print the time of `ksi` in this kimbal and in an earlier one, and the G-mean of a tree after it."""
    tables = {name: [DATA / "tables" / f"{name}.parquet"] for name in ("caravan", "cells", "crash")}
    for rows, width, share in KSI_SHAPES:
        tables[f"{rows:,} × {width}, {share:.1%} rare"] = [str(rows), str(width), str(share)]
    folder = Path(__file__).parent
    print("| `ksi` on | Seconds | Earlier release | Ratio | G-mean | Earlier release |\n|---|" + "--:|" * 5)
    for name, words in tables.items():
        (ours, our_gmean), (theirs, their_gmean) = (
            json.loads(
                subprocess.check_output(
                    [python, "-P", folder / "ksi_fit.py", *words],
                    env=os.environ | SINGLE_THREAD_ENV | {"PYTHONPATH": path},
                )
            )
            for python, path in ((sys.executable, str(folder.parent)), (release, ""))
        )
        cells = f"{ours:.3g} | {theirs:.3g} | {theirs / ours:.1f}× | {our_gmean:.3f} | {their_gmean:.3f}"
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    wanted = sys.argv[1:]
    if wanted != ["release"]:
        report(case for case in cases() if all(word in f"{case.group} {case.name}" for word in wanted))
    if wanted in ([], ["release"]):
        print()
        if release := os.environ.get("KIMBAL_BENCHMARK_RELEASE"):
            ksi_beside_release(release)
        else:
            print("Set `KIMBAL_BENCHMARK_RELEASE` to time `ksi` beside an earlier release.")
