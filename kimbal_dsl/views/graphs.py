"""Linked data for the screen: a graph's figures, co-training by round, `pool`'s weights and each node."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.shell import shell_quote
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.graph.network import LINK_KINDS
from kimbal_dsl.graph.relations import get_relation, kind_name, main_kind, shared_kind
from kimbal_dsl.profiling.report import DataReport
from kimbal_dsl.profiling.target import is_target_name
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.node_labels import GRAPH_FILE, NODES_FILE, predicted_rows, read_labels, require_network
from kimbal_dsl.store.record import GraphDiagnostics, Result
from kimbal_dsl.views.classes import class_scores_grid, per_class_scores
from kimbal_dsl.views.link_evidence import link_verdict, links_text
from kimbal_dsl.views.results import result_name

# Limits on what is shown: predicted nodes, a node's neighbors, tables of rounds, columns, and rows.
_MAX_NODES = 8
_MAX_NEIGHBORS = 200
_MAX_ROUND_TABLES = 2
_MAX_SIDE_BY_SIDE = 6
_MAX_ROWS = 20


def graph_blocks(graph: dict[str, Any] | None) -> list[Grid | str]:
    """The graph statistics of `DataReport.graph`, as a table between sentences."""
    if not graph:
        return []
    nodes = pluralize(graph["nodes"], "node")
    if graph["unlabelled"]:
        nodes += f" ({graph['unlabelled']:,} to label)"
    parts = [nodes, links_text(graph)]
    if graph["words"]:
        parts.append(pluralize(graph["words"], "word"))
    if graph["ignored"]:
        parts.append(f"{pluralize(graph['ignored'], 'ignored node')} carrying links")
    # Earlier releases measured no AUC.
    aucs = {"label_auc": "AUC of labels", "degree_auc": "AUC of degree"} if graph.get("auc_error") else {}
    rows = tuple(
        (
            kind,
            *(f"{figures[name]:,}" for name in ("components", "largest", "isolated")),
            "" if figures["agreement"] is None else f"{figures['agreement']:.1%}",
            *(f"{figures[name]:.2f}" for name in aucs),
        )
        for kind, figures in graph["kinds"].items()
    )
    header = ("links", "components", "largest", "isolated nodes", "join equal labels", *aucs.values())
    return [
        f"A graph of {', '.join(parts)}.",
        Grid(header, rows, frozenset(range(1, len(header)))),
        f"Two labelled nodes drawn at random have equal labels {graph['chance']:.1%} of the time.",
        *([link_verdict(graph)] if aucs else []),
    ]


def _diagnostics(result: Result) -> GraphDiagnostics:
    """The folds' mean where there are folds, since the scores rest on those; else the final fit's."""
    return result.final.diagnostics if result.final and not result.folds else result.diagnostics


def cotraining_rounds(result: Result) -> dict[str, tuple[float, ...]]:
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
    """Co-training's learning curves as a table; None for any other method."""
    if not (rounds := cotraining_rounds(result)):
        return None
    header = ("round", "labelled", "right so far", "content finishes", "links finish")[: len(rounds)]
    rows = tuple(
        (
            f"{number:.0f}",
            f"{share:.0%}",
            *("" if np.isnan(accuracy) else f"{accuracy:.3f}" for accuracy in accuracies),
        )
        for number, share, *accuracies in zip(*rounds.values(), strict=True)
    )
    title = "Co-training by round"
    if "adopted" in rounds:
        title += ", with accuracy on hidden labels"
    return Grid(header, rows, frozenset(range(len(header))), title)


def stacking_weights(result: Result) -> dict[str, float]:
    """The stacking weights of `pool`, by base learner; empty for any other method."""
    return _diagnostics(result).weights


def weights_grid(result: Result) -> Grid | None:
    """The stacking weights as a table."""
    if not (weights := stacking_weights(result)):
        return None
    rows = tuple((name, f"{weight:.2f}") for name, weight in weights.items())
    title = "How far `pool` trusts each expert"
    if result.folds:
        title += ", on average over the folds"
    return Grid(("expert", "weight"), rows, frozenset({1}), title)


