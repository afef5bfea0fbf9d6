"""From a card's text to a fitted pipeline, or to every fault in it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from kimbal_dsl.core.errors import KimbalError, suggest
from kimbal_dsl.language.cards.columns import with_columns
from kimbal_dsl.language.cards.literals import number_value, option_values, share_value, text_value
from kimbal_dsl.language.cards.points import PointsReader
from kimbal_dsl.language.cards.ranges import NumberRange, ValueAxis, partition
from kimbal_dsl.language.cards.records import SOURCE_TYPES, distinct_names, read_histogram
from kimbal_dsl.language.cards.syntax import STATEMENTS, CardFault, CardLine, parse_lines, points_checksum
from kimbal_dsl.language.diagnostics import (
    MAX_SPEC_CHARACTERS,
    Diagnostic,
    DiagnosticCollector,
    SpecError,
    SpecText,
    read_source,
)
from kimbal_dsl.language.syntax_tree import Span
from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.methods.scorecards.assembly import line_labels
from kimbal_dsl.methods.scorecards.points_model import MAX_LINES, intercept_for
from kimbal_dsl.methods.scorecards.scorecard import Scorecard
from kimbal_dsl.methods.training_summary import TrainingSummary
from kimbal_dsl.rules.conditions import Conditions
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.table import Schema

# A card without risks ranks rows by log odds that span this much over its totals.
_RANKING_SPAN = 8.0
# No fit has log odds past this, and their sums stay finite.
_MAX_LOG_ODDS = 1e9
_TRAINING_TYPES = {"rows": list[int], "effective": float, "checksum": str}


def read_card_source(path: Path) -> SpecText:
    text = read_source(path, "card", "check the path")
    if len(text) > MAX_SPEC_CHARACTERS:
        raise KimbalError(
            f"`{path}` is over {MAX_SPEC_CHARACTERS:,} characters, the limit for a card", "shorten it"
        )
    return SpecText(text, str(path), path.parent)


def card_diagnostics(source: SpecText) -> list[Diagnostic]:
    """The faults in a card, in the order of the text; none if it is sound."""
    try:
        read_card(source)
    except SpecError as error:
        return error.diagnostics
    return []


def read_card(source: SpecText) -> FittedPipeline:
    """The card as a model, or a SpecError. Faults of syntax come first, then of columns, then of points."""
    faults = DiagnosticCollector(source)
    lines = [line for line in parse_lines(faults) if line.kind != "blank"]
    faults.raise_if_any()
    single, sections = _single_lines(lines, faults), _sections(lines, faults)
    faults.raise_if_any()
    schema = _bare_schema(single, faults)
    schema = with_columns(schema, lines, faults)
    faults.raise_if_any()

    reader = PointsReader(schema, faults)
    for header, bins in sections.items():
        if header.kind == "column":
            reader.add_block(header, bins)
    for line in lines:
        if line.kind == "rule":
            reader.add_rule(line)
    training: dict[str, Any] = {}
    if about := single.get("training"):
        with about.reporting(faults):
            training = _training_options(about, schema)
    faults.raise_if_any()

    card = _points_only(reader, training.get("rows"))
    risk = single.get("risk")
    if risk:
        with risk.reporting(faults):
            card = _with_risks(card, risk, sections.get(risk, ()), faults)
    faults.raise_if_any()
    with single["predict"].reporting(faults):
        card = _with_decision(card, single["predict"], reader)
    summary = _summary(schema, lines, training, faults)
    faults.raise_if_any()
    digest = points_checksum(line.code for line in lines)
    is_edited = not training.get("checksum", digest).startswith(digest)
    return FittedPipeline(schema, (), replace(card, is_edited=is_edited), summary=summary)


def _single_lines(lines: Sequence[CardLine], faults: DiagnosticCollector) -> dict[str, CardLine]:
    """The statements that a card has at most once, by their first word."""
    found: dict[str, CardLine] = {}
    for line in lines:
        word = "risk" if line.kind == "log_odds" else line.kind
        is_single = word in ("outcome", "predict", "risk", "data", "training")
        if is_single and found.setdefault(word, line) is not line:
            faults.add(line.span(), f"the card has a `{word}` line already", "keep one")
    for word in ("outcome", "predict"):
        if word not in found:
            place = lines[0].span() if lines else Span(0, 0)
            faults.add(place, f"the card has no `{word}` line", f"add one like `{STATEMENTS[word]}`")
    if len(lines) >= MAX_LINES:
        faults.add(lines[-1].span(), f"a card may have up to {MAX_LINES - 1:,} lines", "shorten it")
    return found


def _sections(lines: Sequence[CardLine], faults: DiagnosticCollector) -> dict[CardLine, list[CardLine]]:
    """Each `column` or `risk` line with the lines under it."""
    sections: dict[CardLine, list[CardLine]] = {}
    current, names = None, set()
    for line in lines:
        if line.kind in ("column", "risk"):
            current = sections[line] = []
        elif line.kind != "bin":
            current = None
        elif current is None:
            faults.add(
                line.span(), "this line is under no column", "put `column NAME` above it, or delete it"
            )
            current = []
        else:
            current.append(line)
        if line.kind == "column":
            if (name := text_value(line.parts[0])) in names:
                faults.add(
                    line.span(line.parts[0]), f"`{name}` has two blocks", "join them, or make one a `rule`"
                )
            names.add(name)
    return sections


def _bare_schema(single: dict[str, CardLine], faults: DiagnosticCollector) -> Schema:
    """The target, its classes and the `data` options, with no columns yet."""
    outcome, predict = single["outcome"], single["predict"]
    target, *listed = outcome.parts
    with outcome.reporting(faults):
        classes = distinct_names(listed)
        if len(classes) < 2:
            raise CardFault(listed[0], "the outcome has one class", "list the other too, as in `no, yes`")
    faults.raise_if_any()
    schema, name = Schema((), text_value(target), classes, 0), text_value(predict.parts[0])
    if len(classes) > 2 and name != "highest":
        fix = "write `predict highest`"
        faults.add(predict.span(predict.parts[0]), "of over two classes, the highest total wins", fix)
    elif len(classes) == 2 and name not in classes:
        faults.add(
            predict.span(predict.parts[0]), f"the outcome has no class `{name}`", suggest(name, classes)
        )
    elif len(classes) == 2:
        schema = replace(schema, positive=classes.index(name))
    if data := single.get("data"):
        with data.reporting(faults):
            values = option_values(data.parts[0], SOURCE_TYPES | ({"positive": str} if classes[2:] else {}))
            try:
                positive = classes.index(values.pop("positive")) if "positive" in values else schema.positive
                (changed := replace(schema, positive=positive, **values)).check()
            except ValueError:
                raise CardFault(data.parts[0], "one of these values cannot be", "mend or remove it") from None
            schema = changed
    return schema


def _training_options(line: CardLine, schema: Schema) -> dict[str, Any]:
    values = option_values(line.parts[0], _TRAINING_TYPES)
    rows = values.get("rows", [0] * len(schema.classes))
    if len(rows) != len(schema.classes) or min(rows) < 0 or values.get("effective", 1) < 1:
        raise CardFault(line.parts[0], "these are not the rows of each class", "mend or delete the line")
    return values


def _points_only(reader: PointsReader, class_rows: list[int] | None) -> Scorecard:
    """The card without its risks and its decision."""
    schema, lines, n_classes = reader.schema, reader.lines, len(reader.schema.classes)
    points = np.array([line.points for line in lines], np.int64).reshape(-1, n_classes)
    label, weight = line_labels(points, schema.positive)
    events, covered = np.array([(line.events, line.rows) for line in lines], np.int32).reshape(-1, 2).T
    count = np.where((label == schema.positive) | (n_classes > 2), events, covered - events)
    starts = np.array(list(accumulate((len(line.tests) for line in lines), initial=0)), np.int64)
    rules = RuleTable(
        schema,
        Conditions.from_tuples(test for line in lines for test in line.tests),
        starts,
        np.arange(starts[-1], dtype=np.int32),
        label.astype(np.int32),
        count,
        covered.copy(),
        count / np.maximum(covered, 1),
        np.array(class_rows or [0] * n_classes, np.int64),
        weight,
    )
    return Scorecard(
        rules,
        points,
        np.zeros(n_classes, np.int64),
        np.zeros(n_classes),
        0.0,
        "",
        np.empty((0, 3), np.int64),
        tuple(reader.blocks),
        tuple(reader.fallbacks),
        gives_risks=False,
    )


def _with_risks(
    card: Scorecard, line: CardLine, bins: Sequence[CardLine], faults: DiagnosticCollector
) -> Scorecard:
    if line.kind == "risk":
        if not card.is_binary or not bins:
            fix = f"with two classes, add lines such as `0 to 3  2%`; else write `{STATEMENTS['risk']}`"
            raise CardFault(None, "this table gives no risk", fix)
        return replace(card, risk_table=_risk_table(card, bins, faults), gives_risks=True)
    numbers, per_point = line.parts
    base, scale = np.array(list(map(number_value, numbers.children))), number_value(per_point)
    if len(base) != (1 if card.is_binary else len(card.intercept)) or abs(base).max() > _MAX_LOG_ODDS:
        fix = "give the log odds at a total of 0: one number, or with over two classes one for each"
        raise CardFault(numbers, "these are not the card's log odds", fix)
    if not 0 <= scale <= _MAX_LOG_ODDS:
        fix = "write a small positive number; if points count for the other class, `predict` that one"
        raise CardFault(per_point, "each point must raise the log odds", fix)
    base_logits = base * (np.arange(2) == card.rules.schema.positive) if card.is_binary else base
    return replace(card, base_logits=base_logits, scale=scale, gives_risks=True)


def _risk_table(
    card: Scorecard, bins: Sequence[CardLine], faults: DiagnosticCollector
) -> tuple[tuple[int, float], ...]:
    axis, (lowest, highest), ranges, risks = ValueAxis(), card.total_range, [], {}
    for line in bins:
        with line.reporting(faults):
            totals, numbers, _ = line.parts
            if totals.data not in ("bounds", "through", "group") or numbers.children[1:]:
                raise CardFault(
                    None, "this is not a range of totals and its risk", "write it like `0 to 3  2%`"
                )
            risks[line] = share_value(numbers.children[0])
            ranges.append((line, axis.read(totals)))
    faults_before = len(ranges) < len(bins)
    found = {} if faults_before else partition(axis, ranges, NumberRange(lowest - 1, highest), faults)
    return tuple(
        (int(max(totals.above + 1, lowest)), risks[line])
        for line, totals in found.items()
        if totals.at_most >= lowest
    )


def _with_decision(card: Scorecard, line: CardLine, reader: PointsReader) -> Scorecard:
    _, numbers, basis_token = line.parts
    basis, positive = text_value(basis_token) if basis_token else "", card.rules.schema.positive
    if not card.is_binary:
        card = replace(
            card, intercept=reader.points(numbers) if numbers else card.intercept, decision_basis=basis
        )
        scale = _RANKING_SPAN / max(float(abs(card.points).sum(0).max()), 1)
        return card if card.gives_risks else replace(card, scale=scale, base_logits=scale * card.intercept)
    if numbers is None or (len(numbers.children) == 1 and numbers.children[0].endswith("%")):
        risk = share_value(numbers.children[0]) if numbers else 0.5
        if not card.gives_risks or (decided := card.with_cutoff(risk, basis)) is None:
            reason = "this needs a threshold in points, as the card has no risks that rise with them"
            raise CardFault(numbers, reason, f"write it like `{STATEMENTS['predict']}`")
        return decided
    threshold = int(reader.points(numbers)[positive])
    card = replace(card, intercept=intercept_for(threshold, positive), decision_basis=basis)
    if card.gives_risks:
        return card
    scale = _RANKING_SPAN / max(int(np.ptp([*card.total_range, threshold])), 1)
    return replace(card, scale=scale, base_logits=scale * (0.5 - threshold) * (np.arange(2) == positive))


def _summary(
    schema: Schema, lines: Sequence[CardLine], training: dict[str, Any], faults: DiagnosticCollector
) -> TrainingSummary | None:
    """From the `training` lines of the columns that the card still tests."""
    positions = {column.name: position for position, column in enumerate(schema.columns)}
    histograms, complete = {}, set()
    for line in (line for line in lines if line.kind == "histogram"):
        if (position := positions.get(text_value(line.parts[0]))) is not None:
            with line.reporting(faults):
                histograms[position], is_complete = read_histogram(
                    line.parts[1], position, schema.columns[position]
                )
                complete |= {position} if is_complete else set()
    if not histograms:
        return None
    columns = tuple(histograms[position] for position in sorted(histograms))
    rows = training.get("effective") or sum(training.get("rows", ())) or float(columns[0].counts.sum())
    return TrainingSummary(max(rows, 1), columns, complete=tuple(sorted(complete)))
