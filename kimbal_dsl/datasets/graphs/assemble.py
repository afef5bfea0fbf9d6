"""Builds a Dataset from what any graph reader gives."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from kimbal_dsl.core.errors import KimbalError, format_names, suggest
from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.datasets.encode import encode
from kimbal_dsl.datasets.graphs.labels import check_unlabelled_class, target_notes
from kimbal_dsl.datasets.graphs.raw_graph import ADDED_BY_RUN, NODE_ID, RawGraph, adjacency_matrix
from kimbal_dsl.datasets.graphs.words import count_words
from kimbal_dsl.datasets.notes import role_note
from kimbal_dsl.datasets.preparation import column_names_with_derived
from kimbal_dsl.graph.network import CSRMatrix, Network
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.raw import RawTable, find_column
from kimbal_dsl.parsing.arrow import is_text, text_array, text_buffers
from kimbal_dsl.parsing.distinct import tidy_texts
from kimbal_dsl.parsing.matching import match_categories
from kimbal_dsl.profiling.report import DataReport, Role
from kimbal_dsl.schema.hints import MissingValues
from kimbal_dsl.schema.infer import read_categories

_LINKING = "a link, in `links shared`"
# Node classifiers hold a probability for each node and class.
_MAX_PROBABILITIES = 100_000_000


def assemble(graph: RawGraph, options: DataOptions) -> Dataset:
    """Encode the nodes as a table, and join their words and links to it.

    Nodes of the classes in `ignore=` are left out of the table, and come last in the adjacency matrix.
    """
    from kimbal_dsl.graph.statistics import graph_statistics  # It loads Numba, which a table does not need.

    raw = graph.nodes
    options, target = _resolve_names(graph, options)
    is_ignored = _ignored_nodes(raw, target, options)
    kept = np.flatnonzero(~is_ignored)
    nodes = raw.take(kept) if is_ignored.any() else raw
    metadata = {name: why for name, why in graph.metadata.items() if name not in (*options.keep, target)}
    shared, shared_notes = _shared_values(nodes, options, target)
    metadata |= {name: _LINKING for name in shared if name not in (*options.keep, *options.use)}
    named_text = (*graph.text, *options.text)
    # Text that `use=` names is used as words, not as a column of the table.
    use = (target, *(name for name in options.use if name not in named_text)) if options.use else ()
    not_features = (*options.drop, *metadata, *(name for name in named_text if name not in options.keep))
    dataset = encode(
        replace(nodes, columns=dict(nodes.columns)),
        replace(options, target=target, use=use, drop=not_features),
        keep_unlabelled=True,
        linked_by=shared if graph.is_table else (),
    )
    if sources := [name for name in shared if name in dataset.preparation.sources_of(target)]:
        raise KimbalError(
            f"`{target}` is derived from `{sources[0]}`, so links by it would give the class away",
            "take it out of `by=`",
        )
    report = dataset.report
    if len(kept) * len(report.classes) > _MAX_PROBABILITIES:
        raise KimbalError(
            f"{raw.title} has {len(kept):,} nodes in {len(report.classes):,} classes, "
            f"and the limit for their product is {_MAX_PROBABILITIES:,}",
            "merge the rare classes, or use part of the graph",
        )
    label_notes = [] if target in options.categorical else check_unlabelled_class(report)
    label_notes += [] if options.target else target_notes(report, metadata)

    prose = [
        column.name for column in report.columns if column.kind == "text" and column.name not in metadata
    ]
    if graph.is_table:  # As in any table, prose is left out, since new rows could not be scored by words.
        prose = []
    text = [name for name in dict.fromkeys((*named_text, *prose)) if name not in options.drop]
    if options.use:
        text = [name for name in text if name in (*options.use, *options.text)]
    words, vocabulary = CSRMatrix.empty(len(kept)), tuple[str, ...]()
    if graph.words:
        words, vocabulary = CSRMatrix.of(graph.words[0].matrix[kept]), graph.words[1]
    elif text:
        words, vocabulary = count_words([nodes.columns[name] for name in text])
    links, link_notes = adjacency_matrix(graph.links, np.argsort(np.argsort(is_ignored, kind="stable")))

    link_notes = shared_notes + ([] if graph.is_table else link_notes)

    # Exported GraphML needs the text of the columns that the table cannot give back as they were.
    without_text = {target, *graph.metadata, *graph.text, *options.drop}
    without_text |= {
        column.name
        for column in dataset.table.schema.columns
        if not (column.is_date or column.unit or column.order)
    }
    without_text -= shared.keys()
    attributes = {
        name: _string_buffers(cells) for name, cells in nodes.columns.items() if name not in without_text
    }
    ids = tuple(graph.ids[row] for row in kept.tolist())
    network = Network(ids, links, graph.links.directed, words, vocabulary, attributes, shared, graph.is_table)
    id_column = next((name for name, why in graph.metadata.items() if why == NODE_ID), "")
    network = replace(network, id_column=id_column, missing=options.missing)
    report = replace(
        _graph_report(report, metadata, text, [*graph.notes, *link_notes, *label_notes]),
        rows=raw.rows,
        graph=graph_statistics(network, dataset.table),
    )
    return replace(dataset, report=report, links=network, source_rows=kept if is_ignored.any() else None)


def _resolve_names(graph: RawGraph, options: DataOptions) -> tuple[DataOptions, str]:
    """The options with columns named as the source names them, and the target."""
    raw = graph.nodes
    if not raw.rows:
        raise KimbalError(f"{raw.title} has no nodes", "give at least two, with labels")
    resolve = partial(find_column, names=column_names_with_derived(raw, options), title=raw.title)
    target = resolve(options.target or raw.target or "")
    text, keep, drop, categorical = (
        tuple(map(resolve, names))
        for names in (options.text, options.keep, options.drop, options.categorical)
    )
    if derived := next((name for name in text if name not in raw.columns), None):
        raise KimbalError(f"`text=` names `{derived}`, which is derived", "name the source's own free text")
    if options.ignore and target not in raw.columns:
        raise KimbalError("`ignore=` does not apply to a derived target", "hide those labels with `where`")
    if target in (*text, *graph.text) or graph.metadata.get(target, ADDED_BY_RUN) != ADDED_BY_RUN:
        raise KimbalError(
            f"`{target}` cannot be both the target and an id or text", "name the labels with `target=`"
        )
    use = tuple(map(resolve, options.use))
    return replace(options, text=text, keep=keep, drop=drop, categorical=categorical, use=use), target


def _shared_values(
    raw: RawTable, options: DataOptions, target: str
) -> tuple[dict[str, np.ndarray], list[str]]:
    """`Network.shared` for the columns of each `links shared`, and notes on them."""
    # It loads Numba, which a table does not need.
    from kimbal_dsl.datasets.graphs.shared import SharedValues, require_shared_value, shared_value_notes

    known, columns = column_names_with_derived(raw, options), dict[str, SharedValues]()
    for written in options.shared_by:
        names = list(dict.fromkeys(find_column(name, known, raw.title) for name in written))
        for name in names:
            if name == target:
                raise KimbalError(
                    f"`links shared` names the target, `{target}`, so the links would give the class away",
                    "take it out of `by=`, or name the column to predict with `target=`",
                )
            if name not in raw.columns:
                raise KimbalError(
                    f"`links shared` names `{name}`, which is derived", "name columns of the source itself"
                )
            columns[name] = columns.get(name) or SharedValues.read(raw, name, options.missing)
        require_shared_value([columns[name] for name in names], raw.title)
    notes = list(shared_value_notes(list(columns.values())))
    return {name: column.codes for name, column in columns.items()}, notes


def _string_buffers(column: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """A column's text as Arrow lays it out: UTF-8 bytes and offsets."""
    texts = column.combine_chunks() if is_text(column) else text_array(tidy_texts(column))
    utf8, offsets = text_buffers(texts.fill_null(""))
    return utf8.copy(), offsets.astype(np.int64)


