"""From what any reader of linked data found to a Dataset."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from scipy import sparse

from kimbal_dsl.core.errors import KimbalError, format_names, suggest
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.datasets.dataset import Dataset
from kimbal_dsl.datasets.encode import encode
from kimbal_dsl.datasets.graphs.words import count_words
from kimbal_dsl.datasets.notes import role_note
from kimbal_dsl.graph.network import CSRMatrix, Network
from kimbal_dsl.graph.statistics import graph_statistics
from kimbal_dsl.io.options import DataOptions
from kimbal_dsl.io.raw import RawTable, find_column
from kimbal_dsl.parsing.arrow import is_text, letters_of, strings
from kimbal_dsl.parsing.distinct import tidy_texts
from kimbal_dsl.parsing.matching import positions
from kimbal_dsl.parsing.missing import missing_words
from kimbal_dsl.profiling.report import DataReport, Role
from kimbal_dsl.profiling.target import is_target_name
from kimbal_dsl.schema.fields import read_categories

WRITTEN = "written by an earlier run"
_MOST_BELIEFS = 100_000_000


@dataclass(frozen=True, eq=False)
class RawLinks:
    """Each link's ends as positions among the nodes, or -1 for an end that names no node."""

    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None = None
    directed: bool = True


@dataclass(frozen=True, eq=False)
class RawGraph:
    """`nodes` declares its target. `roles` says what its columns are for that are not content."""

    nodes: RawTable
    ids: list[str]
    links: RawLinks
    roles: dict[str, str]
    text: tuple[str, ...] = ()
    words: tuple[CSRMatrix, tuple[str, ...]] | None = None
    notes: tuple[str, ...] = ()


def require_distinct(ids: list[str], title: str) -> None:
    distinct = set(ids)
    if "" in distinct:
        raise KimbalError(f"node {ids.index('') + 1:,} of {title} has no id", "give every node an id")
    if len(distinct) < len(ids):
        repeated = [name for name, times in Counter(ids).items() if times > 1]
        first = ids.index(repeated[0])
        raise KimbalError(
            f"{title} repeats {pluralize(len(repeated), 'node id')}: `{repeated[0][:80]}` is in rows "
            f"{first + 1:,} and {ids.index(repeated[0], first + 1) + 1:,}",
            "keep one row for each node or, if these are not the ids, name their column with `id=`",
        )


def assemble(graph: RawGraph, options: DataOptions) -> Dataset:
    raw = graph.nodes
    if not raw.rows:
        raise KimbalError(f"{raw.title} has no nodes", "give at least two, with labels")
    spelled = partial(find_column, names=raw.columns, title=raw.title)
    target = spelled(options.target or raw.target or "")
    named, keep, drop = (tuple(map(spelled, names)) for names in (options.text, options.keep, options.drop))
    options = replace(options, text=named, keep=keep, drop=drop)
    if target in (*options.text, *graph.text) or graph.roles.get(target, WRITTEN) != WRITTEN:
        raise KimbalError(
            f"`{target}` cannot be both the target and an id or text", "name the labels with `target=`"
        )
    ignored = _ignored(raw, target, options)
    kept = np.flatnonzero(~ignored)
    columns = {name: one.take(kept) if ignored.any() else one for name, one in raw.columns.items()}
    roles = {name: role for name, role in graph.roles.items() if name not in (*options.keep, target)}
    asked = dict.fromkeys((*graph.text, *options.text))
    dataset = encode(
        replace(raw, columns=dict(columns), rows=len(kept)),
        replace(
            options,
            target=target,
            drop=(*options.drop, *roles, *(name for name in asked if name not in options.keep)),
        ),
        keep_unlabelled=True,
    )
    if len(kept) * (classes := len(dataset.report.classes)) > _MOST_BELIEFS:
        raise KimbalError(
            f"{raw.title} has {len(kept):,} nodes in {classes:,} classes, "
            f"and the limit for their product is {_MOST_BELIEFS:,}",
            "merge the rare classes, or use part of the graph",
        )
    prose = [one.name for one in dataset.report.columns if one.kind == "text" and one.name not in roles]
    text = [name for name in dict.fromkeys((*asked, *prose)) if name not in options.drop]
    words, vocabulary = CSRMatrix.empty(len(kept)), tuple[str, ...]()
    if graph.words:
        words, vocabulary = CSRMatrix.of(graph.words[0].matrix[kept]), graph.words[1]
    elif text:
        words, vocabulary = count_words([columns[name] for name in text])
    links, notes = _link_matrix(graph.links, np.argsort(np.argsort(ignored, kind="stable")))
    held = {target, *graph.roles, *graph.text, *options.drop}
    held |= {one.name for one in dataset.table.schema.columns if not one.is_date and not one.unit}
    attributes = {name: _as_text(cells) for name, cells in columns.items() if name not in held}
    ids = tuple(graph.ids[at] for at in kept.tolist())
    network = Network(ids, links, graph.links.directed, words, vocabulary, attributes)
    notes += [] if options.target else _target_notes(dataset.report, roles)
    report = replace(
        _with_roles(dataset.report, roles, text, [*graph.notes, *notes]),
        rows=raw.rows,
        graph=graph_statistics(network, dataset.table),
    )
    return replace(dataset, report=report, links=network, source_rows=kept if ignored.any() else None)


