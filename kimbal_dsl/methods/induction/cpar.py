"""`mine cpar`: Yin and Han's classification based on predictive association rules."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from kimbal_dsl.core.errors import format_names
from kimbal_dsl.core.params import Count, Real, Share
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.induction.best_rules import MAX_BEST_RULES, BestRules, laplace_accuracy
from kimbal_dsl.methods.induction.foil import RowSets, Rule, foil_gains
from kimbal_dsl.methods.preprocessing.items import Items
from kimbal_dsl.rules.table import RuleTable

# Gains are compared to this many decimals, so that a tie does not depend on the order of a sum.
_GAIN_DECIMALS = 9


@dataclass(frozen=True)
class CparSettings:
    """The parameters of `mine cpar` that steer its search."""

    min_gain: float
    decay: float
    remaining: float
    similarity: float


@method("mine", gives="model", example="mine cpar(k=3, mingain=2)")
def cpar(
    items: Items,
    context: Context,
    *,
    k: Annotated[int, Count("How many of a class's matching rules are averaged.", most=MAX_BEST_RULES)] = 5,
    mingain: Annotated[float, Real("The least FOIL gain of a condition.", above=0.01, inclusive=True)] = 0.7,
    decay: Annotated[
        float, Share("The share of its weight that a row keeps when covered.", zero=True, whole=False)
    ] = 2 / 3,
    remaining: Annotated[
        float, Share("A class is done when its rows have this share of their weight left.", whole=False)
    ] = 0.05,
    similarity: Annotated[
        float, Share("A condition with this share of the best gain starts a rule of its own.")
    ] = 0.99,
    limit: Annotated[int, Count("The most rules to grow for one class.", most=1_000_000)] = 10_000,
) -> BestRules:
    """Grow many overlapping rules for each class, and average the best that match, by Yin and Han's CPAR.

    Rules are grown by FOIL's gain, and branch where conditions gain nearly the same. A covered row is not
    removed but loses weight, so it gets several rules. A rule's weight is its Laplace accuracy, and the
    class whose best `k` matching rules have the highest mean wins. That favours a common class, so put
    `resample` before it or `decide` after it when one is rare.

    Our choices: gains use natural logarithms; branches that match the same rows are one; a missing cell
    matches no condition; and a row that matches no rule gets the commonest class. The scores are the
    classes' means, smoothed towards the training mix of classes, as shares of their sum.
    """
    table, conditions = items.table, items.frequent_conditions(1)
    sets, names = RowSets(conditions, table), table.schema.classes
    settings = CparSettings(mingain, decay, remaining, similarity)
    found: dict[tuple[Rule, int], None] = {}
    present = np.flatnonzero(table.class_counts).tolist()
    for label in present:
        for n_grown, rule in enumerate(predictive_rules(sets, label, settings)):
            if n_grown == limit:
                context.note(
                    f"The search for `{names[label]}` stopped at its limit of {pluralize(limit, 'rule')}. "
                    "Raise `mingain` or `limit`."
                )
                break
            found[tuple(sorted(rule)), label] = None
    labels = [label for _, label in found]
    if lacking := [names[label] for label in present if label not in labels]:
        context.note(f"No rule predicts {format_names(lacking)}. Try a lower `mingain`.")
    rules = RuleTable.from_item_lists(table, conditions, [rule for rule, _ in found], labels)
    accuracy = laplace_accuracy(rules)
    rules = replace(rules, weight=accuracy.round(4)).take(np.lexsort([rules.length, -accuracy]))
    return BestRules(rules, int(table.class_counts.argmax()), table.class_counts, k)


def predictive_rules(sets: RowSets, label: int, settings: CparSettings) -> Iterator[Rule]:
    """The rules of one class against the rest, as they are found. A rule may be found more than once."""
    positives = _DecayingRows(sets.as_words([sets.of_class[label]])[0], settings.decay)
    enough = settings.remaining * positives.weight()
    while True:
        # Depth first, and the best branch first. Each finished rule lowers the weights for the next.
        everything = sum(sets.of_class)
        branches: list[tuple[Rule, int]] = [((), everything)]
        seen = {everything}
        while branches:
            rule, rows = branches.pop()
            [words] = sets.as_words([rows])
            if best := _best_conditions(sets, positives, words, settings):
                children = []
                for item in best:
                    if (matched := rows & sets.of_condition(item)) not in seen:
                        seen.add(matched)
                        children.append(((*rule, item), matched))
                branches += reversed(children)
                continue
            if not rule:
                return
            yield rule
            positives.cover(words)
            if positives.weight() <= enough:
                return


class _DecayingRows:
    """Weighted rows: the bitset `_levels[i]` has those covered i times, which weigh `decay ** i`."""

    def __init__(self, rows: np.ndarray, decay: float) -> None:
        self._levels, self._others, self._weights, self._decay = rows[None], ~rows, np.ones(1), decay

    def split(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The part of `rows` in each level that has any, then the rest; their sizes; a row's weight there."""
        parts = np.vstack([self._levels, self._others])
        parts &= rows
        sizes = _sizes(parts)
        levels = np.flatnonzero(sizes[:-1])
        kept = np.append(levels, -1)
        return parts[kept], sizes[kept], self._weights[levels]

    def weight(self) -> float:
        return sum((self._weights * _sizes(self._levels)).tolist())

    def cover(self, rows: np.ndarray) -> None:
        if (self._levels[-1] & rows).any():
            self._weights = np.append(self._weights, self._decay ** len(self._weights))
            self._levels = np.vstack([self._levels, np.zeros_like(rows)])
        covered = self._levels[:-1] & rows
        self._levels = self._levels & ~rows
        self._levels[1:] |= covered


def _sizes(bitsets: np.ndarray) -> np.ndarray:
    return np.bitwise_count(bitsets).sum(1, np.uint32).astype(np.int64)


def _best_conditions(
    sets: RowSets, positives: _DecayingRows, rows: np.ndarray, settings: CparSettings
) -> list[int]:
    """The conditions whose gain on the bitset `rows` is enough and near the greatest, best first."""
    parts, sizes, weights = positives.split(rows)
    weight, n_negatives = float(weights @ sizes[:-1]), int(sizes[-1])
    if not n_negatives or not weight:
        return []
    counts = sets.counts_in_words(parts)
    gains = foil_gains(weights @ counts[:-1], counts[-1], weight, n_negatives).round(_GAIN_DECIMALS)
    best = np.flatnonzero(gains >= max(settings.min_gain, settings.similarity * gains.max(initial=0)))
    return best[np.argsort(-gains[best], kind="stable")].tolist()
