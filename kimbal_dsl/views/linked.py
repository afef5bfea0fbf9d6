"""Linked data for the screen: a graph's figures, co-training by round, `pool`'s weights and each node."""

import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import counted
from kimbal_dsl.graph.relations import KINDS, relation_of
from kimbal_dsl.profiling.report import DataReport
from kimbal_dsl.profiling.roles import names_an_outcome
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.linked import GRAPH_FILE, NODES_FILE, labelled_rows, network_of, read_labels
from kimbal_dsl.store.record import GraphDiagnostics, Result
from kimbal_dsl.views.classes import class_figures, class_scores_grid
from kimbal_dsl.views.results import result_name

_NODES_SHOWN = 8
_MOST_NEIGHBOURS = 200
_MOST_IN_DETAIL = 2
_MOST_SIDE_BY_SIDE = 6
_MOST_ROWS = 20


def graph_blocks(graph: dict[str, Any] | None) -> list[Grid | str]:
    """What `kimbal inspect` says of `DataReport.graph`."""
    if not graph:
        return []
    nodes = counted(graph["nodes"], "node") + f" ({graph['unlabelled']:,} to label)" * bool(
        graph["unlabelled"]
    )
    parts = [nodes, counted(graph["links"], "link" if graph["directed"] else "undirected link")]
    parts += [counted(graph["words"], "word")] * bool(graph["words"])
    parts += [f"{counted(graph['ignored'], 'ignored node')} carrying links"] * bool(graph["ignored"])
    rows = tuple(
        (
            kind,
            *(f"{figures[name]:,}" for name in ("components", "largest", "isolated")),
            "" if figures["agreement"] is None else f"{figures['agreement']:.1%}",
        )
        for kind, figures in graph["kinds"].items()
    )
    return [
        f"A graph of {', '.join(parts)}.",
        Grid(
            ("links", "components", "largest", "isolated nodes", "join equal labels"),
            rows,
            frozenset(range(1, 5)),
        ),
        f"Two labelled nodes drawn at random have equal labels {graph['chance']:.1%} of the time.",
    ]


def _diagnostics(result: Result) -> GraphDiagnostics:
    """The folds' mean where there are folds, since the scores rest on those; else the final fit's."""
    return result.final.diagnostics if result.final and not result.folds else result.diagnostics


def rounds_of(result: Result) -> dict[str, tuple[float, ...]]:
    """Co-training's `round` and the share `labelled` by its end; with `eval`, three held-out accuracies.

    `adopted` is that of the labels given so far. `content` and `links` are what the whole result would be
    if that learner labelled all the nodes left at the round's start.
    """
    curves = _diagnostics(result).curves
    count = len(curves.labelled)
    if not count:
        return {}
    rounds = {"round": tuple(map(float, range(1, count + 1))), "labelled": curves.labelled}
    if any(len(curve) != count for curve in (curves.right, curves.tested, curves.content, curves.links)):
        return rounds
    adopted = tuple(
        right / tested if tested else np.nan
        for right, tested in zip(curves.right, curves.tested, strict=True)
    )
    return rounds | {"adopted": adopted, "content": curves.content, "links": curves.links}


def rounds_grid(result: Result) -> Grid | None:
    if not (rounds := rounds_of(result)):
        return None
    header = ("round", "labelled", "right so far", "content finishes", "links finish")[: len(rounds)]
    rows = tuple(
        (f"{number:.0f}", f"{share:.0%}", *("" if np.isnan(one) else f"{one:.3f}" for one in accuracies))
        for number, share, *accuracies in zip(*rounds.values(), strict=True)
    )
    title = "Co-training by round" + ", with accuracy on hidden labels" * ("adopted" in rounds)
    return Grid(header, rows, frozenset(range(len(header))), title)


def weights_of(result: Result) -> dict[str, float]:
    return _diagnostics(result).weights


def weights_grid(result: Result) -> Grid | None:
    if not (weights := weights_of(result)):
        return None
    rows = tuple((name, f"{weight:.2f}") for name, weight in weights.items())
    title = "How far `pool` trusts each expert" + ", on average over the folds" * bool(result.folds)
    return Grid(("expert", "weight"), rows, frozenset({1}), title)


class NodeBrowser:
    """A graph's nodes, with those that the final fit labelled first. Positions are in that order."""

    header = ("id", "class", "label", "probability", "why")
    figures = frozenset({3})

    def __init__(self, folder: RunFolder, result: Result) -> None:
        data = folder.stored_data(result)
        self._network, self._labels = network_of(data), read_labels(folder, result, data)
        self._given, self._classes = data.table.y, data.table.schema.classes
        first = labelled_rows(data, self._labels)
        self._rows = np.concatenate([first, np.setdiff1d(np.arange(len(data.table)), first)])
        self._places = np.argsort(self._rows)
        chosen = [step.method for step in result.steps if step.verb == "links"]
        self.kind = next((kind for kind in chosen if kind in KINDS), "direct")

    def __len__(self) -> int:
        return len(self._rows)

    def cells(self, at: int) -> tuple[str, ...]:
        row, labels = self._rows[at], self._labels
        name, given = self._network.ids[row], self._given[row]
        if at >= len(labels.labels):
            return (name, self._classes[given], "given", "", "") if given >= 0 else (name, "", "none", "", "")
        label = labels.labels[at]
        return name, self._classes[label], "predicted", f"{labels.proba[at, label]:.2f}", labels.reasons[at]

    def find(self, text: str) -> np.ndarray:
        """The positions of the nodes whose id holds this text, in any letter case."""
        wanted = text.casefold()
        return np.sort(
            self._places[[row for row, name in enumerate(self._network.ids) if wanted in name.casefold()]]
        )

    def neighbours(self, at: int, kind: str = "") -> Grid:
        """A node's neighbours, heaviest first, by the result's own kind of link unless another is named."""
        kind = kind or self.kind
        rows, weights = relation_of(self._network, kind).neighbours(self._rows[at])
        shown = zip(self._places[rows[:_MOST_NEIGHBOURS]], weights, strict=False)
        title = f"{counted(len(rows), 'neighbour')} by {kind} links"
        return Grid(
            ("neighbour", "class", "label", "weight"),
            tuple((*self.cells(place)[:3], f"{weight:g}") for place, weight in shown),
            frozenset({3}),
            title + f", the first {_MOST_NEIGHBOURS}" * (len(rows) > _MOST_NEIGHBOURS),
        )