def _ignored_nodes(raw: RawTable, target: str, options: DataOptions) -> np.ndarray:
    """The mask of the nodes whose class `ignore=` names."""
    if not options.ignore:
        return np.zeros(raw.rows, np.bool_)
    missing = MissingValues(options.missing, raw.columns, raw.title).words(target)
    labels = read_categories(target, raw.columns[target], missing)
    classes = labels.categories or ()
    codes = match_categories(options.ignore, classes)
    if -1 in codes:
        unknown = options.ignore[codes.index(-1)]
        raise KimbalError(
            f"`ignore=` names `{unknown}`, which is no class of {raw.title}", suggest(unknown, classes)
        )
    if len(classes) - len(set(codes)) < 2:
        raise KimbalError(
            f"`ignore=` leaves fewer than two of the classes {format_names(classes)}", "ignore fewer"
        )
    return np.isin(labels.cells, codes)


def _graph_report(
    report: DataReport, metadata: dict[str, str], text: list[str], notes: list[str]
) -> DataReport:
    """The table's report as a graph's: text is used, and metadata is shown with its own reason."""
    columns = []
    for column in report.columns:
        if column.name in text:
            column = replace(column, kind="text", used=True, reason="", role=Role.FEATURE)
        elif column.name in metadata:
            column = replace(
                column, kind="identifier", reason=metadata[column.name], role=Role.GRAPH_METADATA
            )
        columns.append(column)
    kept = [note for note in report.notes if note != role_note(report.columns, Role.FREE_TEXT)]
    if any(column.role is Role.FREE_TEXT for column in columns):
        kept.append(role_note(columns, Role.FREE_TEXT))
    return replace(report, columns=tuple(columns), notes=(*kept, *notes))
