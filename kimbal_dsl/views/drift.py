"""What `kimbal drift` shows: a table with a verdict, or the same as JSON."""

from itertools import pairwise
from typing import Any

import numpy as np

from kimbal_dsl.core.errors import format_names
from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.methods.training_summary import ColumnSummary
from kimbal_dsl.monitoring.drift import Drift, Shift
from kimbal_dsl.monitoring.stability import ACT_PSI, WATCH_PSI
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, BETWEEN, condition_text
from kimbal_dsl.table import Column, Schema

_STATUS_WORDS = {"noise": "too few rows", "unjudged": "not judged"}
# A bin of more categories than this is called `other`.
_MAX_NAMED_CATEGORIES = 3
_RISK = Column("risk")


def drift_blocks(drift: Drift, schema: Schema, title: str) -> list[Grid | str]:
    """The score and the columns, worst first, then what is new, then the verdict. `title` names the rows."""
    shifts = [(schema.columns[shift.trained.column], shift) for shift in drift.columns]
    rows = [_row(column.name, column, shift) for column, shift in shifts]
    if drift.score:
        rows.insert(0, _row("(the score)", _RISK, drift.score))
    grid = Grid(
        ("column", "PSI", "status", "moved most", "training", "now"),
        tuple(rows),
        frozenset({1, 4, 5}),
        f"{pluralize(drift.rows, 'row')} of {title}, against the training rows",
        f"PSI is the population stability index: watch from {WATCH_PSI}, and act from {ACT_PSI}.",
    )
    findings = [_flagged_text(drift, schema)]
    if drift.left_out:
        findings.append(
            f"As in training, `where {drift.condition}` leaves out {pluralize(drift.left_out, 'row')}. "
            "`--all-rows` counts them too."
        )
    for column, shift in shifts:
        findings += _findings(column, shift, drift.rows)
    if drift.score is None:
        findings.append(
            "The score has no PSI, as this model keeps no summary of its training scores: a card never does. "
            "Only the columns are judged."
        )
    if drift.filtered_by and drift.needs_action:
        findings.append(
            f"A `where` on {format_names(drift.filtered_by)} chose the training rows, but is not applied "
            f"to {title}. Leave out any rows that the model is not meant for."
        )
    return [grid, "\n".join(findings), _verdict(drift, schema)]


def _row(name: str, column: Column, shift: Shift) -> tuple[str, ...]:
    trained, now = _shares(shift)
    most = int(abs(now - trained).argmax())
    change = (_bin_texts(column, shift.trained)[most], f"{trained[most]:.1%}", f"{now[most]:.1%}")
    has_moved = shift.stability.psi >= WATCH_PSI or shift.status == "broken"
    status = _STATUS_WORDS.get(shift.status, shift.status)
    return name, f"{shift.stability.psi:.3f}", status, *(change if has_moved else ("", "", ""))


def _shares(shift: Shift) -> tuple[np.ndarray, np.ndarray]:
    return shift.trained.counts / shift.trained.counts.sum(), shift.counts / shift.counts.sum()


def _bin_texts(column: Column, trained: ColumnSummary) -> list[str]:
    """A short name for each entry of `trained.counts`."""
    if trained.groups is not None:
        names = np.array(column.categories, object)
        members = [names[trained.groups == group] for group in range(len(trained.counts) - 2)]
        texts = [", ".join(m) if len(m) <= _MAX_NAMED_CATEGORIES else "other categories" for m in members]
    elif trained.edges is None or not len(trained.edges):
        texts = ["any value"]
    else:
        edges = [edge if column.is_date else float(f"{edge:.5g}") for edge in trained.edges.tolist()]
        inner = [(BETWEEN, low, high) for low, high in pairwise(edges)]
        tests = [(AT_MOST, edges[0], 0.0), *inner, (ABOVE, edges[-1], 0.0)]
        texts = [condition_text(column, *test) for test in tests]
    return [*texts, "new categories", "empty"]


def _flagged_text(drift: Drift, schema: Schema) -> str:
    text = f"Flagged as `{schema.classes[schema.positive]}`: {drift.flagged:.1%} of the rows"
    if drift.trained_flagged is None:
        return f"{text}."
    status = _STATUS_WORDS.get(drift.flagged_status, drift.flagged_status)
    return f"{text}, against {drift.trained_flagged:.1%} in training ({status})."


def _findings(column: Column, shift: Shift, n_rows: int) -> list[str]:
    findings = [f"{shift.fault}."] if shift.fault else []
    if shift.new_category_rows:
        names = f": {format_names(shift.new_categories)}" if shift.new_categories else ""
        findings.append(
            f"`{column.name}` has new categories in {pluralize(shift.new_category_rows, 'row')}{names}."
        )
    if shift.new_gaps and not (shift.fault and 2 * shift.new_gaps > n_rows):
        findings.append(
            f"`{column.name}` has new gaps in {pluralize(shift.new_gaps, 'row')}; training had none."
        )
    if shift.status == "unjudged":
        findings.append(f"`{column.name}` is not judged, as dates move on.")
    return findings


def _verdict(drift: Drift, schema: Schema) -> str:
    def names(*statuses: str) -> str:
        columns = [schema.columns[s.trained.column].name for s in drift.columns if s.status in statuses]
        parts = [format_names(columns)] if columns else []
        parts += ["the score"] if drift.score and drift.score.status in statuses else []
        return "; ".join(parts + (["the share flagged"] if drift.flagged_status in statuses else []))

    if drift.needs_action:
        return (
            f"Shifted enough to act on: {names('broken', 'shifted')}. Check the feed; if it is right, "
            "score the model on recent labelled rows with `fit saved`, or fit it again."
        )
    if watched := names("watch"):
        return f"Nothing has shifted enough to act on. Keep an eye on: {watched}."
    if names("noise"):
        return "Nothing has shifted by more than chance can explain in so few rows."
    return "Nothing has shifted enough to act on."


def drift_json(drift: Drift, schema: Schema) -> dict[str, Any]:
    """Everything in `drift_blocks`, with each bin."""
    columns = []
    for shift in drift.columns:
        column = schema.columns[shift.trained.column]
        columns.append(
            {
                "name": column.name,
                "fault": shift.fault or None,
                "new_categories": list(shift.new_categories),
                "new_category_rows": shift.new_category_rows,
                "new_gaps": shift.new_gaps,
                **_shift_json(column, shift),
            }
        )
    return {
        "rows": drift.rows,
        "left_out": drift.left_out,
        "shifted": drift.needs_action,
        "score": _shift_json(_RISK, drift.score) if drift.score else None,
        "flagged": {
            "class": schema.classes[schema.positive],
            "training": drift.trained_flagged,
            "now": drift.flagged,
            "status": drift.flagged_status,
        },
        "columns": columns,
    }


def _shift_json(column: Column, shift: Shift) -> dict[str, Any]:
    bins = zip(
        _bin_texts(column, shift.trained), *(shares.tolist() for shares in _shares(shift)), strict=True
    )
    return {
        "psi": shift.stability.psi,
        "p_value": shift.stability.p_value,
        "status": shift.status,
        "edges": None if shift.trained.edges is None else shift.trained.edges.tolist(),
        "bins": [{"bin": text, "training": old, "now": new} for text, old, new in bins if old or new],
    }