def linked_summary(folder: RunFolder) -> Iterator[Grid | str]:
    """What `kimbal run` prints of a run on graphs, after its scores. Tables too wide are left out."""
    record = folder.record
    results = {
        result_name(record, result): result
        for result in record.results
        if record.datasets[result.dataset].report.graph and result.status != "failed"
    }
    if len(results) > 1:
        yield from _side_by_side("Recall of each class", "class", results, _recalls, "{:.3f}")
        yield from _side_by_side("How far `pool` trusts each expert", "expert", results, weights_of, "{:.2f}")
    else:
        grids = (make(result) for result in results.values() for make in (class_scores_grid, weights_grid))
        yield from (grid for grid in grids if grid and len(grid.rows) <= _MOST_ROWS)
    rounds = {name: grid for name, result in results.items() if (grid := rounds_grid(result))}
    for name, grid in rounds.items() if len(rounds) <= _MOST_IN_DETAIL else ():
        yield replace(grid, title=f"{grid.title}: {name}") if record.results[1:] else grid
    counts = []
    for name, result in results.items():
        if unreached := _diagnostics(result).unreached:
            text = f"{unreached:,.0f} a fold" if result.folds else f"{unreached:,.0f}"
            counts.append(f"{text} for {name}" if len(results) > 1 else text)
    if 0 < len(counts) <= _MOST_SIDE_BY_SIDE:
        yield f"Nodes that no known label could reach: {'; '.join(counts)}."
    if results and all(
        r.final and r.final.has_model and not r.final.labelled and not r.folds for r in results.values()
    ):
        yield from dict.fromkeys(
            _nothing_to_label(record.datasets[r.dataset].report) for r in results.values()
        )
    yield from _labelled_nodes(folder, results.values())


def _nothing_to_label(report: DataReport) -> str:
    gapped = [one for one in report.columns if one.missing and one.used and one.kind != "text"]
    likely = min(
        gapped, key=lambda one: (not names_an_outcome(one.name), one.kind, -one.missing), default=None
    )
    fix = "Leave some empty, or add `eval labelled=20%`."
    if likely:
        fix = f"To fill in the {counted(likely.missing, 'gap')} in `{likely.name}`, "
        fix += f'write `target="{likely.name}"`. For a score, add `eval labelled=20%`.'
    return f"Every node has a label in the target, `{report.target}`, so none was predicted. {fix}"


def _recalls(result: Result) -> dict[str, float]:
    return {name: own.recall for name, own in class_figures(result).items() if own.recall is not None}


def _side_by_side(
    title: str, corner: str, results: dict[str, Result], read: Callable[[Result], dict[str, float]], form: str
) -> Iterator[Grid]:
    columns = {name: figures for name, result in results.items() if (figures := read(result))}
    keys = dict.fromkeys(key for figures in columns.values() for key in figures)
    if 0 < len(columns) <= _MOST_SIDE_BY_SIDE and len(keys) <= _MOST_ROWS:
        rows = tuple(
            (key, *(form.format(one[key]) if key in one else "" for one in columns.values())) for key in keys
        )
        yield Grid((corner, *columns), rows, frozenset(range(1, len(columns) + 1)), title)


def _labelled_nodes(folder: RunFolder, results: Iterable[Result]) -> Iterator[Grid | str]:
    labelled = {r.model_key: r for r in results if r.final and r.final.labelled}.values()
    for result in labelled:
        assert result.final is not None
        if len(labelled) == 1:
            nodes = NodeBrowser(folder, result)
            first = map(nodes.cells, range(min(result.final.labelled, len(nodes), _NODES_SHOWN)))
            yield Grid(
                ("id", "prediction", "p", "why"), tuple((*one[:2], *one[3:]) for one in first), frozenset({2})
            )
        place = folder.model_folder(result)
        subject = f" by {result_name(folder.record, result)}" if folder.record.results[1:] else ""
        request = f"run `kimbal export {shlex.quote(str(folder.path))} --to graphml`"
        yield (
            f"Labelled {counted(result.final.labelled, 'node')}{subject}: {place / NODES_FILE}\n"
            f"For Gephi: {place / GRAPH_FILE if (place / GRAPH_FILE).exists() else request}"
        )