class NodeBrowser:
    """A graph's nodes, with those that the final fit labelled first. Positions are in that order."""

    header = ("id", "class", "label", "probability", "why")
    numeric_columns = frozenset({3})

    def __init__(self, folder: RunFolder, result: Result) -> None:
        data = folder.stored_data(result)
        self._network, self._labels = require_network(data), read_labels(folder, result, data)
        self._y, self._classes = data.table.y, data.table.schema.classes
        first = predicted_rows(data, self._labels)
        self._rows = np.concatenate([first, np.setdiff1d(np.arange(len(data.table)), first)])
        self._positions = np.argsort(self._rows)
        chosen = [step.method for step in result.steps if step.verb == "links"]
        self.kind = next((kind for kind in chosen if kind in LINK_KINDS), main_kind(self._network))
        if "shared" in chosen and self._network.shared:
            facts = (
                step["shared_by"]
                for step in (result.final.facts if result.final else ())
                if "shared_by" in step
            )
            by = next(facts, self._network.shared)
            self.kind = shared_kind(name for name in self._network.shared if name in by)

    def __len__(self) -> int:
        return len(self._rows)

    def cells(self, position: int) -> tuple[str, ...]:
        """The texts under `header` for one node."""
        row, labels = self._rows[position], self._labels
        name, known_label = self._network.ids[row], self._y[row]
        if position >= len(labels.labels):
            return (
                (name, self._classes[known_label], "given", "", "")
                if known_label >= 0
                else (name, "", "none", "", "")
            )
        label = labels.labels[position]
        return (
            name,
            self._classes[label],
            "predicted",
            f"{labels.proba[position, label]:.2f}",
            labels.reasons[position],
        )

    def find(self, text: str) -> np.ndarray:
        """The positions of the nodes whose id holds this text, in any letter case."""
        wanted = text.casefold()
        return np.sort(
            self._positions[[row for row, name in enumerate(self._network.ids) if wanted in name.casefold()]]
        )

    def neighbors_grid(self, position: int, kind: str = "") -> Grid:
        """A node's neighbours, heaviest first, by the result's own kind of link unless another is named."""
        kind = kind or self.kind
        rows, weights = get_relation(self._network, kind).neighbors(self._rows[position])
        shown = zip(self._positions[rows[:_MAX_NEIGHBORS]], weights, strict=False)
        title = f"{pluralize(len(rows), 'neighbour')} by {kind_name(kind)} links"
        if len(rows) > _MAX_NEIGHBORS:
            title += f", the first {_MAX_NEIGHBORS}"
        return Grid(
            ("neighbour", "class", "label", "weight"),
            tuple((*self.cells(neighbor)[:3], f"{weight:g}") for neighbor, weight in shown),
            frozenset({3}),
            title,
        )


def graph_summary(folder: RunFolder) -> Iterator[Grid | str]:
    """What `kimbal run` prints of a run on graphs, after its scores. Tables too wide are left out."""
    record = folder.record
    results = {
        result_name(record, result): result
        for result in record.results
        if record.datasets[result.dataset].report.graph and result.status != "failed"
    }
    if len(results) > 1:
        yield from _side_by_side("Recall of each class", "class", results, _recalls, "{:.3f}")
        yield from _side_by_side(
            "How far `pool` trusts each expert", "expert", results, stacking_weights, "{:.2f}"
        )
    else:
        grids = (make(result) for result in results.values() for make in (class_scores_grid, weights_grid))
        yield from (grid for grid in grids if grid and len(grid.rows) <= _MAX_ROWS)
    rounds = {name: grid for name, result in results.items() if (grid := rounds_grid(result))}
    for name, grid in rounds.items() if len(rounds) <= _MAX_ROUND_TABLES else ():
        yield replace(grid, title=f"{grid.title}: {name}") if record.results[1:] else grid
    counts = []
    for name, result in results.items():
        if unreached := _diagnostics(result).unreached:
            text = f"{unreached:,.0f} a fold" if result.folds else f"{unreached:,.0f}"
            counts.append(f"{text} for {name}" if len(results) > 1 else text)
    if 0 < len(counts) <= _MAX_SIDE_BY_SIDE:
        yield f"Nodes that no known label could reach: {'; '.join(counts)}."
    if results and all(_achieved_nothing(result) for result in results.values()):
        yield from dict.fromkeys(
            _nothing_to_label_text(record.datasets[r.dataset].report) for r in results.values()
        )
    yield from _predicted_node_blocks(folder, results.values())


