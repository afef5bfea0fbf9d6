"""From a fitted scorecard to its text."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.params import format_percent
from kimbal_dsl.language.cards.formatter import format_card
from kimbal_dsl.language.cards.literals import name_literal, number_literal, options_literal, string_literal
from kimbal_dsl.language.cards.ranges import ValueAxis
from kimbal_dsl.language.cards.records import SOURCE_TYPES, histogram_text, record_text
from kimbal_dsl.language.cards.syntax import checksum, points_checksum
from kimbal_dsl.language.diagnostics import MAX_SPEC_CHARACTERS, SpecText
from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.methods.scorecards.blocks import Block
from kimbal_dsl.methods.scorecards.scorecard import Scorecard
from kimbal_dsl.methods.scorecards.wording import bounds_of, categories_of, points_text
from kimbal_dsl.rules.conditions import EQUAL, IN, MISSING, NOT_EQUAL, ordinal_span
from kimbal_dsl.table import Column, Schema

# The first line of an exported card.
CARD_MARK = "# A kimbal scorecard: add the points of each line that a row matches.\n"
_USE_MODEL = "use `--to model` or `--to sql`"
_BLOCKS_NOTE = "# `otherwise` is for a gap or a category that has no line."
_RULES_NOTE = "# If a rule's other conditions hold, a column that is `unknown` gets that share of its points."


def card_text(pipeline: FittedPipeline) -> str:
    """The text that `read_card` turns into a model with the same predictions."""
    card = _whole_card(pipeline)
    in_order_of_use = dict.fromkeys(card.rules.conditions.column[card.rules.items].tolist())
    tested = [card.rules.schema.columns[position] for position in in_order_of_use]
    schema = replace(pipeline.schema, columns=tuple(tested)).trimmed()
    derivations = [f"derive {derivation}" for derivation in schema.derivations]
    rules = [_rule_line(card, rule) for rule in card.free_rules]
    paragraphs = [
        list(_head(card)),
        derivations,
        *(list(_block_lines(card, block)) for block in card.blocks),
        rules,
    ]
    paragraphs.append(list(_risk_table_lines(card)))
    records = list(_record_lines(schema))
    # The second half lets `export` see an edit that changes no points.
    digest = points_checksum(line for lines in paragraphs for line in lines)
    digest += checksum([*records, *_training_lines(pipeline, card, tested, "")])
    if card.fallbacks:
        rules.insert(0, _RULES_NOTE)
    if records:
        paragraphs.append(["# How new rows are read.", *records])
    if training := list(_training_lines(pipeline, card, tested, "edited" if card.is_edited else digest)):
        paragraphs.append(
            ["# The training rows, for `kimbal drift`. These lines change no points.", *training]
        )
    text = CARD_MARK + "".join(f"{note}\n" for note in _notes(card))
    text += "".join("\n" + "\n".join(lines) + "\n" for lines in paragraphs if lines)
    if len(text) > MAX_SPEC_CHARACTERS * 0.9:  # The layout adds a little.
        raise KimbalError("this scorecard has too many categories to be written as text", _USE_MODEL)
    return format_card(SpecText(text))


def _whole_card(pipeline: FittedPipeline) -> Scorecard:
    """The pipeline's scorecard with any calibration folded in, or a KimbalError if it is more than that."""
    pipeline.require_plain_rows("be written as a card")
    card, calibration = pipeline.model, pipeline.calibration
    if not isinstance(card, Scorecard):
        raise KimbalError(
            "this model is not a scorecard", f"use `mine scorecard` or `mine boost`; or {_USE_MODEL}"
        )
    if any(card.rules.schema.columns[j] not in pipeline.schema.columns for j in card.input_columns()):
        raise KimbalError(
            "a stage before this scorecard makes new columns, which a card cannot hold", "use `--to model`"
        )
    if pipeline.decision is not None:
        raise KimbalError("this `decide` is no threshold on the total, so a card cannot hold it", _USE_MODEL)
    if calibration is None and pipeline.reweighting is None:
        return card
    if calibration is None:
        assert pipeline.reweighting is not None
        folded = card.recalibrated(1.0, np.log(pipeline.reweighting + 1e-300))
    else:
        folded = None if calibration.floor else card.recalibrated(calibration.slope, calibration.offsets)
    if folded is None:
        raise KimbalError(
            "this scorecard's risks are calibrated in a way that a card cannot hold", _USE_MODEL
        )
    return folded


def _notes(card: Scorecard) -> Iterator[str]:
    schema = card.rules.schema
    if not len(card.rules):
        yield "# It is empty: the data gave evidence for no column and no rule."
    if not card.is_binary:
        yield "# A line has points for each class, in the order of the `outcome` line."
    if card.rules.covered.any():
        counted = "the class with the most points"
        if card.is_binary:
            counted = f"{name_literal(schema.target)} = {name_literal(schema.classes[schema.positive])}"
        yield f"# In brackets: of the line's training rows, those with {counted}."
    if card.blocks:
        yield _BLOCKS_NOTE