def _target_notes(report: DataReport, roles: dict[str, str]) -> list[str]:
    """A note if another column than the default target looks like labels: named so, and with gaps."""
    partly_filled = (column.name for column in report.columns if column.missing and column.name not in roles)
    others = list(filter(is_target_name, partly_filled))
    if not others or is_target_name(report.target):
        return []
    advice = f"If you meant {format_names(others)}, set `target=`."
    return [f"The target is the last column, `{report.target}`. {advice}"]


def _as_text(column: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    texts = column.combine_chunks() if is_text(column) else strings(tidy_texts(column))
    letters, ends = letters_of(texts.fill_null(""))
    return letters.copy(), ends.astype(np.int64)


def _ignored(raw: RawTable, target: str, options: DataOptions) -> np.ndarray:
    if not options.ignore:
        return np.zeros(raw.rows, np.bool_)
    labels = read_categories(target, raw.columns[target], missing_words(options.missing))
    classes = labels.categories or ()
    codes = positions(options.ignore, classes)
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


def _link_matrix(links: RawLinks, place: np.ndarray) -> tuple[CSRMatrix, list[str]]:
    """Repeated links add up. `place` is each node's row."""
    weights = np.ones(len(links.sources), np.float32) if links.weights is None else links.weights
    loose = (links.sources < 0) | (links.targets < 0)
    looped = ~loose & (links.sources == links.targets)
    sound = ~loose & ~looped & (weights > 0)
    ends = (place.astype(np.int32)[end[sound]] for end in (links.sources, links.targets))
    matrix = sparse.coo_array((weights[sound], tuple(ends)), (len(place), len(place))).tocsr()
    skipped = [
        pluralize(int(mask.sum()), *nouns)
        for mask, nouns in (
            (loose, ("link to a missing node", "links to missing nodes")),
            (looped, ("self-link",)),
        )
        if mask.any()
    ]
    notes = [f"Skipped {' and '.join(skipped)}."] if skipped else []
    if not sound.any():
        notes.append("No link joins two nodes.")
    return CSRMatrix.of(matrix if links.directed else matrix + matrix.T), notes


def _with_roles(report: DataReport, roles: dict[str, str], text: list[str], notes: list[str]) -> DataReport:
    columns = tuple(
        replace(one, kind="text", used=True, reason="", role=Role.FEATURE)
        if one.name in text
        else replace(one, kind="identifier", reason=roles[one.name], role=Role.GRAPH_METADATA)
        if one.name in roles
        else one
        for one in report.columns
    )
    kept = (note for note in report.notes if note != role_note(report.columns, Role.FREE_TEXT))
    return replace(report, columns=columns, notes=(*kept, *notes))
