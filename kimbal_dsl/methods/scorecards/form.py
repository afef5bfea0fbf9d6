"""A scorecard as the questions of a form to fill in by hand."""

from collections.abc import Iterator

import numpy as np

from kimbal_dsl.methods.display import FormSection
from kimbal_dsl.methods.scorecards.points_model import PointsModel
from kimbal_dsl.methods.scorecards.wording import bin_texts, column_title, points_text


def form_sections(card: PointsModel, scored: list[int]) -> Iterator[FormSection]:
    """One for each block and rule, with a line for every answer, and the points of the classes `scored`."""
    rules, terms = card.rules, card.terms

    def points(values: np.ndarray | tuple[int, ...]) -> tuple[str, ...]:
        return tuple(points_text(int(values[label])) for label in scored)

    for block in card.blocks:
        lines = [
            (text, points(card.points[i])) for i, text in enumerate(bin_texts(rules, block), block.start)
        ]
        if text := terms.otherwise_text(block):
            lines.append((text, points(block.otherwise)))
        yield FormSection(column_title(rules.schema.columns[block.column]), tuple(lines))
    for rule in card.free_rules:
        lines = [("yes", points(card.points[rule])), ("no", points(0 * card.intercept))]
        for term, fallback in terms.fallbacks_by_rule.get(rule, []):
            if terms.points[term].any():
                name = rules.schema.columns[fallback.column].name
                state = "missing" if fallback.covers_gaps else "a new category"
                rest = ", the rest yes" if len(terms.items_by_column(rule)) > 1 else ""
                lines.append((f"{name} is {state}{rest}", points(terms.points[term])))
        yield FormSection(rules.conditions_text(rule), tuple(lines))
    if not card.is_binary:
        yield FormSection("Every row", (("starts with", points(card.intercept)),))