def _achieved_nothing(result: Result) -> bool:
    """Whether a fit gave no score and labelled no node, and its model is not one for new graphs."""
    final, scores_new_graphs = result.final, any(step.verb == "aggregate" for step in result.steps)
    return bool(final and final.has_model and not (final.labelled or result.folds or scores_new_graphs))


def _nothing_to_label_text(report: DataReport) -> str:
    """Say that no node lacked a label, and suggest a column with gaps as the target."""
    with_missing = [
        column for column in report.columns if column.missing and column.used and column.kind != "text"
    ]
    likely = min(
        with_missing,
        key=lambda column: (not is_target_name(column.name), column.kind, -column.missing),
        default=None,
    )
    fix = "Leave some empty, or add `eval labelled=20%`."
    if likely:
        fix = f"To fill in the {pluralize(likely.missing, 'gap')} in `{likely.name}`, "
        fix += f'write `target="{likely.name}"`. For a score, add `eval labelled=20%`.'
    return f"Every node has a label in the target, `{report.target}`, so none was predicted. {fix}"


def _recalls(result: Result) -> dict[str, float]:
    return {
        name: scores.recall for name, scores in per_class_scores(result).items() if scores.recall is not None
    }


def _side_by_side(
    title: str,
    row_header: str,
    results: dict[str, Result],
    get_values: Callable[[Result], dict[str, float]],
    template: str,
) -> Iterator[Grid]:
    """Yield a table with a column of values for each result, unless it would be empty or too large."""
    columns = {name: figures for name, result in results.items() if (figures := get_values(result))}
    keys = dict.fromkeys(key for figures in columns.values() for key in figures)
    if 0 < len(columns) <= _MAX_SIDE_BY_SIDE and len(keys) <= _MAX_ROWS:
        rows = tuple(
            (key, *(template.format(values[key]) if key in values else "" for values in columns.values()))
            for key in keys
        )
        yield Grid((row_header, *columns), rows, frozenset(range(1, len(columns) + 1)), title)


def _predicted_node_blocks(folder: RunFolder, results: Iterable[Result]) -> Iterator[Grid | str]:
    """Where each final fit's node predictions are saved and, if there is one fit, the first few."""
    labelled = {r.model_key: r for r in results if r.final and r.final.labelled}.values()
    for result in labelled:
        assert result.final is not None
        if len(labelled) == 1:
            nodes = NodeBrowser(folder, result)
            first = map(nodes.cells, range(min(result.final.labelled, len(nodes), _MAX_NODES)))
            yield Grid(
                ("id", "prediction", "p", "why"),
                tuple((*cells[:2], *cells[3:]) for cells in first),
                frozenset({2}),
            )
        model_folder = folder.model_folder(result)
        subject = f" by {result_name(folder.record, result)}" if folder.record.results[1:] else ""
        request = f"run `kimbal export {shell_quote(folder.path)} --to graphml`"
        yield (
            f"Labelled {pluralize(result.final.labelled, 'node')}{subject}: {model_folder / NODES_FILE}\n"
            f"For Gephi: {model_folder / GRAPH_FILE if (model_folder / GRAPH_FILE).exists() else request}"
        )
