"""Why a row got its total: the lines that it matched, and reason codes against an average row."""

from dataclasses import replace

import numpy as np

from kimbal_dsl.methods.model import Reasons
from kimbal_dsl.methods.reasons import top_reasons
from kimbal_dsl.methods.scorecards.points_model import PointsModel

# Terms whose matches are looked up at once, as the bits of one byte.
_BYTE = 8


def matched_lines(card: PointsModel, X: np.ndarray, labels: np.ndarray) -> list[str]:
    """For each row, the terms that give its label points, as in `age > 60 (+4); sex = f (+1)`."""
    terms, parts = card.terms, []
    scored = np.full(len(X), card.rules.schema.positive) if card.is_binary else labels
    packed = np.packbits(terms.fired(X), axis=0, bitorder="little")
    for index, matches in enumerate(packed):
        keys, inverse = np.unique(scored.astype(np.int32) << _BYTE | matches, return_inverse=True)
        texts = []
        for key in keys.tolist():
            fired = (index * _BYTE + bit for bit in range(_BYTE) if key >> bit & 1)
            points = ((terms.texts[term], terms.points.item(term, key >> _BYTE)) for term in fired)
            texts.append("".join(f"{text} ({value:+d}); " for text, value in points if value))
        parts.append(np.array(texts, object)[inverse].tolist())
    nothing = "no line with points matched" if card.blocks else "no rule matched"
    return ["".join(row)[:-2] or nothing for row in zip(*parts, strict=True)] if parts else [nothing] * len(X)


def card_reasons(card: PointsModel, X: np.ndarray, labels: np.ndarray, count: int) -> Reasons:
    """A column's contribution is its points less their mean, for the row's label against the other classes.

    A rule's is shared by its columns if it matches, and else by those that fail it. A number in a block is
    named by its bin, and any other cell by its value.
    """
    terms, rules = card.terms, card.rules
    columns = list(dict.fromkeys(rules.conditions.column[rules.items].tolist()))  # A tie goes to the first.
    n_classes, fired = len(card.intercept), terms.fired(X)
    margins = terms.points - (terms.points.sum(1, keepdims=True) - terms.points) / (n_classes - 1)
    contributions = np.zeros((len(columns), len(X)))
    cells, names = X.copy(), {}
    for otherwise, block in enumerate(card.blocks, len(rules)):
        lines = [*range(block.start, block.stop), otherwise]
        line = (fired[lines] * np.arange(len(lines), dtype=np.int16)[:, None]).sum(0, np.int16)
        weights = np.append(card.line_weights[block.start : block.stop], 0)
        if not weights.any():  # A typed card has no counts, so its lines count alike.
            weights = np.append(np.ones(len(lines) - 1), len(lines) == 2)
        shares = weights / weights.sum()
        deviations = margins[lines] - shares @ margins[lines]
        if not shares[-1] and abs(terms.points[otherwise] - shares @ terms.points[lines]).max() <= 0.5:
            deviations[-1] = 0  # It is the average, but for rounding.
        contributions[columns.index(block.column)] += deviations[line, labels]
        if not rules.schema.categorical[block.column] and not rules.schema.columns[block.column].order:
            cells[:, block.column], names[block.column] = line, [terms.texts[term] for term in lines]
    for rule in card.free_rules:
        share = rules.covered[rule] / rules.totals.sum() if rules.totals.any() else 0.5
        deviation = margins[rule, labels] * (fired[rule] - share)
        for term, _ in terms.fallbacks_by_rule.get(rule, []):
            deviation[fired[term]] = 0
        holds = terms.columns_holding(rule, X)
        is_cause = np.array([fired[rule] | ~column_holds for column_holds in holds.values()])
        for column, is_blamed in zip(holds, is_cause, strict=True):
            contributions[columns.index(column)] += is_blamed * deviation / np.maximum(is_cause.sum(0), 1)
    totals = card.totals(X).astype(np.int64) + (0 if card.is_binary else card.intercept[:, None])
    scored = rules.schema.positive if card.is_binary else labels
    reasons = top_reasons(contributions.T, cells, rules.schema, columns, count, names)
    return replace(reasons, totals=totals[scored, np.arange(len(X))])