def _head(card: Scorecard) -> Iterator[str]:
    schema = card.rules.schema
    yield f"outcome {name_literal(schema.target)}: {', '.join(map(name_literal, schema.classes))}"
    basis = f" {string_literal(card.decision_basis)}" if card.decision_basis else ""
    if card.is_binary:
        yield f"predict {name_literal(schema.classes[schema.positive])} from {card.threshold}{basis}"
    else:
        yield f"predict highest from {_points(card, card.intercept)}{basis}"
    if card.gives_risks and not card.risk_table:
        base = [card.base_log_odds] if card.is_binary else card.base_logits.tolist()
        at_zero = " ".join(map(number_literal, base))
        yield f"risk log odds {at_zero} plus {number_literal(card.scale)} per point"


def _points(card: Scorecard, points: np.ndarray | tuple[int, ...]) -> str:
    scored = [points[card.rules.schema.positive]] if card.is_binary else points
    return " ".join(points_text(int(value)) for value in scored)


def _scores(card: Scorecard, rule: int) -> str:
    """A line's points, and its counts if it has any."""
    rules, text = card.rules, _points(card, card.points[rule])
    count, rows = int(rules.count[rule]), int(rules.covered[rule])
    events = rows - count if card.is_binary and rules.label[rule] != rules.schema.positive else count
    return f"{text} ({events} of {rows})" if rows else text


def _value(column: Column, value: float) -> str:
    names = column.order or column.categories
    return name_literal(names[int(value)]) if names else number_literal(value, column)


def _block_lines(card: Scorecard, block: Block) -> Iterator[str]:
    conditions, column = card.rules.conditions, card.rules.schema.columns[block.column]
    yield f"column {name_literal(column.name)}"
    for rule in range(block.start, block.stop):
        [item] = card.rules.items_of(rule).tolist()
        if conditions.operator[item] == MISSING:
            yield f"missing {_scores(card, rule)}"
        elif conditions.operator[item] >= EQUAL:
            names = (_value(column, value) for value in categories_of(conditions, item))
            yield f"{', '.join(names)} {_scores(card, rule)}"
        elif not column.order or ordinal_span(column.order, *bounds_of(conditions, item)):
            yield f"{ValueAxis(column).text(*bounds_of(conditions, item))} {_scores(card, rule)}"
    if card.terms.otherwise_text(block):
        yield f"otherwise {_points(card, block.otherwise)}"


def _rule_line(card: Scorecard, rule: int) -> str:
    columns = card.rules.schema.columns
    tests = " and ".join(
        text for item in card.rules.items_of(rule).tolist() for text in _condition(card, item)
    )
    line = f"rule {tests} {_scores(card, rule)}"
    for word, covers_gaps in (("unknown", True), ("unseen", False)):
        chosen = [f for f in card.fallbacks if f.rule == rule and f.covers_gaps == covers_gaps]
        if shares := [f"{name_literal(columns[f.column].name)} {f.percent}%" for f in chosen]:
            line += f" {word} {', '.join(shares)}"
    return line


def _condition(card: Scorecard, item: int) -> list[str]:
    """One condition, or two for a range with two ends."""
    conditions = card.rules.conditions
    column, operator = card.rules.schema.columns[conditions.column[item]], conditions.operator[item]
    name = name_literal(column.name)
    if operator == MISSING:
        return [f"{name} is missing"]
    if operator < EQUAL:
        bounds = ValueAxis(column).bounds_text(*bounds_of(conditions, item))
        return [f"{name} {bound}" for bound in bounds or ["is not missing"]]
    values = ", ".join(_value(column, value) for value in categories_of(conditions, item))
    return [
        f"{name} in [{values}]"
        if operator == IN
        else f"{name} {'!=' if operator == NOT_EQUAL else '='} {values}"
    ]


def _risk_table_lines(card: Scorecard) -> Iterator[str]:
    if card.risk_table:
        yield "risk"
        cuts = [-np.inf, *(least - 1 for least, _ in card.risk_table[1:]), np.inf]
        for above, at_most, (least, risk) in zip(cuts, cuts[1:], card.risk_table, strict=False):
            totals = f">= {least}" if at_most == np.inf else ValueAxis().text(above, at_most)
            yield f"{totals} {format_percent(risk)}"


def _record_lines(schema: Schema) -> Iterator[str]:
    options = [(name, value) for name in SOURCE_TYPES if (value := getattr(schema, name)) is not None]
    if schema.classes[2:] and schema.positive:
        options.append(("positive", schema.classes[schema.positive]))
    if options:
        yield f"data {options_literal(options)}"
    records = [record_text(column, schema) for column in schema.columns]
    yield from (f"read {record}" for record in records)
    inputs = (record_text(column, schema) for column in schema.inputs)
    yield from (f"input {record}" for record in inputs if record not in records)


def _training_lines(
    pipeline: FittedPipeline, card: Scorecard, tested: list[Column], digest: str
) -> Iterator[str]:
    summary, rows = pipeline.summary, card.rules.totals.tolist()
    if any(rows):
        effective = [("effective", summary.rows)] if summary and summary.rows != sum(rows) else []
        yield f"training {options_literal([('rows', rows), *effective])}, checksum={string_literal(digest)}"
    if summary:
        histograms = {pipeline.schema.columns[found.column].name: found for found in summary.columns}
        for column in tested:
            if found := histograms.get(column.name):
                options = histogram_text(found, summary.had_gaps(found))
                yield f"training {name_literal(column.name)}: {options}"
