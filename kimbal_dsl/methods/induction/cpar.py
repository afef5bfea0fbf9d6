"""`mine cpar`: Yin and Han's classification based on predictive association rules."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple, Self

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.errors import format_names
from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.core.params import Count, Real, Share
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.induction.best_rules import MAX_BEST_RULES, BestRules, laplace_accuracy
from kimbal_dsl.methods.induction.foil import RowSets, Rule, foil_gains
from kimbal_dsl.methods.preprocessing.items import Items
from kimbal_dsl.rules.counting import MaskedCounter, by_word
from kimbal_dsl.rules.intrinsics import lowest_bit, popcount
from kimbal_dsl.rules.table import RuleTable

# Gains are compared to this many decimals, so that a tie does not depend on the order of a sum.
_GAIN_DECIMALS = 9
U = np.uint64  # Numba checks a signed index for wrap-around, and an unsigned one not.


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
    classes' means, smoothed towards the training mix of classes, as shares of their sum. The list opens with
    the classes' best rules in turn; one whose rows are mostly those of better rules comes after all others.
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
    accuracy, grown = laplace_accuracy(rules), list(found)
    by_accuracy = np.lexsort([rules.length, -accuracy])
    listed = _reading_order(sets, [grown[i] for i in by_accuracy], table.class_counts)
    rules = replace(rules, weight=accuracy.round(4)).take(by_accuracy[listed])
    return BestRules(rules, int(table.class_counts.argmax()), table.class_counts, k, listed.argsort())


def _reading_order(sets: RowSets, ranked: list[tuple[Rule, int]], class_counts: np.ndarray) -> np.ndarray:
    """The order in which to list these (rule, class) pairs: the classes take turns, the rarest first.

    Near copies go last. A rule is one if better rules, no copies themselves, get most of its rows right.
    """
    covered, turns, keys = [0] * len(class_counts), Counter[tuple[bool, int]](), []
    for rule, label in ranked:
        rows = sets.matching(rule, sets.of_class[label])
        is_copy = 2 * (rows & covered[label]).bit_count() > rows.bit_count()
        covered[label] |= 0 if is_copy else rows
        turns[is_copy, label] += 1
        keys.append((is_copy, turns[is_copy, label], class_counts[label]))
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)


def predictive_rules(sets: RowSets, label: int, settings: CparSettings) -> Iterator[Rule]:
    """The rules of one class against the rest, as they are found. A rule may be found more than once."""
    positives, [words] = _DecayingRows(sets, label, settings.decay), sets.as_words([sum(sets.of_class)])
    everything, enough = (
        _SparseBitset.of(np.arange(len(words)), words),
        settings.remaining * positives.weight(),
    )
    while True:
        # Depth first, and the best branch first. Each finished rule lowers the weights for the next.
        branches: list[tuple[Rule, _SparseBitset]] = [((), everything)]
        seen = {everything.key}
        while branches:
            raise_if_cancelled()
            rule, rows = branches.pop()
            if best := _best_conditions(sets.counter, positives, rows, settings):
                children = []
                for item in best:
                    matched = _SparseBitset.of(rows.at, rows.words & sets.counter.bitset(item)[rows.at])
                    if (key := matched.key) not in seen:
                        seen.add(key)
                        children.append(((*rule, item), matched))
                branches += reversed(children)
                continue
            if not rule:
                return
            yield rule
            positives.cover(rows)
            if positives.weight() <= enough:
                return


class _SparseBitset(NamedTuple):
    """A bitset's nonzero `words` and their positions. Most rules have few rows, and so little to read."""

    at: np.ndarray
    words: np.ndarray

    @classmethod
    def of(cls, at: np.ndarray, words: np.ndarray) -> Self:
        [nonzero] = (words != 0).nonzero()
        return cls(at.take(nonzero), words.take(nonzero))

    @property
    def key(self) -> bytes:
        return self.at.tobytes() + self.words.tobytes()


class _DecayingRows:
    """Weighted rows, in levels: 0 has the other classes, and 1 + i the class's rows covered i times.

    Those weigh `decay ** i`. `_bitsets` (n_words, n_levels) has each level's rows, and the last is empty.
    """

    def __init__(self, sets: RowSets, label: int, decay: float) -> None:
        own = sets.of_class[label]
        levels = [sum(sets.of_class) - own, own, 0]
        self._decay, self._weights = decay, np.array([0.0, 1.0, decay])
        self._bitsets, self._level = by_word(sets.as_words(levels)), sets.to_flags(own).astype(np.int32)
        self._sizes = np.array([rows.bit_count() for rows in levels])
        self._parts = tuple(np.empty(len(self._level), kind) for kind in (np.int64, np.uint64, np.float64))

    def split(self, rows: _SparseBitset) -> tuple[list[np.ndarray], float, list[np.ndarray], int]:
        """The class's own of `rows`, as `weighted_sums` takes them, and their weight; the same for the rest.

        The arrays last until the next call.
        """
        size, weight, first_other, n_others = _split_by_level(
            self._bitsets, self._level, self._weights, *rows, *self._parts
        )
        return (
            [part[:size] for part in self._parts],
            weight,
            [part[first_other:] for part in self._parts],
            n_others,
        )

    def weight(self) -> float:
        return sum((self._weights * self._sizes).tolist())

    def cover(self, rows: _SparseBitset) -> None:
        _raise_level(self._bitsets, self._level, self._sizes, *rows)
        if self._sizes[-1]:
            self._weights = np.append(self._weights, self._decay ** (len(self._weights) - 1))
            self._bitsets, self._sizes = np.pad(self._bitsets, ((0, 0), (0, 1))), np.append(self._sizes, 0)


@kernel(allocates=False)
def _split_by_level(
    bitsets: np.ndarray,
    level: np.ndarray,
    level_weights: np.ndarray,
    at: np.ndarray,
    words: np.ndarray,
    part_at: np.ndarray,
    part_masks: np.ndarray,
    part_weights: np.ndarray,
) -> tuple[int, float, int, int]:
    """Write a part for each level in each word: level 0 from the arrays' end, with weight 1; others in front.

    Returns where those in front end and their weight, then where the rest begin and their number of rows.
    """
    size, weight, first_other, n_others = 0, 0.0, len(part_at), 0
    for k in range(len(at)):
        word = at[k]
        rest = words[k]
        others = rest & bitsets[word, 0]
        if others:  # No word holds two classes.
            first_other, n_others = first_other - 1, n_others + popcount(others)
            part_at[first_other], part_masks[first_other], part_weights[first_other] = word, others, 1.0
            continue
        while rest:
            own = U(level[U(64 * word + lowest_bit(rest))])
            mask = rest & bitsets[U(word), own]
            part_at[U(size)], part_masks[U(size)], part_weights[U(size)] = word, mask, level_weights[own]
            size, weight = size + 1, weight + level_weights[own] * popcount(mask)
            rest ^= mask
    return size, weight, first_other, n_others


@kernel(allocates=False)
def _raise_level(
    bitsets: np.ndarray, level: np.ndarray, sizes: np.ndarray, at: np.ndarray, words: np.ndarray
) -> None:
    """Move each of these rows up a level, unless it is in level 0."""
    for k in range(len(at)):
        rest = words[k] & ~bitsets[at[k], 0]
        while rest:
            row, bit = 64 * at[k] + lowest_bit(rest), U(1) << U(lowest_bit(rest))
            bitsets[at[k], level[row]] ^= bit
            sizes[level[row]] -= 1
            level[row] += 1
            bitsets[at[k], level[row]] ^= bit
            sizes[level[row]] += 1
            rest ^= bit


def _best_conditions(
    counter: MaskedCounter, positives: _DecayingRows, rows: _SparseBitset, settings: CparSettings
) -> list[int]:
    """The conditions whose gain on `rows` is enough and near the greatest, best first."""
    own, weight, others, n_others = positives.split(rows)
    if not n_others or not weight:
        return []
    gains = foil_gains(counter.weighted_sums(*own), counter.weighted_sums(*others), weight, n_others)
    gains = gains.round(_GAIN_DECIMALS)
    [best] = (gains >= max(settings.min_gain, settings.similarity * gains.max(initial=0))).nonzero()
    return sorted(best.tolist(), key=lambda item: -gains[item])
